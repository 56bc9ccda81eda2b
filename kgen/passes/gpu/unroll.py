"""Unrolls the short constant loops that need it.

A thread's own array stays in registers only if its subscripts are constant. Along a row of shared memory, unrolled
loads merge into wide ones.

    for m in 0..8:                      for m in 0..8:  # unroll fully
        sums[m] += v                        sums[m] += v
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from kgen import ir
from kgen.analysis import effects
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import find, rewrite, variables_in

_MOST_TRIPS, _MOST_COPIES = 32, 1024


def unroll_loops(_: Plan, kernel: Kernel) -> ir.Block:
    if not kernel.gpu or not (local := effects.allocated_in(kernel.body)):
        return kernel.body
    shared = set(kernel.gpu.shared)

    def change(loop: Any) -> Any:
        if not isinstance(loop, ir.Loop) or (_constant_trips(loop) or math.inf) > _MOST_TRIPS:
            return loop
        loads = find(loop.body, ir.Load)
        if any(loop.variable in variables_in(load) for load in loads if load.array in local - shared):
            return dataclasses.replace(loop, form=ir.LoopForm(unroll="fully"))
        is_along_row = any(load.array in shared and load.indices[-1:] == (loop.variable,) for load in loads)
        copies = math.prod(_constant_trips(inner) or _MOST_COPIES for inner in find(loop, ir.Loop))
        is_worth_it = is_along_row and copies <= _MOST_COPIES and not effects.holds(loop, ir.Guard)
        return dataclasses.replace(loop, form=ir.LoopForm(unroll="row_copies")) if is_worth_it else loop

    return rewrite(kernel.body, change)


def _constant_trips(loop: ir.Loop) -> int | None:
    match loop.start, loop.stop:
        case ir.Const(value=start), ir.Const(value=stop):
            return max(int(stop - start), 1)
    return None
