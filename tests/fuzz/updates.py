"""Top-level statements that update a few places at a time: for the undo log, held rows, owners and small steps."""

from kgen.ir.types import F16, F32, I64
from tests.fuzz import statements
from tests.fuzz.expressions import computing, condition, generator, is_number, subscript, value
from tests.fuzz.statements import grid_header, indented

_MANY_ROWS = "300"


def few_rows(scope):
    """Accumulations into rows of a table that is larger than their number."""
    dice = scope.dice
    element = dice.choice((F16, F16, F32, scope.element()))
    if not scope.op.mutates or not is_number(element):
        return None
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    loop, inner = statements.loop_header(inner, "for") if dice.chance(0.3) else (None, inner)
    picked = (_MANY_ROWS, *[scope.extent()] * dice.chance(0.25))
    width = (scope.extent(),) * dice.chance(0.7)
    sweep, within = grid_header(inner, "parallel", width) if width else (None, inner)
    table = scope.argument("table", element, (*picked, *width), writable=True)
    scope.op.arrays.remove(table)
    lines = []
    for _ in range(dice.choice((1, 1, 2))):
        places = [subscript(inner, extent) for extent in picked] + [within.indices[-1].text for _ in width]
        step = [f"{table.name}[{', '.join(places)}] {dice.choice('+-')}= {value(within, computing(element), 0)}"]
        lines += indented(f"if {condition(inner)}", step) if dice.chance(0.3) else step
    for opening in filter(None, (sweep, loop, header)):
        lines = indented(opening, lines)
    return lines


def writes_then_tests(scope):
    """Stores that run ahead of a guard which depends on them."""
    dice = scope.dice
    if not scope.op.mutates:
        return None
    shape = (dice.choice((_MANY_ROWS, scope.extent())), scope.extent())
    table = scope.argument("table", I64, shape, writable=True)
    scope.op.arrays.remove(table)
    header, inner = statements.loop_header(scope, "for")
    sweep, within = grid_header(inner, dice.choice(("parallel", "for")), shape[1:])
    column, row = within.indices[-1].text, subscript(inner, shape[0])
    column = dice.choice((column, f"{shape[1]} - 1 - {column}", f"{column} // 2"))
    place = f"{table.name}[{row}, {column}]"
    lines = indented(sweep, [f"{place} {dice.choice(('max=', 'last=', '+='))} {value(within, I64, 0)}"])
    element = f"{table.name}[{subscript(inner, shape[0])}, {subscript(inner, shape[1])}]"
    lines.append(dice.choice((f"require {element} % 7 != 3", f"{table.name}[{element} % 400, 0] = 1")))
    return indented(header, lines)


def one_row_each(scope):
    """Iterations that each update one row of some results, among other work."""
    dice, rows, width = scope.dice, scope.extent(), scope.extent()
    header, inner = grid_header(scope, "parallel", (scope.extent(),))
    row = subscript(inner, rows)
    lines = statements.statement(inner) if dice.chance(0.5) else []
    for _ in range(dice.choice((1, 2))):
        sweep, within = grid_header(inner, dice.choice(("parallel", "for")), (width,))
        target = scope.result(I64, (rows, width))
        step = [
            f"{target.name}[{row}, {within.indices[-1].text}] {dice.choice(('max', 'last'))}= {value(within, I64, 1)}"
        ]
        lines += indented(sweep, indented(f"if {condition(within)}", step) if dice.chance(0.3) else step)
    return indented(header, lines)


def recurrence(scope):
    """A sequential loop with a short reduction in each turn."""
    extent, total = scope.extent(), scope.file.name("total")
    header, inner = grid_header(scope, "for", (extent,))
    result, at = scope.result(I64, (extent,)), inner.indices[-1].text
    clauses, within = generator(inner, 0)
    term = f"{result.name}[{subscript(within, extent)}] % 5 + {value(within, I64, 1)} % 7"
    lines = [f"{total} = {scope.dice.choice(('sum', 'max'))}({term} {clauses})", f"{result.name}[{at}] = {total}"]
    return indented(header, lines + statements.statement(inner))
