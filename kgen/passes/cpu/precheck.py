"""Screens a loop that only looks for something rare: a broken invariant, or the first position with some property.

The conditions are evaluated without a branch, which vectorises. The loop itself runs only if one of them holds, and
at the ends of its range, where a load might lie outside its array.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.affine import constant_gap
from kgen.ir import build
from kgen.ir.build import FALSE, TRUE, arithmetic
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.types import U32
from kgen.ir.walk import map_children, reads_in, variables_in, with_blocks
from kgen.passes import invariants
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches, all_of, any_of, is_within

_SUSPECTS, _NONE = ir.Var("suspects@", U32), ir.Const(0, U32)
_MOST_EFFECTS = 32
"""Each makes the test one level deeper."""


def precheck(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body
    whole = {axis.variable: axis for axis in kernel.nest}

    def visit(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Loop) and statement.is_parallel:
            try:
                return ir.If(TRUE, _Screen(op, kernel, statement, whole).result(), (), statement.span)
            except NeedsBranches:
                pass
        return with_blocks(statement, lambda inner: tuple(map(visit, inner)))

    return tuple(map(visit, block))


class _Screen(IfConverter):
    def __init__(self, op: ir.Op, kernel: Kernel, loop: ir.Loop, whole: Mapping[ir.Var, Axis]) -> None:
        super().__init__(op, kernel)
        self.loop = loop
        self.nest, self.body = dependence.rectangle(op, loop)
        self.ranges = {axis.variable: whole.get(axis.variable, axis) for axis in self.nest}
        self.inner = effects.declared_in(loop)
        self.happens: ir.Expr = FALSE
        self.effects = 0
        self.first, self.stop = ir.Var(f"{loop.variable.name}@inner_first"), ir.Var(f"{loop.variable.name}@inner_stop")
        self.narrowings: dict[tuple[ir.Expr, ...], None] = {}
        """Each subscript that the loop must be narrowed for, with its extent."""

    def result(self) -> ir.Block:
        loop, span = self.loop, self.loop.span
        self.block(self.body)
        if self.happens in (TRUE, FALSE):
            raise NeedsBranches
        start, stop = ir.Var(f"{loop.variable.name}@outer_first"), ir.Var(f"{loop.variable.name}@outer_stop")
        test = (*self.statements, ir.Accumulate(_SUSPECTS, "|", ir.Cast(self.happens, U32), span))
        is_clear = ir.Compare("==", _SUSPECTS, _NONE)
        opening = (ir.Declare(_SUSPECTS, _NONE, span),)
        if not self.narrowings:
            again = ir.If(build.negation(is_clear), (loop,), (), span)
            return (*opening, *build.nested(self.nest, test, span), again)
        if len(self.nest) > 1:
            raise NeedsBranches
        first, last, holds = start, stop, []
        for index, extent in self.narrowings:
            if (gap := constant_gap(loop.variable, index)) is not None:
                shift = ir.Const(gap, ir.I64)
                first, last = arithmetic("max", first, shift), arithmetic("min", last, arithmetic("+", extent, shift))
            else:
                holds.append(build.negation(build.intrinsic("outside", index, extent)))
        is_tested = build.both(ir.Compare("<", self.first, self.stop), *holds)
        skipped = ir.Var(f"{loop.variable.name}@is_skipped", ir.BOOL)
        ends = ((start, loop.start), (stop, loop.stop), (self.first, first), (self.stop, last))
        return (
            *opening,
            *(ir.Declare(variable, value, span) for variable, value in ends),
            ir.If(is_tested, (dataclasses.replace(loop, start=self.first, stop=self.stop, body=test),), (), span),
            ir.Declare(skipped, build.both(is_clear, is_tested), span),
            dataclasses.replace(loop, start=start, stop=ir.Select(skipped, self.first, stop, ir.I64)),
            dataclasses.replace(loop, start=ir.Select(skipped, self.stop, stop, ir.I64), stop=stop),
        )

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        if any(verify.subject == load.array for verify in self.kernel.fused):
            raise NeedsBranches
        if verdicts.has_guard(self.op, self.kernel, load.indices):
            raise NeedsBranches
        # What was proved after a demand may rest on it.
        is_reached = path == TRUE and self.happens == FALSE
        if load.array in self.optional and not is_reached:
            raise NeedsBranches
        if not is_within(load, self.ranges):
            if is_reached and not verdicts.live_checks(self.op, load):
                return map_children(load, self.value)
            for index, extent in zip(load.indices, load.array.shape, strict=True):
                is_fixed = isinstance(index, ir.Var | ir.Const) and index not in self.inner
                if not is_fixed and constant_gap(self.loop.variable, index) is None:
                    raise NeedsBranches
                self.narrowings[index, extent] = None
        return build.element(load.array, *load.indices)

    def effect(self, statement: ir.Statement, path: ir.Expr) -> None:
        match statement:
            case ir.Require() if self.op.findings.verdict(statement.check).place == "kernel":
                happens = build.negation(self.value(statement.condition, path))
            case ir.Verify(subject=ir.Var() as subject):
                happens = self.value(invariants.violation(self.op, statement, subject), path)
            case ir.Accumulate(ir.Var(), "min" | "max") if self.is_position(statement.value):
                happens = TRUE
            case _:
                raise NeedsBranches
        self.effects += 1
        if self.effects > _MOST_EFFECTS:
            raise NeedsBranches
        self.happens = any_of(self.happens, all_of(path, happens))

    def is_position(self, value: ir.Expr) -> bool:
        is_plain = not reads_in(value) and not verdicts.live_checks(self.op, value)
        return is_plain and self.loop.variable in variables_in(value)
