"""Lowers the statements of a loop in vector lanes that have no blocks: assignments, writes and guards."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kgen import ir
from kgen.analysis import lanes
from kgen.ir import build
from kgen.ir.plan import CAREFUL
from kgen.ir.types import kinds
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.simd_expressions import LaneExpressions
from kgen.lower.statements import best_of, factors_of, functor

FAILED = code.Jump("return simd::failed")
_CONVEX = ("outside", "add_overflows", "subtract_overflows", "multiply_overflows", "misfits")
"""The tests that pass for all values between two that pass."""


class LaneStatements(LaneExpressions):
    @contextmanager
    def effect(self, statement: ir.Statement) -> Iterator[None]:
        """Around the lowering of its operands."""
        yield
        self.settle_doubt()
        if lanes.has_effects(self.vector.shape.loop, statement):
            self.vector.doubt = None

    def assigning(self, statement: ir.Statement) -> code.Expr:
        mask = self.vector.mask.name
        return mask if self.vector.shape.is_masked(statement) else call("simd::every", self.vector.whole)

    def change(self, function: str, statement: ir.Statement, variable: ir.Expr, *operands: code.Expr) -> None:
        doubt = self.doubting(variable)
        types = (variable.type,) * len(doubt)
        self.emit(code.Do(call(f"simd::{function}", self.assigning(statement), *operands, *doubt, types=types)))

    def declare(self, variable: ir.Var, value: ir.Expr) -> None:
        shape, name, changes = self.vector.shape, self.variable(variable).text, variable in self.changing
        if variable in shape.slopes or variable not in shape.varying:
            self.emit(code.Let(name, bare(self.first_lane(value)), variable.type, changes))
        elif variable in self.vector.narrow:
            operands = self.vector.whole, self.operand(value), self.vector.mask.name, *self.doubting(variable)
            self.emit(code.Let(name, call("simd::variable", *operands, types=(variable.type,))))
        elif changes or not shape.varies(value):
            self.emit(code.Let(name, self.lane_variable(variable.type, self.operand(value)), changes=changes))
        else:
            self.emit(code.Let(name, self.operand(value)))

    def term(self, step: ir.Accumulate) -> code.Expr:
        if not (product := factors_of(step)):
            return self.operand(build.added_term(step))
        types = product.type, build.added_term(step).type, code.flag("Negated", step.operator == "-")
        if "float" not in kinds(product.type):
            return self.operand(build.added_term(step))
        return call(
            "simd::product", self.vector.whole, self.operand(product.left), self.operand(product.right), types=types
        )

    def lane_write(self, write: ir.Store | ir.Accumulate) -> None:
        assert isinstance(write.target, ir.Load)
        operator = "last" if isinstance(write, ir.Store) else write.operator
        with self.effect(write):
            value = self.operand(write.value) if isinstance(write, ir.Store) else self.term(write)
            step, place = self.access(write.target)
        mask = self.vector.mask
        if write.target.array in self.vector.shape.varying and step == code.Literal(1):
            if operator != "last":
                old = call("simd::load", call("simd::every", mask.name), *place, types=(step,))
                value = call("simd::updated", functor(operator), old, value)
            self.emit(code.Do(call("simd::store_own", mask.name, value, *place)))
        elif operator == "last":
            self.emit(code.Do(call("simd::store", mask.name, value, *place, types=(step,))))
        else:
            self.emit(code.Do(call("simd::accumulate", mask.name, functor(operator), value, *place, types=(step,))))

    def store_in_group(self, store: Any, group: tuple[ir.Store, ...], waiting: dict[int, code.Expr]) -> None:
        value = self.lane_variable(store.value.type, self.operand(store.value))
        waiting[id(store)] = self.named(value, f"{self.array(store.target.array).text}_field")
        if all(id(one) in waiting for one in group):
            with self.effect(store):
                step, place = self.access(group[0].target)
            record = call("simd::record", *(waiting[id(one)] for one in group))
            self.emit(code.Do(call("simd::store_records", self.vector.mask.name, record, *place, types=(step,))))

    def lane_reduction(self, step: ir.Accumulate | ir.ArgReduce) -> None:
        vector = self.vector
        variables = (step.found, step.best, step.winner) if isinstance(step, ir.ArgReduce) else (step.target,)
        if variables[0] not in vector.shape.varying | vector.shape.reduced:
            is_safe = not vector.mask.may_be_empty
            self.emit(
                *self.block((step,))
                if is_safe
                else (code.If(call("simd::any", vector.mask.name), self.block((step,))),)
            )
            return
        with self.effect(step):
            operands = (
                [*map(self.operand, (step.value, step.candidate))]
                if isinstance(step, ir.ArgReduce)
                else [self.term(step)]
            )
        if partial := vector.partials.get(variables[0]):
            self.emit(code.Do(call(f"{partial.text}.take", vector.mask.name, *operands)))
        elif isinstance(step, ir.ArgReduce):
            self.emit(
                code.Do(
                    call("simd::challenge", self.assigning(step), best_of(step), *operands, *map(self.expr, variables))
                )
            )
        elif step.operator == "last":
            self.change("assign", step, step.target, self.expr(step.target), *operands)
        else:
            self.change("update", step, step.target, functor(step.operator), self.expr(step.target), *operands)

    def lane_guard(self, guard: ir.Guard) -> None:
        mask, fails = self.vector.mask.name, guard.fails
        if isinstance(fails, ir.Logic) and (fails.operator, fails.left) == ("and", CAREFUL):
            return  # that instance has no lanes
        test: code.Expr
        if isinstance(fails, ir.Intrinsic) and self.is_convex(fails):
            self.settle_doubt()
            ends = (self.at_end(end, fails) for end in ("first", "last"))
            test = code.Infix("&&", call("simd::any", mask), code.Infix("||", *ends))
        else:
            test = call("simd::any", mask, self.operand(fails))
            self.settle_doubt()
        what = f"line {guard.check.span.line}: {guard.check.kind}" if guard.check else "an earlier iteration has failed"
        self.emit(code.Guard(test, (FAILED,), what))

    def is_convex(self, test: ir.Intrinsic) -> bool:
        shape = self.vector.shape
        varying = [one for one in test.arguments if shape.varies(one)]
        return test.name in _CONVEX and len(varying) == 1 and shape.slope(varying[0]) is not None

    def at_end(self, end: str, test: ir.Intrinsic) -> code.Expr:
        mask, is_misfit = self.vector.mask.name, test.name == "misfits"
        operands = (
            call(f"simd::at_{end}", mask, self.operand(one)) if self.vector.shape.varies(one) else self.expr(one)
            for one in test.arguments[: 1 if is_misfit else 2]
        )
        return call(f"kg::{test.name}", *operands, types=(test.arguments[1].type,) * is_misfit)
