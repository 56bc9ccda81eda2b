"""Replaces the array of a scan, at eight bytes for each term, with something smaller.

    starts = offsets(mask[i] for i in 0..N)         summary = totals of long runs of the terms
    parallel i in 0..N:                             parallel i in 0..N:
        if mask[i]:                                     if mask[i]:
            out[starts[i]] = x[i]                           out[rank of i, from the summary] = x[i]

kgen/analysis/scans.py says when that is legal. Each target has its strategy: `fusion` on the CPU, where a task visits
its iterations in order, and `bit_vector` on a GPU, where a thread needs any rank at once.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kgen import ir
from kgen.analysis.scans import Scan, scans_of
from kgen.ir.plan import Plan
from kgen.ir.walk import kept, with_blocks

Strategy = Callable[[Plan, Scan], tuple[Plan, ir.Block] | None]
"""Gives the statements that replace a scan and those that follow it, and the plan with its notes about them."""


def replace_scans(strategy: Strategy, plan: Plan) -> Plan:
    for array in scans_of(plan.op):
        scan = scans_of(plan.op)[array]  # afresh, since its term and its loops may have read an earlier one
        if scan.is_replaceable and (replaced := strategy(plan, scan)):
            plan = replaced[0].with_body(_spliced(scan.offsets, replaced[1], plan.op.body))
    return plan


def _spliced(offsets: ir.Offsets, tail: ir.Block, block: ir.Block) -> ir.Block:
    """With `tail` in the place of `offsets` and the rest of its block."""
    for place, statement in enumerate(block):
        if statement is offsets:
            return (*block[:place], *tail)
    inside = partial(_spliced, offsets, tail)
    return kept(block, tuple(with_blocks(one, inside) if isinstance(one, ir.If) else one for one in block))
