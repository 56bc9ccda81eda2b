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
from kgen.ir.plan import Axis, Stage
from kgen.ir.types import U32
from kgen.ir.walk import map_children, reads_in, variables_in, with_blocks
from kgen.passes import invariants
from kgen.passes.cpu.if_conversion import Branchy, Straightener, all_of, any_of, is_within

_SUSPECTS, _NONE = ir.Var("suspects@", U32), ir.Const(0, U32)


def screen(op: ir.Op, stage: Stage, block: ir.Block) -> ir.Block:
    whole = {axis.variable: axis for axis in stage.nest}

    def visit(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Loop) and statement.is_parallel:
            try:
                return ir.If(TRUE, _Screen(op, stage, statement, whole).result(), (), statement.span)
            except Branchy:
                pass
        return with_blocks(statement, lambda inner: tuple(map(visit, inner)))

    return tuple(map(visit, block))


class _Screen(Straightener):
    def __init__(self, op: ir.Op, stage: Stage, loop: ir.Loop, whole: Mapping[ir.Var, Axis]) -> None:
        super().__init__(op, stage)
        self.loop = loop
        self.nest, self.body = dependence.rectangle(op, loop)
        self.ranges = {axis.variable: whole.get(axis.variable, axis) for axis in self.nest}
        self.inner = effects.declared_in(loop)
        self.happens: ir.Expr = FALSE
        self.first, self.stop = ir.Var(f"{loop.variable.name}@inner_first"), ir.Var(f"{loop.variable.name}@inner_stop")
        self.narrowings: dict[ir.Statement, None] = {}

    def result(self) -> ir.Block:
        loop, span = self.loop, self.loop.span
        self.block(self.body)
        if self.happens in (TRUE, FALSE):
            raise Branchy
        start, stop = ir.Var(f"{loop.variable.name}@outer_first"), ir.Var(f"{loop.variable.name}@outer_stop")
        test = (*self.statements, ir.Accumulate(_SUSPECTS, "|", ir.Cast(self.happens, U32), span))
        is_clear = ir.Compare("==", _SUSPECTS, _NONE)
        opening = (ir.Declare(_SUSPECTS, _NONE, span),)
        if not self.narrowings:
            again = ir.If(build.negation(is_clear), (loop,), (), span)
            return (*opening, *build.nested(self.nest, test, span), again)
        if len(self.nest) > 1:
            raise Branchy
        is_skipped = build.both(is_clear, ir.Compare("<", self.first, self.stop))
        skip_nothing = (ir.Assign(self.first, stop, span), ir.Assign(self.stop, stop, span))
        return (
            *opening,
            *(ir.Declare(*pair, span) for pair in ((start, loop.start), (stop, loop.stop))),
            *(ir.Declare(*pair, span) for pair in ((self.first, start), (self.stop, stop))),
            *self.narrowings,
            dataclasses.replace(loop, start=self.first, stop=self.stop, body=test),
            ir.If(build.negation(is_skipped), skip_nothing, (), span),
            dataclasses.replace(loop, start=start, stop=self.first),
            dataclasses.replace(loop, start=self.stop, stop=stop),
        )

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        if any(verify.subject == load.array for verify in self.stage.fused):
            raise Branchy
        if verdicts.has_guard(self.op, self.stage, load.indices):
            raise Branchy
        # What was proved after a demand may rest on it.
        is_reached = path == TRUE and self.happens == FALSE
        if load.array in self.optional and not is_reached:
            raise Branchy
        if not is_within(load, self.ranges):
            if is_reached and not verdicts.live_checks(self.op, load):
                return map_children(load, self.value)
            for index, extent in zip(load.indices, load.array.shape, strict=True):
                self.narrowings |= dict.fromkeys(self.keep_inside(index, extent))
        return dataclasses.replace(load, checks=())

    def keep_inside(self, index: ir.Expr, extent: ir.Expr) -> ir.Block:
        span, first, stop = self.loop.span, self.first, self.stop
        if (gap := constant_gap(self.loop.variable, index)) is not None:
            shift = ir.Const(gap, ir.I64)
            return (
                ir.Assign(first, arithmetic("max", first, shift), span),
                ir.Assign(stop, arithmetic("min", stop, arithmetic("+", extent, shift)), span),
            )
        if not isinstance(index, ir.Var | ir.Const) or index in self.inner:
            raise Branchy
        is_outside = build.helper("outside", index, extent, type_=ir.BOOL)
        return (ir.If(is_outside, (ir.Assign(stop, ir.Limit(False, ir.I64), span),), (), span),)

    def effect(self, statement: ir.Statement, path: ir.Expr) -> None:
        match statement:
            case ir.Require() if self.op.findings.verdict(statement.check).place == "kernel":
                happens = build.negation(self.value(statement.condition, path))
            case ir.Verify(subject=ir.Var() as subject):
                happens = self.value(invariants.violation(self.op, statement, subject), path)
            case ir.Accumulate(ir.Var(), "min" | "max") if self.is_position(statement.value):
                happens = TRUE
            case _:
                raise Branchy
        self.happens = any_of(self.happens, all_of(path, happens))

    def is_position(self, value: ir.Expr) -> bool:
        is_plain = not reads_in(value) and not verdicts.live_checks(self.op, value)
        return is_plain and self.loop.variable in variables_in(value)
