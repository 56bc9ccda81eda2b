"""Statements that may stand at any depth, as lists of lines. Each block ends with a write, so that it shows."""

from kgen import ir
from kgen.ir import types
from kgen.ir.types import BOOL, I64, kinds
from tests.fuzz import expressions
from tests.fuzz.expressions import computing, condition, element_of, guarded, is_integer, is_number, value
from tests.fuzz.scopes import Index, ParallelLoop
from tests.fuzz.signatures import SIZES, Variable, are_known_at_call

ROUGH = "rough"
"""Starts the name of a result that holds a math function's value. Nothing reads it, and it may differ slightly."""
_EXACT_MATH = ("floor", "ceil", "trunc", "round", "copysign", "isnan", "isinf", "isfinite")


def indented(header, body):
    return [f"{header}:", *(f"    {line}" for line in body)]


def block(scope, most=2):
    lines = []
    for _ in range(scope.dice.randint(0, most)):
        if scope.op.fuel > 0:
            scope.op.fuel -= 1
            lines += statement(scope)
    return lines + write(scope)


def statement(scope):
    makers = {write: 3, _declare: 3, _declare_index: 1.5, _change: 2, _jump: 1, require: 0.4, _local_array: 0.7}
    if scope.nesting < 4:
        makers |= {branch: 2, for_loop: 2, parallel_loop: 1.5, while_loop: 0.5, search: 0.3, _helper: 0.2}
        makers |= {_accumulator: 2, threads_loop: 12, _cursor: 0.4, _steer: 1, _pair: 0.5, _joined: 0.4}
    return scope.attempt(makers)


def accumulations(element):
    """The operators that accumulate into `element`, weighted."""
    if element == BOOL:
        return {"|": 2, "&": 1, "last": 1}
    if not is_number(element):
        return {"last": 1}
    bitwise = {"|": 0.7, "&": 0.5} if is_integer(element) else {}
    return {"+": 6, "-": 1, "*": 0.7, "min": 1, "max": 1, "last": 1.5} | bitwise


def _new_target(scope, use):
    """A result, `mut` argument or scratch array, of a shape that suits the enclosing loops."""
    dice, op = scope.dice, scope.op
    shape, separated = [], set()
    for loop in reversed(scope.loops):
        if loop not in separated and (use == "store" or dice.chance(0.5)):
            options = [index for index in scope.indices if loop in index.separates]
            if not options:
                return None
            index = dice.choice(options)
            shape.insert(0, index.extent)
            separated |= index.separates
    if use != "store" and dice.chance(0.7 if len(shape) < 2 else 0.1):
        shape.insert(0, scope.extent())
    elif len(shape) < 2 and dice.chance(0.5):
        shape += [i.extent for i in scope.indices if i.is_counter and not i.separates and i.extent not in shape][:1]
    if not are_known_at_call(*shape):
        return None
    element = BOOL if use == "mark" and dice.chance(0.6) else scope.element()
    if shape and op.mutates and dice.chance(0.6):
        return scope.argument("state", element, tuple(shape), writable=True)
    array = Variable(scope.file.name("out"), element, tuple(shape), writable=True)
    op.arrays.append(array)
    if shape and op.fuel > 1 and dice.chance(0.15):
        op.opening.append(allocation(scope, array, expressions.literal(scope, computing(element))))
    else:
        op.signature.results.append(array)
    return array


def allocation(scope, array, fill):
    if scope.dice.chance(0.5):
        return f"{array.name} = zeros({array.element.name}, {', '.join(array.shape)})"
    return f"{array.name} = full({array.element.name}, {array.element.name}({fill}), {', '.join(array.shape)})"


def write(scope):
    return scope.attempt({_store: 10, _accumulate: 8, _mark: 0.7, _rough_store: 0.7})


def _target(scope, use):
    known = [array for array in scope.arrays if array.writable]
    return scope.recent(known) if known and scope.dice.chance(0.7) else _new_target(scope, use)


def _store(scope):
    array = _target(scope, "store")
    if not (array and (place := element_of(scope, array, "store"))):
        return None
    type_ = computing(array.element)
    if array.indexes and scope.dice.chance(0.6):
        return [f"{place} = {expressions.subscript(scope, array.indexes)}{' + 1' * scope.slips()}"]
    if scope.dice.chance(0.12):
        operators = [*accumulations(array.element), *(("//", "%", "^", "<<", ">>", "**") if is_integer(type_) else ())]
        if kinds(type_) == {"float"} and scope.dice.chance(0.2):
            return [f"{place} /= {value(scope, type_, 1)} + 0"]
        return [f"{place} {scope.dice.choice(operators)}= {value(scope, type_, 1)}"]
    return [f"{place} = {value(scope, type_)}"]


def _accumulate(scope):
    array = _target(scope, "accumulate")
    if not array:
        return None
    operator = scope.dice.weighted(accumulations(array.element))
    place = element_of(scope, array, operator)
    return place and [f"{place} {operator}= {value(scope, computing(array.element), scope.dice.choice((1, 1, 2)))}"]


def _mark(scope):
    array = _target(scope, "mark")
    place = array and element_of(scope, array, "mark")
    return place and [f"{place} = {array.element.name}({2 if scope.slips() else 1})"]


def _rough_store(scope):
    pins = [next((i for i in scope.indices if loop in i.separates), None) for loop in scope.loops]
    if None in pins or not are_known_at_call(*(pin.extent for pin in pins)):
        return None
    type_ = scope.dice.choice((types.F32, types.F64))
    array = Variable(scope.file.name(ROUGH), type_, tuple(pin.extent for pin in pins))
    scope.op.signature.results.append(array)
    functions = [(name, arity) for name, arity in ir.MATH_ARITY.items() if name not in _EXACT_MATH]
    function, arity = scope.dice.choice([*functions, ("pow", 2)])
    arguments = ", ".join(f"{value(scope, type_, 0)} + 0" for _ in range(arity))
    return [array.name + (f"[{', '.join(pin.text for pin in pins)}]" if pins else "") + f" = {function}({arguments})"]


def new_scalar(scope, type_, text, writable=True):
    scalar = Variable(scope.file.name("v"), type_, writable=writable, depth=len(scope.loops))
    scope.scalars.append(scalar)
    return f"{scalar.name}{f': {type_.name}' if scope.dice.chance(0.3) else ''} = {text}"


def _declare(scope):
    type_ = computing(scope.element())
    return [new_scalar(scope, type_, value(scope, type_), writable=scope.dice.chance(0.5))]


def _new_names(scope, type_, count):
    names = [scope.file.name("v") for _ in range(count)]
    scope.scalars += [Variable(name, type_, writable=True, depth=len(scope.loops)) for name in names]
    return names


def _pair(scope):
    """Two variables at once, from a tuple, a choice of tuples or a helper; and perhaps a swap."""
    type_, inner = computing(scope.element()), expressions.helper_scope(scope)
    pair = f"{value(inner, type_, 1)}, {value(inner, type_, 0)}"
    match scope.dice.choice(("plain", "chosen", "returned")):
        case "chosen":
            pair = f"({pair}) if {condition(inner, 0)} else ({value(inner, type_, 0)}, {value(inner, type_, 0)})"
        case "returned":
            pair = expressions.outlined(scope, [f"return {pair}"])
    first, second = _new_names(scope, type_, 2)
    return [f"{first}, {second} = {pair}", *[f"{first}, {second} = {second}, {first}"] * scope.dice.chance(0.5)]


def _joined(scope):
    """A variable that lives on after the branch whose arms all assign it."""
    type_, (test, inner) = computing(scope.element()), guarded(scope, 0)
    taken, other = value(inner, type_, 1), value(scope, type_, 0)
    (name,) = _new_names(scope, type_, 1)
    return indented(f"if {test}", [f"{name} = {taken}"]) + indented("else", [f"{name} = {other}"])


def _declare_index(scope):
    """A variable that starts in range, or is tested to be. Later statements may move it out again."""
    dice, extent = scope.dice, scope.extent()
    is_tested = dice.chance(0.4)
    start = value(scope, I64, 1) if is_tested else expressions.subscript(scope, extent)
    lines = [new_scalar(scope, I64, start, writable=False)]
    name = scope.scalars[-1].name
    if is_tested:
        test = expressions.in_range(scope, name, extent)
        lines += indented(f"if not {test}", [dice.choice((*scope.jumps, f"{name} = 0"))])
    if dice.chance(0.3):
        lines += indented(f"if {condition(scope, 0)}", [f"{name} {dice.choice(('+= 1', '-= 1', '//= 2', '*= 2'))}"])
    scope.indices.append(Index(name, extent))
    return lines


def _change(scope, scalar=None):
    known = [scalar for scalar in scope.scalars if scalar.writable]
    if not known:
        return None
    scalar = scalar or scope.recent(known)
    operators = {operator: weight for operator, weight in accumulations(scalar.element).items() if operator != "last"}
    operator = scope.dice.weighted(operators | {"": 2})
    if scope.pins(scalar, operator or "store") is None:
        return None
    return [f"{scalar.name} {operator}= {value(scope, scalar.element, 1)}"]


def _accumulator(scope):
    """A variable, and a loop that changes it."""
    type_ = computing(scope.element())
    if not is_number(type_):
        return None
    declaration = new_scalar(scope, type_, value(scope, type_, 0) if scope.dice.chance(0.3) else f"{type_.name}(0)")
    scalar = scope.scalars[-1]
    header, inner = loop_header(scope, scope.dice.choice(("for", "for", "parallel")))
    while not (change := _change(inner, scalar)):
        pass
    rest = block(inner, 1) if scope.dice.chance(0.3) else []
    return [declaration, *indented(header, change + rest)]


def _cursor(scope):
    """An index that a loop moves on after using it, so that what held at first may no longer."""
    extent, name = scope.extent(), scope.file.name("at")
    start = expressions.subscript(scope, extent)
    header, inner = loop_header(scope, "for")
    inner.indices.append(Index(name, extent))
    move = scope.dice.choice((f"{name} + 1", f"({name} + 1) % ({extent})", f"{name} - 1", f"{name} // 2"))
    return [f"{name} = i64({start})", *indented(header, [*block(inner, 1), f"{name} = {move}"])]


def _steer(scope):
    """A branch that only assigns, which may become arithmetic."""
    known = [scalar for scalar in scope.scalars if scalar.writable and scalar.element == I64]
    if not known:
        return None
    arms = [_change(scope, scope.dice.choice(known)) for _ in range(3)]
    if None in arms:
        return None
    return indented(f"if {condition(scope)}", arms[0] + arms[1]) + indented("else", arms[2])


def _jump(scope):
    return indented(f"if {condition(scope)}", [scope.dice.choice(scope.jumps)]) if scope.jumps else None


def require(scope):
    dice, inner = scope.dice, scope
    clauses = ""
    if dice.chance(0.5):
        clauses, inner = expressions.generator(scope, 0)
    test = dice.choice((condition(inner), f"({value(inner, I64, 1)} != {dice.choice((0, 5, 7))})"))
    return [f"require {f'all({test} {clauses})' if clauses else test}" + ', "not so"' * dice.chance(0.3)]


def _local_array(scope):
    if not scope.in_loop:
        return None
    shape = tuple(
        scope.dice.choice(("2", "3", "S", "8" if scope.loops else "N")) for _ in range(scope.dice.choice((1, 1, 1, 2)))
    )
    array = Variable(scope.file.name("tmp"), scope.element(), shape, writable=True, depth=len(scope.loops))
    line = allocation(scope, array, value(scope, computing(array.element), 0))
    scope.local_arrays.append(array)
    return [line, *write(scope)]


def branch(scope):
    test, inner = guarded(scope, 1)
    lines = indented(f"if {test}", block(inner))
    if scope.dice.chance(0.04):
        return indented(f"if not {test}", ["pass"]) + indented("else", [line[4:] for line in lines[1:]])
    if scope.dice.chance(0.1):
        lines += indented(f"elif {condition(scope)}", block(scope.inner(), 1))
    return lines + (indented("else", block(scope.inner(), 1)) if scope.dice.chance(0.35) else [])


def add_counter(scope, name, extent, separates):
    """Makes a loop's variable known, and now and then another subscript that separates the same iterations."""
    dice, outer = scope.dice, [index for index in scope.indices if index.is_counter and index.separates]
    is_size = extent in SIZES
    if separates and is_size and dice.chance(0.15):
        target = extent if dice.chance(0.7) else scope.extent()
        order = None if scope.slips() and dice.chance(0.3) else "unique"
        slots = scope.index_argument((extent,), target, order, padded=scope.slips())
        text = f"{slots.name}[{name}]"
        scope.indices.append(Index(text if kinds(slots.element) == {"signed"} else f"i64({text})", target, separates))
    elif separates and dice.chance(0.08):
        scope.indices.append(Index(f"({extent} - 1 - {name})", extent, separates))
    elif separates and outer and is_size and outer[-1].extent in SIZES and dice.chance(0.12):
        row = outer[-1]
        text = f"({row.text} * {row.extent if scope.slips() else extent} + {name})"
        scope.indices.append(Index(text, f"{row.extent} * {extent}", separates | row.separates))
    scope.indices.append(Index(name, extent, separates, is_counter=True))


def loop_header(scope, kind, variables=1):
    """A `for` or `parallel` loop's first line, and the scope of its body."""
    jumps = ("continue", "break") if kind == "for" and variables == 1 else ("continue",)
    inner, bindings = scope.inner(in_loop=True, jumps=jumps), []
    for _ in range(variables):
        name = scope.file.name("i")
        ragged = scope.dice.chance(0.15) and expressions.segment(inner, name)
        binding, extent, *rows = ragged or expressions.span(inner, name)
        separates = frozenset().union(*(row.separates for row in rows))
        if kind == "parallel":
            inner.loops.append(ParallelLoop(kind))
            separates |= {inner.loops[-1]}
        add_counter(inner, name, extent, separates)
        bindings.append(binding)
    return f"{kind} {', '.join(bindings)}", inner


def _has_room(scope):
    return sum(index.is_counter for index in scope.indices) < 3


def for_loop(scope):
    if not _has_room(scope):
        return None
    header, inner = loop_header(scope, "for", 2 if scope.dice.chance(0.05) else 1)
    return indented(header, block(inner))


def parallel_loop(scope):
    if not _has_room(scope):
        return None
    header, inner = loop_header(scope, "parallel", 2 if not scope.loops and scope.dice.chance(0.35) else 1)
    return indented(header, block(inner, 3))


def while_loop(scope):
    """Its counter moves first, so that no `continue` can make it endless."""
    dice, name, extent = scope.dice, scope.file.name("w"), scope.extent()
    inner = scope.inner(in_loop=True, jumps=("continue", "break"))
    inner.indices.append(Index(name, extent, is_counter=True))
    start, test, move = dice.choice(
        [(extent, f"{name} {'>=' if scope.slips() else '>'} 0", "-= 1"), ("-1", f"{name} + 1 < {extent}", "+= 1")]
    )
    opening = [new_scalar(scope, I64, value(scope, I64, 0))]
    inner.scalars.append(scope.scalars[-1])
    if dice.chance(0.3):
        test += f" and {condition(scope)}"
    body = [f"{name} {move}", *((dice.chance(0.5) and _steer(inner)) or []), *block(inner)]
    return [*opening, f"{name} = {start}", *indented(f"while {test}", body)]


def search(scope):
    """A binary search, whose subscripts need loop invariants."""
    dice, extent = scope.dice, scope.extent()
    low, high, middle = (scope.file.name(stem) for stem in ("low", "high", "mid"))
    key = new_scalar(scope, I64, value(scope, I64, 0))
    inner = scope.inner(in_loop=True)
    inner.indices.append(Index(middle, extent, is_counter=True))
    test = f"{scope.argument('x', I64, (extent,)).name}[{middle}] < {scope.scalars[-1].name}"
    test = dice.choice((test, f"{test} {dice.choice(('and', 'or'))} {condition(inner)}", condition(inner)))
    body = [
        f"{middle} = ({low} + {high}) // 2",
        *indented(f"if {test}", [f"{low} = {middle} + 1"]),
        *indented("else", [f"{high} = {middle}"]),
        *((dice.chance(0.3) and _steer(inner)) or []),
    ]
    scope.scalars.append(Variable(low, I64))
    scope.indices += [Index(low, extent)] * scope.slips()
    opening = [key, f"{low} = 0", f"{high} = {extent}{' + 1' * scope.slips()}"]
    return [*opening, *indented(f"while {low} < {high}", body)]


def _helper(scope):
    inner = expressions.helper_scope(scope)
    early = indented(f"if {condition(inner)}", ["return"]) if scope.dice.chance(0.4) else []
    return [expressions.outlined(scope, early + block(inner))]


def grid_header(scope, kind, extents):
    """The first line of a `blocks` or `threads` loop, and the scope of its body."""
    inner = scope.inner(in_loop=True, jumps=("continue",))
    names = [scope.file.name(kind[0]) for _ in extents]
    for name, extent in zip(names, extents, strict=True):
        inner.loops.append(ParallelLoop(kind))
        add_counter(inner, name, extent, frozenset(inner.loops[-1:]))
    return f"{kind} {', '.join(f'{name} in 0..{extent}' for name, extent in zip(names, extents, strict=True))}", inner


def threads_loop(scope):
    if not scope.loops or scope.loops[-1].kind != "blocks":
        return None
    team = scope.block_team if scope.dice.chance(0.8) else (scope.extent(),)
    header, inner = grid_header(scope, "threads", team)
    inner.team = team
    return indented(header, block(inner, 1))
