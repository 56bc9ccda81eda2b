"""Lowers expressions, none of which can fail any more."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import types
from kgen.ir.intrinsics import INTRINSICS, WRAPPING
from kgen.ir.plan import CAREFUL
from kgen.ir.walk import own_checks
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.names import Names

NONE = code.Literal(None)

FUNCTIONS = {
    **WRAPPING,
    **{"/": "divide", "//": "floor_divide", "%": "modulo", "**": "power"},
    **{"<<": "shift_left", ">>": "shift_right", "&": "bit_and", "|": "bit_or", "^": "bit_xor"},
    **{"min": "min", "max": "max", "cdiv": "cdiv"},
}
_ON_BOUNDS = ("trips", "extent", "lookahead", "prefetch", "peek", "outside", "chunk_stop", "is_long", "lane_count")
_PROMOTED = {types.BOOL, types.U8, types.U16}
"""C++ computes these as `int`, so they go through functions."""


def _is_flag(operand: ir.Expr) -> bool:
    return not isinstance(operand, ir.ArrayRef) and operand.type == ir.BOOL


class ExpressionLowerer:
    half_cast = "kg::cast"

    def __init__(self, context: Context) -> None:
        self.context, self.op = context, context.op
        self.names = Names(context.names)
        self.statements: list[code.Statement] = []
        self.variables: dict[ir.Var, None] = {}
        self.arrays: dict[ir.Array, None] = {}
        """The variables and arrays that the code mentions, in order."""

    def emit(self, *statements: code.Statement) -> None:
        self.statements += statements

    @contextmanager
    def collecting(self) -> Iterator[list[code.Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def variable(self, variable: ir.Var) -> code.Name:
        self.variables[variable] = None
        return code.Name(self.names[variable.name])

    def array(self, array: ir.Array) -> code.Name:
        self.arrays[array] = None
        return code.Name(self.names[array.name])

    def bytes_of(self, array: ir.Array) -> code.Expr:
        return call("kg::bytes_of", *map(self.expr, array.shape), types=(array.element,))

    def named(self, value: code.Expr, wish: str = "value") -> code.Expr:
        if isinstance(value, code.Name | code.Literal):
            return value
        name = self.names.fresh(wish)
        self.emit(code.Let(name, value))
        return code.Name(name)

    def expr(self, expr: ir.Expr) -> code.Expr:
        assert not any(verdicts.is_live(self.op, check) for check in own_checks(expr)), f"{expr} has no guard"
        match expr:
            case ir.Const():
                return _constant(expr)
            case ir.Limit():
                if expr.type == ir.I64:
                    return code.Literal(ir.I64.bounds[expr.highest] - expr.highest, ir.I64)
                return call("kg::highest" if expr.highest else "kg::lowest", types=(expr.type,))
            case ir.Var():
                return code.Name("kg::careful") if expr == CAREFUL else self.variable(expr)
            case ir.Extent():
                index = [parameter.name for parameter in self.op.parameters].index(expr.argument)
                return call("call.extent", index, expr.axis)
            case ir.Chosen():
                return self.context.setting(expr.argument, f"is {expr.option}") or code.Literal(False)
            case ir.IsType():
                return call("kg::is_among", types=(expr.subject, *expr.elements))
            case ir.Present():
                return code.negated(self.context.setting(expr.argument, "is absent") or code.Literal(False))
            case ir.Load():
                return self.load(expr)
            case ir.Unary():
                return self.unary(expr)
            case ir.Binary():
                return self.binary(expr)
            case ir.Compare():
                return code.Infix(expr.operator, bare(self.expr(expr.left)), bare(self.expr(expr.right)))
            case ir.Logic():
                return code.Infix("&&" if expr.operator == "and" else "||", self.expr(expr.left), self.expr(expr.right))
            case ir.Select():
                return code.Conditional(*map(self.expr, (expr.condition, expr.then, expr.otherwise)))
            case ir.Cast():
                return self.cast(expr)
            case ir.ArrayRef():
                return self.array(expr.array)
            case ir.Math():
                return call(f"kg::{expr.function}", *map(self.expr, expr.arguments))
            case ir.Intrinsic():
                return self.intrinsic(expr)
            case _:
                assert_never(expr)

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        if intrinsic.name == "fixed_extent":
            return self.context.fixed_extent(*intrinsic.arguments) or code.Literal(-1)
        if intrinsic.name == "is_settled" and isinstance(number := intrinsic.arguments[0], ir.Const):
            return code.Name(self.context.settings[str(number.value), "is settled"].name)
        if INTRINSICS[intrinsic.name].operands[-1:] == ("type",):
            *values, sample = intrinsic.arguments
            return call(f"kg::{intrinsic.name}", *map(self.expr, values), types=(sample.type,))
        labels = list(INTRINSICS[intrinsic.name].flags)
        arguments = (
            code.flag(labels.pop(0), self.expr(one)) if labels and _is_flag(one) else self.expr(one)
            for one in intrinsic.arguments
        )
        return call(f"kg::{intrinsic.name}", *(map(bare, arguments) if intrinsic.name in _ON_BOUNDS else arguments))

    def element(self, load: ir.Load) -> code.Expr:
        """The element as a place."""
        assert not any(verdicts.is_live(self.op, check) for check in own_checks(load)), f"{load} has no guard"
        return call(self.array(load.array).text, *(bare(self.expr(index)) for index in load.indices))

    def load(self, load: ir.Load) -> code.Expr:
        # As a byte, which an argument's bool may be, and which vectorises where a bool doesn't.
        is_bool = load.array.space in ("argument", "scratch", "result") and types.BOOL in types.possible(load.type)
        return call("kg::truth", self.element(load)) if is_bool else self.element(load)

    def unary(self, unary: ir.Unary) -> code.Expr:
        operand = self.expr(unary.operand)
        if unary.operator == "not":
            return code.negated(operand)
        if unary.operator == "abs":
            return call("kg::abs", operand)
        if types.possible(unary.type) & _PROMOTED:
            return call("kg::negate" if unary.operator == "-" else "kg::invert", operand)
        return code.Prefix(unary.operator, operand)

    def binary(self, binary: ir.Binary) -> code.Expr:
        operator, left, right = binary.operator, self.expr(binary.left), self.expr(binary.right)
        is_plain = operator in ("+", "-", "*", "&", "|", "^") and not types.possible(binary.type) & _PROMOTED
        if not (is_plain or (operator == "/" and types.kinds(binary.left.type) == {"float"})):
            return call(f"kg::{FUNCTIONS[operator]}", left, right)
        return code.Infix(operator, left if isinstance(right, code.Literal) else bare(left), bare(right))

    def cast(self, cast: ir.Cast) -> code.Expr:
        if (types.possible(cast.type) | types.possible(cast.operand.type)) & set(types.HALVES):
            return call(self.half_cast, self.expr(cast.operand), types=(cast.type,))
        return code.Convert(cast.type, self.expr(cast.operand))


def _constant(constant: ir.Const) -> code.Expr:
    value, type_ = constant.value, constant.type
    if isinstance(value, float) and not math.isfinite(value):
        special: code.Expr = call("kg::not_a_number" if math.isnan(value) else "kg::infinity")
        return call("kg::cast", code.Prefix("-", special) if value < 0 else special, types=(type_,))
    if type_ == types.F64 or (type_ == types.F32 and abs(value) < 1e38 and (value == 0 or abs(value) > 1e-37)):
        return code.Literal(float(value), type_)
    if isinstance(type_, ir.Element) and type_.kind != "float":
        return code.Literal(bool(value) if type_ == ir.BOOL else int(value), type_)
    return call("kg::cast", code.Literal(value), types=(type_,))
