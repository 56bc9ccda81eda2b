"""Comparisons, and the expressions that evaluate only some of their operands.

An operand that emits statements must not run unless it is reached, so its `and`, `or` or `if` becomes an `If`.
An operand that a constant rules out isn't checked at all: a def may be given `none` for an array that it then skips.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from kgen import ir
from kgen.check import arithmetic, expressions, variables
from kgen.check.context import Context
from kgen.check.conversions import either, find_case, typed, widen
from kgen.check.mistakes import Mistake, suggest
from kgen.check.values import Absent, Choice, EitherLiteral, Maybe, Number, Text, Untyped, Value, Values, leaves
from kgen.diagnostics import Span
from kgen.ir.types import wide
from kgen.syntax import limits, tree


def condition(ctx: Context, node: tree.Expression) -> ir.Expr:
    value = expressions.evaluate(ctx, node)
    if isinstance(value, Maybe) and value.argument not in ctx.present:
        raise Mistake(node.span, "an optional argument isn't a condition", f"write `{node.span.text} is not none`")
    expr = typed(expressions.as_number(ctx, value, node.span), node.span)
    if case := find_case(node.span, lambda element: element.kind != "bool", expr.type):
        (name,), when = case
        raise Mistake(node.span, f"a condition must be bool, but this is {name}{when}", "compare it: `... != 0`")
    return expr


def _short_circuit(ctx: Context, operator: str, left: ir.Expr, right: Callable[[], ir.Expr], span: Span) -> ir.Expr:
    is_or = operator == "or"
    if isinstance(left, ir.Const):
        return left if left.value == is_or else right()
    with ctx.capture(variables.implied(ctx, left)[is_or]) as statements:
        second = right()
    if isinstance(second, ir.Const) and second.value == is_or and (statements or not variables.is_inert(left)):
        # The answer is known, but the operands may still fail or store.
        ctx.emit(ir.If(arithmetic.negate(left) if is_or else left, tuple(statements), (), span))
        return second
    both = ir.Logic("or" if is_or else "and", left, second)
    if not statements:
        return both if not isinstance(second, ir.Const) else second if second.value == is_or else left
    result = variables.declare(ctx, ctx.variable("holds", ir.BOOL, temporary=True), left, span, changes=True)
    ctx.emit(
        ir.If(arithmetic.negate(result) if is_or else result, (*statements, ir.Assign(result, second, span)), (), span)
    )
    ctx.implications[result] = variables.implied(ctx, both)
    return result


def logic(ctx: Context, node: tree.Logic) -> ir.Expr:
    result = condition(ctx, node.operands[0])
    for operator, operand in zip(node.operators, node.operands[1:], strict=True):
        combined = _short_circuit(ctx, operator, result, partial(condition, ctx, operand), node.span)
        result = variables.shallow(ctx, combined, node.span)
    return result


def choose(
    ctx: Context, test: ir.Expr, then: Callable[[], Number], otherwise: Callable[[], Number], span: Span
) -> Number:
    if isinstance(test, ir.Const):
        return then() if test.value else otherwise()
    if_true, if_false = variables.implied(ctx, test)
    with ctx.capture(if_true) as first_statements:
        first = then()
    with ctx.capture(if_false) as second_statements:
        second = otherwise()
    is_simple = not first_statements and not second_statements
    if is_simple and isinstance(first, Untyped) and isinstance(second, Untyped):
        untyped = EitherLiteral(test, first, second)
        if len(list(leaves(untyped))) <= limits.EXPRESSION_DEPTH:
            return untyped
    first, second = either(ctx, (first, second), span)
    if is_simple:
        return ir.Select(test, first, second, first.type)
    result = variables.declare_blank(ctx, ctx.variable("chosen", wide(first.type), temporary=True), span)
    first_statements.append(ir.Assign(result, widen(ctx, first, span), span))
    second_statements.append(ir.Assign(result, widen(ctx, second, span), span))
    ctx.emit(ir.If(test, tuple(first_statements), tuple(second_statements), span))
    return result


def conditional(ctx: Context, node: tree.Conditional) -> Value:
    """`a if c else b`. Two tuples are chosen between item by item."""

    def between(then: tree.Expression, otherwise: tree.Expression) -> Number:
        first, second = (partial(expressions.number, ctx, arm) for arm in (then, otherwise))
        return choose(ctx, test, first, second, node.span)

    test = condition(ctx, node.condition)
    if not isinstance(node.then, tree.Several) or not isinstance(node.otherwise, tree.Several):
        return between(node.then, node.otherwise)
    if len(node.then.items) != len(node.otherwise.items):
        message = f"one arm has {len(node.then.items)} items, and the other {len(node.otherwise.items)}"
        raise Mistake(node.span, message, "give both arms as many")
    test = variables.keep(ctx, test, node.condition.span, variables.is_atom)
    pairs = zip(node.then.items, node.otherwise.items, strict=True)
    return Values(tuple(variables.in_order(ctx, node.span, (partial(between, *pair) for pair in pairs))))


def comparison(ctx: Context, node: tree.Comparison) -> ir.Expr:
    def operand(position: int) -> Value:
        source = node.operands[position]
        value = expressions.evaluate(ctx, source)
        if isinstance(value, Absent) and isinstance(source, tree.Constant):
            raise Mistake(node.span, "`none` can't be compared", "write `is none` or `is not none`")
        if isinstance(value, Maybe) and any(isinstance(o, tree.Constant) and o.value is None for o in node.operands):
            return value
        if isinstance(value, ir.Type):
            raise Mistake(node.span, "types aren't compared like numbers", "write `T is f32`, or `T is not float`")
        if not isinstance(value, Text | Choice):
            value = expressions.as_number(ctx, value, source.span)
        is_middle = 0 < position < len(node.operators)
        return variables.keep(ctx, value, source.span, variables.is_atom) if is_middle else value

    def from_link(position: int, left: Value) -> ir.Expr:
        with ctx.nested(node.span):
            earlier = [left]
            right = variables.after(ctx, earlier, node.span, partial(operand, position + 1))
            link = _compare(ctx, node.operators[position], earlier[0], right, node)
            if position + 1 == len(node.operators):
                return link
            return _short_circuit(ctx, "and", link, partial(from_link, position + 1, right), node.span)

    return from_link(0, operand(0))


def _compare(ctx: Context, operator: str, left: Value, right: Value, node: tree.Comparison) -> ir.Expr:
    if isinstance(left, Number) and isinstance(right, Number):
        return arithmetic.compare(ctx, operator, left, right, node.span)
    match (right, left) if isinstance(left, Text) else (left, right):
        case Text() | Choice() as subject, Text(option) if operator in ("==", "!="):
            equal = _is_option(subject, option, node.span)
            return equal if operator == "==" else arithmetic.negate(equal)
    raise Mistake(node.span, "a choice is compared only with a string, by `==` or `!=`", 'write `mode == "sum"`')


def _is_option(subject: Text | Choice, option: str, span: Span) -> ir.Expr:
    if isinstance(subject, Text):
        return ir.Const(subject.text == option, ir.BOOL)
    if option not in subject.options:
        raise not_an_option(option, subject.options, span)
    return subject.conditions.get(option, arithmetic.FALSE)


def not_an_option(option: str, options: tuple[str, ...], span: Span) -> Mistake:
    listed = "the options are " + ", ".join(f'"{other}"' for other in options)
    return Mistake(span, f'"{option}" isn\'t an option of this choice', suggest(option, options, listed))


def is_none(ctx: Context, node: tree.IsNone) -> ir.Expr:
    value = variables.keep(ctx, expressions.evaluate(ctx, node.operand), node.span, variables.is_inert)
    present = presence(value)
    return present if node.negated else arithmetic.negate(present)


def presence(value: Value) -> ir.Expr:
    return ir.Present(value.argument) if isinstance(value, Maybe) else ir.Const(not isinstance(value, Absent), ir.BOOL)


def all_of(tests: list[ir.Expr]) -> ir.Expr:
    """Of tests that can't fail."""
    if arithmetic.FALSE in tests:
        return arithmetic.FALSE
    open_tests = [test for test in tests if test != arithmetic.TRUE]
    return reduce(lambda left, right: ir.Logic("and", left, right), open_tests) if open_tests else arithmetic.TRUE
