"""Whole nests in the shapes that the CPU tiles or rearranges, with near misses among them."""

from kgen.ir.types import F32, F64
from tests.fuzz import expressions
from tests.fuzz.statements import indented


def contraction(scope):
    dice, file, element = scope.dice, scope.file, scope.dice.choice((F32, F64, scope.element()))
    if not expressions.is_number(element):
        return None
    i, j, k, total = (file.name(stem) for stem in ("p", "p", "k", "v"))
    rows, columns, depth = (scope.extent() for _ in range(3))

    def operand(name, extent):
        axes = [(name, extent), (f"{k} + 1" if scope.slips() else k, depth)]
        dice.shuffle(axes)
        indices, shape = zip(*axes, strict=True)
        load = f"{scope.argument('x', element, shape).name}[{', '.join(indices)}]"
        return dice.choice((load, load, f"({load} + 1)", f"max({load}, {dice.choice((name, k, i))})"))

    term = dice.choice(("{} * {}", "{} * {}", "({} - {}) ** 2", "abs({} - {})")).format(
        operand(i, rows), operand(j, columns)
    )
    summing = [
        f"{total}: {'f64' if element == F32 and dice.chance(0.3) else f'wide({element.name})'} = 1",
        *indented(f"for {k} in 0..{depth}", [f"{total} {dice.choice('++-')}= {term}"]),
    ]
    target = f"{scope.result(element, (rows, columns)).name}[{i}, {j}]"
    if dice.chance(0.2):
        ranges = dice.sample((f"{i} in 0..{rows}", f"{j} in 0..{columns}", f"{k} in 0..{depth}"), 3)
        return indented(f"parallel {', '.join(ranges)}", [f"{target} += {term}"])
    ending = dice.choice(
        (
            [f"{target} = {element.name}({total})"],
            [f"require {total} < 40", f"{target} = {element.name}(max({total}, 0))"],
        )
    )
    body = [*summing, *ending]
    if dice.chance(0.2):
        body = indented(f"if {j} <= {i}", body)
    span = dice.choice((f"0..{columns}", f"0..{columns}", f"1..{columns}", f"{i}..{columns}", f"0..{i}"))
    return indented(f"parallel {i} in 0..{rows}", indented(f"{dice.choice(('parallel', 'for'))} {j} in {span}", body))


def time_steps(scope):
    """Each step is made from the last in a second array, which it may not cover."""
    dice, file, element, extent = scope.dice, scope.file, scope.element(), scope.extent()
    if not expressions.is_number(element):
        return None
    i, step, after = file.name("p"), file.name("k"), file.name("tmp")
    state, start = scope.result(element, (extent,)).name, scope.argument("x", element, (extent,)).name
    mirrored = f"max({state}[{extent} - 1 - {i}], {element.name}({step}))"
    sweep = dice.choice(
        (
            indented(f"parallel {i} in 0..{extent}", [f"{after}[{i}] = {mirrored}"]),
            indented(f"parallel {i} in {step}..{extent}", [f"{after}[{i}] = {mirrored}"]),
            indented(
                f"parallel {i} in 0..{extent} // 2",
                [f"{after}[2 * {i}] = {mirrored}", f"{after}[2 * {i} + 1] = {state}[{i}]"],
            ),
        )
    )
    making, is_local = [f"{after} = zeros({element.name}, {extent})"], dice.chance(0.5)
    leaving = indented(f"if {step} == {dice.choice('012')}", [dice.choice(("break", "break", "continue"))])
    touching = indented(f"parallel {i} in 0..{extent}", [f"{state}[{i}] max= {start}[{i}]"])
    parts = [sweep, [f"{state} = {after}"]]
    for extra in (leaving, touching):
        if dice.chance(0.3):
            parts.insert(dice.choice((0, 1, 2)), extra)
    body = [*making * is_local, *(line for part in parts for line in part)]
    return [f"{state} = {start}", *making * (not is_local), *indented(f"for {step} in 0..{dice.choice('1234')}", body)]


def sweeps(scope):
    """Two arrays that feed each other in time steps, with their edges set apart."""
    dice, file, element, extent = scope.dice, scope.file, scope.element(), scope.extent()
    if not expressions.is_number(element):
        return None
    step, start = file.name("k"), scope.argument("x", element, (extent,)).name
    one, other = (scope.result(element, (extent,)).name for _ in range(2))

    def sweep(target, source):
        i, reach = file.name("p"), dice.choice("012")
        above = dice.choice(
            (f"{i} + {reach}", f"min({i} + 2, {extent} - 1)", f"{extent} - 1 - {i}" if scope.slips() else i)
        )
        value = f"{source}[{above}] if {source}[{i}] < {start}[{i}] else {source}[{i} - {reach}]"
        return indented(f"parallel {i} in {reach}..{extent} - {reach}", [f"{target}[{i}] = {value}"])

    edges = [f"{one}[0] = {other}[1]", f"{other}[{extent} - 1] = {element.name}({step})"]
    parts = [sweep(other, one), sweep(one, other), dice.sample(edges, dice.choice((0, 0, 1, 2)))]
    dice.shuffle(parts)
    steps = indented(f"for {step} in 0..{dice.choice('2357')}", [line for part in parts for line in part])
    return [f"{one} = {start}", *indented(f"if {extent} > 1", steps)]
