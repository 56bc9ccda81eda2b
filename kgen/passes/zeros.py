"""Skips the zeros of an array that is stored whole before anything reads it.

out = zeros(T, N)                   out = uninitialised(T, N)
parallel i in 0..N:                 parallel i in 0..N:
    out[i] = x[i]                       out[i] = x[i]
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis.coverage import zero_fills
from kgen.ir.build import FALSE, TRUE
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import kept


def skip_zeros(op: ir.Op) -> ir.Op:
    needed = {array: when for array, when in zero_fills(op, op.body).items() if when != TRUE}
    return dataclasses.replace(op, body=_zeroed(op.body, needed))


def skip_shared_zeros(plan: Plan, kernel: Kernel) -> ir.Block:
    fills = zero_fills(plan.op, kernel.body) if kernel.is_blocks else {}
    return _zeroed(kernel.body, {array: FALSE for array in fills if array.space == "shared" and fills[array] == FALSE})


def _zeroed(block: ir.Block, when: dict[ir.Array, ir.Expr]) -> ir.Block:
    changed = (
        dataclasses.replace(one, zeroed=when[one.array]) if isinstance(one, ir.Allocate) and one.array in when else one
        for one in block
    )
    return kept(block, tuple(changed))
