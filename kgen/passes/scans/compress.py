"""Stream compaction with the CPU's compress and expand instructions, for a fused scan whose loop only copies.

    for each set bit i of bits:             if the processor and the strides allow:
        out[running] = x[i]                     running += compress(out, x, base, running, bits)
        running += 1                        else: the loop on the left

Expansion is the reverse copy, `out[i] = x[running]`.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import effects, signature
from kgen.analysis.scans import Scan
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, intrinsic
from kgen.ir.types import U64
from kgen.ir.walk import find


def with_compress(scan: Scan, walk: ir.Loop, body: ir.Block, position: ir.Var, running: ir.Var) -> ir.Loop:
    """`walk`, from `over_set_bits`, runs `body` at each counted `position`. The body can't fail."""
    op = scan.op
    row: tuple[ir.Expr, ...] = ()
    extent: ir.Expr = ONE
    match body:
        case (ir.Loop(start=start, step=None) as inner,) if start == ZERO:
            body, row, extent = inner.body, (inner.variable,), inner.stop
    match body:
        case (ir.Store(ir.Load(indices=(to, *_)) as target, ir.Load(indices=(whence, *_)) as source),):
            pass
        case _:
            return walk
    if (
        (target.indices[1:], source.indices[1:]) != (row, row)
        or source.array in (target.array, scan.offsets.array, *signature.optional_arrays(op))
        or any(verify.subject == source.array for verify in find(op.body, ir.Verify))
        or not effects.depends_only_on(extent, signature.signature_variables(op))
    ):
        return walk
    if whence == position and scan.is_rank(to, position):
        function = "compress"
    elif to == position and scan.is_rank(whence, position):
        function = "expand"
    else:
        return walk

    *opening, bits, one_by_one = walk.body
    assert isinstance(bits, ir.Declare) and bits.variable.type == U64
    arrays = (ir.ArrayRef(target.array), ir.ArrayRef(source.array))
    count = intrinsic(function, *arrays, walk.variable, running, bits.variable)
    at_once = ir.Assign(running, build.arithmetic("+", running, count), walk.span)
    choice = ir.If(intrinsic("can_compact", *arrays, extent), (at_once,), (one_by_one,), walk.span)
    return replace(walk, body=(*opening, bits, choice))
