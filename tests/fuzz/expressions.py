"""Well-typed expressions, as text.

Floats keep to operations that IEEE 754 defines exactly, so that targets can be compared bit for bit. Only the sign
of a zero is left open, since sums and `min` may be regrouped, and so no expression depends on it.
"""

import re
from dataclasses import replace

from kgen import ir
from kgen.ir import types
from kgen.ir.types import BOOL, I64, kinds
from tests.fuzz.scopes import Index
from tests.fuzz.signatures import SIZES, STATIC_SIZE, are_known_at_call, quoted, words_in

_BIG = (127, 255, 2**31 - 1, 2**32, 2**62, 2**63 - 1)
_FLOATS = ("0.5", "-1.5", "0.25", "2.0", "3", "0.1", "1e30", "inf", "-inf", "nan")


def computing(element):
    """The type to ask `value` for, to get something that `element` can hold."""
    return element if isinstance(element, ir.TypeParameter) else types.wide(element)


def is_integer(type_):
    return kinds(type_) <= {"signed", "unsigned"}


def is_number(type_):
    return "bool" not in kinds(type_)


def converted(text, source, type_):
    return text if computing(source) == type_ else f"{type_.name}({text})"


def value(scope, type_, depth=2):
    """An expression that computes in `type_`."""
    if depth <= 0:
        return scope.attempt({_variable: 4, _load: 5, _argument: 1, _constant: 0.5}, type_)
    if type_ == BOOL:
        return condition(scope, depth)
    makers = {_leaf: 4, _binary: 6, _unary: 1, _select: 1, _cast: 1, _reduction: 1, _special: 1, _helper_call: 0.15}
    return scope.attempt(makers, type_, depth - 1)


def _leaf(scope, type_, _):
    return value(scope, type_, 0)


def literal(scope, type_):
    dice = scope.dice
    if not is_number(type_):
        return f"{type_.name}({dice.choice('01')})"
    if kinds(type_) == {"float"}:
        return dice.choice(_FLOATS[:5] if dice.chance(0.85) else _FLOATS)
    if type_ == I64 and dice.chance(0.2):
        return str(dice.choice((-1, -2, -3, dice.choice(_BIG), -dice.choice(_BIG) - 1)))
    return dice.choice(("1", "1", "2", "2", "3", "4", "5", "0x7"))


def _constant(scope, type_):
    if is_number(type_) and scope.dice.chance(0.15):
        return f"{scope.dice.choice(('highest', 'lowest'))}({type_.name})"
    return f"{type_.name}({literal(scope, type_)})"


def _variable(scope, type_):
    if scope.scalars and scope.dice.chance(0.7):
        scalar = scope.recent(scope.scalars)
        return None if scope.pins(scalar, "load") is None else converted(scalar.name, scalar.element, type_)
    if scope.indices and scope.dice.chance(0.8):
        return converted(scope.recent(scope.indices).text, I64, type_)
    return _extent(scope) if type_ == I64 else None


def _extent(scope):
    arrays = [array for array in scope.arrays if array.shape]
    if not arrays or scope.dice.chance(0.5):
        return f"({scope.extent()})"
    array = scope.dice.choice(arrays)
    return scope.dice.choice((f"len({array.name})", f"{array.name}.shape[{len(array.shape) - 1}]"))


def _argument(scope, type_):
    known = [a for a in scope.op.signature.arguments if not a.shape and not a.optional and a.element == type_]
    if known and scope.dice.chance(0.6):
        return scope.dice.choice(known).name
    default = "1" if is_number(type_) and scope.dice.chance(0.1) else None
    return scope.argument("a", type_, default=default).name


def _natural_shape(scope):
    """A shape that the enclosing loops can subscript, perhaps through an index array."""
    counters = [index.extent for index in scope.indices if index.is_counter]
    shape = counters[-scope.dice.choice((1, 1, 2)) :] if scope.dice.chance(0.8) else counters[:1]
    if not shape or scope.dice.chance(0.25):
        shape[:1] = [scope.extent()]
    return tuple(shape) if are_known_at_call(*shape) else (scope.extent(),)


def _some_array(scope, type_):
    written = [array for array in scope.arrays if array.writable]
    if written and scope.dice.chance(0.45):
        return scope.recent(written)
    alike = [array for array in scope.arrays if computing(array.element) == type_]
    if alike and scope.dice.chance(0.6):
        return scope.recent(alike)
    element = next((element for element in scope.file.elements if computing(element) == type_), type_)
    order = "sorted" if is_number(element) and scope.dice.chance(0.04) else None
    return scope.argument("x", element, _natural_shape(scope)[: 1 if order else 2], order=order)


def _load(scope, type_):
    array = _some_array(scope, type_)
    text = element_of(scope, array, "load")
    return text and converted(text, array.element, type_)


def element_of(scope, array, use):
    """`array` with subscripts, or None if this use of it would race."""
    pins = scope.pins(array, use)
    if pins is None:
        return None
    subscripts = []
    for axis, extent in enumerate(array.shape):
        pin = pins.get(axis)
        subscripts.append(pin.text if pin else subscript(scope, extent))
        if scope.slips() and scope.dice.chance(0.25):
            subscripts[-1] = f"{subscripts[-1]} {scope.dice.choice('+-')} 1"
    # A subscript may have any integer type.
    subscripts = [re.sub(r"^i64\((idx\d+\[\w+\])\)$", r"\1", text) for text in subscripts]
    return array.name + (f"[{', '.join(subscripts)}]" if subscripts else "")


def subscript(scope, extent):
    return scope.attempt({_known_index: 14, _moved_index: 3, loaded_index: 3, _forced_index: 1, _end: 0.4}, extent)


def _known_index(scope, extent):
    fitting = [index for index in scope.indices if index.extent == extent or (scope.slips() and scope.slips())]
    return scope.recent(fitting).text if fitting else None


def _moved_index(scope, extent):
    if not (index := _known_index(scope, extent)):
        return None
    last = f"{extent} - 1"
    turn = scope.dice.choice(("+ 1", "- 2", f"+ {scope.extent()}"))
    ring = f"(({index} {turn}) % ({extent}))"
    moves = (f"({last} - {index})", ring, ring, f"({index} // 2)", f"min({index} + 1, {last})")
    return scope.dice.choice(moves)


def loaded_index(scope, extent):
    known = [array for array in scope.arrays if array.indexes == extent and array.order != "partitions"]
    counters = [index for index in scope.indices if index.is_counter]
    if known and scope.dice.chance(0.7):
        array = scope.dice.choice(known)
        # Its own subscripts must not lead back to it for ever.
        if not all(any(index.extent == axis for index in counters) for axis in array.shape):
            return None
    elif not are_known_at_call(extent):
        return None
    elif not counters or not are_known_at_call((counter := scope.dice.choice(counters)).extent):
        return f"i64({scope.index_argument((), extent).name})"
    else:
        order = "sorted" if scope.dice.chance(0.12) else None
        writable = scope.op.mutates and scope.dice.chance(0.3)
        array = scope.index_argument((counter.extent,), extent, order, writable=writable, padded=scope.slips())
    text = element_of(scope, array, "load")
    return text and (text if kinds(array.element) == {"signed"} else f"i64({text})")


def _forced_index(scope, extent):
    if scope.nesting > 6:
        return None
    inner = scope.inner(nesting=scope.nesting + 2)
    if scope.dice.chance(0.25):
        real = value(inner, types.F32, 0)
        clamps = (f"max({real}, {-1 if scope.slips() else 0})", f"floor(abs({real}))", f"min(abs({real}), 2.5)")
        return f"min(i64({scope.dice.choice(clamps)}), {extent} - 1)"
    number = value(inner, I64, 0)
    return scope.dice.choice((f"({number} % ({extent}))", f"max(min({number}, {extent} - 1), 0)", f"abs({number})"))


def _end(scope, extent):
    return scope.dice.choice(("0", f"({extent} - 1)"))


def _binary(scope, type_, depth):
    if not is_number(type_):
        return None
    operators = {"+": 6, "-": 4, "*": 4, "min": 1, "max": 1, "//": 1.5, "%": 1.5}
    if is_integer(type_):
        operators |= {"&": 1, "|": 0.7, "^": 0.7, "<<": 0.7, ">>": 0.7, "**": 0.4, "cdiv": 0.7}
    elif kinds(type_) == {"float"}:
        operators |= {"/": 1, "//": 0.3, "%": 0.3}
    operator, left = scope.dice.weighted(operators), value(scope, type_, depth)
    if scope.dice.chance(0.35):
        right = literal(scope, type_)
    elif type_ in (types.F32, types.F64, I64) and scope.dice.chance(0.1):
        right = value(scope, types.U8 if type_ == I64 else I64, 0)
    else:
        right = value(scope, type_, depth)
    if operator in ("/", "//") and not is_integer(type_):
        right = f"({right} + 0)"  # never a negative zero
    return f"{operator}({left}, {right})" if operator.isalpha() else f"({left} {operator} {right})"


def _unary(scope, type_, depth):
    if not is_number(type_):
        return None
    forms = ["(-{})", "(-{})", "abs({})", "abs({})", "(+{})"]
    if is_integer(type_):
        forms.append("(~{})")
    elif kinds(type_) == {"float"}:
        forms += [f"{function}({{}})" for function in ("floor", "ceil", "trunc", "round", "sqrt")]
        forms.append(f"copysign({{}}, {scope.dice.choice((-1, 1))})")
    return scope.dice.choice(forms).format(value(scope, type_, depth))


def _select(scope, type_, depth):
    test, inner = guarded(scope, depth)
    return f"({value(inner, type_, depth)} if {test} else {value(scope, type_, depth)})"


def _cast(scope, type_, depth):
    dice = scope.dice
    if dice.chance(0.1):
        return converted(f"({value(scope, I64, depth)} / {value(scope, I64, 0)})", types.F64, type_)
    through = dice.choice(list(types.ELEMENTS.values())) if dice.chance(0.6) else scope.element()
    source = computing(scope.element())
    if isinstance(through, ir.TypeParameter):
        text = value(scope, through, depth)
        return converted(f"wide({through.name})({text})" if dice.chance(0.3) else text, through, type_)
    if (alike := [array for array in scope.arrays if array.element == through]) and dice.chance(0.3):
        return converted(f"{alike[-1].name}.dtype({value(scope, source, depth)})", through, type_)
    return converted(f"{through.name}({value(scope, source, depth)})", through, type_)


def _special(scope, type_, depth):
    """A padded load, an optional argument, or a choice."""
    dice, other = scope.dice, value(scope, type_, 0)
    match dice.choice(("padded", "padded", "optional", "choice")):
        case "padded":
            array = _some_array(scope, type_)
            if not array.shape or scope.pins(array, "load") != {}:
                return None
            at = ", ".join(f"{subscript(scope, axis)} {dice.choice(('+ 1', '- 1', '* 2'))}" for axis in array.shape)
            return converted(f"({array.name}[{at}] ?? {array.element.name}({other}))", array.element, type_)
        case "optional" if not isinstance(type_, ir.TypeParameter):
            argument = scope.argument("opt", type_, _natural_shape(scope) if dice.chance(0.6) else (), optional=True)
            return f"({other} if {argument.name} is none else {element_of(scope, argument, 'load')})"
    return f"({value(scope, type_, depth)} if {_chosen(scope, 0)} else {other})"


def span(scope, name):
    """The bounds of a new loop, and the extent that its variable is meant to stay in. Every loop is short."""
    dice, extent = scope.dice, scope.extent()
    counters = [index for index in scope.indices if index.is_counter]
    if scope.slips() and dice.chance(0.5):
        return f"{name} in " + dice.choice((f"0..{extent} + 1", f"-1..{extent}")), extent
    bounds = {f"0..{extent}": 14, f"1..{extent}": 0.7, f"0..{extent} - 1": 0.7, f"0..min({extent}, 4)": 0.3}
    bounds[f"0..{extent} step {dice.choice((2, 3, scope.extent()))}"] = 0.7
    if counters and dice.chance(0.12):
        outer = dice.choice(counters)
        return f"{name} in " + dice.choice((f"0..{outer.text} + 1", f"{outer.text}..{outer.extent}")), outer.extent
    if scope.nesting < 5 and dice.chance(0.08):
        number = value(scope.inner(), I64, 0)
        return f"{name} in " + dice.choice((f"0..min({number}, {extent})", f"max({number}, 0)..{extent}")), extent
    return f"{name} in {dice.weighted(bounds)}", extent


def segment(scope, name):
    """A ragged range, if there is a row to start it from: its text, its extent, and the row."""
    rows = [index for index in scope.indices if index.is_counter and index.extent in SIZES]
    if not rows:
        return None
    row = scope.recent(rows)
    shape = (f"{row.extent} + 1",)
    known = [array for array in scope.arrays if array.order == "partitions" and array.shape == shape]
    bounds = known[-1] if known else scope.index_argument(shape, scope.extent(), "partitions")
    return f"{name} in {bounds.name}[{row.text}]..{bounds.name}[{row.text} + 1]", bounds.indexes, row


def generator(scope, depth, plain=False):
    """The clauses of a reduction, and the scope of its term. A plain one has one range, without a step."""
    name, inner = scope.file.name("k"), scope.inner(in_loop=True)
    binding, extent, *_ = (scope.dice.chance(0.25) and segment(scope, name)) or span(scope, name)
    clauses = f"for {binding.partition(' step ')[0] if plain else binding}"
    inner.indices.append(Index(name, extent, is_counter=True))
    if scope.dice.chance(0.25):
        test, inner = guarded(inner, depth)
        clauses += f" if {test}"
    if not plain and scope.dice.chance(0.08):
        more, inner = generator(inner, 0)
        is_joined = " if " not in clauses and scope.dice.chance(0.5)
        clauses += f", {more.removeprefix('for ')}" if is_joined else f" {more}"
    return clauses, inner


def _reduction(scope, type_, depth):
    if not is_number(type_) or sum(index.is_counter for index in scope.indices) > 2:
        return None
    function = scope.dice.weighted({"sum": 6, "prod": 1, "min": 1, "max": 1, "argmin": 0.7, "argmax": 0.7})
    is_position = function.startswith("arg")
    clauses, inner = generator(scope, depth, plain=is_position)
    text = f"{function}({value(inner, type_, depth)} {clauses})"
    if is_position:
        return converted(text, I64, type_)
    return f"{type_.name}({text})" if "unsigned" in kinds(type_) else text


def helper_scope(scope):
    """A helper gets scalars by value, and can't leave its caller's loop."""
    scalars = [replace(scalar, writable=False) for scalar in scope.scalars if scope.pins(scalar, "load") is not None]
    return scope.inner(scalars=scalars, jumps=())


def outlined(scope, body):
    """Defines a helper of these lines, and returns its call. It takes whatever they use, under the same names."""
    op, name = scope.op, scope.file.name("helper")
    visible = {variable.name for variable in (*op.signature.arguments, *op.arrays, *scope.local_arrays, *scope.scalars)}
    visible |= {result.name for result in op.signature.results} | {*SIZES, STATIC_SIZE, "T", "I", *op.signature.choices}
    visible |= words_in(" ".join(f"{index.text} {index.extent}" for index in scope.indices)) - {"i64", "min", "max"}
    visible |= words_in(" ".join(axis for array in scope.arrays for axis in array.shape))
    taken = sorted(words_in(" ".join(body)) & visible)
    passed = [f"{word}={word}" for word in reversed(taken)] if scope.dice.chance(0.2) else taken
    parameters = [*taken, *["spare: i64 = 2"] * scope.dice.chance(0.1)]
    scope.file.preamble += [f"def {name}({', '.join(parameters)}):", *(f"    {line}" for line in body)]
    return f"{name}({', '.join(passed)})"


def _helper_call(scope, type_, depth):
    inner = helper_scope(scope)
    test, taken = guarded(inner, depth)
    body = [f"if {test}:", f"    return {value(taken, type_, depth)}", f"return {value(inner, type_, depth)}"]
    return outlined(scope, body[scope.dice.choice((0, 0, 2)) :])


def condition(scope, depth=1):
    makers = {_comparison: 8, _logic: 2 * depth, _quantifier: 0.6 * depth, _float_test: 0.4, _chosen: 0.3}
    return scope.attempt(makers | {_flag: 0.7, _size_test: 1, _type_test: 0.7}, depth - 1)


def _flag(scope, _):
    return value(scope, BOOL, 0)


def _type_test(scope, _):
    generic = scope.file.elements[0]
    test = scope.dice.choice(("is float", "is not float", "is int", "is f16 | bf16 | i8"))
    return f"(T {test})" if isinstance(generic, ir.TypeParameter) else None


def _size_test(scope, _):
    return f"({scope.extent()} {scope.dice.choice(('> 0', '> 2', '!= 3', '% 2 == 1', '<= N', '>= N'))})"


def _comparison(scope, depth):
    type_ = computing(scope.element())
    if not is_number(type_):
        return None
    right = literal(scope, type_) if scope.dice.chance(0.6) else value(scope, type_, 0)
    return f"({value(scope, type_, depth)} {scope.dice.choice(('<', '<=', '>', '>=', '==', '!=', '!='))} {right})"


def _logic(scope, depth):
    test, inner = guarded(scope, depth)
    match scope.dice.choice(("and", "or", "not", "^")):
        case "and":
            return f"({test} and {condition(inner, max(depth, 0))})"
        case "not":
            return f"(not {test})"
        case operator:
            return f"({test} {operator} {condition(scope, max(depth, 0))})"


def _quantifier(scope, depth):
    if sum(index.is_counter for index in scope.indices) > 2:
        return None
    clauses, inner = generator(scope, depth)
    return f"{scope.dice.choice(('any', 'all'))}({condition(inner, depth)} {clauses})"


def _float_test(scope, _):
    return f"{scope.dice.choice(('isnan', 'isinf', 'isfinite'))}({value(scope, types.F32, 0)})"


def _chosen(scope, _):
    options = scope.op.signature.choices.setdefault("mode", ("fast", "slow", "other"))
    return f"(mode {scope.dice.choice(('==', '!='))} {quoted(scope.dice.choice(options))})"


def in_range(scope, text, extent):
    """A test that `text` lies in `0..extent`, or nearly."""
    right = (f"(0 <= {text} < {extent})", f"({text} >= 0 and {text} < {extent})", f"({text} in 0..{extent})")
    right += (f"(not ({text} not in 0..{extent}))",)
    wrong = (f"(0 <= {text} <= {extent})", f"({text} < {extent})", f"(-1 <= {text} < {extent})")
    return scope.dice.choice(wrong if scope.slips() else right)


def guarded(scope, depth):
    """A condition, and the scope in which it holds. It often makes an index of some number."""
    inner = scope.inner()
    if scope.dice.chance(0.7) or scope.nesting > 5:
        return condition(inner, max(depth, 0)), inner
    text, extent = value(inner, I64, min(depth, 1)), scope.extent()
    test = in_range(scope, text, extent)
    if len(text) < 30:
        inner.indices.append(Index(text, extent))
    return test, inner
