"""Skips the zeros of an array that is stored whole before anything reads it.

out = zeros(T, N)                   out = uninitialised(T, N)
parallel i in 0..N:                 parallel i in 0..N:
    out[i] = x[i]                       out[i] = x[i]

Scratch that is made inside a loop has a fill of its own in each iteration, which goes in the same way.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.analysis.coverage import overwrites, whole_store, zero_fills
from kgen.ir.build import FALSE, TRUE
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import find, kept, with_blocks


def skip_zeros(op: ir.Op) -> ir.Op:
    needed = {array: when for array, when in zero_fills(op, op.body).items() if when != TRUE}
    return dataclasses.replace(op, body=_without_dead_fills(op, _zeroed(op.body, needed)))


def _without_dead_fills(op: ir.Op, block: ir.Block) -> ir.Block:
    result: list[ir.Statement] = []
    for at, statement in enumerate(block):
        if (fill := whole_store(op, statement)) and isinstance(fill.value, ir.Const):
            array = fill.target.array
            later = (one for one in block[at + 1 :] if array in _arrays_in(one) or any(effects.jumps_out_of((one,))))
            if (use := next(later, None)) and overwrites(op, use, array) == TRUE:
                continue
        is_kernel = isinstance(statement, ir.Loop) and statement.is_parallel
        result.append(statement if is_kernel else with_blocks(statement, lambda one: _without_dead_fills(op, one)))
    return kept(block, tuple(result))


def _arrays_in(statement: ir.Statement) -> set[object]:
    return {*dependence.sources_of(statement), *(verify.subject for verify in find(statement, ir.Verify))}


def skip_shared_zeros(plan: Plan, kernel: Kernel) -> ir.Block:
    fills = zero_fills(plan.op, kernel.body) if kernel.is_blocks else {}
    return _zeroed(kernel.body, {array: FALSE for array in fills if array.space == "shared" and fills[array] == FALSE})


def _zeroed(block: ir.Block, when: dict[ir.Array, ir.Expr]) -> ir.Block:
    changed = (
        dataclasses.replace(one, zeroed=when[one.array]) if isinstance(one, ir.Allocate) and one.array in when else one
        for one in block
    )
    return kept(block, tuple(changed))
