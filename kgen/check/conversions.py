"""Which type a value takes, and how it gets there. Every rule is tested in every instance of the type parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

from kgen import ir
from kgen.check.context import Context
from kgen.check.mistakes import Mistake
from kgen.check.values import EitherLiteral, Literal, Number, Untyped, leaves
from kgen.diagnostics import Span
from kgen.ir.printer import format_type
from kgen.ir.types import F64, U64, Rule, derive, instances, kinds, parameters_of, possible, resolve, same, wide
from kgen.syntax import limits


@cache
def _cases(*types: ir.Type) -> dict[tuple[ir.Element, ...], str]:
    """What `types` may be together, each with words that name the first instance where they are."""
    cases: dict[tuple[ir.Element, ...], str] = {}
    for instance in instances(*types):
        named = " and ".join(f"{name} is {element.name}" for name, element in instance.items())
        cases.setdefault(tuple(resolve(type_, instance) for type_ in types), f" when {named}" if named else "")
    return cases


def find_case(span: Span, test: Callable[..., bool], *types: ir.Type) -> tuple[list[str], str] | None:
    """The names of `types` in an instance where `test` holds of them, and " when T is ..." to end a message with."""
    if math.prod(len(parameter.choices) for parameter in parameters_of(*types)) > limits.MIXED_INSTANCES:
        message = f"the type parameters that meet here have more than {limits.MIXED_INSTANCES:,} combinations"
        raise Mistake(span, message, "cast the operands to one type, or let several arguments share a parameter")
    found = (([element.name for element in case], when) for case, when in _cases(*types).items() if test(*case))
    return next(found, None)


def follow(rule: Rule, type_: ir.Type) -> ir.Type:
    """`total` or `floating` of `type_`. Both widen anyway, so `total(wide(T))` is spelled `total(T)`."""
    return derive(rule, type_.operands[0] if isinstance(type_, ir.Derived) and type_.rule == "wide" else type_)


def _holds(element: ir.Element, value: int | float) -> bool:
    low, high = (0, 2) if element.kind == "bool" else element.bounds
    return element.kind == "float" or (isinstance(value, int) and low <= value < high)


def fits(number: Untyped, type_: ir.Type) -> bool:
    return all(_holds(element, value) for element in possible(type_) for value in leaves(number))


def constant(value: int | float, type_: ir.Type) -> ir.Const:
    if kinds(type_) == {"float"}:
        return ir.Const(float(value), type_)
    return ir.Const(bool(value) if type_ == ir.BOOL else value, type_)


def _as_type(number: Untyped, type_: ir.Type) -> ir.Expr:
    if isinstance(number, EitherLiteral):
        return ir.Select(number.condition, _as_type(number.then, type_), _as_type(number.otherwise, type_), type_)
    return constant(number.value, type_)


def typed(number: Number, span: Span, beside: ir.Type = ir.I64) -> ir.Expr:
    """`number` with a type: a literal takes the one that `beside` computes in, or else the nearest that holds it."""
    if not isinstance(number, Untyped):
        return number
    if any(isinstance(value, float) for value in leaves(number)):
        return _as_type(number, follow("floating", beside))
    signed = () if U64 in possible(beside) else (ir.I64,)
    for candidate in (wide(beside), *signed, follow("total", beside), ir.I64, U64):
        if fits(number, candidate):
            return _as_type(number, candidate)
    raise Mistake(span, "this integer doesn't fit in 64 bits", "for a float, write it with a point")


def _may_not_fit(source: ir.Element, target: ir.Element) -> bool:
    if source.kind == "float":
        return target.is_integer
    return source.is_integer and target.kind == "signed" and source.bounds[1] > target.bounds[1]


def cast(ctx: Context, number: Number, type_: ir.Type, span: Span) -> ir.Expr:
    """As `T(x)` converts: between any types."""
    if isinstance(number, Untyped) and fits(number, type_):
        return _as_type(number, type_)
    if isinstance(number, Literal) and isinstance(type_, ir.Element):
        return _cast_literal(number.value, type_, span)
    expr = typed(number, span, type_)
    if isinstance(expr, ir.Cast) and expr.type == wide(expr.operand.type):  # Widening changed no value.
        expr = expr.operand
    checked = find_case(span, _may_not_fit, expr.type, type_)
    if same(expr.type, type_):
        return expr
    if isinstance(expr, ir.Const) and "float" not in kinds(expr.type) and fits(Literal(int(expr.value)), type_):
        return constant(int(expr.value), type_)
    return ir.Cast(expr, type_, (ctx.check("cast", span),) if checked else ())


def _cast_literal(value: int | float, element: ir.Element, span: Span) -> ir.Const:
    if element.kind == "bool":
        return ir.Const(bool(value), element)
    if isinstance(value, int) and element.kind == "unsigned":
        return ir.Const(value % element.bounds[1], element)
    if not math.isfinite(value) or not _holds(element, int(value)):
        raise Mistake(span, f"{value} doesn't fit in {element.name}", "use a type that holds it")
    return ir.Const(int(value), element)


def widen(ctx: Context, number: Number, span: Span) -> ir.Expr:
    """`number` in the type that it computes in."""
    expr = typed(number, span)
    return cast(ctx, expr, wide(expr.type), span)


def _needs_cast(source: ir.Element, target: ir.Element) -> bool:
    return (source.kind == "float" and target.is_integer) or (target.kind == "bool" and source.kind != "bool")


def convert(ctx: Context, number: Number, type_: ir.Type, span: Span, what: str, hint: str | None = None) -> ir.Expr:
    """As a store converts: a float doesn't become an integer, nor a number a bool. `what` is the thing stored to."""
    if isinstance(number, Untyped):
        if fits(number, type_):
            return _as_type(number, type_)
        for value in leaves(number):
            if isinstance(value, int) and (case := find_case(span, lambda e, v=value: not _holds(e, v), type_)):
                (name,), when = case
                fix = "write `true` or `false`" if name == "bool" else "use a type that holds it, or a cast"
                raise Mistake(span, f"{value} doesn't fit {what}, which is {name}{when}", fix)
        number = _as_type(number, F64)
    if case := find_case(span, _needs_cast, number.type, type_):
        (source, target), when = case
        fix = (
            "compare it: `... != 0`" if target == "bool" else hint or f"cast it: `{format_type(type_)}(...)` truncates"
        )
        raise Mistake(span, f"{what} is {target}, but this value is {source}{when}", fix)
    return cast(ctx, number, type_, span)


def integer(number: Number, span: Span, what: str) -> ir.Expr:
    expr = typed(number, span)
    if case := find_case(span, lambda element: not element.is_integer, expr.type):
        (name,), when = case
        hint = "divide with `//`, or cast it: `i64(...)`" if name != "bool" else "cast it: `i64(...)`"
        raise Mistake(span, f"{what} must be an integer, but this is {name}{when}", hint)
    return expr


def to_i64(ctx: Context, number: Number, span: Span, what: str) -> ir.Expr:
    return cast(ctx, integer(number, span, what), ir.I64, span)


def numeric(ctx: Context, number: Number, span: Span, what: str) -> Number:
    """An operand of arithmetic: a bool counts as 0 or 1, but a type that is only sometimes bool is refused."""
    if isinstance(number, Untyped):
        return number
    if number.type == ir.BOOL:
        return cast(ctx, number, ir.I64, span)
    if case := find_case(span, lambda element: element.kind == "bool", number.type):
        raise Mistake(
            span, f"{what} takes numbers, but this is bool{case[1]}", "declare the type parameter as `number`"
        )
    return number


def _clash(first: ir.Element, second: ir.Element) -> bool:
    return U64 in (first, second) and "signed" in (first.kind, second.kind)


def _common(first: ir.Type, second: ir.Type, span: Span) -> ir.Type:
    if case := find_case(span, _clash, first, second):
        hint = "cast one side, with `i64(...)` or `u64(...)`; in generic code, `a.dtype(b)` gives b the type of a"
        raise Mistake(span, f"u64 meets a signed integer{case[1]}, and no type holds both", hint)
    return derive("common", first, second)


def meet(ctx: Context, numbers: Sequence[Number], span: Span) -> list[ir.Expr]:
    """`numbers` in the one type that they compute in together."""
    types = [number.type for number in numbers if not isinstance(number, Untyped)]
    if not types:  # Literals are i64, unless one of them needs all of a u64.
        types = [U64 if any(typed(number, span).type == U64 for number in numbers) else ir.I64]
    beside = reduce(lambda first, second: _common(first, second, span), types, wide(types[0]))
    exprs = [typed(number, span, beside) for number in numbers]
    shared = reduce(lambda first, second: _common(first, second, span), (expr.type for expr in exprs), beside)
    return [cast(ctx, expr, shared, span) for expr in exprs]


def _is_exact(number: Untyped, type_: ir.Type) -> bool:
    """Whether `number` has the same value in `type_` as in the type that it computes in."""
    halves = any(element.kind == "float" and element.bits == 16 for element in possible(type_))
    small = all(not math.isfinite(value) or (value == int(value) and abs(value) <= 256) for value in leaves(number))
    return fits(number, type_) and (small or not halves)


def either(ctx: Context, numbers: Sequence[Number], span: Span) -> list[ir.Expr]:
    """Alternatives in one type. Unlike `meet`, it keeps an element's own type, so moving data casts nothing."""
    types = [number.type for number in numbers if not isinstance(number, Untyped)]
    if types and all(other == types[0] for other in types):
        literals = [number for number in numbers if isinstance(number, Untyped)]
        if all(_is_exact(literal, types[0]) and types[0] != ir.BOOL for literal in literals):
            return [cast(ctx, number, types[0], span) for number in numbers]
    return meet(ctx, numbers, span)
