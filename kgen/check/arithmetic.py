"""Operators and math functions: their types, their checks, and their value when the operands are constants."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from typing import cast as assume

from kgen import ir
from kgen.check.context import Context
from kgen.check.conversions import cast, find_case, fits, follow, integer, meet, numeric, typed, widen
from kgen.check.mistakes import Mistake
from kgen.check.values import Literal, Number
from kgen.diagnostics import Span
from kgen.ir.expressions import Comparison, Obligation, Operator
from kgen.ir.types import possible
from kgen.syntax import limits

TRUE, FALSE = ir.Const(True, ir.BOOL), ir.Const(False, ir.BOOL)

_Fold = Callable[..., Any]
_OPERATORS: dict[str, tuple[_Fold, tuple[Obligation, ...]]] = {
    "+": (python.add, ("overflow",)),
    "-": (python.sub, ("overflow",)),
    "*": (python.mul, ("overflow",)),
    "/": (python.truediv, ("division",)),
    "%": (python.mod, ("division",)),
    "//": (python.floordiv, ("division", "overflow")),
    "cdiv": (lambda a, b: -(-a // b), ("division", "overflow")),
    "**": (python.pow, ("exponent", "overflow")),
    "<<": (python.lshift, ("shift", "overflow")),
    ">>": (python.rshift, ("shift",)),
    "&": (python.and_, ()),
    "|": (python.or_, ()),
    "^": (python.xor, ()),
    "min": (lambda a, b: b if math.isnan(b) else min(a, b), ()),
    "max": (lambda a, b: b if math.isnan(b) else max(a, b), ()),
}
_COMPARISONS: dict[str, _Fold] = {
    "<": python.lt,
    "<=": python.le,
    ">": python.gt,
    ">=": python.ge,
    "==": python.eq,
    "!=": python.ne,
}
_SIGNS: dict[str, _Fold] = {"+": python.pos, "-": python.neg, "abs": abs, "~": python.invert}
_ROUNDINGS: dict[str, _Fold] = {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "round": round}


def _known(number: Number) -> int | float | None:
    """The value of a literal or of an i64 constant."""
    return (
        number.value
        if isinstance(number, Literal) or (isinstance(number, ir.Const) and number.type == ir.I64)
        else None
    )


def fold(operator: str, left: int | float, right: int | float) -> int | float | None:
    """The exact result, or None if it is an error or too large."""
    integers = isinstance(left, int) and isinstance(right, int)
    if integers and operator in ("**", "<<", ">>") and not 0 <= right <= limits.CONSTANT_BITS:
        return None
    with suppress(ArithmeticError, TypeError):
        result = _OPERATORS[operator][0](left, right)
        if isinstance(result, int | float) and not integers:
            return float(result)
        if isinstance(result, float) or (isinstance(result, int) and result.bit_length() <= limits.CONSTANT_BITS):
            return result
    return None


def _folded(value: int | float | None, *operands: Number) -> Number | None:
    if value is None:
        return None
    if all(isinstance(operand, Literal) for operand in operands):
        return Literal(value)
    return ir.Const(value, ir.I64) if fits(Literal(value), ir.I64) else None


def _checks(ctx: Context, kinds: Sequence[Obligation], type_: ir.Type, span: Span) -> tuple[ir.Check, ...]:
    integers = any(element.is_integer for element in possible(type_))
    return tuple(ctx.check(kind, span) for kind in kinds) if integers else ()


def refuse_floats(operator: str, type_: ir.Type, span: Span) -> None:
    if case := find_case(span, lambda element: element.kind == "float", type_):
        (name,), when = case
        hint = "for a power, write `**`" if operator == "^" else "cast it to an integer type, or bracket a comparison"
        raise Mistake(span, f"`{operator}` takes integers or bools, but this is {name}{when}", hint)


def _as_mask(number: Number, beside: Number) -> Number:
    """`h & ~0xFF` keeps the type of an unsigned `h`, though the literal is negative."""
    match number, getattr(beside, "type", None):
        case Literal(int(value)), ir.Element(kind="unsigned") as element if value < 0:
            return Literal(value % element.bounds[1])
    return number


def binary(ctx: Context, operator: str, left: Number, right: Number, span: Span) -> Number:
    first, second = _known(left), _known(right)
    if first is not None and second is not None and (result := _folded(fold(operator, first, second), left, right)):
        return result
    if operator in ("<<", ">>"):
        left = numeric(ctx, left, span, f"`{operator}`")
        operands = [widen(ctx, integer(side, span, f"each side of `{operator}`"), span) for side in (left, right)]
    elif operator == "cdiv":
        operands = meet(ctx, (left, right), span)
        integer(operands[0], span, "each argument of `cdiv`")
    elif operator in ("&", "|", "^", "min", "max"):
        if operator == "&":
            left, right = _as_mask(left, right), _as_mask(right, left)
        operands = meet(ctx, (left, right), span)
        if not operator.isalpha():
            refuse_floats(operator, operands[0].type, span)
    else:
        operands = meet(ctx, [numeric(ctx, side, span, f"`{operator}`") for side in (left, right)], span)
    type_ = operands[0].type
    checks = _checks(ctx, _OPERATORS[operator][1], type_, span)
    result_type = follow("floating", type_) if operator == "/" else type_
    return ir.Binary(assume(Operator, operator), operands[0], operands[1], result_type, checks)


def unary(ctx: Context, operator: str, operand: Number, span: Span) -> Number:
    value = _known(operand)
    can_fold = isinstance(value, int) or (isinstance(value, float) and operator != "~")
    if can_fold and (result := _folded(_SIGNS[operator](value), operand)):
        return result
    if operator == "~":
        if typed(operand, span).type == ir.BOOL:
            raise Mistake(span, "`~` takes an integer, but this is bool", "write `not`")
        expr = widen(ctx, integer(operand, span, "the operand of `~`"), span)
        return ir.Unary("~", expr, expr.type)
    expr = widen(ctx, numeric(ctx, operand, span, f"`{operator}`"), span)
    if operator == "+":
        return expr
    return ir.Unary("-" if operator == "-" else "abs", expr, expr.type, _checks(ctx, ("overflow",), expr.type, span))


def compare(ctx: Context, operator: str, left: Number, right: Number, span: Span) -> ir.Expr:
    first, second = _known(left), _known(right)
    if first is not None and second is not None:
        return ir.Const(_COMPARISONS[operator](first, second), ir.BOOL)
    left, right = meet(ctx, (left, right), span)
    return ir.Compare(assume(Comparison, operator), left, right)


def negate(condition: ir.Expr) -> ir.Expr:
    match condition:
        case ir.Const(value):
            return ir.Const(not value, ir.BOOL)
        case ir.Unary("not", operand):
            return operand
    return ir.Unary("not", condition, ir.BOOL)


def math_function(ctx: Context, name: str, arguments: Sequence[Number], span: Span) -> Number:
    values = [float(argument.value) for argument in arguments if isinstance(argument, Literal)]
    if len(values) == len(arguments):
        with suppress(ArithmeticError, ValueError):  # Python raises where the kernel gives an infinity or NaN.
            return _fold_math(name, values)
    operands = meet(ctx, arguments, span)
    type_ = follow("floating", operands[0].type)
    result_type = ir.BOOL if name.startswith("is") else type_
    return ir.Math(name, tuple(cast(ctx, operand, type_, span) for operand in operands), result_type)


def _fold_math(name: str, values: list[float]) -> Number:
    if name in _ROUNDINGS:
        return Literal(math.copysign(_ROUNDINGS[name](*values), values[0]))
    result = 1 / math.sqrt(*values) if name == "rsqrt" else getattr(math, name)(*values)
    return ir.Const(result, ir.BOOL) if isinstance(result, bool) else Literal(result)
