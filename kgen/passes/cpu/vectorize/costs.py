"""Estimates of a loop's time, scalar and in lanes, by which one loop of a nest is picked. Only speed depends on them.

The unit is one scalar operation, and a vector has `LANES` lanes of 32 bits. A loop's length is a guess, unless it is
constant: rows of data are short, and other loops are long.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from kgen import ir
from kgen.analysis import effects, sums
from kgen.analysis.affine import as_expr, as_sum
from kgen.analysis.cost import costly_calls
from kgen.analysis.dependence import Subject, changed_in, made_in, sources_of, statements_in
from kgen.analysis.divergence import Divergence, Repeating, divergence_of
from kgen.analysis.lanes import narrow_variables, store_groups
from kgen.ir import types
from kgen.ir.plan import CAREFUL, Kernel
from kgen.ir.walk import (
    Node,
    Tree,
    arrays_read,
    assigned_in,
    blocks_of,
    find,
    header_of,
    substitute,
    variables_in,
    walk,
    writes_in,
)
from kgen.passes.cpu.prefetch import is_request
from kgen.passes.cpu.tasks import is_short

Short = frozenset[tuple[ir.Expr, int]]
"""The lengths that are taken to be short, each with its guess."""
LANES = 8
_LONG, _RAGGED = 64.0, 16.0
_MISPREDICTION, _FOLD, _MASKED_STORE = 30.0, 25.0, 15.0
_GATHER, _SCATTER = 2.0, 4.0
"""For each lane."""
_WAIT = 8.0
"""For a float operation's result."""
_IDLING = 2.0
"""How much longer the longest of the lanes' loops is than their mean."""
_UNROLLED = 4
"""The C++ compiler writes so short a loop out, and finds what its turns have in common."""
_DIVISIONS = ("//", "%", "cdiv")


def size_of(tree: Tree) -> int:
    return sum(1 for _ in walk(tree))


def _registers(type_: ir.Type) -> float:
    """For a vector of the type, in the instance that matters most."""
    bits = {element.bits for element in types.possible(type_)}
    return 1 if min(bits) <= 32 else 1.5 if type_ == ir.I64 else min(bits) / 32


def _is_power_of_two(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) and isinstance(expr.value, int) and expr.value.bit_count() == 1


def _operation(node: object) -> float:
    match node:
        case ir.Math(function="sqrt" | "rsqrt") | ir.Binary(operator="/"):
            return 12
        case ir.Math() if costly_calls(ir.Math(node.function, (), node.type)):
            return 40
        case ir.Binary(operator="**"):
            return 80
        case ir.Binary() if node.operator in _DIVISIONS and not _is_power_of_two(node.right):
            return 30
        case ir.Cast():
            return 0.5 if "float" in types.kinds(node.type) ^ types.kinds(node.operand.type) else 0.2
        case (
            ir.Load() | ir.Binary() | ir.Unary() | ir.Compare() | ir.Logic() | ir.Select() | ir.Math() | ir.Intrinsic()
        ):
            return 1
    return 0


def _beside_others(node: Node) -> float:
    """In scalar code, where the divider works while the other units do the rest."""
    return _operation(node) / (2 if isinstance(node, ir.Binary) and node.operator == "/" else 1)


def _latency(loop: Repeating) -> float:
    """The longest chain of float operations by which a turn of a recurrence waits for the one before."""
    if isinstance(loop, ir.Loop) and loop.is_parallel:
        return 0
    carried = changed_in(loop.body) - made_in(loop.body)
    ready: dict[Subject, float] = dict.fromkeys(carried, 0.0)

    def time(expr: ir.Expr) -> float:
        subject = expr.array if isinstance(expr, ir.Load) else expr
        if isinstance(subject, ir.Var | ir.Array):
            return ready.get(subject, -math.inf)
        own = _operation(expr) * ("float" in types.kinds(expr.type)) * (not isinstance(expr, ir.Cast))
        return max(map(time, header_of(expr)), default=-math.inf) + (_WAIT + 2 * own if own else 0)

    for statement in loop.body:
        if isinstance(statement, ir.Declare | ir.Assign | ir.Store):
            ready[sums.subject_of(sums.target_of(statement))] = time(statement.value)
    return max((ready[subject] for subject in carried), default=0)


def _own_nodes(statement: ir.Statement) -> list[Node]:
    is_absent = isinstance(statement, ir.Guard) and CAREFUL in variables_in(statement.fails)
    return [] if is_absent else list(walk(statement.fails if isinstance(statement, ir.Guard) else header_of(statement)))


class Costs:
    def __init__(self, kernel: Kernel) -> None:
        self.axes = {axis.variable: axis for axis in kernel.nest}
        declared = Counter(
            variable
            for variable, _ in dict.fromkeys((one.variable, one.value) for one in find(kernel.body, ir.Declare))
        )
        self.definitions = {
            name: value for name, value in effects.definitions_in(kernel.body).items() if declared[name] == 1
        }
        self.ragged: set[ir.Var] = set()
        for declare in find(kernel.body, ir.Declare):
            if self.is_ragged(declare.value):
                self.ragged.add(declare.variable)

    def is_ragged(self, tree: Tree) -> bool:
        return bool(arrays_read(tree) or variables_in(tree) & self.ragged)

    def bounds(self, loop: ir.Loop) -> tuple[ir.Expr, ir.Expr]:
        """Those of the nest's axis, for a task's part of one."""
        if axis := self.axes.get(loop.variable):
            return axis.start, axis.stop
        return self.own_bounds(loop)

    def own_bounds(self, loop: ir.Loop) -> tuple[ir.Expr, ir.Expr]:
        names = {name: value for name, value in self.definitions.items() if isinstance(value, ir.Var | ir.Const)}
        return substitute(loop.start, names), substitute(loop.stop, names)

    def length(self, loop: ir.Loop) -> ir.Expr:
        start, stop = self.bounds(loop)
        return as_expr(as_sum(ir.Binary("-", stop, start, ir.I64)))

    def caps(self, loop: ir.Loop) -> list[ir.Expr]:
        """The loop's length, and what it ends by if it is one part of a loop."""
        stop = self.bounds(loop)[1]
        is_part = any(getattr(end, "operator", None) in ("min", "max") for end in self.bounds(loop))
        return [self.length(loop), stop, *header_of(stop)] if is_part else [self.length(loop)]

    def trips(self, loop: ir.Loop | ir.While, short: Short) -> float:
        if isinstance(loop, ir.While):
            return _RAGGED
        start, stop = self.bounds(loop)
        most = sums.most_trips(ir.Loop("for", loop.variable, start, stop, (), loop.span), self.definitions)
        if loop.step:
            return 1
        if guesses := [guess for length, guess in short if length in self.caps(loop)]:
            return min(guesses)
        return max(min(most, _RAGGED if self.is_ragged((start, stop)) else _LONG if most == math.inf else most), 1)

    def of_repeating(self, loop: ir.Loop | ir.While, turn: float, short: Short) -> float:
        """A loop of unknown length ends in a mispredicted branch, and a float sum waits for the turn before."""
        is_foreseen = isinstance(loop, ir.Loop) and not self.is_ragged(self.bounds(loop))
        return self.trips(loop, short) * (turn + 1) + (0 if is_foreseen else _MISPREDICTION)

    def scalar(self, statement: ir.Statement, blocks: Sequence[float], short: Short, around: Repeating | None) -> float:
        """Given the times of its blocks. The C++ compiler hoists what doesn't move with the loop `around` it."""
        nodes = _own_nodes(statement)
        own = sum(map(_beside_others, nodes))
        if isinstance(around, ir.Loop) and self.trips(around, short) > 1:
            shape = divergence_of(around)
            moving = shape.varying | shape.changing
            own -= 0.8 * sum(_beside_others(one) for one in nodes if moving.isdisjoint(sources_of(one)))
        match statement:
            case ir.Loop():
                is_unrolled = 1 < self.trips(statement, short) <= _UNROLLED
                turn = max(blocks[0], _latency(statement))
                return own + self.of_repeating(statement, turn, short) * (0.75 if is_unrolled else 1)
            case ir.While():
                return self.of_repeating(statement, max(own + blocks[0], _latency(statement)), short)
            case ir.If() if is_request(statement):
                return 0
            case ir.If():
                return own + 1 + _expected(statement, blocks, self.is_ragged(statement.condition))
            case ir.Guard():
                return own / 2  # the C++ compiler merges or hoists many
            case ir.Accumulate() | ir.ArgReduce():
                return own + (4 if isinstance(statement, ir.ArgReduce) else 2)
        return own

    def vector(self, shape: Divergence, statement: ir.Statement, blocks: Sequence[float], short: Short) -> float:
        """For all lanes of a vector."""
        target = getattr(statement, "target", None)
        own = sum(self.in_vector(shape, node, node is target, short) for node in _own_nodes(statement))
        match statement:
            case ir.Loop() | ir.While():
                turn = blocks[0] + own * isinstance(statement, ir.While)
                if not shape.diverges(statement):
                    return self.of_repeating(statement, turn, short)
                is_alike = isinstance(statement, ir.Loop) and all(map(shape.slope, header_of(statement)))
                return self.of_repeating(statement, (turn + 5) * (1.1 if is_alike else _IDLING), short)
            case ir.If() if is_request(statement):
                return 0
            case ir.If() if shape.varies(statement.condition):
                return own + 3 + sum(blocks)
            case ir.If():
                return own + 1 + _expected(statement, blocks, False)
            case ir.Guard():
                return own + 2
            case ir.ArgReduce():
                return own + 12
            case ir.Accumulate(target=ir.Var() as variable) | ir.Assign(variable=variable):
                steps = isinstance(statement, ir.Accumulate) + shape.is_masked(statement)
                return own + steps * _registers(variable.type)
            case ir.Accumulate(target=ir.Load() as element):
                return own + (2 if self.step(shape, element, short) == 1 else LANES)
            case ir.Allocate(array, zeroed=None):
                return math.prod(one.value if isinstance(one, ir.Const) else _LONG for one in array.shape)
        return own

    def step(self, shape: Divergence, load: ir.Load, short: Short) -> float | None:
        """How many elements lie between the lanes', in a dense array."""
        if load.array in shape.varying:
            return None if shape.varies(load.indices) else 1
        total, stride = 0.0, 1.0
        for index, extent in zip(reversed(load.indices), reversed(load.array.shape), strict=True):
            if not isinstance(slope := shape.slope(index), ir.Const):
                return None
            total += slope.value * stride
            stride *= extent.value if isinstance(extent, ir.Const) else dict(short).get(extent, _LONG)
        return total

    def grouped(self, shape: Divergence) -> set[int]:
        blocks = (
            block for statement in (shape.loop, *statements_in(shape.loop.body)) for block in blocks_of(statement)
        )
        return {id(store.target) for block in blocks for group in store_groups(shape, block) for store in group}

    def in_vector(self, shape: Divergence, node: object, is_target: bool, short: Short) -> float:
        time = _operation(node)
        if not time or not (is_target or shape.varies(node)):  # type: ignore[arg-type]
            return time
        assert isinstance(node, ir.Expr)
        match node:
            case ir.Load():
                step = self.step(shape, node, short)
                if step == 1:
                    return 1.5 * _registers(node.type)
                if shape.is_stairs(node) and not is_target:
                    return 6
                if step in (-1, 2, 3, 4) and (not is_target or id(node) in self.grouped(shape)):
                    return 2 * abs(step) * _registers(node.type)
                indirect = sum(shape.slope(index) is None for index in node.indices)
                return LANES * ((_SCATTER if is_target else _GATHER) + 2 * indirect)
            case ir.Binary() if time >= 30 and (node.operator == "**") != (types.kinds(node.type) == {"float"}):
                return time * LANES if len(types.kinds(node.type)) == 1 else time * 2
            case ir.Binary(operator="*") if types.kinds(node.type) != {"float"} and _registers(node.type) > 1:
                return 1 if shape.slope(node) else 8
            case ir.Compare():
                return _registers(node.left.type)
            case ir.Intrinsic() if node.type == ir.BOOL:
                return 3
        return 1 if shape.slope(node) else max(time, 0.5) * _registers(node.type)

    def of_parting(self, shape: Divergence, statement: ir.Statement) -> float:
        """What it takes to give one lane's values to a statement."""
        return 3 + len(variables_in(statement) & shape.varying - effects.declared_in(statement))

    def in_lanes(self, shape: Divergence, vector: float, short: Short) -> float:
        """Of the whole loop, given one vector's time."""
        loop = shape.loop
        trips, is_ragged = self.trips(loop, short), self.is_ragged(self.bounds(loop))
        vectors = math.ceil(trips / LANES) + is_ragged / 2
        folds = _FOLD * effects.results_of(loop) * (3 if find(loop, ir.ArgReduce) else 1)
        masked_stores = _MASKED_STORE * len(writes_in(loop)) * bool(is_ragged or trips % LANES)
        return vectors * (vector + 1) + 4 + masked_stores + folds + is_ragged * _MISPREDICTION

    def scattered(self, shape: Divergence, short: Short) -> list[ir.Load]:
        """The accesses whose lanes' elements aren't neighbours."""
        loads = (load for load in find(shape.loop.body, ir.Load) if shape.varies(load))
        return [load for load in loads if self.step(shape, load, short) != 1]

    def drawback(self, shape: Divergence, short: Short) -> str:
        if self.trips(shape.loop, short) < LANES:
            return "it is too short"
        for load in self.scattered(shape, short):
            return f"its iterations' elements of `{ir.spelled(load.array.name).partition('@')[0]}` aren't neighbours"
        return "vectors would gain too little"

    def registers(self, shape: Divergence) -> int:
        """How many vectors are in flight. More hide the wait for a result, but take registers and time to compile."""
        if _fills_rows(shape):
            return 1  # each lane's row takes a line of the cache, and one of the prefetcher's streams
        loop = shape.loop
        hot = max((_work(shape, one) for one in innermost(loop)), default=0)
        if is_nest(loop):
            if hot <= 20 and self.has_rows(shape) and not costly_calls(loop.body):
                return 8  # a row's sums
            return 4 if hot <= 60 and not costly_calls(loop.body) else 2 if hot <= 300 else 1
        if shape.reduced and not self.is_ragged(self.bounds(loop)) and not costly_calls(loop.body):
            return 1 if find(loop, ir.ArgReduce) else 4 if hot <= 25 else 2 if hot <= 60 else 1
        return 2 if hot <= 30 and not costly_calls(loop.body) else 1

    def has_rows(self, shape: Divergence) -> bool:
        """Whether the innermost loops access arrays that the lanes share, which takes longer under a mask."""
        loads = (load for one in innermost(shape.loop) for load in find(one, ir.Load))
        return any(shape.varies(load) and load.array not in shape.varying for load in loads)

    def gains_when_whole(self, shape: Divergence) -> bool:
        """Only whole vectors try integers in fewer bits, which is no use beside f64s."""
        hot = tuple(innermost(shape.loop))
        is_wide = any(node.type == types.F64 for node in find(hot, ir.Binary))
        return self.has_rows(shape) or (bool(narrow_variables(shape) & assigned_in(hot)) and not is_wide)


def _work(shape: Divergence, loop: Repeating) -> int:
    """The size of the loop's varying part."""
    return 3 * sum(_operation(node) >= 0.5 and shape.varies(node) and not shape.slope(node) for node in walk(loop))  # type: ignore[arg-type]


def innermost(loop: ir.Loop) -> list[ir.Loop | ir.While]:
    """Of the loops that run in step, without those that copy a row or are unrolled."""
    apart = {id(node) for part in find(loop, ir.ForEachSlot) for node in walk(part)}
    inside = (node for node in walk(loop.body) if isinstance(node, ir.Loop | ir.While) and id(node) not in apart)
    loops = [
        loop,
        *(
            one
            for one in inside
            if not (isinstance(one, ir.Loop) and is_short(one)) and getattr(one, "label", None) != "row"
        ),
    ]
    known = set(map(id, loops))
    return [one for one in loops if not any(id(node) in known for node in walk(one.body))]


def is_nest(loop: ir.Loop) -> bool:
    return innermost(loop)[0] is not loop


def _fills_rows(shape: Divergence) -> bool:
    """Whether each lane goes along a row of its own, and stores there."""
    targets = (target for one in innermost(shape.loop) if one is not shape.loop for target in writes_in(one))
    return any(one.array not in shape.varying and shape.varies(one.indices[:-1]) for one in targets)


def _expected(branch: ir.If, arms: Sequence[float], depends_on_data: bool) -> float:
    """An arm with no other beside it is taken to be the usual way."""
    return (sum(arms) / 2 if branch.otherwise and branch.then else sum(arms)) + depends_on_data * 2
