"""Evaluating an expression to a `Value`, and asking that it be a number, an array or a type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from kgen import ir
from kgen.check import arithmetic, arrays, calls, conditions, names, type_tests, variables
from kgen.check.context import Context
from kgen.check.conversions import typed
from kgen.check.mistakes import Mistake, counted, suggest
from kgen.check.values import Absent, Choice, Literal, Maybe, Number, Rank, Text, Value, Values, View, describe
from kgen.diagnostics import Span
from kgen.syntax import tree


def evaluate(ctx: Context, node: tree.Expression) -> Value:
    with ctx.nested(node.span):
        return variables.shallow(ctx, _evaluate(ctx, node), node.span)


def _evaluate(ctx: Context, node: tree.Expression) -> Value:
    match node:
        case tree.Name():
            return names.look_up(ctx, node)
        case tree.Constant(value=value):
            if value is None:
                return Absent()
            if isinstance(value, str):
                return Text(value)
            return ir.Const(value, ir.BOOL) if isinstance(value, bool) else Literal(value)
        case tree.Unary(operator="not"):
            return arithmetic.negate(conditions.condition(ctx, node.operand))
        case tree.Unary():
            return arithmetic.unary(ctx, node.operator, number(ctx, node.operand), node.span)
        case tree.Arithmetic():
            return combine(ctx, node.operands, node.operators, node.span)
        case tree.Comparison():
            return conditions.comparison(ctx, node)
        case tree.Logic():
            return conditions.logic(ctx, node)
        case tree.IsNone():
            return conditions.is_none(ctx, node)
        case tree.IsType():
            return type_tests.is_type(ctx, node)
        case tree.Conditional():
            return conditions.conditional(ctx, node)
        case tree.Subscript():
            base = evaluate(ctx, node.base)
            if isinstance(base, Values):
                return _item(ctx, base, node)
            view = as_array(ctx, base, node.base.span)
            return arrays.load(ctx, view, arrays.subscripts(ctx, view, node), node.span)
        case tree.Padded():
            return arrays.padded(ctx, node)
        case tree.Attribute():
            return _attribute(ctx, node)
        case tree.Call():
            return calls.call(ctx, node)
        case tree.Generator():
            raise Mistake(node.span, "this function doesn't take a range", "reduce it first: `sum(... for ...)`")
        case tree.Several():
            return _tuple(ctx, node)
    raise Mistake(node.span, "a group stands only in the shape of an op's argument or result", "remove the `*`")


def several(ctx: Context, nodes: Sequence[tree.Expression], span: Span) -> list[Value]:
    return variables.in_order(ctx, span, (partial(evaluate, ctx, node) for node in nodes))


def numbers(ctx: Context, nodes: Sequence[tree.Expression], span: Span) -> list[Number]:
    return variables.in_order(ctx, span, (partial(number, ctx, node) for node in nodes))


def combine(ctx: Context, operands: Sequence[tree.Expression], operators: Sequence[str], span: Span) -> Number:
    """Applies `operators` from left to right."""
    result = [number(ctx, operands[0])]
    for operator, operand in zip(operators, operands[1:], strict=True):
        so_far = span if operand is operands[-1] else tree.through(span, operand.span)
        right = variables.after(ctx, result, so_far, partial(number, ctx, operand))
        combined = arithmetic.binary(ctx, operator, result[0], right, so_far)
        result[0] = variables.shallow(ctx, combined, so_far)
    return result[0]


def _tuple(ctx: Context, node: tree.Several) -> Values:
    def item(source: tree.Expression) -> Value:
        value = evaluate(ctx, source)
        if isinstance(value, Values):
            raise Mistake(source.span, "tuples don't nest", "list the items")
        return as_number(ctx, value, source.span) if is_scalar(ctx, value) else value

    return Values(tuple(variables.in_order(ctx, node.span, (partial(item, source) for source in node.items))))


def _item(ctx: Context, values: Values, node: tree.Subscript) -> Value:
    count = len(values.items)
    match numbers(ctx, node.indices, node.span):
        case [Literal(int(position)) | ir.Const(int(position))] if -count <= position < count:
            return variables.keep(ctx, values, node.span, variables.is_inert).items[position]
    raise Mistake(node.span, f"`{node.base.span.text}` has {counted(count, 'item')}", "pick one by a constant, from 0")


def _attribute(ctx: Context, node: tree.Attribute) -> Value:
    base = evaluate(ctx, node.base)
    match node.name.text, base.value if isinstance(base, Maybe) else base:
        case "dtype", View(array):
            return array.element
        case "dtype", known:
            return typed(as_number(ctx, known, node.base.span), node.span).type
        case "shape", _:
            return Values(as_array(ctx, base, node.base.span).shape)
    name = node.name.text
    if name in names.REDUCTIONS:
        hint = f"write `{name}({node.base.span.text}[i] for i in 0..N)`"
    elif name in ("astype", "to"):
        hint = f"a cast is written `f32({node.base.span.text})`"
    else:
        hint = suggest(name, ("shape", "dtype"), "there are `x.shape[0]`, `len(x)` and `x.dtype`")
    raise Mistake(node.name.span, f"unknown attribute `{name}`", hint)


def passed(ctx: Context, value: Value, span: Span) -> Value:
    """`value`, which must be known to be there if it is an optional argument."""
    if not isinstance(value, Maybe):
        return value
    if value.argument not in ctx.present:
        raise Mistake(span, f"`{span.text}` may be none here", f"use it under `if {span.text} is not none:`")
    return value.value


def is_scalar(ctx: Context, value: Value) -> bool:
    """Whether it can be read as a number here."""
    if isinstance(value, Maybe) and value.argument in ctx.present:
        value = value.value
    return isinstance(value, Number) or (isinstance(value, View) and not value.shape)


def as_number(ctx: Context, value: Value, span: Span) -> Number:
    value = passed(ctx, value, span)
    if isinstance(value, Number):
        return value
    if isinstance(value, View) and not value.shape:
        return arrays.load(ctx, value, (), span)
    match value:
        case View():
            hint = f"take an element, as in `{span.text}[i]`; to work on all of them, write a loop"
        case Choice():
            hint = f'test it: `{span.text} == "{value.options[0]}"`'
        case Absent():
            hint = "test for it with `is none`"
        case Rank():
            hint = "it only says where the shape is split, and the body sees each group as one axis"
        case Values():
            hint = "unpack it: `a, b = ...`" if value.items else "give the def a `return`"
        case _:
            hint = "write a number or a variable"
    raise Mistake(span, f"a number should stand here, but this is {describe(value)}", hint)


def number(ctx: Context, node: tree.Expression) -> Number:
    return as_number(ctx, evaluate(ctx, node), node.span)


def as_array(ctx: Context, value: Value, span: Span) -> View:
    value = passed(ctx, value, span)
    if not isinstance(value, View):
        hint = "put all subscripts in one bracket: `x[i, j]`" if isinstance(value, ir.Load) else "name an array"
        raise Mistake(span, f"an array should stand here, but this is {describe(value)}", hint)
    return value


def element_type(
    ctx: Context, node: tree.Expression, hint: str = "write a type such as `f32`, `T` or `x.dtype`"
) -> ir.Type:
    value = names.look_up_callable(ctx, node) if isinstance(node, tree.Name) else evaluate(ctx, node)
    if not isinstance(value, ir.Type):
        raise Mistake(node.span, f"a type should stand here, but this is {describe(value)}", hint)
    return value
