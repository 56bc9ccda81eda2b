"""Visits the iterations in which a condition on data holds, without a branch on each to mispredict.

The conditions of 64 iterations are evaluated together, which vectorises, and the loop then goes through the set bits.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir import build
from kgen.ir.build import arithmetic, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.types import U64
from kgen.ir.walk import arrays_read, arrays_written, moved, reads_in, variables_in, writes_in
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches, is_within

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
    flags = _Flags(op, kernel)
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
    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        is_safe = load.array not in self.optional and is_within(
            load, {axis.variable: axis for axis in self.kernel.nest}
        )
        if path != build.TRUE and not is_safe:
            raise NeedsBranches
        return load if path == build.TRUE else build.element(load.array, *load.indices)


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
