"""Moves the elements that a mask selects a vector at a time, where the processor can compress and expand vectors.

This is for a walk over set bits that only copies between element `i` of one array and the running count of another.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.ir import build
from kgen.ir.build import ZERO, intrinsic
from kgen.ir.types import U64
from kgen.ir.walk import find


def with_compaction(
    op: ir.Op, walk: ir.Loop, body: ir.Block, position: ir.Var, count: ir.Var, running: ir.Var
) -> ir.Loop:
    """`walk` goes through groups of bits, and runs `body` with `count` as `running` was before it."""
    row: tuple[ir.Expr, ...] = ()
    extent: ir.Expr = build.ONE
    match body:
        case (ir.Store(target, ir.Load() as source),):
            pass
        case (ir.Loop(start=start, body=(ir.Store(target, ir.Load() as source),), step=None) as inner,) if (
            start == ZERO
        ):
            row, extent = (inner.variable,), inner.stop
        case _:
            return walk
    packed, spread = (count, *row), (position, *row)
    function = {(packed, spread): "compress", (spread, packed): "expand"}.get((target.indices, source.indices))
    is_fused = any(verify.subject == source.array for verify in find(op.body, ir.Verify))
    if not function or verdicts.live_checks(op, body) or is_fused or target.array == source.array:
        return walk
    if not effects.depends_only_on(
        extent, signature.signature_variables(op)
    ) or source.array in signature.optional_arrays(op):
        return walk

    *opening, bits, one_by_one = walk.body
    assert isinstance(bits, ir.Declare) and bits.variable.type == U64
    arrays = (ir.ArrayRef(target.array), ir.ArrayRef(source.array))
    moved = intrinsic(function, *arrays, walk.variable, running, bits.variable)
    at_once = ir.Assign(running, build.arithmetic("+", running, moved), walk.span)
    can = intrinsic("can_compact", *arrays, extent)
    return dataclasses.replace(walk, body=(*opening, bits, ir.If(can, (at_once,), (one_by_one,), walk.span)))
