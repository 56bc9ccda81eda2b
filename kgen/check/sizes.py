"""Extents and bounds: i64 expressions that the IR wants without checks or loads, over variables that never change.

Arithmetic on sizes sheds its checks where ranges show that they can't fail: `N + 1` can't overflow, since no size
passes `SIZE_LIMIT`. Anything else is evaluated once, into a variable.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kgen import ir
from kgen.check import arithmetic, variables
from kgen.check.context import Context
from kgen.check.conversions import to_i64, typed
from kgen.check.mistakes import Mistake
from kgen.check.values import Number
from kgen.diagnostics import Span
from kgen.ir.walk import rewrite, variables_in, walk

ZERO, ONE = ir.Const(0, ir.I64), ir.Const(1, ir.I64)
SIZE_RANGE = (0, ir.SIZE_LIMIT)
_ANY = (ir.I64.bounds[0], ir.I64.bounds[1] - 1)
_DIVISIONS = ("//", "%", "cdiv")
_OPERATORS = ("+", "-", "*", "min", "max", "abs", *_DIVISIONS)
_LONGEST_FORMULA = 32
"""In nodes. Formulas are repeated, so without a bound they could double at each step."""


def is_formula(ctx: Context, expr: ir.Expr) -> bool:
    """Whether it is a little arithmetic on constants and variables that never change."""
    for count, node in enumerate(walk(expr)):
        if isinstance(node, ir.Unary | ir.Binary):
            allowed = node.operator in _OPERATORS
        else:
            allowed = isinstance(node, ir.Const) or (isinstance(node, ir.Var) and node not in ctx.changing)
        if not allowed or getattr(node, "type", None) != ir.I64 or count == _LONGEST_FORMULA:
            return False
    return True


def combine(operator: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """A step of a formula, simplified so that equal sizes tend to look equal."""
    match operator, left, right:
        case _, ir.Const(first), ir.Const(second):
            value = arithmetic.fold(operator, first, second)
            if value is not None and _ANY[0] <= value <= _ANY[1]:
                return ir.Const(value, ir.I64)
        case ("+" | "-", _, ir.Const(0)) | ("*" | "//" | "cdiv", _, ir.Const(1)):
            return left
        case ("+", ir.Const(0), _) | ("*", ir.Const(1), _):
            return right
        case ("-", ir.Binary("+", kept, undone), _) | ("+", ir.Binary("-", kept, undone), _) if undone == right:
            return kept
    return ir.Binary(operator, left, right, ir.I64)  # type: ignore[arg-type]


def bare(expr: ir.Expr, values: Mapping[ir.Var, ir.Expr] | None = None) -> ir.Expr:
    """A formula without its checks, and with `values` for its variables."""

    def change(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Binary(operator, left, right):
                return combine(operator, left, right)
            case ir.Unary():
                return replace(node, checks=())
        return values.get(node, node) if values and isinstance(node, ir.Var) else node

    return rewrite(expr, change)


def checked(ctx: Context, operator: str, left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    return typed(arithmetic.binary(ctx, operator, left, right, span), span)


def with_checks(ctx: Context, expr: ir.Expr, span: Span) -> ir.Expr:
    """The inverse of `bare`."""

    def change(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Binary(operator, left, right):
                return checked(ctx, operator, left, right, span)
            case ir.Unary(operator, operand):
                return typed(arithmetic.unary(ctx, operator, operand, span), span)
        return node

    return rewrite(expr, change)


def _safe_range(ctx: Context, formula: ir.Expr) -> tuple[int, int] | None:
    """The lowest and highest value, or None if a step may overflow or divide by zero."""
    match formula:
        case ir.Const(value):
            return int(value), int(value)
        case ir.Var():
            return ctx.ranges.get(formula, _ANY)
        case ir.Unary(operator, operand):
            negated = ir.Binary("-", ZERO, operand, ir.I64)
            found = _safe_range(ctx, negated)
            return found if operator == "-" or not found else (0, max(map(abs, found)))
        case ir.Binary(operator, left, right):
            first, second = _safe_range(ctx, left), _safe_range(ctx, right)
            if not first or not second or (operator in _DIVISIONS and second[0] <= 0 <= second[1]):
                return None
            if operator == "%":
                return min(second[0] + 1, 0), max(second[1] - 1, 0)
            corners = [int(arithmetic.fold(operator, a, b) or 0) for a in first for b in second]
            return (min(corners), max(corners)) if _ANY[0] <= min(corners) and max(corners) <= _ANY[1] else None
    return None


def value_range(ctx: Context, expr: ir.Expr) -> tuple[int, int]:
    return (_safe_range(ctx, expr) if is_formula(ctx, expr) else None) or _ANY


def at_least_zero(ctx: Context, formula: ir.Expr) -> ir.Expr:
    return formula if value_range(ctx, formula)[0] >= 0 else combine("max", formula, ZERO)


def may_fail(ctx: Context, formula: ir.Expr) -> bool:
    return _safe_range(ctx, formula) is None


def _never_negative(ctx: Context, formula: ir.Expr) -> bool:
    """Given that it is evaluated without a fault."""
    if value_range(ctx, formula)[0] >= 0:
        return True
    if isinstance(formula, ir.Binary) and formula.operator != "-":
        return _never_negative(ctx, formula.left) and _never_negative(ctx, formula.right)
    return False


def remember(ctx: Context, variable: ir.Var, value: ir.Expr) -> None:
    """Notes what is known of a variable that never changes."""
    if is_formula(ctx, value):
        ctx.ranges[variable] = _safe_range(ctx, value) or ((0, _ANY[1]) if _never_negative(ctx, value) else _ANY)
        if is_formula(ctx, formula := expand(ctx, value)):
            ctx.formulas[variable] = formula


def expand(ctx: Context, formula: ir.Expr) -> ir.Expr:
    """In terms of the variables that aren't just names for arithmetic."""
    return bare(formula, ctx.formulas)


def is_static(ctx: Context, formula: ir.Expr) -> bool:
    return variables_in(formula) <= ctx.static


def is_outside_blocks(ctx: Context, formula: ir.Expr) -> bool:
    return ctx.in_blocks.isdisjoint(variables_in(formula))


def fixed(ctx: Context, expr: ir.Expr, span: Span, name: str) -> ir.Expr:
    """The i64 `expr`, evaluated now, in a form that may be repeated."""
    if is_formula(ctx, expr) and not may_fail(ctx, formula := bare(expr)):
        return formula
    return variables.temporary(ctx, name, expr, span)


def extent(ctx: Context, number: Number, span: Span, subject: str, axis: int | None = None) -> ir.Expr:
    """Like `fixed`, and known not to be negative."""
    size = fixed(ctx, to_i64(ctx, number, span, "a size"), span, "size")
    if isinstance(size, ir.Const) and size.value < 0:
        raise Mistake(span, f"a size can't be negative, but this is {size.value}", "use 0 or more")
    require_extent(ctx, size, span, subject, axis)
    return size


def require_extent(ctx: Context, formula: ir.Expr, span: Span, subject: str, axis: int | None = None) -> None:
    """Makes sure that a formula without checks is neither negative nor at fault."""
    if value_range(ctx, formula)[0] < 0:
        test = ir.Compare(">=", with_checks(ctx, formula, span), ZERO)
        ctx.emit(ir.Require(test, ctx.check("size", span, subject, axis), span, formula))


def require_equal(ctx: Context, actual: ir.Expr, expected: ir.Expr, span: Span, subject: str, message: str) -> None:
    """Makes two extents agree, at build time if they are constants."""
    first, second = expand(ctx, actual), expand(ctx, expected)
    if first == second:
        return
    if isinstance(first, ir.Const) and isinstance(second, ir.Const):
        raise Mistake(span, f"{message}, but {first.value} isn't {second.value}", "make the shapes agree")
    ctx.emit(ir.Require(ir.Compare("==", actual, expected), ctx.check("shape", span, subject, message=message), span))
