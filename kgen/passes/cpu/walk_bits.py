"""Replaces a branch on data, which would mispredict, by a walk over the set bits of a mask.

    parallel i in 0..N:             for base in 0..N step 64:
        if x[i] > 0:                    parallel i in base..min(base + 64, N):
            out[idx[i]] += x[i]             flags[i - base] = x[i] > 0
                                        bits = as_bits(flags)
                                        while bits != 0:
                                            i = base + lowest_bit(bits)
                                            bits &= bits - 1
                                            out[idx[i]] += x[i]

The loop that evaluates the conditions vectorises.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import Speculation, unreadable_arrays
from kgen.ir import build
from kgen.ir.build import arithmetic, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.types import U64
from kgen.ir.walk import arrays_read, arrays_written, moved, reads_in, variables_in, writes_in
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches

GROUP = ir.Const(64, ir.I64)


def walk_set_bits(plan: Plan, kernel: Kernel) -> ir.Block:
    """Applies to a kernel's one loop, if it is nothing but a condition around writes that can't be vectorised."""
    op, block = plan.op, kernel.body
    match block:
        case (ir.Loop(body=(*opening, ir.If(otherwise=()) as branch)) as loop,) if len(kernel.nest) == 1:
            test = (*opening, branch.condition)
        case _:
            return block
    reads = reads_in(test)
    is_independent = not arrays_read(test) & arrays_written(loop) and not variables_in(test) & effects.outer_assigned(
        loop
    )
    is_contiguous = bool(reads) and not any(
        reads_in(load.indices) or variables_in(load) & effects.declared_in(loop.body) for load in reads
    )
    is_scattered = any(loop.variable not in target.indices for target in writes_in(branch))
    if verdicts.has_guard(op, kernel, test) or not (is_independent and is_contiguous and is_scattered):
        return block
    flags = _Flags(op, kernel, Ranges.in_kernel(plan, kernel).over(loop.variable, loop.start, loop.stop))
    try:
        flags.block(tuple(opening))
        condition = flags.value(branch.condition)
    except NeedsBranches:
        return block
    return (
        over_set_bits(
            dataclasses.replace(loop, body=(*opening, *moved(branch.then, op))), tuple(flags.statements), condition
        ),
    )


class _Flags(IfConverter):
    def __init__(self, op: ir.Op, kernel: Kernel, ranges: Ranges) -> None:
        super().__init__(op, kernel)
        self.in_loop = Speculation(ranges, set(), unreadable_arrays(op, kernel))

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        if (safe := load if path == build.TRUE else self.in_loop.value(load)) is None:
            raise NeedsBranches
        return safe


def over_set_bits(loop: ir.Loop, opening: ir.Block, condition: ir.Expr) -> ir.Loop:
    """Runs the loop's body only where the condition, which may use what `opening` declares, holds."""
    position, span = loop.variable, loop.span
    base, bits = ir.Var(f"{position.name}@base"), ir.Var(f"{position.name}@bits", U64)
    flags = ir.Array(f"{position.name}@flags", ir.BOOL, (GROUP,), "scratch")
    flag = ir.Store(build.element(flags, arithmetic("-", position, base)), condition, span)
    take_lowest = (
        ir.Declare(position, arithmetic("+", base, intrinsic("lowest_bit", bits)), span),
        ir.Assign(bits, arithmetic("&", bits, arithmetic("-", bits, ir.Const(1, U64))), span),
    )
    body = (
        ir.Allocate(flags, None, span),
        ir.Loop(
            "parallel",
            position,
            base,
            intrinsic("advance", base, GROUP, loop.stop),
            (*opening, flag),
            span,
        ),
        ir.Declare(bits, intrinsic("as_bits", ir.ArrayRef(flags)), span),
        ir.While(ir.Compare("!=", bits, ir.Const(0, U64)), (*take_lowest, *loop.body), span),
    )
    return ir.Loop("for", base, loop.start, loop.stop, body, span, GROUP, origin=loop.origin)
