"""Maps a kernel to a GPU.

The nest is flattened, last variable fastest, and its iterations go to teams in a grid-stride loop. A team is a
thread, some lanes of a warp if the body has parallel loops of its own, or a block. All members run the body's
statements alike, but share out its outermost parallel loops, the team loops, and leave its stores to one of them.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kgen import ir
from kgen.analysis import cost, dependence, effects, verdicts
from kgen.analysis.coverage import zero_fills
from kgen.analysis.placement import is_computable
from kgen.ir import build
from kgen.ir.plan import Axis, Plan, Stage
from kgen.ir.types import F64, U64, kinds
from kgen.ir.walk import arrays_read, arrays_written, blocks_of, find, header_of, writes_in
from kgen.passes.expand_private import Slots, by_thread, expand_private
from kgen.passes.gpu.balance import loops_to_cut
from kgen.passes.gpu.barriers import covered_by_the_next
from kgen.passes.gpu.block_copies import arrays_to_copy
from kgen.passes.gpu.clamp import clamped_arrays
from kgen.passes.gpu.coarsen import Packing, pack, without_last_axis
from kgen.passes.gpu.interior import with_interiors

ROUND = ir.Var("round@")
"""Which of its iterations of a block's team loop a thread is at."""
_SHORT_LOOP = 4


@dataclass(frozen=True)
class CudaMapping:
    stage: Stage
    team: Literal["thread", "lanes", "block"]
    body: ir.Block
    team_loops: frozenset[ir.Var]
    size_hints: tuple[ir.Expr, ...]
    """For lanes: a team loop's usual length, and the extent coalesced without them. For a block: its threads."""
    shared: tuple[ir.Array, ...]
    contended: frozenset[ir.Array]
    stamps: dict[ir.Array, ir.Array]
    """For each contended target of `last=`, where it is noted whose store each element holds."""
    unordered: frozenset[ir.Array]
    """The contended arrays whose bits depend on the order in which atomics meet."""
    meeting_axes: tuple[Axis, ...]
    """The axes of the nest along which iterations may meet in an unordered array."""
    has_columns: bool
    """Whether only iterations with the same last variable do."""
    hazards: frozenset[ir.Array]
    """Arrays through which one member of a team may see another's work."""
    read_by_all: frozenset[ir.Array]
    covered: frozenset[ir.Var | ir.Array]
    """The team loops and fills whose barrier is left to the next."""
    unfilled: frozenset[ir.Array]
    """The shared arrays that are stored whole before they are read."""
    clamped: frozenset[ir.Array | ir.Var]
    packing: Packing | None
    batched: frozenset[ir.Var]
    """The team loops that only reduce, of which a lane makes several trips at once."""
    cut: dict[ir.Var, tuple[ir.Expr, ir.Expr]]
    """The team loops that may be cut into pieces, with their usual and their greatest length."""
    copied: dict[ir.Array, str]
    updates: ir.Expr
    """An estimate of how often each accumulation is made."""

    def waits_before(self, region: ir.Statement) -> bool:
        """Whether a team loop or a store must wait for members that may still be reading its target."""
        return bool((arrays_written(region) | effects.allocated_in(region)) & self.read_by_all)

    def waits_after(self, region: ir.Statement) -> bool:
        match region:
            case ir.Loop(variable=key) | ir.Allocate(array=key) if key in self.covered:
                return False
        return bool((arrays_written(region) | arrays_read(region) | effects.allocated_in(region)) & self.hazards)


def map_flat_to_cuda(plan: Plan, stage: Stage) -> CudaMapping | None:
    """For large calls in which the nest's last axis is a group of no axes, if packs then fit."""
    flat = without_last_axis(plan.op, stage)
    mapping = flat and map_to_cuda(plan, flat, stage.nest[-1])
    return mapping if mapping and mapping.packing else None


def map_to_cuda(plan: Plan, stage: Stage, dropped: Axis | None = None) -> CudaMapping:
    op, scalars = plan.op, plan.scalars

    def slots(nest: tuple[Axis, ...]) -> Slots:
        if effects.depends_only_on(build.iterations(nest), scalars.static):
            return Slots(((build.helper("rounds", build.iterations(nest)), ROUND),), space="private")
        return by_thread(nest)

    clamped = clamped_arrays(op, stage)
    guarding = dataclasses.replace(stage, fused=tuple(v for v in stage.fused if v.subject not in clamped))
    packing = pack(op, guarding, dropped, _is_team_loop)
    body = packing.body if packing else expand_private(op, stage.body, slots)
    body = with_interiors(op, body) if stage.is_blocks else body
    uniform = list(_uniform_statements(body))
    loops = [statement for statement in uniform if _is_team_loop(statement) and isinstance(statement, ir.Loop)]
    allocations = [statement.array for statement in uniform if isinstance(statement, ir.Allocate)]
    team: Literal["thread", "lanes", "block"] = "block" if stage.is_blocks else "lanes"
    if not stage.is_blocks and (not stage.nest or not loops or allocations):
        team, uniform, loops, allocations = "thread", [], [], []

    shared = [array for array in allocations if array.space != "private"]
    contended = _contended(op, stage, body, loops, shared)
    latest = dict.fromkeys(a for a, node in effects.accumulations(body) if node.operator == "last" and a in contended)
    stamps = {
        array: ir.Array(f"{array.name}@stamps", U64, (*array.shape, ir.Const(2, ir.I64)), "scratch") for array in latest
    }
    shared += [stamps[array] for array in shared if array in stamps]

    written = arrays_written(body) | set(shared)
    is_write = ir.Store | ir.Accumulate
    read_by_all = written & set().union(*(arrays_read(s if isinstance(s, is_write) else header_of(s)) for s in uniform))
    writers = Counter(array for s in uniform if s in loops or isinstance(s, is_write) for array in arrays_written(s))
    repeated = [s for s in uniform if isinstance(s, ir.Loop | ir.While) and s not in loops]
    hazards = {array for array, count in writers.items() if count > 1} | arrays_written(tuple(repeated))
    hazards |= written & arrays_read(body) | set(shared)
    hazards = {array for array in hazards if array.space != "private"} - effects.allocated_in(tuple(loops))

    estimator = cost.Estimator(op, dataclasses.replace(stage, body=body), scalars.host)
    cut = loops_to_cut(estimator, loops, hazards) if team == "lanes" else {}
    copied = {} if cut or team == "block" or not stage.nest else arrays_to_copy(body, contended, scalars.host)
    outer = effects.outer_assigned(body)
    unordered = {
        array
        for array, node in effects.accumulations(body)
        if array in contended and node.operator != "last" and "float" in kinds(array.element)
    }
    global_unordered = unordered - set(shared)
    zeroed = zero_fills(op, stage.body)
    unfilled = {a for a in allocations if a.space == "shared" and zeroed.get(a) == build.FALSE and a not in stamps}

    def is_region(statement: ir.Statement) -> bool:
        return statement in loops or (isinstance(statement, ir.Allocate) and statement.array in set(shared) - unfilled)

    return CudaMapping(
        stage=stage,
        team=team,
        body=body,
        team_loops=frozenset(loop.variable for loop in loops),
        size_hints=_size_hints(plan, estimator, loops),
        shared=tuple(shared),
        contended=frozenset(contended),
        stamps=stamps,
        unordered=frozenset(unordered),
        meeting_axes=tuple(
            a for a in stage.nest if any(dependence.is_contended(op, a.variable, x) for x in global_unordered)
        ),
        has_columns=len(stage.nest) > 1
        and all(_has_columns(body, x, stage.nest[-1].variable) for x in global_unordered),
        hazards=frozenset(hazards),
        read_by_all=frozenset(read_by_all),
        covered=frozenset(covered_by_the_next(body, is_region, hazards)),
        unfilled=frozenset(unfilled),
        clamped=clamped,
        packing=packing,
        batched=frozenset(loop.variable for loop in loops if team == "lanes" and _only_reduces(loop, outer)),
        cut=cut,
        copied=copied,
        updates=build.arithmetic("*", estimator.nest_trips(stage.nest), estimator.block(body)),
    )


def _has_columns(body: ir.Block, array: ir.Array, column: ir.Var) -> bool:
    targets = [target.indices for target in writes_in(body) if target.array == array]
    return any(set(subscripts) == {column} for subscripts in zip(*targets, strict=True))


def _only_reduces(loop: ir.Loop, outer: set[ir.Var]) -> bool:
    """Whether a trip can be made for nothing, and undone by putting the team's own variables back."""
    changed = effects.outer_assigned(loop)
    is_plain = not effects.holds(loop.body, ir.Loop, ir.While, ir.Continue, ir.Allocate) and not arrays_written(loop)
    return is_plain and bool(changed) and not changed & outer


def _is_team_loop(statement: ir.Statement) -> bool:
    match statement:
        case ir.Loop(kind="parallel", start=ir.Const(value=start), stop=ir.Const(value=stop)):
            return stop - start > _SHORT_LOOP
    return isinstance(statement, ir.Loop) and statement.is_parallel


def _uniform_statements(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        if not _is_team_loop(statement):
            for inner in blocks_of(statement):
                yield from _uniform_statements(inner)


def _contended(op: ir.Op, stage: Stage, body: ir.Block, loops: list[ir.Loop], shared: list[ir.Array]) -> set[ir.Array]:
    local = effects.allocated_in(body)
    private = {array.name for array in effects.allocated_in(stage.body) if array.space == "private"}
    shared = [array for array in shared if array.name not in private]  # a thread's own, wherever they lie
    found = {
        array
        for array, _ in effects.accumulations(body)
        if array not in local and any(dependence.is_contended(op, axis.variable, array) for axis in stage.nest)
    }
    for loop in loops:
        nest, _ = dependence.rectangle(op, loop)
        for array, _ in effects.accumulations(loop):
            if (array in shared or array not in local) and any(
                dependence.is_contended(op, a.variable, array) for a in nest
            ):
                found.add(array)
    return found


def _size_hints(plan: Plan, estimator: cost.Estimator, loops: list[ir.Loop]) -> tuple[ir.Expr, ...]:
    stage = estimator.stage
    nests = [dependence.rectangle(plan.op, loop)[0] for loop in loops]
    if stage.is_blocks:
        # A loop of unknown length gets a whole block, and so does one whose bounds have yet to be checked.
        bounds = tuple(bound for nest in nests for axis in nest for bound in (axis.start, axis.stop))
        if not is_computable(bounds, plan.scalars.host) or verdicts.live_checks(plan.op, bounds):
            return (ir.Const(ir.SIZE_LIMIT, ir.I64),)
        return tuple(dict.fromkeys(map(build.iterations, nests)))
    if not loops:
        return ()
    last = stage.nest[-1]
    is_coalesced = any(load.indices[-1:] == (last.variable,) for loop in loops for load in find(loop.body, ir.Load))
    lengths = [
        estimator.trips(loop) if len(nest) == 1 else estimator.statement(loop)
        for loop, nest in zip(loops, nests, strict=True)
    ]
    return cost.largest(lengths), estimator.nest_trips([last]) if is_coalesced else ir.Const(1.0, F64)
