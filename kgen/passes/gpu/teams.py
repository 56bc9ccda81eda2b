"""Chooses who runs an iteration of a GPU kernel: a *team*, which is a thread, some lanes of a warp, or a block.

    kernel over r in 0..R:              each team, in a grid-stride loop over r:
        total = 0                           total = 0, in every thread
        parallel k in first..stop:          the team's threads share out k, and then add up their totals
            total += x[k]
        out[r] = total                      out[r] = total, in its first thread

The nest is flattened, last variable fastest. All of a team's threads run the body's statements alike, but for its
outermost parallel loops, the *team loops*.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Literal

from kgen import ir
from kgen.analysis import cost, dependence, effects, verdicts
from kgen.analysis.placement import is_computable
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.types import F64, U64, kinds
from kgen.ir.walk import arrays_written, blocks_of, find, kept, writes_in
from kgen.passes.gpu.balance import loops_to_cut
from kgen.passes.gpu.barriers import hazards_in
from kgen.passes.privatize import block_copies

_SHORT_LOOP = 4


def map_to_teams(plan: Plan, kernel: Kernel) -> Kernel:
    op, scalars, body = plan.op, plan.scalars, kernel.body
    assert kernel.gpu
    uniform = list(_uniform_statements(body))
    loops = [statement for statement in uniform if is_team_loop(statement) and isinstance(statement, ir.Loop)]
    allocations = [statement.array for statement in uniform if isinstance(statement, ir.Allocate)]
    team: Literal["thread", "lanes", "block"] = "block" if kernel.is_blocks else "lanes"
    if not kernel.is_blocks and (not kernel.nest or not loops or allocations):
        team, uniform, loops, allocations = "thread", [], [], []

    shared = [array for array in allocations if array.space != "private"]
    contended = _contended(op, kernel, body, loops, shared)
    latest = dict.fromkeys(a for a, node in effects.accumulations(body) if node.operator == "last" and a in contended)
    stamps = {
        array: ir.Array(f"{array.name}@stamps", U64, (*array.shape, ir.Const(2, ir.I64)), "scratch") for array in latest
    }
    shared += [stamps[array] for array in shared if array in stamps]

    hazards = hazards_in(body, {loop.variable for loop in loops}, shared)
    estimator = cost.Estimator(op, kernel, scalars.host)
    cut = loops_to_cut(estimator, loops, hazards) if team == "lanes" else {}
    copied = {} if cut or team == "block" or not kernel.nest else block_copies(body, contended, scalars.host)
    outer = effects.outer_assigned(body)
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
        team_loops=frozenset(loop.variable for loop in loops),
        size_hints=_size_hints(plan, estimator, loops),
        shared=tuple(shared),
        contended=frozenset(contended),
        stamps=stamps,
        unordered=frozenset(unordered),
        meeting_axes=tuple(
            a for a in kernel.nest if any(dependence.is_contended(op, a.variable, x) for x in global_unordered)
        ),
        has_columns=len(kernel.nest) > 1
        and all(_has_columns(body, x, kernel.nest[-1].variable) for x in global_unordered),
        batched=frozenset(loop.variable for loop in loops if team == "lanes" and _only_reduces(loop, outer)),
        cut=cut,
        copied=copied,
        updates=build.arithmetic("*", estimator.nest_trips(kernel.nest), estimator.block(body)),
    )
    return dataclasses.replace(kernel, body=kept(kernel.body, body), gpu=gpu)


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


def _size_hints(plan: Plan, estimator: cost.Estimator, loops: list[ir.Loop]) -> tuple[ir.Expr, ...]:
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
    last = kernel.nest[-1]
    is_coalesced = any(load.indices[-1:] == (last.variable,) for loop in loops for load in find(loop.body, ir.Load))
    lengths = [
        estimator.trips(loop) if len(nest) == 1 else estimator.statement(loop)
        for loop, nest in zip(loops, nests, strict=True)
    ]
    return cost.largest(lengths), estimator.nest_trips([last]) if is_coalesced else ir.Const(1.0, F64)
