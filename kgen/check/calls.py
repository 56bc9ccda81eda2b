"""Calls: of casts and built-in functions here, and of defs and ops through their own modules."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import ir
from kgen.check import arithmetic, arrays, expressions, helpers, names, op_calls, reductions
from kgen.check.context import Context
from kgen.check.conversions import cast, find_case
from kgen.check.mistakes import Mistake, counted, suggest
from kgen.check.values import Argument, Builtin, Definition, Value, describe
from kgen.ir.types import wide
from kgen.syntax import tree

_ARITY = {**ir.MATH_ARITY, "cdiv": 2, "pow": 2}


def call(ctx: Context, node: tree.Call, targets: Sequence[str | None] = ()) -> Value:
    """`targets` are the names that its results are assigned to, after which new arrays are named."""
    function = node.function
    callee = (
        names.look_up_callable(ctx, function)
        if isinstance(function, tree.Name)
        else expressions.evaluate(ctx, function)
    )
    match callee:
        case Definition(node=tree.Op() as op):
            return op_calls.inline(ctx, op, callee.names, node, targets)
        case Definition(node=tree.Helper() as helper):
            return helpers.inline(ctx, helper, callee.names, node)
    if not isinstance(callee, Builtin | ir.Type):
        hint = "an array is subscripted with `[...]`, and a product needs its `*`"
        raise Mistake(function.span, f"`{function.span.text}` is {describe(callee)}, which can't be called", hint)
    target = targets[0] if len(targets) == 1 else None
    if isinstance(callee, Builtin) and callee.name in names.ALLOCATORS:
        return arrays.allocate(ctx, callee.name, node, target)
    if node.keywords:
        raise Mistake(node.keywords[0].span, f"`{function.span.text}` takes no named arguments", "pass them in order")
    if isinstance(callee, Builtin):
        return _builtin(ctx, callee.name, node, target)
    _require_count(node, 1)
    return cast(ctx, expressions.number(ctx, node.arguments[0]), callee, node.span)


def generator_of(node: tree.Call) -> tree.Generator | None:
    return next((argument for argument in node.arguments if isinstance(argument, tree.Generator)), None)


def _require_count(node: tree.Call, count: int) -> None:
    if len(node.arguments) != count:
        name = node.function.span.text
        message = f"`{name}` takes {counted(count, 'argument')}, not {len(node.arguments)}"
        raise Mistake(node.span, message, f"write `{name}({', '.join('ab'[:count])})`")


def _builtin(ctx: Context, name: str, node: tree.Call, target: str | None) -> Value:
    if name in ("min", "max") and len(node.arguments) > 1:
        return expressions.combine(ctx, node.arguments, (name,) * (len(node.arguments) - 1), node.span)
    if name in (*names.REDUCTIONS, "offsets", "argsort"):
        generator = generator_of(node)
        if generator is None:
            raise Mistake(node.span, f"`{name}` takes a term and its range", f"write `{name}(x[i] for i in 0..N)`")
        if name in names.REDUCTIONS:
            return reductions.reduction(ctx, name, generator, node.span)
        return reductions.scan(ctx, name, generator, node.span, target)
    _require_count(node, _ARITY.get(name, 1))
    first = node.arguments[0]
    match name:
        case "cdiv" | "pow":
            return expressions.combine(ctx, node.arguments, ("**" if name == "pow" else name,), node.span)
        case "abs":
            return arithmetic.unary(ctx, name, expressions.number(ctx, first), node.span)
        case "wide":
            return wide(expressions.element_type(ctx, first))
        case "highest" | "lowest":
            type_ = expressions.element_type(ctx, first)
            if case := find_case(first.span, lambda element: element.kind == "bool", type_):
                raise Mistake(
                    first.span, f"`{name}` takes a type of numbers, but this is bool{case[1]}", "use `number`"
                )
            return ir.Limit(name == "highest", type_)
        case "len":
            shape = expressions.as_array(ctx, expressions.evaluate(ctx, first), first.span).shape
            if not shape:
                raise Mistake(first.span, f"`{first.span.text}` has no axes", "use it as a number")
            return shape[0]
    return arithmetic.math_function(ctx, name, expressions.numbers(ctx, node.arguments, node.span), node.span)


def arguments(ctx: Context, function: tree.Function, node: tree.Call) -> dict[str, Argument]:
    """The values given for a def's or an op's parameters, evaluated and listed in the order written."""
    callee, parameters = function.name.text, [parameter.name.text for parameter in function.parameters]
    usage = f"it is called as `{callee}({', '.join(parameters)})`"
    if len(node.arguments) > len(parameters):
        message = f"`{callee}` takes {counted(len(parameters), 'argument')}, not {len(node.arguments)}"
        raise Mistake(node.arguments[len(parameters)].span, message, usage)
    given = dict(zip(parameters, node.arguments, strict=False))
    for keyword in node.keywords:
        name = keyword.name
        if name.text not in parameters:
            raise Mistake(
                name.span, f"`{callee}` has no parameter `{name.text}`", suggest(name.text, parameters, usage)
            )
        if name.text in given:
            raise Mistake(name.span, f"`{name.text}` is given twice", usage)
        given[name.text] = keyword.value
    for parameter in function.parameters:
        if parameter.name.text not in given and parameter.default is None:
            raise Mistake(node.span, f"`{callee}` needs its argument `{parameter.name.text}`", usage)
    values = expressions.several(ctx, list(given.values()), node.span)
    return {name: Argument(value, source.span) for (name, source), value in zip(given.items(), values, strict=True)}
