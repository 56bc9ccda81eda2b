"""Top-level statements in the shapes that the scheduler's rules look for, which chance would seldom make."""

from kgen.ir.types import BOOL, F16, I64
from tests.fuzz import expressions, statements
from tests.fuzz.expressions import computing, condition, subscript, value
from tests.fuzz.scopes import Index, ParallelLoop
from tests.fuzz.signatures import Variable
from tests.fuzz.statements import block, grid_header, indented


def rows(scope):
    """A nest in which whole rows are accumulated, as in a scatter or a matrix product."""
    dice = scope.dice
    header, inner = grid_header(scope, "parallel", (scope.extent(), scope.extent()))
    row, column = (index for index in inner.indices[len(scope.indices) :] if index.is_counter)
    element, extent = F16 if dice.chance(0.2) else scope.element(), scope.extent()
    if not expressions.is_number(element):
        return None
    type_, by_row = computing(element), scope.inner(indices=[row])
    if dice.chance(0.5):
        source = scope.argument("x", element, (row.extent, column.extent))
        term = f"{source.name}[{row.text}, {column.text}]" if dice.chance(0.5) else value(inner, type_, 1)
        target = scope.result(element, (extent, column.extent))
        operator = dice.choice(("+", "+", "max", "last"))
        line = f"{target.name}[{subscript(by_row, extent)}, {column.text}] {operator}= {term}"
    else:
        source = scope.argument("x", element, (extent, column.extent))
        target = scope.result(element, (row.extent, column.extent))
        clauses, by_row = expressions.generator(by_row, 0)
        term = f"{source.name}[{subscript(by_row, extent)}, {column.text}] * {value(by_row, type_, 0)}"
        line = f"{target.name}[{row.text}, {column.text}] = {type_.name}(sum({term} {clauses}))"
    scope.op.arrays.append(target)
    return indented(header, [line])


def rivals(scope):
    """Several `last=` into one array, some in inner loops. Any rule that reorders them changes the result."""
    dice, lines = scope.dice, []
    header, inner = grid_header(scope, "parallel", [scope.extent() for _ in range(dice.choice((1, 1, 2)))])
    target = scope.result(I64, (scope.extent(),))
    for _ in range(dice.choice((1, 2, 2, 3))):
        loop, within = statements.loop_header(inner, "for") if dice.chance(0.5) else (None, inner)
        mark = " + ".join(f"{10**place} * {index.text}" for place, index in enumerate(within.indices[-3:]))
        store = [f"{target.name}[{subscript(within, target.shape[0])}] last= {mark} - {len(lines)}"]
        lines += indented(loop, store) if loop else store
    return indented(header, lines)


def filtered(scope):
    """A loop that is all one condition."""
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    inner.indices.append(Index(subscript(inner, extent := scope.extent()), extent))
    return indented(header, indented(f"if {condition(inner)}", block(inner, 1)))


def searches(scope):
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    lines, position = statements.search(inner), inner.scalars[-1]
    counter = [index for index in inner.indices if index.is_counter][-1]
    return indented(header, [*lines, f"{scope.result(I64, (counter.extent,)).name}[{counter.text}] = {position.name}"])


def short_nest(scope):
    """Sequential loops of constant length around one accumulation."""
    dice = scope.dice
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    counters = [Index(scope.file.name("k"), dice.choice("2358"), is_counter=True) for _ in range(dice.choice((2, 3)))]
    kept = [inner.indices[-1], *dice.sample(counters, dice.choice((1, 2)))]
    inner.indices += counters
    element = scope.element()
    operator = dice.weighted(statements.accumulations(element))
    term = value(inner, computing(element), dice.choice((0, 1)))
    target = scope.result(element, tuple(index.extent for index in kept))
    lines = [f"{target.name}[{', '.join(index.text for index in kept)}] {operator}= {term}"]
    for counter in reversed(counters):
        lines = indented(f"for {counter.text} in 0..{counter.extent}", lines)
    return indented(header, lines)


def _terms(scope):
    """The variable, extent and scope of the terms of a scan or a sort."""
    name, extent, inner = scope.file.name("k"), scope.extent(), scope.inner(in_loop=True)
    inner.indices.append(Index(name, extent, is_counter=True))
    return name, extent, inner


def scan(scope):
    """Running totals of any terms, for later statements to load."""
    if scope.in_loop:
        return None
    starts = scope.file.name("starts")
    name, extent, inner = _terms(scope)
    test = f" if {condition(inner)}" if scope.dice.chance(0.3) else ""
    line = f"{starts} = offsets({value(inner, I64, 1)} for {name} in 0..{extent}{test})"
    scope.local_arrays.append(Variable(starts, I64, (f"{extent} + 1",)))
    return [line, *statements.parallel_loop(scope)]


def expansion(scope):
    """A result whose size depends on data, in which each position fills its own slots."""
    dice = scope.dice
    starts, total, slot = (scope.file.name(stem) for stem in ("starts", "K", "slot"))
    name, extent, inner = _terms(scope)
    if dice.chance(0.5):
        test = condition(inner)
        term = dice.choice((f"i64({test}) for {name} in 0..{extent}", f"1 for {name} in 0..{extent} if {test}"))
        opening, place = f"if {condition(inner) if scope.slips() else test}", f"{starts}[{name}]"
    else:
        term = f"{value(inner, I64, 1)} % 3{' - 1' * scope.slips()} for {name} in 0..{extent}"
        opening, place = f"for {slot} in {starts}[{name}]..{starts}[{name} + 1]", slot

    result, loop = scope.result(scope.element(), (total,)), ParallelLoop("parallel")
    body = scope.inner(in_loop=True, loops=[loop], jumps=("continue",), nesting=2)
    body.indices += [Index(name, extent, frozenset({loop}), True), Index(place, total, frozenset({loop}))]
    loop.rules[result] = (0, body.indices[-1])
    lines = [f"{result.name}[{place}] = {value(body, computing(result.element), 1)}"]
    body.local_arrays.append(result)
    lines += block(body, 1) if dice.chance(0.3) else []
    scope.local_arrays += [Variable(starts, I64, (f"{extent} + 1",)), result]
    return [
        f"{starts} = offsets({term})",
        f"{total} = {starts}[{extent}]{' - 1' * (scope.slips() and scope.slips())}",
        *indented(f"parallel {name} in 0..{extent}", indented(opening, lines)),
    ]


def sort(scope):
    order, position = scope.file.name("order"), scope.file.name("i")
    name, extent, inner = _terms(scope)
    line = f"{order} = argsort({value(inner, computing(scope.element()), 1)} for {name} in 0..{extent})"
    scope.local_arrays.append(Variable(order, I64, (extent,), indexes=extent))
    loop = ParallelLoop("parallel")
    body = scope.inner(in_loop=True, loops=[loop], jumps=("continue",))
    separates = frozenset({loop})
    body.indices += [Index(position, extent, separates, True), Index(f"{order}[{position}]", extent, separates)]
    return [line, *indented(f"parallel {position} in 0..{extent}", block(body))]


def checked_sum(scope):
    """A sequential loop that adds signed terms to a variable, at the top level or for each iteration of a kernel."""
    dice, total = scope.dice, scope.file.name("t")
    header, outer = grid_header(scope, "parallel", (scope.extent(),)) if dice.chance(0.4) else (None, scope)
    name, extent, inner = _terms(outer)
    term = value(inner, I64, dice.choice((0, 1)))
    step = [dice.choice((f"{total} += {term}", f"{total} -= {term}", f"{total} = {term} + {total} - 1"))]
    step = indented(f"if {condition(inner)}", step) if dice.chance(0.3) else step
    counters = [index for index in outer.indices[len(scope.indices) :] if index.is_counter]
    result = scope.result(I64, tuple(index.extent for index in counters) or ("1",))
    lines = [
        f"{total} = i64({dice.choice((0, 0, 2**62, 2**63 - 9))})",
        *indented(f"for {name} in 0..{extent}", step),
        f"{result.name}[{', '.join(index.text for index in counters) or 0}] = {total}",
    ]
    return indented(header, lines) if header else lines


def flattened(scope):
    """One loop over a product, whose factors may be negative."""
    dice, name = scope.dice, scope.file.name("p")
    rows, columns = (f"({scope.extent()} - {dice.choice((0, 1, 2))})" for _ in range(2))
    source, result = scope.argument("x", I64, (scope.extent(), scope.extent())), scope.result(I64, (scope.extent(),))
    load = f"{source.name}[{name} // {columns}, {name} % {columns}]"
    term = dice.choice((load, f"({load} ?? 3)"))
    return indented(
        f"parallel {name} in 0..{rows} * {columns}", [f"{result.name}[{name} % {columns}] max= {term} ^ {name}"]
    )


def flags(scope):
    """Stores of `true`, to an element that some loops of a nest don't move from."""
    dice = scope.dice
    header, inner = grid_header(scope, "parallel", [scope.extent() for _ in range(dice.choice((1, 2)))])
    loop, within = statements.loop_header(inner, "for") if dice.chance(0.3) else (None, inner)
    kept = [index for index in inner.indices[len(scope.indices) :] if index.is_counter and dice.chance(0.5)]
    result = scope.result(BOOL, tuple(index.extent for index in kept) or ("1",))
    store = f"{result.name}[{', '.join(index.text for index in kept) or 0}] = true"
    lines = indented(f"if {condition(within)}", [store])
    return indented(header, indented(loop, lines) if loop else lines)
