"""What keeps a loop, or a statement of it, from running in vector lanes. Each answer is a clause for a user."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.affine import constant_gap
from kgen.analysis.divergence import Divergence
from kgen.ir.build import ONE, ZERO
from kgen.ir.intrinsics import INTRINSICS, WRAPPING
from kgen.ir.types import I128, U64, kinds, possible
from kgen.ir.walk import arrays_read, arrays_written, assigned_in, blocks_of, find, header_of, variables_in, walk

IN_LANES = frozenset(
    {
        *WRAPPING.values(),
        *(f"{operation}_overflows" for operation in ("add", "subtract", "multiply", "divide", "power", "shift")),
        *("negate", "negate_overflows", "divides_by_zero", "is_negative_integer", "misfits"),
        *("choose", "same_bits", "precedes", "outside", "below", "differs", "total", "forget"),
    }
)
"""The intrinsics that take varying operands."""
_ONCE_FOR_ALL = ("prefetch", "limit_wait", "make_room", "take", "forget")
"""Those whose effect need not be repeated for each lane."""
_UNSUPPORTED = "it does something that has no vector form"


def _name(subject: ir.Var | ir.Array) -> str:
    return f"`{ir.spelled(subject.name).partition('@')[0]}`"


def loop_obstacle(lanes: Divergence) -> str | None:
    """What makes the loop's iterations depend on each other, or on their order."""
    loop = lanes.loop
    if loop.step:
        return "it has a step"
    if any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body)):
        return "it may be left early"
    for variable in sorted(lanes.reduced, key=lambda one: one.name):
        if not _is_reduction(loop, variable):
            return f"each iteration needs the {_name(variable)} that the one before has left"
    for array in sorted(arrays_written(loop) - effects.allocated_in(loop), key=lambda one: one.name):
        if not (loop.is_parallel or is_own(lanes, array)):
            return f"an iteration may need an element of {_name(array)} that an earlier one has written"
        stores = [step for subject, step in effects.accumulations(loop) if subject == array and step.operator == "last"]
        inner = (node for node in walk(loop.body) if isinstance(node, ir.Loop | ir.While))
        is_repeated = len(stores) > 1 or any(step in find(one, ir.Accumulate) for one in inner for step in stores)
        if is_repeated and not is_own(lanes, array):
            return f"its `last=` stores into {_name(array)} must keep their order"
    return None


def _is_reduction(loop: ir.Loop, variable: ir.Var) -> bool:
    """Whether the loop only accumulates into the variable, in a way that may be regrouped."""
    mentions = sum(node == variable for node in find(loop.body, ir.Var))
    contests = [one for one in find(loop, ir.ArgReduce) if variable in (one.found, one.best, one.winner)]
    if contests:
        return mentions == len(contests) == 1 and contests[0].candidate == loop.variable
    steps = [step for step in find(loop, ir.Accumulate) if step.target == variable]
    operators = {step.operator.replace("-", "+") for step in steps}
    is_exact = operators == {"+"} and "float" not in kinds(variable.type)
    return mentions == len(steps) and len(operators) == 1 and "last" not in operators and (loop.is_parallel or is_exact)


def is_own(lanes: Divergence, array: ir.Array) -> bool:
    """Whether, on some axis, all the array's subscripts are one expression, which moves with the loop alone."""
    loop = lanes.loop
    if any(one.array == array for one in find(loop.body, ir.ArrayRef)):
        return False
    inner = effects.declared_in(loop.body) | lanes.changing
    subscripts = (load.indices for load in find(loop.body, ir.Load) if load.array == array)
    return any(
        len(set(axis)) == 1
        and isinstance(slope := lanes.slope(axis[0]), ir.Const)
        and slope.value != 0
        and not variables_in(axis[0]) & inner
        and not find(axis[0], ir.Load)
        for axis in zip(*subscripts, strict=True)
    )


def own_obstacle(lanes: Divergence, statement: ir.Statement) -> str | None:
    """Of the statement itself, without its blocks."""
    match statement:
        case ir.Evaluate(value) if getattr(value, "name", None) not in _ONCE_FOR_ALL:
            return _UNSUPPORTED
        case ir.Allocate() if statement.alias or statement.array.space != "scratch" or lanes.varies(statement):
            return f"each iteration fills its own {_name(statement.array)}"
        case ir.Loop() if statement.form.lanes:
            return _UNSUPPORTED
        case ir.Loop() | ir.While() if any(isinstance(one.subject, ir.Array) for one in statement.carries):
            return _UNSUPPORTED
    for call in find(header_of(statement), ir.Intrinsic):
        is_on_element = INTRINSICS[call.name].operands[:1] == ("carry",) and find(call, ir.Load)
        if INTRINSICS[call.name].writes is not None or (
            lanes.varies(call) and (call.name not in IN_LANES or is_on_element)
        ):
            return _UNSUPPORTED
    return None


def can_go_by_lane(statement: ir.Statement) -> bool:
    """Whether the statement can be run for one lane after another: its effects are on arrays alone."""
    declares = isinstance(statement, ir.Declare | ir.Allocate)
    return not (declares or effects.outer_assigned(statement) or any(effects.jumps_out_of((statement,))))


def obstacle(lanes: Divergence, block: ir.Block) -> str | None:
    for statement in block:
        if isinstance(statement, ir.ForEachSlot):
            if not all(can_go_by_lane(one) for one in statement.body):
                return _UNSUPPORTED
            # The lanes' own arrays are interleaved, so none can be handed over whole.
            own = effects.allocated_in(lanes.loop) - effects.allocated_in(statement)
            if any(one.array in own for one in find(statement, ir.ArrayRef)):
                return _UNSUPPORTED
            continue
        inner = (obstacle(lanes, one) for one in blocks_of(statement))
        if found := own_obstacle(lanes, statement) or next(filter(None, inner), None):
            return found
    return None


def has_effects(loop: ir.Loop, tree: ir.Statement | ir.Block) -> bool:
    """Whether a part of the loop's body changes anything that outlasts the iteration."""
    changes = arrays_written(tree) - effects.allocated_in(loop) or assigned_in(tree) & effects.outer_assigned(loop)
    return bool(changes) or any(
        getattr(one.value, "name", None) not in _ONCE_FOR_ALL for one in find(tree, ir.Evaluate)
    )


def can_start_afresh(loop: ir.Loop) -> bool:
    """Whether the iteration has had no effect yet wherever it limits a wait."""
    limits = (
        at for at, one in enumerate(loop.body) if any(call.name == "limit_wait" for call in find(one, ir.Intrinsic))
    )
    return not has_effects(loop, loop.body[: max(limits, default=-1) + 1])


def can_repeat(loop: ir.Loop) -> bool:
    """Whether running iterations a second time changes nothing."""
    written = arrays_written(loop) - effects.allocated_in(loop)
    accumulated = {array for array, _ in effects.accumulations(loop)}
    is_plain = all(getattr(one.value, "name", None) in _ONCE_FOR_ALL for one in find(loop, ir.Evaluate))
    return is_plain and not (effects.outer_assigned(loop) or written & (arrays_read(loop) | accumulated))


def store_groups(lanes: Divergence, block: ir.Block) -> Iterator[tuple[ir.Store, ...]]:
    """Stores that between them fill records of 2 to 4 elements, one for each lane, and can wait for the last of them.

    Each group is in the order of its elements.
    """
    if sum(isinstance(statement, ir.Store) for statement in block) < 2:
        return
    definitions, group = effects.definitions_in(lanes.loop), dict[int, ir.Store]()
    for statement in block:
        head = next(iter(group.values()), None)
        is_simple = isinstance(statement, ir.Declare | ir.Guard | ir.Store)
        if head and (not is_simple or head.target.array in arrays_read(statement)):
            head, group = None, {}
        if not isinstance(statement, ir.Store):
            continue
        place = _place_in_record(head.target, statement.target, definitions) if head else None
        if place is None or place in group:
            place, group = 0, {}
        group[place] = statement
        if len(group) == _record_length(lanes, statement.target) == max(group) - min(group) + 1:
            yield tuple(group[place] for place in sorted(group))
            group = {}


def _place_in_record(first: ir.Load, other: ir.Load, definitions: Mapping[ir.Var, ir.Expr]) -> int | None:
    if first.array != other.array or not first.indices or find((*first.indices, *other.indices), ir.Load):
        return None
    *gaps, last = (constant_gap(one, base, definitions) for one, base in zip(other.indices, first.indices, strict=True))
    return last if set(gaps) <= {0} else None


def _record_length(lanes: Divergence, target: ir.Load) -> int | None:
    *slopes, second, last = (ZERO, ZERO, *map(lanes.slope, target.indices))
    length = last if second == ZERO else target.array.shape[-1] if (second, last) == (ONE, ZERO) else None
    is_record = isinstance(length, ir.Const) and 2 <= length.value <= 4 and set(slopes) <= {ZERO}
    return int(length.value) if is_record and target.array not in lanes.varying else None  # type: ignore[union-attr]


def narrow_variables(lanes: Divergence) -> set[ir.Var]:
    """The varying integers that are likely to be small, and that change only while the iteration has had no effect."""
    loop = lanes.loop
    first = next(
        (at for at, one in enumerate(loop.body) if has_effects(loop, one) or find(one, ir.ForEachSlot)), len(loop.body)
    )
    contested = {one for step in find(loop, ir.ArgReduce) for one in (step.best, step.winner)}
    changing = lanes.changing & lanes.varying - lanes.reduced - assigned_in(loop.body[first:]) - contested
    is_wide = any(
        (isinstance(node, ir.Load) and node.type == ir.I64)
        or (isinstance(node, ir.Cast) and node.type == ir.I64 and node.operand.type == U64)
        or (isinstance(node, ir.Binary) and node.operator == "<<")
        or (
            isinstance(node, ir.Const | ir.Limit)
            and node.type == ir.I64
            and abs(getattr(node, "value", 1 << 31)) >= 1 << 31
        )
        for part in walk(loop.body[:first])
        if isinstance(part, ir.Declare | ir.Assign | ir.Accumulate)
        for node in walk(part.value)
    )
    return {one for one in changing if I128 in possible(one.type) or (ir.I64 in possible(one.type) and not is_wide)}
