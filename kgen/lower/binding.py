"""The start of a host program: it works the sizes out from the arguments, and makes the host's tests.

The same code is printed as C++, which only notices that something disagrees, and as Python, which says what.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from kgen import ir
from kgen.analysis.claims import claims_of
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.walk import children
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.expressions import NONE, ExpressionLowerer
from kgen.lower.names import Names

_SIZE_BITS = ir.SIZE_LIMIT.bit_length()
_BOUNDS = {"range": ("low", "high", "padding"), "sorted": (), "unique": ("padding",), "partitions": ("low", "high")}


class BindingLowerer(ExpressionLowerer):
    """Lowers exact expressions. Arithmetic that could leave 64 bits goes through `call`, which notices if it does."""

    def __init__(self, context: Context, names: Names) -> None:
        super().__init__(context)
        self.names = names

    def bits(self, expr: ir.Expr) -> int:
        match expr:
            case ir.Const():
                return int(expr.value).bit_length()
            case ir.Var() if expr in self.context.scalar_parameters:
                return 64 if self.context.scalar_parameters[expr].role == "value" else _SIZE_BITS
            case ir.Var() | ir.Extent():
                return _SIZE_BITS
        operands = [self.bits(operand) for operand in children(expr)]  # type: ignore[arg-type]
        if isinstance(expr, ir.Binary) and expr.operator in WRAPPING:
            return sum(operands) if expr.operator == "*" else max(operands) + 1
        return max(operands, default=64 if isinstance(expr, ir.Limit) else 1)

    def expr(self, expr: ir.Expr) -> code.Expr:
        if isinstance(expr, ir.Binary | ir.Unary) and expr.type == ir.I64 and self.bits(expr) > 62:
            if isinstance(expr, ir.Unary):
                operand = call("call.negatable", self.expr(expr.operand))
                return call("kg::abs" if expr.operator == "abs" else "kg::negate", operand)
            left, right = self.expr(expr.left), self.expr(expr.right)
            if expr.operator in WRAPPING:
                return call(f"call.{WRAPPING[expr.operator]}", left, right)
            if expr.operator in ("//", "cdiv"):
                return call(
                    "kg::cdiv" if expr.operator == "cdiv" else "kg::floor_divide", call("call.negatable", left), right
                )
        return super().expr(expr)

    def scalars(self) -> code.Block:
        return tuple(
            code.Let(self.names[parameter.name], call("call.word", index))
            for index, parameter in enumerate(self.op.parameters)
            if isinstance(parameter, ir.ScalarParameter)
        )

    def bound_sizes(self) -> code.Block:
        """For a host program that runs after the binding, apart from it."""
        return tuple(
            code.Let(self.names[size.variable.name], call("call.size", self.size_setting(size)))
            for size in self.op.sizes
        )

    def size_setting(self, size: ir.Size) -> int:
        return self.context.settings[size.variable.name, "fixed"].index

    def bind(self, tests: Iterable[ir.Expr], advice: Iterable[ir.Expr] = ()) -> code.Block:
        """A call that fails one of `tests` must run the careful instance. One that fails `advice` is sure to raise."""
        with self.collecting() as statements:
            for size in self.op.sizes:
                value = call("call.size", self.size_setting(size), self.expr(size.value))
                self.emit(code.Let(self.names[size.variable.name], value))
            for index, parameter in enumerate(self.op.parameters):
                if isinstance(parameter, ir.ArrayParameter):
                    self.expect(index, parameter)
            self.emit(*map(self.settle, itertools.count(), claims_of(self.op)))
            self.emit(*(code.Do(call("call.test", self.expr(test))) for test in tests))
            self.emit(*(code.Do(call("call.foresee", self.expr(test))) for test in advice))
        return tuple(statements)

    def settle(self, number: int, claim: ir.Verify) -> code.Statement:
        kind = "range" if claim.check.kind == "subscript" else claim.check.kind
        index = [getattr(parameter, "array", None) for parameter in self.op.parameters].index(claim.subject)
        bounds = (getattr(claim, name) for name in _BOUNDS[kind])
        return code.Do(call(f"call.settle_{kind}", number, index, *(bare(self.expr(b)) if b else NONE for b in bounds)))

    def expect(self, index: int, parameter: ir.ArrayParameter) -> None:
        defined = {size.value: size.variable for size in self.op.sizes}
        expectations = tuple(
            code.Do(call("call.expect", index, axis, self.expr(extent)))
            for axis, extent in enumerate(parameter.array.shape)
            if defined.get(ir.Extent(parameter.name, axis)) != extent
        )
        if parameter.optional and expectations:
            self.emit(code.If(self.expr(ir.Present(parameter.name)), expectations))
        else:
            self.emit(*expectations)
