"""Declaring variables, and keeping a value in one so that it is evaluated once, or before what is emitted next."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar, cast

from kgen import ir
from kgen.check import sizes
from kgen.check.context import Context
from kgen.check.conversions import constant, widen
from kgen.check.values import EitherLiteral, Number, Value, Values
from kgen.diagnostics import Span
from kgen.ir.walk import Tree, children, own_checks, walk
from kgen.syntax import limits

_V = TypeVar("_V", bound=Value)
_W = TypeVar("_W")
_Names = frozenset[str]


def declare(ctx: Context, variable: ir.Var, value: ir.Expr, span: Span, changes: bool = False) -> ir.Var:
    ctx.emit(ir.Declare(variable, value, span))
    if changes:
        ctx.changing.add(variable)
    elif variable.type == ir.BOOL:
        ctx.implications[variable] = implied(ctx, value)
    elif variable.type == ir.I64:
        sizes.remember(ctx, variable, value)
    return variable


def declare_blank(ctx: Context, variable: ir.Var, span: Span) -> ir.Var:
    """For a variable that every path assigns before it is read."""
    return declare(ctx, variable, constant(0, variable.type), span, changes=True)


def temporary(ctx: Context, name: str, value: Number, span: Span) -> ir.Var:
    expr = widen(ctx, value, span)
    return declare(ctx, ctx.variable(name, expr.type, temporary=True), expr, span)


def implied(ctx: Context, condition: ir.Expr) -> tuple[_Names, _Names]:
    """The optional arguments that were passed if `condition` is true, and if it is false."""
    match condition:
        case ir.Present(argument):
            return frozenset({argument}), frozenset()
        case ir.Var() if condition in ctx.implications:
            return ctx.implications[condition]
        case ir.Unary("not", operand):
            return implied(ctx, operand)[::-1]
        case ir.Logic(operator, left, right):
            (left_true, left_false), (right_true, right_false) = implied(ctx, left), implied(ctx, right)
            if operator == "and":
                return left_true | right_true, left_false & right_false
            return left_true & right_true, left_false | right_false
    return frozenset(), frozenset()


def is_inert(expr: ir.Expr) -> bool:
    """Whether it neither fails nor reads memory. No expression assigns a variable, so it may be evaluated any time."""
    return not any(isinstance(node, ir.Load) or own_checks(node) for node in walk(expr))


def is_atom(expr: ir.Expr) -> bool:
    """Whether it is as cheap to repeat as to name."""
    return isinstance(expr, ir.Const | ir.Var | ir.Limit | ir.Chosen | ir.Present | ir.IsType)


def depth(tree: Tree) -> int:
    levels, level = 0, children(tree)
    while level:
        levels, level = levels + 1, [child for node in level for child in children(node)]
    return levels


def _name_for(expr: ir.Expr) -> str:
    match expr:
        case ir.Load(array):
            return f"{ir.spelled(array.name)}_value"
        case ir.Cast(operand):
            return _name_for(operand)
        case ir.Math(function):
            return function
    return "holds" if expr.type == ir.BOOL else "value"


def keep(ctx: Context, value: _V, span: Span, unless: Callable[[ir.Expr], bool], name: str | None = None) -> _V:
    """Evaluates `value` now, into a temporary, but for the parts that `unless` holds of."""
    return cast(_V, _keep(ctx, value, span, unless, name))


def shallow(ctx: Context, value: _V, span: Span) -> _V:
    return keep(ctx, value, span, lambda expr: depth(expr) <= limits.EXPRESSION_DEPTH, "partial")


def _keep(ctx: Context, value: Value, span: Span, unless: Callable[[ir.Expr], bool], name: str | None) -> Value:
    if isinstance(value, Values):
        return Values(tuple(keep(ctx, item, span, unless, name) for item in value.items))
    if isinstance(value, EitherLiteral):
        if not all(map(unless, _conditions(value))):
            return _keep_conditions(ctx, value, span, ir.Const(True, ir.BOOL))
    elif isinstance(value, ir.Expr) and not unless(value):
        return temporary(ctx, name or _name_for(value), value, span)
    return value


def _conditions(number: Number) -> list[ir.Expr]:
    if isinstance(number, EitherLiteral):
        return [number.condition, *_conditions(number.then), *_conditions(number.otherwise)]
    return []


def _keep_conditions(ctx: Context, number: EitherLiteral, span: Span, reached: ir.Expr) -> EitherLiteral:
    def under(condition: ir.Expr) -> ir.Expr:
        return condition if isinstance(reached, ir.Const) else ir.Logic("and", reached, condition)

    taken = temporary(ctx, "holds", under(number.condition), span)
    kept = replace(number, condition=taken)
    if isinstance(kept.then, EitherLiteral):
        kept = replace(kept, then=_keep_conditions(ctx, kept.then, span, taken))
    if isinstance(kept.otherwise, EitherLiteral):
        kept = replace(
            kept, otherwise=_keep_conditions(ctx, kept.otherwise, span, under(ir.Unary("not", taken, ir.BOOL)))
        )
    return kept


def after(ctx: Context, earlier: list[_V], span: Span, action: Callable[[], _W], since: int = 0) -> _W:
    """Runs `action`. If that emits statements, `earlier[since:]` are evaluated before them, and updated in place."""
    with ctx.capture() as statements:
        result = action()
    if statements:
        earlier[since:] = [keep(ctx, value, span, is_inert) for value in earlier[since:]]
        ctx.emit(*statements)
    return result


def in_order(ctx: Context, span: Span, actions: Iterable[Callable[[], _V]]) -> list[_V]:
    """The values of `actions`, such that they are evaluated left to right."""
    values: list[_V] = []
    settled = 0
    for action in actions:
        emitted = len(ctx.statements)
        value = after(ctx, values, span, action, settled)
        if len(ctx.statements) > emitted:
            settled = len(values)
        values.append(value)
    return values
