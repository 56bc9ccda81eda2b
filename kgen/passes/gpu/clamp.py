"""Tests a fused range without a branch, on a GPU, so that a thread's loads can overlap.

    value = idx[k]                          value = idx[k]
    require 0 <= value < N                  failed |= not 0 <= value < N
    out[k] = x[value]                       out[k] = x[value if 0 <= value < N else 0]

The kernel then does what it would for some valid input, and reports at its end. The diagnostic replay finds the first
fault. The pass only notes the arrays in `GpuSchedule.clamped`.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import signature
from kgen.analysis.placement import is_computable
from kgen.ir import build
from kgen.ir.build import TRUE, ZERO
from kgen.ir.plan import Kernel, Plan
from kgen.ir.schedules import GpuSchedule
from kgen.ir.walk import find


def zero_is_valid(op: ir.Op, verify: ir.Verify) -> ir.Expr:
    """Whether 0 may stand in for a value outside the range. If not, a separate kernel must test the range."""
    if not _can_clamp(op, verify):
        return TRUE
    return build.both(
        TRUE if verify.low in (None, ZERO) else ir.Compare("<=", verify.low or ZERO, ZERO),
        TRUE if verify.high is None else ir.Compare("<", ZERO, verify.high),
    )


def clamp_ranges(plan: Plan, kernel: Kernel) -> Kernel:
    """A kernel with a `while` must stop at the fault instead: with a 0 in that place, the loop might never end."""
    fused = () if find(kernel.body, ir.While) else kernel.fused
    clamped = frozenset(verify.subject for verify in fused if _can_clamp(plan.op, verify))
    return dataclasses.replace(kernel, gpu=GpuSchedule(clamped=clamped))


def _can_clamp(op: ir.Op, verify: ir.Verify) -> bool:
    """Proofs may rest on an array's order or uniqueness, which a 0 would break."""
    others = (other for other in find(op.body, ir.Verify) if other.subject == verify.subject)
    ends = tuple(end for end in (verify.low, verify.high) if end is not None)
    return (
        all(other.check.kind == "range" for other in others)
        and is_computable(ends, signature.signature_variables(op))
        and not (isinstance(verify.low, ir.Const) and verify.low.value > 0)
    )
