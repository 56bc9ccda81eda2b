"""Gives a task that owns some rows a list of the iterations that update them. A test in each would mispredict.

    parallel k in 0..K:                 if this task is an owner:
        out[idx[k], :] += x[k, :]           for base in 0..K step 1024:
                                                owned = [k for k in base..base + 1024 if idx[k] is its own]
                                                for k in owned:
                                                    out[idx[k], :] += x[k, :]
                                        else: ...as it was

`privatize` has found that each iteration has one row.
"""

from __future__ import annotations

from typing import Any

from kgen import ir
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import rewrite, variables_in
from kgen.passes.privatize import MAY_OWN, OWNED_FIRST, OWNED_LAST

_CHUNK = ir.Const(1024, ir.I64)


def list_owned_iterations(_: Plan, kernel: Kernel) -> ir.Block:
    if not (kernel.cpu and (ways := kernel.cpu.privatization) and (row := ways.only_row)):
        return kernel.body
    variable = [axis.variable for axis in kernel.nest if axis.variable in variables_in(row)][-1]
    is_limited = (
        ir.Compare(">", OWNED_FIRST, ir.Limit(False, ir.I64)),
        ir.Compare("<", OWNED_LAST, ir.Limit(True, ir.I64)),
    )

    def change(node: Any) -> Any:
        return _listed(node, row) if isinstance(node, ir.Loop) and node.variable == variable else node

    is_owner = build.both(MAY_OWN, build.either(*is_limited))
    return (ir.If(is_owner, rewrite(kernel.body, change), kernel.body, kernel.span),)


def _listed(loop: ir.Loop, row: ir.Expr) -> ir.Block:
    span, position = loop.span, loop.variable
    base, count, turn, key = (ir.Var(f"{name}#owned") for name in ("base", "count", "turn", "row"))
    owned = ir.Array("iterations#owned", ir.I64, (_CHUNK,), "scratch")
    ends = ir.Compare("<=", OWNED_FIRST, key), ir.Compare("<=", key, OWNED_LAST)
    note = (
        ir.Declare(key, row, span),
        ir.Store(build.element(owned, build.clamped(count, ZERO, arithmetic("-", _CHUNK, ONE))), position, span),
        ir.Assign(count, arithmetic("+", count, arithmetic("&", *(ir.Cast(end, ir.I64) for end in ends))), span),
    )
    taken = build.clamped(build.element(owned, turn), loop.start, arithmetic("-", loop.stop, ONE))
    each_chunk = (
        ir.Declare(count, ZERO, span),
        ir.Loop("for", position, base, intrinsic("advance", base, _CHUNK, loop.stop), note, span),
        ir.Loop(
            "for", turn, ZERO, arithmetic("min", count, _CHUNK), (ir.Declare(position, taken, span), *loop.body), span
        ),
    )
    chunks = ir.Loop("for", base, loop.start, loop.stop, each_chunk, span, _CHUNK, origin=loop.origin)
    return ir.Allocate(owned, None, span, zeroed=build.FALSE), chunks
