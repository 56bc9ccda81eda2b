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
from kgen.ir.walk import arrays_written, find, rewrite, variables_in

_MOST_TRIPS, _MOST_COPIES = 32, 1024


def unroll_loops(_: Plan, kernel: Kernel) -> ir.Block:
    if not kernel.gpu or not (local := effects.allocated_in(kernel.body)):
        return kernel.body
    shared, spread, team_loops = set(kernel.gpu.shared), kernel.gpu.spread, kernel.gpu.team_loops

    def can_overlap(loop: ir.Loop) -> bool:
        """With a team of a fixed size its trips are straight code, in which a later trip's loads can go first."""
        inner = find(loop.body, ir.Loop)
        is_straight = all(one.variable in team_loops for one in inner) and not effects.holds(loop, ir.While, ir.Barrier)
        return bool(inner) and is_straight and arrays_written(loop) <= spread

    def change(loop: Any) -> Any:
        if spread and isinstance(loop, ir.Loop) and loop.kind == "for" and can_overlap(loop):
            return dataclasses.replace(loop, form=ir.LoopForm(unroll="in_flight"))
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
