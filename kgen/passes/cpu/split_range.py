"""Index-set splitting: cuts a `for` around the one iteration that writes what the others read.

    for j in 0..N:                              for side in 0..2:
        row[j] = min(row[j], row[k] + x[j])         parallel j in (0..k if side == 0 else k + 1..N):
                                                        row[j] = min(row[j], row[k] + x[j])
                                                    if side == 0:
                                                        the same for j = k alone

The iterations on either side are independent, and can run in vector lanes.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import effects, lanes, verdicts
from kgen.analysis.divergence import divergence_of
from kgen.analysis.sums import is_invariant
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_written, find, with_blocks, writes_in


def split_ranges(plan: Plan, kernel: Kernel) -> ir.Block:
    def visit(block: ir.Block) -> ir.Block:
        return tuple(map(change, block))

    def change(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Loop) and (point := _meeting_point(plan.op, statement)):
            return _split(statement, point)
        return with_blocks(statement, visit)

    return visit(kernel.body)


def _meeting_point(op: ir.Op, loop: ir.Loop) -> ir.Expr | None:
    """The value of the loop's variable at which it writes what it reads in every iteration."""
    if loop.is_parallel or loop.step or effects.holds(loop.body, ir.Loop, ir.While, ir.Break, ir.ArrayRef):
        return None
    if effects.outer_assigned(loop) or verdicts.live_checks(op, (loop.start, loop.stop)):
        return None
    points: set[ir.Expr] = set()
    for array in arrays_written(loop) - effects.allocated_in(loop):
        if lanes.is_own(divergence_of(loop), array):
            continue
        written = [target.indices for target in writes_in(loop) if target.array == array]
        axes = (axis for axis, each in enumerate(zip(*written, strict=True)) if set(each) == {loop.variable})
        if (axis := next(axes, None)) is None:
            return None
        points |= {load.indices[axis] for load in find(loop, ir.Load) if load.array == array} - {loop.variable}
    point = points.pop() if len(points) == 1 else None
    is_plain = isinstance(point, ir.Var | ir.Const) and point.type == ir.I64
    return point if point and is_plain and is_invariant((point,), loop) else None


def _split(loop: ir.Loop, point: ir.Expr) -> ir.Statement:
    span = loop.span
    start, stop, at, after, side = (
        ir.Var(f"{loop.variable.name}@{role}") for role in ("lowest", "end", "met", "past", "side")
    )
    is_first = ir.Compare("==", side, ZERO)

    def between(kind: str, first: ir.Expr, last: ir.Expr) -> ir.Loop:
        return replace(loop, kind=kind, start=arithmetic("max", first, start), stop=arithmetic("min", last, stop))  # type: ignore[arg-type]

    ends = ir.Select(is_first, start, after, ir.I64), ir.Select(is_first, at, stop, ir.I64)
    sides = (between("parallel", *ends), ir.If(is_first, (between("for", at, after),), (), span))
    body = (
        ir.Declare(start, loop.start, span),
        ir.Declare(stop, loop.stop, span),
        ir.Declare(at, arithmetic("min", point, stop), span),
        ir.Declare(after, ir.Select(ir.Compare("<", at, stop), intrinsic("add", at, ONE), stop, ir.I64), span),
        ir.Loop("for", side, ZERO, ir.Const(2, ir.I64), sides, span),
    )
    return ir.If(build.TRUE, body, (), span)
