"""Reads the kernels of a time loop as *sweeps* over the rows of its arrays, and finds how far they reach.

    for t in 0..steps:
        parallel j in 0..W: u[0, j] = edge[t]                   a sweep of the one row 0
        parallel i in 1..H - 1, j in 0..W:                      a sweep of the rows 1..H - 1
            v[i, j] = u[i - 1, j] + u[i + 1, j]

Two iterations of different sweeps can meet in an element only if their rows are at most `reach` apart, here 1.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.placement import is_computable
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.plan import Axis, Count, Kernel, Plan
from kgen.ir.walk import arrays_written, checks_in, find, header_of, variables_in, writes_in


class Sweep(NamedTuple):
    kernel: Kernel
    rows: Axis | ir.Expr
    """The first axis of the kernel's nest, or the one row that the body writes."""
    body: ir.Block
    """What is done for a row."""


class Sweeps(NamedTuple):
    sweeps: list[Sweep]
    reach: int
    arrays: list[ir.Array]
    """Those that are written."""


def sweeps_of(plan: Plan, loop: Count) -> Sweeps | None:
    """None unless the steps can't fail, and pass nothing on but the elements of arrays."""
    kernels = [step for step in loop.body if isinstance(step, Kernel) and _is_plain(plan, step)]
    if loop.step or not kernels or len(kernels) < len(loop.body):
        return None
    body = tuple(statement for kernel in kernels for statement in kernel.body)
    written = arrays_written(body) - effects.allocated_in(body)
    if not all(array.shape for array in written):
        return None
    sweeps = [sweep for kernel in kernels for sweep in _sweeps_in(kernel, written)]
    reads, writes = defaultdict[ir.Array, set[int]](set), defaultdict[ir.Array, set[int]](set)
    for sweep in sweeps:
        row = sweep.rows.variable if isinstance(sweep.rows, Axis) else sweep.rows
        if not (isinstance(sweep.rows, Axis) or is_computable(row, plan.scalars.host - {loop.axis.variable})):
            return None
        ranges, stored = Ranges.in_kernel(plan, sweep.kernel), writes_in(sweep.kernel.body)
        own = {id(load) for load in find(sweep.body, ir.Load) if load.array in written}
        for statement, here in ranges.statements(sweep.kernel.body):
            for load in (load for load in find(header_of(statement), ir.Load) if id(load) in own):
                if not (offsets := _offsets(load.indices[0], row, here)):
                    return None
                reads[load.array] |= offsets
                if load in stored:
                    writes[load.array] |= offsets
    gaps = [abs(one - other) for array in writes for one in writes[array] for other in reads[array]]
    return (
        Sweeps(sweeps, max(gaps), list(writes)) if any(isinstance(one.rows, Axis) for one in sweeps) and gaps else None
    )


def _offsets(index: ir.Expr, row: ir.Expr, ranges: Ranges) -> set[int]:
    """The ends of a range that holds `index - row`, if there is a short one."""
    if index.type != ir.I64 or row.type != ir.I64:
        return set()
    gap = ir.Binary("-", index, row, ir.I64)
    if (terms := ranges.as_sum(gap)).keys() <= {build.ONE}:
        return {terms.get(build.ONE, 0)}
    return next(({-limit, limit} for limit in (1, 2, 4) if ranges.is_bounded(gap, limit)), set())


def _is_plain(plan: Plan, kernel: Kernel) -> bool:
    op, body, local = plan.op, kernel.body, effects.allocated_in(kernel.body)
    return not (
        kernel.is_blocks
        or kernel.like
        or any(verdicts.fails_in_kernel(op, check) for check in checks_in(body))
        or effects.outer_assigned(body)
        or effects.holds(body, ir.ArrayRef, ir.Verify)
        or any(effects.jumps_out_of(body))
        or any(array not in local for array, _ in effects.accumulations(body))
        or any(store.value == build.TRUE for store in find(body, ir.Store))  # which may go to private copies
    )


def _sweeps_in(kernel: Kernel, written: set[ir.Array]) -> Iterator[Sweep]:
    def rows_of(block: ir.Block) -> list[ir.Expr]:
        return [load.indices[0] for load in writes_in(block) if load.array in written]

    if kernel.nest and variables_in(tuple(rows_of(kernel.body))) & {
        kernel.nest[0].variable,
        *effects.declared_in(kernel.body),
    }:
        yield Sweep(kernel, kernel.nest[0], build.nested(kernel.nest[1:], kernel.body, kernel.span))
        return
    # The statements of a parallel nest may as well have a nest each, as those for two opposite edges must.
    is_loose = not any(isinstance(one, ir.Declare | ir.Allocate) for one in kernel.body)
    for block in [(one,) for one in kernel.body] if is_loose else [kernel.body]:
        row = next(iter(rows_of(block)), build.ZERO)
        yield Sweep(kernel, row, build.nested(kernel.nest, block, kernel.span))
