"""More top-level statements in the shapes that the CPU's rules look for, with near misses among them."""

from kgen.ir.types import BOOL, F16, I64
from tests.fuzz import expressions
from tests.fuzz.expressions import computing, condition, value
from tests.fuzz.scopes import Index
from tests.fuzz.signatures import STATIC_SIZE
from tests.fuzz.statements import grid_header, indented


def _edge_test(dice, name, extent):
    end = dice.choice(("0", "1", "2", f"{extent} - 1", f"{extent} - 2", extent))
    sides = [f"{name}{dice.choice(('', '', ' + 1', ' - 1'))}", end]
    dice.shuffle(sides)
    return f" {dice.choice(('<', '<=', '>', '>=', '==', '!='))} ".join(sides)


def _neighbour(scope, array, name, extent):
    """An element beside the iteration's own, behind a test that keeps it inside unless it slips."""
    step = scope.dice.choice((1, 1, 2))
    reach = step - scope.slips()
    if scope.dice.chance(0.5):
        return f"{name} >= {reach}", f"{array}[{name} - {step}]"
    return f"{name} < {extent} - {reach}", f"{array}[{name} + {step}]"


def stencil(scope):
    dice, extent, element = scope.dice, scope.extent(), scope.element()
    header, inner = grid_header(scope, "parallel", (extent,))
    name, source = inner.indices[-1].text, scope.argument("x", element, (extent,)).name
    inside, neighbour = _neighbour(scope, source, name, extent)
    test = f"{inside} and ({_edge_test(dice, name, extent)} or {_edge_test(dice, name, extent)})"
    target = f"{scope.result(element, (extent,)).name}[{name}]"
    return indented(header, [f"{target} = {neighbour} if {test} else {source}[{name}]"])


def _shifted(dice, name, extent, offsets):
    """Mostly near `name`, in any order of its terms."""
    moving = dice.weighted({name: 8, f"2 * {name}": 1, f"({extent} - 1 - {name})": 1, f"-{name}": 0.5})
    terms = [moving, *(dice.choice(("", "", "-")) + one for one in dice.choices(offsets, k=dice.choice((1, 1, 2))))]
    dice.shuffle(terms)
    return " + ".join(terms)


def _at_boundary(scope, source, extents, names, offsets):
    """A neighbouring element, with one of the usual ways to treat what lies outside the array."""
    dice = scope.dice
    indices = [_shifted(dice, name, extent, offsets) for name, extent in zip(names, extents, strict=True)]
    axes = list(zip(indices, extents, strict=True))
    match dice.choice(("padded", "tested", "clamped", "wrapped")):
        case "padded":
            return f"({source}[{', '.join(indices)}] ?? 1)"
        case "tested":
            tests = [f"0 <= {index} and {extent} {'>=' if scope.slips() else '>'} {index}" for index, extent in axes]
            return f"({source}[{', '.join(indices)}] if {' and '.join(tests)} else 2)"
        case "clamped":
            return f"{source}[{', '.join(f'min({extent} - 1, max({index}, 0))' for index, extent in axes)}]"
    return f"{source}[{', '.join(f'({index}) % {extent}' for index, extent in axes)}]"


def boundaries(scope):
    """A stencil whose offsets are constants, scalars of any size, or an inner loop's variable."""
    dice, element = scope.dice, scope.element()
    if not expressions.is_number(element):
        return None
    extents = [scope.extent() for _ in range(dice.choice((1, 1, 2)))]
    header, inner = grid_header(scope, "parallel", extents)
    names = [index.text for index in inner.indices[len(scope.indices) :] if index.is_counter]
    shape = [extent if dice.chance(0.8) else scope.extent() for extent in extents]
    source, tap, named = scope.argument("x", element, tuple(shape)).name, scope.file.name("k"), scope.file.name("at")
    offsets = ["1", "2", named, scope.argument("a", I64).name if dice.chance(0.5) else "1"]
    term = f"max({', '.join(_at_boundary(scope, source, shape, names, offsets) for _ in range(2))})"
    if dice.chance(0.4):
        taps = dice.choice(("-1..2", "0..3", f"0..{scope.extent()}"))
        term = f"max({_at_boundary(scope, source, shape, names, [tap, tap, *offsets])} for {tap} in {taps})"
    store = f"{scope.result(element, tuple(extents)).name}[{', '.join(names)}] = {element.name}({term})"
    lines = indented(f"if {_edge_test(dice, names[-1], extents[-1])}", [store]) if dice.chance(0.3) else [store]
    return indented(header, [f"{named} = {value(scope, I64, 0)}", *lines])


def validation(scope):
    """A loop that writes nothing, and whose demands mostly hold."""
    dice = scope.dice
    element = F16 if dice.chance(0.3) else scope.element()
    if not expressions.is_number(element):
        return None
    extents = [scope.extent() for _ in range(dice.choice((1, 1, 2)))]
    header, inner = grid_header(scope, "parallel", extents)
    counters, lines = [index.text for index in inner.indices[len(scope.indices) :] if index.is_counter], []
    for _ in range(dice.choice((1, 2, 2, 3))):
        source = scope.argument("x", element, tuple(extents))
        demand = [f"require {source.name}[{', '.join(counters)}] {dice.choice(('>= 0', '<= 9', '!= 7', '< 100'))}"]
        match dice.weighted({"always": 4, "flag": 3, "outside": 1, "inside": 1}):
            case "always":
                lines += demand
            case "flag":
                lines += indented(f"if {scope.argument('a', BOOL).name}", demand)
            case where:
                lines += indented(f"if {condition(scope if where == 'outside' else inner, 0)}", demand)
    return indented(header, lines)


def padded_rows(scope):
    """Several padded loads whose rows an inner loop doesn't change."""
    dice, element, rows, width = scope.dice, scope.element(), scope.extent(), scope.extent()
    if not expressions.is_number(element):
        return None
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    counter, row, column = inner.indices[-1], scope.file.name("at"), scope.file.name("k")
    source, result = scope.argument("x", element, (rows, width)), scope.result(element, (counter.extent, width))
    loads = (f"({source.name}[{row} {step}, {column}] ?? 1)" for step in dice.sample(("- 1", "+ 1", "* 2", "// 2"), 3))
    line = f"{result.name}[{counter.text}, {column}] = max({next(loads)}, min({', '.join(loads)}))"
    return indented(header, [f"{row} = {value(inner, I64, 0)}", *indented(f"for {column} in 0..{width}", [line])])


def first_position(scope):
    """A search for the first or last place where something holds, in a whole array or in each of its rows."""
    dice, extent, element = scope.dice, scope.extent(), scope.element()
    header, outer = grid_header(scope, "parallel", (scope.extent(),)) if dice.chance(0.5) else (None, scope)
    name, inner = scope.file.name("k"), outer.inner(in_loop=True)
    bounds = f"0..{extent}"
    if header:
        starts = scope.index_argument((outer.indices[-1].extent,), extent)
        first = f"{starts.name}[{outer.indices[-1].text}]"
        bounds = dice.choice((f"{first}..{extent}", f"0..{first}", f"{first}..{first} + 2"))
    inner.indices.append(Index(name, extent, is_counter=True))
    source = scope.argument("x", element, (extent,)).name
    inside, neighbour = _neighbour(scope, source, name, extent)
    test = f"{inside} and {neighbour} == {source}[{name}]" + f" and ({condition(inner, 0)})" * dice.chance(0.4)
    if dice.chance(0.25):
        line = f"require all(not ({test}) for {name} in {bounds})"
    else:
        result = scope.result(I64, (outer.indices[-1].extent,) if header else ())
        place = f"{result.name}[{outer.indices[-1].text}]" if header else result.name
        line = f"{place} = {dice.choice(('min', 'max'))}({name} for {name} in {bounds} if {test})"
    return indented(header, [line]) if header else [line]


def ragged_rows(scope):
    """Reductions and stores along rows whose bounds are data."""
    dice, extent, element = scope.dice, scope.extent(), scope.element()
    if not expressions.is_number(element):
        return None
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    row, name, type_ = inner.indices[-1], scope.file.name("k"), computing(element)
    ends = [f"{scope.index_argument((row.extent,), extent).name}[{row.text}]" for _ in range(2)]
    clause = f"for {name} in {dice.choice(('0', ends[0]))}..{dice.choice((ends[1], extent))}"
    source = f"{scope.argument('x', element, (extent,)).name}[{name}]"
    clause += f" if {source} != {value(inner, type_, 0)}" * dice.chance(0.3)
    reduced = f"{dice.choice(('sum', 'min', 'max'))}({source} {clause})"
    return indented(header, [f"{scope.result(type_, (row.extent,)).name}[{row.text}] = {type_.name}({reduced})"])


def reread_rows(scope):
    """Each iteration compares its own row with all the rows of another array."""
    dice, element, width, others = scope.dice, scope.element(), scope.extent(), scope.extent()
    if not expressions.is_number(element) or (not scope.slips() and expressions.is_integer(computing(element))):
        return None
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    row, other, column = inner.indices[-1], scope.file.name("k"), scope.file.name("k")
    points, centres = scope.argument("x", element, (row.extent, width)), scope.argument("x", element, (others, width))
    distance = (
        f"max({points.name}[{row.text}, {column}] - {centres.name}[{other}, {column}] for {column} in 0..{width})"
    )
    line = f"{scope.result(I64, (row.extent,)).name}[{row.text}] = {dice.choice(('argmin', 'argmax'))}"
    return indented(header, [f"{line}({distance} for {other} in 0..{others})"])


def selection(scope):
    """Copies between the places that a condition selects and the running count of them."""
    if scope.in_loop:
        return None
    dice, extent, element = scope.dice, scope.extent(), scope.element()
    before, total, name = (scope.file.name(stem) for stem in ("starts", "K", "k"))
    test = f"{scope.argument('x', I64, (extent,)).name}[{name}] % {dice.choice('23')} != 0"
    source, compresses = scope.argument("x", element, (extent,)).name, dice.chance(0.5)
    result = scope.result(element, (total if compresses else extent,)).name
    places = [f"{before}[{name}]", name][:: 1 if compresses else -1]
    return [
        f"{before} = offsets(i64({test}) for {name} in 0..{extent})",
        *[f"{total} = {before}[{extent}]"] * compresses,
        *indented(
            f"parallel {name} in 0..{extent}",
            indented(f"if {test}", [f"{result}[{places[0]}] = {source}[{places[1]}]"]),
        ),
    ]


def copies(scope):
    """A block whose arrays only pass elements on."""
    dice, file, element = scope.dice, scope.file, scope.element()
    team, length = dice.choice((STATIC_SIZE, "3", "8", scope.extent())), dice.choice(("1", "2", "6", STATIC_SIZE))
    header, inner = grid_header(scope, "blocks", (scope.extent(),))
    block, stage, items = inner.indices[-1], file.name("stage"), file.name("items")
    source = scope.argument("x", element, (block.extent, team, length)).name
    result = scope.result(element, (block.extent, team, length)).name

    def in_threads(*lines):
        t, k = file.name("t"), file.name("k")
        edge = _edge_test(dice, t, team)
        return indented(f"threads {t} in 0..{team}", [line.format(t=t, k=k, edge=edge) for line in lines])

    last = f"{length} - 1"
    steps = [
        (f"if {length} > 0:", f"    {stage}[{{t}}] = {items}[{dice.choice(('0', last))}]"),
        (f"if {{edge}} and {length} > 0:", f"    {stage}[{team} - 1 - {{t}}] = {items}[0]"),
        (f"if {{t}} > 0 and {length} > 0:", f"    {items}[{last}] = {stage}[{{t}} - 1]"),
        (f"if {length} > 0:", f"    {items}[0] = {stage}[({{t}} + 2) % {team}]"),
        (f"for {{k}} in 0..{last}:", f"    {items}[{{k}}] = {items}[{{k}} + 1]"),
        (f"for {{k}} in 0..{last}:", f"    {items}[{{k}} + 1] = {items}[{{k}}]"),
        (f"for {{k}} in 1..{length}:", f"    {items}[{length} - {{k}}] = {items}[{last} - {{k}}]"),
        (f"for {{k}} in 0..{length}:", f"    {items}[{{k}}] = {items}[{last} - {{k}}]"),
    ]
    lines = [f"{stage} = shared({element.name}, {team})", f"{items} = private({element.name}, {length})"]
    lines += in_threads(f"for {{k}} in 0..{length}:", f"    {items}[{{k}}] = {source}[{block.text}, {{t}}, {{k}}]")
    for step in dice.choices(steps, k=dice.choice((2, 3))):
        lines += in_threads(*step)
    lines += in_threads(f"for {{k}} in 0..{length}:", f"    {result}[{block.text}, {{t}}, {{k}}] = {items}[{{k}}]")
    return indented(header, lines)
