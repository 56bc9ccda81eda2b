"""Finds the sequential loops of short reductions that are best run as one kernel, on one thread.

    for i in 0..N:                              if a row is short:
        parallel k in p[i]..p[i + 1]:               kernel: the whole loop, with `total` in a register
            total += a[k] * x[j[k]]             else: three launches for each i, with `total` in memory
        x[i] = b[i] - total

`outline_kernels` makes both versions. Loops of deeper nests are left alone: a launch costs little beside one.
"""

from __future__ import annotations

from collections.abc import Set

from kgen import ir
from kgen.analysis import cost, effects
from kgen.analysis.placement import known_ahead, parallel_steps
from kgen.ir import build
from kgen.ir.plan import Kernel
from kgen.ir.types import F64
from kgen.ir.walk import find

_MOST_TRIPS = ir.Const(2048.0, F64)
"""About the fewest that could be worth sharing."""


def largest_step(op: ir.Op, loop: ir.Loop | ir.While, host: Set[ir.Var]) -> ir.Expr | None:
    """An estimate for the host, ahead of the loop."""
    steps = parallel_steps(loop)
    is_flat = not any(effects.holds(step.body, ir.Loop, ir.While) for step in steps)
    if not is_flat or not any(effects.outer_assigned(step) for step in steps):
        return None
    known = known_ahead((loop,), host)
    estimates = []
    for step in steps:
        # Rows that the loop goes through in turn get their mean length. Others may be as long as what they walk.
        is_row = isinstance(loop, ir.Loop) and all(find(end, ir.Load) for end in (step.start, step.stop))
        nest = (build.axis_of(loop),) if is_row else ()  # type: ignore[arg-type]
        trips = cost.Estimator(op, Kernel("", loop.span, nest, (loop,)), known).trips(step)
        if trips == cost.UNKNOWN:
            return None
        estimates.append(cost.weighted(trips, step.body))
    return cost.largest(estimates)


def is_small(step: ir.Expr, has_waits: bool) -> ir.Expr:
    return ir.Compare("<=", step, _MOST_TRIPS)
