"""Top-level statements in the shapes that the GPU's rules look for."""

from kgen.ir.types import BOOL, I64
from tests.fuzz import expressions
from tests.fuzz.expressions import computing, condition, subscript, value
from tests.fuzz.scopes import Index
from tests.fuzz.signatures import Variable, are_known_at_call
from tests.fuzz.statements import grid_header, indented


def selection(scope):
    """Rows kept by a condition that needs no guard, and its totals for later statements to load."""
    if scope.in_loop:
        return None
    dice, rows, width = scope.dice, scope.extent(), scope.extent()
    starts, total, i, d = (scope.file.name(stem) for stem in ("starts", "K", "i", "d"))
    mask, source = (
        scope.argument("x", dice.choice((BOOL, I64)), (rows,)),
        scope.argument("x", scope.element(), (rows, width)),
    )
    test = f"{mask.name}[{i}]{' > 2' * (mask.element != BOOL)}"
    result = scope.result(source.element, (total, width))
    scope.local_arrays.append(Variable(starts, I64, (f"{rows} + 1",)))
    store = f"{result.name}[{starts}[{i}], {d}] = {source.name}[{i}, {d}]"
    return [
        f"{starts} = offsets(i64({test}) for {i} in 0..{rows})",
        f"{total} = {starts}[{rows}]",
        *indented(f"parallel {i} in 0..{rows}, {d} in 0..{width}", indented(f"if {test}", [store])),
    ]


def elementwise(scope):
    """Several statements along rows, any of which may fail."""
    extents = (scope.extent(), scope.extent())
    header, inner = grid_header(scope, "parallel", extents)
    at = ", ".join(index.text for index in inner.indices[len(scope.indices) :] if index.is_counter)
    lines = []
    for _ in range(scope.dice.choice((1, 2, 3))):
        if not expressions.is_number(element := scope.element()):
            continue
        source, result = scope.argument("x", element, extents), scope.result(element, extents)
        term = f"{source.name}[{at}] {scope.dice.choice('+-*')} {value(inner, computing(element), 1)}"
        lines.append(f"{result.name}[{at}] {scope.dice.choice(('=', '=', '+='))} {term}")
    return indented(header, lines) if lines else None


def row_after_index(scope):
    """A loop over a row, after the statements that pick it."""
    dice, rows, width, extent = scope.dice, scope.extent(), scope.extent(), scope.extent()
    header, inner = grid_header(scope, "parallel", (rows,))
    k = [index for index in inner.indices if index.is_counter][-1].text
    j, d, element = scope.file.name("j"), scope.file.name("d"), scope.element()
    operator = dice.choice(("=", "+=")) if expressions.is_number(element) else "="
    (near, far) = ((rows, k), (extent, j)) if operator == "=" else ((extent, j), (rows, k))
    source, result = scope.argument("x", element, (far[0], width)), scope.result(element, (near[0], width))
    lines = indented(
        f"parallel {d} in 0..{width}", [f"{result.name}[{near[1]}, {d}] {operator} {source.name}[{far[1]}, {d}]"]
    )
    lines = indented(f"if {condition(inner)}", lines) if dice.chance(0.3) else lines
    return indented(header, [f"{j} = {subscript(inner, extent)}", *lines])


def row_passes(scope):
    """An iteration goes along its row several times, with an array of its own, or along many rows in an inner loop."""
    dice, name, rows, depth = scope.dice, scope.file.name, scope.extent(), scope.extent()
    if not expressions.is_number(element := scope.element()):
        return None
    width, type_ = dice.choice(("12", "16", "40", "72")), computing(element)
    header, inner = grid_header(scope, "parallel", (rows,))
    r = [index for index in inner.indices if index.is_counter][-1].text
    source, own, total, k = scope.argument("x", element, (depth, width)).name, name("row"), name("v"), name("k")
    by_row = inner.inner(indices=[*inner.indices, Index(k, depth, is_counter=True)], in_loop=True)

    def along(line):
        d = name("d")
        return indented(f"{dice.choice(('for', 'parallel'))} {d} in 0..{width}", [line.replace("@", d)])

    d, term = name("d"), f"{type_.name}({source}[{subscript(by_row, depth)}, @])"
    if dice.chance(0.4):
        result = scope.result(type_, (rows, depth)).name
        reduced = f"{dice.choice(('sum', 'max'))}({term} * {value(by_row, type_, 0)} for @ in 0..{width})"
        lines = [f"{total} = {reduced.replace('@', d)}", f"{result}[{r}, {k}] = {total} + {value(by_row, type_, 1)}"]
        return indented(header, indented(f"parallel {k} in 0..{depth}", lines))
    update = along(f"{own}[@] {dice.choice(('+=', 'max=', f'= {own}[@] -'))} {term}")
    if dice.chance(0.3):
        update.append(f"{own}[{k} % {width}] = {value(by_row, type_, 1)}")
    result = scope.result(type_, (rows, width)).name
    lines = [
        f"{own} = zeros({type_.name}, {width})",
        *indented(f"for {k} in 0..{depth}", update),
        f"{total} = max({own}[{d}] for {d} in 0..{width})",
        *along(f"{result}[{r}, @] = {own}[@] - {total}"),
    ]
    return indented(header, lines)


def run_starts(scope):
    """Neighbours in a sorted list are compared, and positions are noted for later statements to load."""
    length, extent = scope.extent(), scope.extent()
    if scope.in_loop or not are_known_at_call(length, extent):
        return None
    ids, result = scope.index_argument((length,), extent, "sorted").name, scope.result(I64, (extent,))
    firsts, k, s = (scope.file.name(stem) for stem in ("firsts", "k", "s"))
    start, test = scope.dice.choice(((1, ""), (0, f"{k} == 0 or ")))
    store = f"{firsts}[{ids}[{k}]] = {scope.dice.choice((k, k, length))}"
    scope.local_arrays.append(Variable(firsts, I64, (extent,)))
    return [
        f"{firsts} = zeros(i64, {extent})",
        *indented(f"parallel {k} in {start}..{length}", indented(f"if {test}{ids}[{k} - 1] != {ids}[{k}]", [store])),
        *indented(f"parallel {s} in 0..{extent}", [f"{result.name}[{s}] = {firsts}[{s}]"]),
    ]


def padded_tiles(scope):
    """Tiles are loaded with padding, and read back in another order."""
    if scope.in_loop:
        return None
    dice, length, element = scope.dice, scope.extent(), scope.element()
    size, block, t = dice.choice((2, 5, 8)), scope.file.name("b"), scope.file.name("t")
    source, threads = scope.argument("x", element, (length,)), f"threads {t} in 0..{size}"
    tiles = [scope.file.name("tile") for _ in range(dice.choice((1, 2)))]
    body = [f"{tile} = shared({element.name}, {size})" for tile in tiles]
    for tile in tiles:
        place = f"{block} * {size} {dice.choice('++-')} {dice.choice((t, t, f'2 * {t}', f'({t} - 1)'))}"
        padding = dice.choice((f"{element.name}(1)", f"{element.name}(1)", f"{tiles[0]}[{t}]"))
        body += indented(threads, [f"{tile}[{t}] = {source.name}[{place}] ?? {padding}"])
    for tile in tiles:
        result = scope.result(element, (length, str(size)))
        body += indented(threads, [f"{result.name}[{block}, {t}] = {tile}[{size - 1} - {t}]"])
    return indented(f"blocks {block} in 0..{length}", body)
