"""Loops in which each step waits for the one before, and windows over bytes, with near misses among them."""

from kgen.ir.types import BOOL, F32, I8, I32, I64, U8, U16
from tests.fuzz.expressions import condition, is_number
from tests.fuzz.statements import grid_header, indented


def recurrence(scope):
    """Along a row, forwards or backwards."""
    dice, rows, extent, element = scope.dice, scope.extent(), scope.extent(), scope.element()
    header, inner = grid_header(scope, "parallel", (rows,))
    row, name = inner.indices[-1].text, scope.file.name("t")
    source, result = scope.argument("x", element, (rows, extent)).name, scope.result(element, (rows, extent)).name
    back = dice.choice((1, 1, 1, 1, 2, 0))
    at, step = dice.choice(((name, "-"), (f"{extent} - 1 - {name}", "+")))
    own, earlier = f"{result}[{row}, {at}]", f"{result}[{row}, {at} {step} {back}]"
    term = f"{source}[{row}, {at}]"
    forms = [f"{term} if {condition(inner)} else {earlier}", f"{earlier} if {term} == {own} else {term}"]
    forms += [f"max({earlier}, {term})", f"{term} - {earlier}"] * is_number(element)
    body = [f"{own} = {dice.choice(forms)}"]
    extras = [f"{scope.result(element, (rows, extent)).name}[{row}, {at}] = {dice.choice((own, earlier))}"]
    if dice.chance(0.4):
        extras += indented(
            f"if {term} == {earlier}", [dice.choice(("break", "break", "continue", f"{earlier} = {term}"))]
        )
    body = dice.choice((body + extras, extras + body))
    start = back - scope.slips() * (back > 0)
    fill = indented(f"for {name}_ in 0..{extent}", [f"{result}[{row}, {name}_] = {source}[{row}, {name}_]"])
    return indented(header, fill + indented(f"for {name} in {start}..{extent}", body))


def merge(scope):
    """Two positions, of which a comparison advances one."""
    dice, element, extents = scope.dice, scope.element(), (scope.extent(), scope.extent())
    i, j, count = (scope.file.name(stem) for stem in ("i", "j", "count"))
    left, right = (
        f"{scope.argument('x', element, (size,)).name}[{at}]" for size, at in zip(extents, (i, j), strict=True)
    )
    merged = scope.result(element, (dice.choice((" + ".join(extents), extents[0])),)).name
    place = dice.choice((f"{i} + {j}", count))

    def arm(item, *positions):
        lines = [f"{one} += 1" for one in (*positions, *[count] * dice.chance(0.7))]
        store = [f"{merged}[{place}] = {item}"] * stores * dice.chance(0.9)
        return lines + store if dice.chance(0.1) else store + lines

    stores = dice.chance(0.6)
    body = indented(f"if {left} {dice.choice(('<', '<=', '!='))} {right}", arm(left, i))
    if dice.chance(0.5):
        body += indented(f"elif {left} > {right}", arm(right, j))
    body += indented("else", arm(right, j, *[i] * dice.chance(0.3)))
    ends = scope.result(I64, ("3",)).name
    return [
        f"{i}, {j}, {count} = 0, 0, {dice.choice((0, 0, 0, 2**63 - 3))}",
        *indented(f"while {i} < {extents[0]} and {j} < {extents[1]} + {int(scope.slips())}", body),
        f"{ends}[0], {ends}[1], {ends}[2] = {i}, {j}, {count}",
    ]


def descent(scope):
    """Down each of several trees, whose nodes say how far to go on."""
    dice, rows, trees, nodes, element = scope.dice, scope.extent(), scope.extent(), scope.extent(), scope.element()
    header, inner = grid_header(scope, "parallel", (rows,))
    row, tree, node = inner.indices[-1].text, scope.file.name("t"), scope.file.name("node")
    keys, left, right = (
        f"{scope.argument('x', one, (trees, nodes)).name}[{tree}, {node}]" for one in (element, U8, U8)
    )
    test = f"{scope.argument('x', element, (rows,)).name}[{row}] < {keys}"
    steps = [f"{node} + 1 + (i64({one}) & 1)" for one in (left, right)]
    turn = [f"{node} = {steps[0]} if {test} else {steps[1]}"]
    if dice.chance(0.5):
        turn = indented(f"if {test}", [f"{node} = {steps[0]}"]) + indented("else", [f"{node} = {steps[1]}"])
    type_ = dice.choice((I64, F32))
    total = f"{scope.result(type_, (rows,)).name}[{row}] += {type_.name}({node})"
    going = f"while {node} < {nodes} + {int(scope.slips())} and {left} != 3"
    return indented(header, indented(f"for {tree} in 0..{trees}", [f"{node} = 0", *indented(going, turn), total]))


def byte_window(scope):
    """Arithmetic that fits 16 bits, or nearly."""
    dice, extent = scope.dice, scope.extent()
    header, inner = grid_header(scope, "parallel", (extent,))
    at, element = inner.indices[-1].text, dice.choice((U8, U8, U8, I8, U16, BOOL))
    source = scope.argument("x", element, (f"{extent} + 2",)).name
    wide = dice.choice(("i64", "i64", "u64", "u32"))
    names = []

    def term(depth):
        if depth == 0:
            return dice.choice((*names, *(f"{wide}({source}[{at} + {step}])" for step in range(3))))
        one, other, constant = term(depth - 1), term(dice.choice((0, depth - 1))), dice.choice((2, 3, 127, 128, 257))
        forms = [f"({one} + {other})", f"({one} - {other})", f"({one} - {other})", f"({one} * {constant})"]
        forms += [f"({one} * {other})", f"min({one}, {other})", f"max({one}, {constant})", f"({one} // 4)"]
        forms += [
            f"({one} >> 1)",
            f"abs({one})",
            f"({one} if {other} {dice.choice(('<', '==', '>='))} {term(0)} else 3)",
        ]
        return dice.choice(forms)

    lines, total, step = [], scope.file.name("v"), scope.file.name("d")
    lines.append(f"{total} = {term(dice.choice((0, 1)))}")
    addition = f"{total} {dice.choice(('+', '-'))}= {wide}({source}[{at} + {step}]) * {dice.choice((1, 1, 85, 86))}"
    lines += indented(f"for {step} in 0..3", [addition])
    names.append(total)
    result = dice.choice((U8, U16, I32, I64, F32))
    target = f"{scope.result(result, (extent,)).name}[{at}]"
    return indented(header, [*lines, f"{target} = {result.name}({term(dice.choice((1, 2, 2)))})"])


def window_sum(scope):
    """A convolution, whose sums are long or short by the call."""
    rows, columns, high, wide = (scope.extent() for _ in range(4))
    header, inner = grid_header(scope, "parallel", (rows, columns))
    (row, column), i, j = (one.text for one in inner.indices[-2:]), scope.file.name("k"), scope.file.name("k")
    image = scope.argument("x", I8, (high, f"{columns} + {wide}")).name
    weights = scope.argument("x", I8, (rows, high, wide)).name
    term = f"f32({image}[{i}, {column} + {j}] // 16) * f32({weights}[{row}, {i}, {j}] // 16)"
    target = f"{scope.result(F32, (rows, columns)).name}[{row}, {column}]"
    return indented(header, [f"{target} = sum({term} for {i} in 0..{high} for {j} in 0..{wide})"])
