"""Chooses who runs an iteration of a GPU kernel: a *team*, which is a thread, some lanes of a warp, or a block.

    kernel over r in 0..R:              each team, in a grid-stride loop over r:
        total = 0                           total = 0, in every thread
        parallel k in first..stop:          the team's threads share out k, and then add up their totals
            total += x[k]
        out[r] = total                      out[r] = total, in its first thread

The nest is flattened, last variable fastest. All of a team's threads run the body's statements alike, but for its
outermost parallel loops, the *team loops*. If one of those holds a loop along a row, a *group* of lanes runs each of
its iterations in the same way. A kernel without a nest is one iteration.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence, Set
from typing import Literal

from kgen import ir
from kgen.analysis import cost, dependence, effects, verdicts
from kgen.analysis.affine import slope
from kgen.analysis.placement import is_computable, known_ahead
from kgen.analysis.termination import endless_loops
from kgen.ir import build
from kgen.ir.plan import Branch, Kernel, Plan, Step
from kgen.ir.schedules import BLOCK_SIZE
from kgen.ir.types import U64, kinds
from kgen.ir.walk import arrays_written, blocks_of, find, kept, writes_in
from kgen.passes.gpu.balance import loops_to_cut
from kgen.passes.gpu.barriers import hazards_in
from kgen.passes.gpu.own_arrays import can_spread, fits_shared_memory
from kgen.passes.privatize import block_copies

_SHORT_LOOP = 4
_LONE_BLOCK = 512
"""The threads of a kernel that is one block. More would leave each too few registers."""


def map_to_teams(plan: Plan, kernel: Kernel) -> Step:
    assert kernel.gpu
    op, body, loops = plan.op, kernel.body, _team_loops(kernel.body)
    arrays = [one.array for one in _uniform_statements(body) if isinstance(one, ir.Allocate)]
    if kernel.is_blocks:
        return _mapped(plan, kernel, "block", [array for array in arrays if array.space != "private"])
    if not loops or (arrays and not kernel.nest):
        return _mapped(plan, kernel, "thread")
    if all(can_spread(op, array, body, loops) for array in arrays):
        return _mapped(plan, kernel, "lanes", spread=frozenset(arrays))
    fits = fits_shared_memory(op, arrays, body, loops)
    if isinstance(fits, ir.Const):
        return _mapped(plan, kernel, "lanes", arrays) if fits.value else _mapped(plan, kernel, "thread")
    alone = dataclasses.replace(only_if(kernel, build.negation(fits)), label=f"{kernel.label}_alone")
    return Branch(fits, (_mapped(plan, only_if(kernel, fits), "lanes", arrays),), (_mapped(plan, alone, "thread"),))


def only_if(kernel: Kernel, condition: ir.Expr) -> Kernel:
    """For a version of a kernel that a constant of the instance picks."""
    assert kernel.gpu
    condition = build.both(kernel.gpu.only_if or build.TRUE, condition)
    return dataclasses.replace(kernel, gpu=dataclasses.replace(kernel.gpu, only_if=condition))


def _mapped(
    plan: Plan,
    kernel: Kernel,
    team: Literal["thread", "lanes", "block"],
    in_shared_memory: Sequence[ir.Array] = (),
    spread: frozenset[ir.Array] = frozenset(),
) -> Kernel:
    op, scalars, body, shared = plan.op, plan.scalars, kernel.body, list(in_shared_memory)
    assert kernel.gpu
    loops = [] if team == "thread" else _team_loops(body)
    may_group = team == "lanes" and not spread and not kernel.gpu.coarsening
    rows = {loop.variable: found for loop in loops if may_group and (found := _rows_in(op, kernel, loop))}
    inner = [row for found in rows.values() for row in found]

    contended = _contended(op, kernel, body, loops + inner, shared)
    latest = dict.fromkeys(a for a, node in effects.accumulations(body) if node.operator == "last" and a in contended)
    stamps = {
        array: ir.Array(f"{array.name}@stamps", U64, (*array.shape, ir.Const(2, ir.I64)), "scratch") for array in latest
    }
    shared += [stamps[array] for array in shared if array in stamps]

    hazards = hazards_in(body, {loop.variable for loop in loops}, shared)
    estimator = cost.Estimator(op, kernel, known_ahead(body, scalars.host))
    may_cut = team == "lanes" and bool(kernel.nest) and not shared and not spread
    cut = loops_to_cut(estimator, loops, hazards) if may_cut else {}
    may_copy = bool(kernel.nest) and not cut and not shared and team != "block"
    outer = effects.outer_assigned(body) if kernel.nest else set()
    unordered = {
        array
        for array, node in effects.accumulations(body)
        if array in contended and node.operator != "last" and "float" in kinds(array.element)
    }
    global_unordered = unordered - set(shared)
    # The stamps of a shared array are reset where it is filled.
    body = tuple(
        dataclasses.replace(s, zeroed=None) if isinstance(s, ir.Allocate) and s.array in stamps else s for s in body
    )
    gpu = dataclasses.replace(
        kernel.gpu,
        team=team,
        block_size=op.block_size or (_LONE_BLOCK if loops and not kernel.nest else BLOCK_SIZE),
        team_loops=frozenset(loop.variable for loop in loops + inner),
        grouped=frozenset(rows),
        group_hint=cost.largest([estimator.trips(row) for row in inner]),
        size_hints=_size_hints(plan, estimator, loops, rows.keys()),
        shared=tuple(shared),
        spread=spread,
        contended=frozenset(contended),
        stamps=stamps,
        unordered=frozenset(unordered),
        meeting_axes=tuple(
            a for a in kernel.nest if any(dependence.is_contended(op, a.variable, x) for x in global_unordered)
        ),
        has_columns=len(kernel.nest) > 1
        and all(_has_columns(body, x, kernel.nest[-1].variable) for x in global_unordered),
        batched=frozenset(loop.variable for loop in loops + inner if team == "lanes" and _only_reduces(loop, outer)),
        cut=cut,
        copied=block_copies(body, contended, scalars.host) if may_copy else {},
        updates=build.arithmetic("*", estimator.nest_trips(kernel.nest), estimator.block(body)),
    )
    return dataclasses.replace(kernel, body=kept(kernel.body, body), gpu=gpu)


def _team_loops(body: ir.Block) -> list[ir.Loop]:
    return [one for one in _uniform_statements(body) if isinstance(one, ir.Loop) and is_team_loop(one)]


def _walks_a_row(variable: ir.Var, body: ir.Block) -> bool:
    return any(slope(load.indices[-1], variable) == 1 for load in find(body, ir.Load) if load.indices)


def _rows_in(op: ir.Op, kernel: Kernel, loop: ir.Loop) -> list[ir.Loop]:
    """The loops that groups should share out, in a team loop whose lanes would otherwise each walk a row alone."""
    assert kernel.gpu
    nest, body = dependence.rectangle(op, loop)
    rows = _team_loops(body)
    guarding = dataclasses.replace(
        kernel, fused=tuple(one for one in kernel.fused if one.subject not in kernel.gpu.clamped)
    )
    # A place in the sequential order has no part for these loops, so nothing in them may depend on one.
    has_order = any(verdicts.has_guard(op, guarding, row.body) or effects.holds(row, ir.While) for row in rows) or any(
        step.operator == "last" for _, step in effects.accumulations(body)
    )
    is_winner_far = any(step.found not in effects.declared_in(body) for row in rows for step in find(row, ir.ArgReduce))
    if has_order or is_winner_far or effects.allocated_in(body) or endless_loops(op, body):
        return []
    is_scattered = any(_walks_a_row(row.variable, row.body) for row in rows)
    return rows if is_scattered and not any(_walks_a_row(nest[-1].variable, row.body) for row in rows) else []


def _has_columns(body: ir.Block, array: ir.Array, column: ir.Var) -> bool:
    targets = [target.indices for target in writes_in(body) if target.array == array]
    return any(set(subscripts) == {column} for subscripts in zip(*targets, strict=True))


def _only_reduces(loop: ir.Loop, outer: set[ir.Var]) -> bool:
    """Whether a trip can be made for nothing, and undone by putting the team's own variables back."""
    changed = effects.outer_assigned(loop)
    is_plain = not effects.holds(loop.body, ir.Loop, ir.While, ir.Continue, ir.Allocate) and not arrays_written(loop)
    return is_plain and bool(changed) and not changed & outer


def is_team_loop(statement: ir.Statement) -> bool:
    match statement:
        case ir.Loop(kind="parallel", start=ir.Const(value=start), stop=ir.Const(value=stop)):
            return stop - start > _SHORT_LOOP
    return isinstance(statement, ir.Loop) and statement.is_parallel


def _uniform_statements(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        if not is_team_loop(statement):
            for inner in blocks_of(statement):
                yield from _uniform_statements(inner)


def _contended(
    op: ir.Op, kernel: Kernel, body: ir.Block, loops: list[ir.Loop], shared: list[ir.Array]
) -> set[ir.Array]:
    local = effects.allocated_in(body)
    private = {array.name for array in effects.allocated_in(op.body) if array.space == "private"}
    shared = [array for array in shared if array.name not in private]  # a thread's own, wherever they lie
    found = {
        array
        for array, _ in effects.accumulations(body)
        if array not in local and any(dependence.is_contended(op, axis.variable, array) for axis in kernel.nest)
    }
    for loop in loops:
        nest, _ = dependence.rectangle(op, loop)
        for array, _ in effects.accumulations(loop):
            if (array in shared or array not in local) and any(
                dependence.is_contended(op, a.variable, array) for a in nest
            ):
                found.add(array)
    return found


def _size_hints(
    plan: Plan, estimator: cost.Estimator, loops: list[ir.Loop], grouped: Set[ir.Var]
) -> tuple[ir.Expr, ...]:
    kernel = estimator.kernel
    nests = [dependence.rectangle(plan.op, loop)[0] for loop in loops]
    if kernel.is_blocks:
        # A loop of unknown length gets a whole block, and so does one whose bounds have yet to be checked.
        bounds = tuple(bound for nest in nests for axis in nest for bound in (axis.start, axis.stop))
        if not is_computable(bounds, plan.scalars.host) or verdicts.live_checks(plan.op, bounds):
            return (ir.Const(ir.SIZE_LIMIT, ir.I64),)
        return tuple(dict.fromkeys(map(build.iterations, nests)))
    if not loops:
        return ()
    subscripts = {load.indices[-1] for loop in loops for load in find(loop.body, ir.Load) if load.indices}
    coalesced = [axis for axis in kernel.nest[-1:] if axis.variable in subscripts]
    lengths = [
        estimator.trips(loop) if len(nest) == 1 and loop.variable not in grouped else estimator.statement(loop)
        for loop, nest in zip(loops, nests, strict=True)
    ]
    return cost.largest(lengths), estimator.nest_trips(coalesced)
