"""Makes the version of a loop that runs in lanes, and says under what condition it should.

parallel i in 0..N:                     parallel i in 0..N:  # in lanes
    best = nearest(i)                       best = nearest(i)
    parallel d in 0..D:                     for each slot:
        sums[best, d] += x[i, d]                parallel d in 0..D:  # in lanes of its own
                                                    sums[best, d] += x[i, d]
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import effects, lanes, sums, termination
from kgen.analysis.cost import costly_calls
from kgen.analysis.dependence import statements_in
from kgen.analysis.divergence import Divergence, divergence_of
from kgen.analysis.ranges import Ranges
from kgen.ir import build, types
from kgen.ir.build import TRUE, ZERO, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import Tree, blocks_of, find, header_of, reads_in, substitute, variables_in, walk, with_blocks
from kgen.passes.cpu.interleave import ROUND
from kgen.passes.cpu.prefetch import is_request
from kgen.passes.cpu.tasks import task_axis
from kgen.passes.cpu.vectorize.costs import LANES, Costs, Short, innermost, is_nest, size_of
from kgen.passes.cpu.vectorize.invariants import Invariants
from kgen.passes.cpu.vectorize.narrowing import narrowed
from kgen.passes.cpu.vectorize.stores import Stores

_LARGEST, _LARGEST_TWICE = 2000, 400
"""In nodes: a body that is worth compiling in lanes, and one that is worth compiling twice."""
_MOST_OWN_ELEMENTS = 1024
_NOT_FIXED = ir.Const(-1, ir.I64)
_CLEAR_GAIN = 2.0
"""With less, a loop stays scalar where registers are narrow, or its elements have to be prefetched."""


class Place(NamedTuple):
    ranges: Ranges
    around: tuple[ir.Loop | ir.While, ...] = ()
    short: Short = frozenset()
    is_wanted: ir.Expr = TRUE
    """A constant of the instance, without which nothing here is run."""
    is_fallback: bool = False

    def along(self, block: ir.Block) -> Iterator[tuple[ir.Statement, Place]]:
        return ((statement, self._replace(ranges=here)) for statement, here in self.ranges.along(block))

    def inside(self, statement: ir.Statement) -> list[Place]:
        """For each of the statement's blocks."""
        places: list[Place] = []
        around = (*self.around, statement) if isinstance(statement, ir.Loop | ir.While) else self.around

        def note(block: ir.Block, ranges: Ranges) -> ir.Block:
            places.append(self._replace(ranges=ranges, around=around))
            return block

        self.ranges.with_blocks(statement, note)
        return places

    def with_blocks(self, statement: Any, change: Callable[[ir.Block, Place], ir.Block]) -> Any:
        places = iter(self.inside(statement))
        return with_blocks(statement, lambda block: change(block, next(places)))


class Version(NamedTuple):
    scalar: ir.Loop
    loop: ir.Loop
    time: float
    drawback: str
    """What makes it slow, if it is."""
    needs: ir.Expr
    is_far: ir.Expr
    """When the scalar version prefetches what this one doesn't."""
    gain: float = 1.0
    few: tuple[ir.Var, ...] = ()
    """Sizes of which one must be fixed and small, since an inner loop over it is otherwise the better choice."""


class Versioner:
    def __init__(
        self,
        plan: Plan,
        kernel: Kernel,
        costs: Costs,
        time: Callable[[ir.Statement, Place], float],
        choose: Callable[[ir.Block, Place], ir.Block],
    ) -> None:
        """`time` and `choose` are for what is run one lane after another, whose loops may have lanes of their own."""
        self.op, self.kernel, self.costs, self.time, self.choose = plan.op, kernel, costs, time, choose
        self.local, self.numbers = effects.allocated_in(kernel.body), itertools.count(1)
        self.inner = effects.declared_in((*kernel.opening, *kernel.body))

    def version(self, scalar: ir.Loop, place: Place) -> Version | str:
        if _only_moves(scalar) or scalar.label == ROUND:
            return ""  # the C++ compiler has better ways
        if self.kernel.role == "test" and find(scalar, ir.Guard):
            return ""  # it runs only to say where an invariant is broken
        if size_of(scalar) > _LARGEST:
            return "its body is too long"
        shape = divergence_of(scalar)
        loop, is_far = _without_requests(scalar, shape)
        if problem := lanes.loop_obstacle(divergence_of(loop)) or self.summing_obstacle(loop, place):
            return problem
        stores = Stores(self.op, self.kernel, shape, self.numbers)
        loop = place.with_blocks(loop, lambda body, here: stores.reshaped(body, here.ranges))
        invariants = Invariants(self.op, self.kernel, divergence_of(loop), self.numbers)
        loop = place.with_blocks(loop, lambda body, here: invariants.hoisted(body, here.ranges))
        shape = divergence_of(loop)
        body, time = self.in_parts(shape, loop.body, place.inside(loop)[0])
        if problem := lanes.obstacle(shape, body):
            return problem
        loop = replace(loop, body=body)
        if (patient := self.with_limited_waits(loop)) is None:
            return "an iteration that never ends could hide another's fault"
        total = self.costs.in_lanes(shape, time, place.short)
        return Version(scalar, patient, total, self.costs.drawback(shape, place.short), invariants.needs, is_far)

    def in_parts(self, shape: Divergence, block: ir.Block, place: Place) -> tuple[ir.Block, float]:
        """With what is better done one lane after another marked so, and its time for one vector."""
        parts, total = [], 0.0
        for statement, here in place.along(block):
            inside = [
                self.in_parts(shape, inner, within)
                for inner, within in zip(blocks_of(statement), here.inside(statement), strict=True)
            ]
            blocks = (inner for inner, _ in inside)
            new = with_blocks(statement, lambda _: next(blocks))  # noqa: B023
            time = self.costs.vector(shape, statement, [time for _, time in inside], here.short)
            is_stuck = lanes.own_obstacle(shape, statement) or any(lanes.obstacle(shape, one) for one, _ in inside)
            if (is_stuck or isinstance(statement, ir.Loop | ir.While)) and lanes.can_go_by_lane(statement):
                apart = LANES * (self.time(statement, here) + self.costs.of_parting(shape, statement))
                if is_stuck or apart < time:
                    new, time = ir.ForEachSlot((statement,), statement.span), apart
            parts.append(new)
            total += time
        return tuple(parts), total

    def summing_obstacle(self, loop: ir.Loop, place: Place) -> str | None:
        """The carries of an array's long sums are kept for single elements. Lanes may only add a few terms to them."""
        arrays = {load.array for load in find(loop, ir.Load)} & self.local
        if not any(types.possible(array.element) & set(sums.NARROW_FLOATS) for array in arrays):
            return None
        inner = (node for node in walk(loop) if isinstance(node, sums.Repeating))
        added = [step.target for _, step in effects.accumulations(loop) if step.operator in ("+", "-")]
        mentioned = {load.array for load in find(loop, ir.Load) if not any(load is one for one in added)}
        is_carried = any(arrays & sums.long_sums(self.op, one).keys() for one in inner) or any(
            mentioned & sums.long_sums(self.op, one).keys() for one in place.around
        )
        return "it keeps long f32 sums in an array of its own" if is_carried else None

    def with_limited_waits(self, loop: ir.Loop) -> ir.Loop | None:
        """A lane must get to its guards even if a later one never ends. Until it has an effect, it can start afresh."""
        if not termination.hides_a_fault(self.op, loop.body):
            return loop
        shape = divergence_of(loop)
        endless = termination.endless_loops(self.op, loop.body)
        apart = [one for part in find(loop, ir.ForEachSlot) for one in walk(part)]
        if any(one is other for one in endless for other in apart):
            return None
        waited_for = [one for one in endless if shape.may_idle(one)]

        def limited(block: ir.Block) -> ir.Block:
            return tuple(map(with_limit, block))

        def with_limit(statement: Any) -> Any:
            new = with_blocks(statement, limited)
            is_waited_for = any(statement is one for one in waited_for)
            limit = ir.Evaluate(intrinsic("limit_wait"), statement.span)
            return replace(new, body=(limit, *new.body)) if is_waited_for else new

        new = with_blocks(loop, limited)
        return new if lanes.can_start_afresh(new) else None

    def exact_length(self, loop: ir.Loop, fixed: ir.Expr) -> ir.Expr:
        """Given that of the whole axis, which tasks and passes may have cut."""
        axes = {axis.variable: (depth, task_axis(axis)) for depth, axis in enumerate(self.kernel.nest)}
        if loop.variable not in axes:
            return fixed
        depth, part = axes[loop.variable]
        if self.costs.own_bounds(loop) != (part.start, part.stop):
            return _NOT_FIXED
        return ir.Select(intrinsic("stays_whole", fixed, ir.Const(depth == 0, ir.BOOL)), fixed, _NOT_FIXED, ir.I64)

    def part_of_axis(self, loop: ir.Loop) -> tuple[ir.Expr, ...]:
        """The loop's bounds in a task that has the whole nest. Those of an edge take in only a few iterations."""
        own, axis = self.costs.own_bounds(loop), self.costs.axes.get(loop.variable)
        if not axis or effects.holds(own, ir.Load) or not any(isinstance(end, ir.Binary) for end in own):
            return self.costs.bounds(loop)
        part = task_axis(axis)
        return substitute(own, {part.start: axis.start, part.stop: axis.stop})  # type: ignore[dict-item]

    def contiguity(self, shape: Divergence, place: Place) -> Iterator[ir.Expr]:
        """That the arguments which a light loop goes along aren't strided."""
        if not (effects.holds(shape.loop.body, ir.Loop, ir.While) or costly_calls(shape.loop.body)):
            for load in find(shape.loop.body, ir.Load):
                if load.array.space == "argument" and self.costs.step(shape, load, place.short) == 1:
                    is_last = ir.Const(shape.varies(load.indices[-1]), ir.BOOL)
                    yield intrinsic("is_contiguous", ir.ArrayRef(load.array), is_last)

    def finish(self, version: Version, place: Place) -> tuple[ir.Declare, ir.Expr, ir.Loop]:
        """The number of lanes, what else must hold, and the loop."""
        loop, span = narrowed(divergence_of(version.loop)), version.loop.span
        shape = divergence_of(loop)
        width = ir.Var(f"{loop.variable.name}@lanes#{next(self.numbers)}")
        own = {array for array in shape.varying if isinstance(array, ir.Array)}
        touched = dict.fromkeys(load.type for load in find(loop.body, ir.Load))
        is_clear = version.gain >= _CLEAR_GAIN
        is_wanted = build.both(
            place.is_wanted,
            build.either(*map(_is_few, version.few)) if version.few else TRUE,
            *self.contiguity(shape, place),
            *(build.negation(build.is_among(type_, (types.I128,))) for type_ in touched),
            *(_is_small(array) for array in sorted(own, key=lambda one: one.name)),
            TRUE if is_clear else ir.Compare(">", intrinsic("vector_bits"), ir.Const(128, ir.I64)),
        )
        start, stop = self.costs.bounds(version.scalar)
        is_outer = not variables_in((start, stop)) & self.inner and not effects.holds((start, stop), ir.Load)
        fixed = intrinsic("fixed_extent", start, stop) if is_outer else _NOT_FIXED
        length = self.exact_length(version.scalar, fixed)
        bits = _element_bits(shape)
        registers = ir.Const(self.costs.registers(shape), ir.I64)
        count = ir.Declare(
            width,
            intrinsic("lane_count", is_wanted, registers, bits, _at_most(start, stop) if is_outer else fixed),
            span,
        )

        # By the whole nest's extent, so that no sum is grouped by how it was cut into tasks.
        is_filled: ir.Expr = TRUE
        if is_outer and not version.few and (is_nest(loop) or self.costs.scattered(shape, place.short)):
            fewest = build.arithmetic("//", width, ir.Const(4 if is_nest(loop) else 2, ir.I64))
            is_filled = ir.Compare(">", intrinsic("extent", *self.part_of_axis(version.scalar)), fewest)
        condition = build.both(version.needs, is_filled, TRUE if is_clear else build.negation(version.is_far))

        def with_forms(block: ir.Block, here: Place) -> ir.Block:
            return tuple(with_form(statement, before) for statement, before in here.along(block))

        def with_form(statement: ir.Statement, here: Place) -> ir.Statement:
            if isinstance(statement, ir.ForEachSlot):
                return replace(statement, body=(ir.If(TRUE, self.choose(statement.body, here), (), span),))
            new = here.with_blocks(statement, with_forms)
            return replace(new, form=ir.LoopForm()) if isinstance(new, ir.Loop) else new

        has_whole = size_of(loop) <= _LARGEST_TWICE and self.costs.gains_when_whole(shape)
        is_chosen = build.both(place.is_wanted, ir.Compare(">", width, build.ONE))
        loop = place._replace(is_wanted=is_chosen).with_blocks(loop, with_forms)
        ways = has_whole, has_whole and lanes.can_repeat(loop), has_whole and not (is_nest(loop) or shape.reduced)
        form = ir.LoopForm(lanes=ir.Lanes(width, bits, length, frozenset(shape.varying), *ways))
        return count, condition, replace(loop, form=form)


def _at_most(start: ir.Expr, stop: ir.Expr) -> ir.Expr:
    """A bound on a loop's length in the instances that fix it, and otherwise a negative number."""
    match start, stop:
        case _, ir.Binary("//", ir.Var() as size, ir.Const(divisor)) if start == ZERO and divisor > 0:
            return replace(stop, left=intrinsic("fixed_extent", ZERO, size), checks=())
    return intrinsic("fixed_extent", start, stop)


def _is_few(size: ir.Var) -> ir.Expr:
    return build.negation(intrinsic("outside", intrinsic("fixed_extent", ZERO, size), ir.Const(LANES, ir.I64)))


def _is_small(array: ir.Array) -> ir.Expr:
    constants = [extent.value for extent in array.shape if isinstance(extent, ir.Const)]
    if len(constants) == len(array.shape):
        return ir.Const(math.prod(constants) <= _MOST_OWN_ELEMENTS, ir.BOOL)
    return ir.Compare("<=", intrinsic("count", *array.shape), ir.Const(_MOST_OWN_ELEMENTS, ir.I64))


def _only_moves(loop: ir.Loop) -> bool:
    """Whether it copies or fills elements, at places and under conditions that don't vary with data."""
    shape = divergence_of(loop)
    if effects.holds(loop.body, ir.Accumulate, ir.ArgReduce, ir.While) or shape.reduced:
        return False
    loaded: set[ir.Var] = set()

    def is_data(tree: Tree) -> bool:
        return bool(variables_in(tree) & loaded) or any(map(shape.varies, reads_in(tree)))

    def is_moved(value: ir.Expr) -> bool:
        match value:
            case ir.Select():
                return not is_data(value.condition) and is_moved(value.then) and is_moved(value.otherwise)
            case ir.Load():
                return not is_data(value.indices)
            case ir.Cast():
                return is_moved(value.operand) and types.same(types.wide(value.type), types.wide(value.operand.type))
        return value in loaded or not shape.varies(value)

    for statement in statements_in(loop.body):
        match statement:
            case ir.Declare(variable, value) | ir.Assign(variable, value) if is_data(value):
                if not is_moved(value):
                    return False
                loaded.add(variable)
            case ir.Store(target, value) if not is_moved(value) or is_data(target.indices):
                return False
            case ir.If() | ir.Guard() | ir.Loop() if is_data(header_of(statement)):
                return False
    return True


def _without_requests(loop: ir.Loop, shape: Divergence) -> tuple[ir.Loop, ir.Expr]:
    """Without the prefetches that each lane would make for itself, and when they would be made."""
    tests: list[ir.Intrinsic] = []

    def visit(block: ir.Block) -> ir.Block:
        dropped = [one for one in block if is_request(one) and shape.varies(one)]
        tests.extend(call for call in find(tuple(dropped), ir.Intrinsic) if call.name == "disturbs_streams")
        return tuple(with_blocks(one, visit) for one in block if not any(one is other for other in dropped))

    def is_known_before(test: ir.Intrinsic) -> bool:
        arrays = {one.array for one in find(test, ir.ArrayRef)}
        return not (arrays & effects.allocated_in(loop.body) or variables_in(test) & effects.declared_in(loop))

    bare = with_blocks(loop, visit)
    return bare, build.either(*filter(is_known_before, tests))


def _element_bits(shape: Divergence) -> ir.Expr:
    """Of the widest type that the hottest loops load, store or compute in. Signed integers may be held in 32 bits."""
    found: dict[ir.Type, None] = {}
    for node in walk(tuple(innermost(shape.loop))):
        if isinstance(node, ir.Load | ir.Binary | ir.Math | ir.Cast | ir.Unary) and shape.varies(node):
            may_narrow = node.type == ir.I64 and not isinstance(node, ir.Load)
            if not (may_narrow and shape.slope(node)):
                found[types.I32 if may_narrow else node.type] = None
    fixed = max((type_.bits for type_ in found if isinstance(type_, ir.Element)), default=8 if found else 32)
    generic = [type_ for type_ in found if not isinstance(type_, ir.Element)]
    widths = (intrinsic("width", ir.Const(0, type_)) for type_ in generic)
    widest: ir.Expr = ir.Const(min(fixed, 64), ir.I64)
    for width in widths:
        widest = build.arithmetic("max", widest, width)
    is_exact = any(types.I128 in types.possible(type_) for type_ in generic)
    return build.arithmetic("min", widest, ir.Const(64, ir.I64)) if is_exact else widest
