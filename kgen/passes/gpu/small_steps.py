"""Finds the sequential loops of parallel steps that one block can run in one launch, if the steps are small.

    for i in 0..N:                          if a step is small:
        if not dead[i]:                         kernel, in one block:
            parallel j in i + 1..N:                 for i in 0..N:
                dead[j] |= hides(i, j)                  if not dead[i]: the block's threads share out j
                                            else: a launch for each step, and a wait for each condition

`outline_kernels` makes both versions.
"""

from __future__ import annotations

from collections.abc import Set

from kgen import ir
from kgen.analysis import cost
from kgen.analysis.placement import known_ahead, parallel_steps
from kgen.ir import build
from kgen.ir.plan import Kernel
from kgen.ir.walk import find
from kgen.passes.gpu.teams import is_team_loop


def largest_step(op: ir.Op, loop: ir.Loop | ir.While, host: Set[ir.Var]) -> ir.Expr | None:
    """An estimate for the host, ahead of the loop. None if one block can't run it, or a step's size is a mere guess."""
    loops = parallel_steps(loop)
    if not any(map(is_team_loop, loops)):
        return None
    estimator = cost.Estimator(op, Kernel("", loop.span, (), (loop,)), known_ahead((loop,), host))
    if any(estimator.trips(inner) == cost.UNKNOWN for inner in find(tuple(loops), ir.Loop)):
        return None
    return cost.largest([estimator.statement(one) for one in loops])


def is_small(step: ir.Expr, has_waits: bool) -> ir.Expr:
    return build.intrinsic("fits_a_block", step, ir.Const(has_waits, ir.BOOL))
