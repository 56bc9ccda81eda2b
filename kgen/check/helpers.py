"""Inlining a `def`. It is checked anew at each call, with the types and shapes of that call's arguments."""

from __future__ import annotations

from functools import partial

from kgen import ir
from kgen.check import assignments, calls, expressions, names, returns, sizes, statements, variables
from kgen.check.context import Context
from kgen.check.conversions import convert, find_case
from kgen.check.mistakes import Mistake, Reported, counted
from kgen.check.values import (
    Absent,
    Argument,
    Broken,
    Definition,
    Fixed,
    Maybe,
    Number,
    Scope,
    Untyped,
    Value,
    Values,
    View,
    describe,
)
from kgen.diagnostics import Diagnostic, Span
from kgen.ir.types import CLASSES, wide
from kgen.syntax import tree


def define(helper: tree.Helper, file_names: Scope) -> Fixed:
    seen = set()
    for parameter in (*helper.generics, *helper.parameters):
        name, annotation = parameter.name, parameter.annotation
        if name.text in seen:
            raise Mistake(name.span, f"`{name.text}` is named twice in this signature", "rename one")
        seen.add(name.text)
        if annotation and (
            annotation.within or annotation.partitions or any(w.text != "mut" for w in annotation.qualifiers)
        ):
            message = "a def's parameters take no invariants"
            raise Mistake(annotation.span, message, "state it with `require`, or make this an `op`")
    return Fixed(Definition(helper, file_names), "a def")


def unknown_names(helper: tree.Helper, file_names: Scope) -> list[Diagnostic]:
    """The mistakes that show without a call: names that are defined nowhere."""
    ctx = Context(file_names, helper)
    nodes = list(tree.walk(*helper.body))
    own = [node.text for node in tree.walk(*helper.generics, *helper.parameters) if isinstance(node, tree.Name)]
    own += [node.name.text for node in nodes if isinstance(node, tree.Binding)]
    ctx.frame.scopes[0].update(dict.fromkeys((*own, *statements.assigned_names(helper.body)), Broken()))
    labels = {node.name for node in nodes if isinstance(node, tree.Keyword | tree.Attribute)}
    options = (option for node in nodes if isinstance(node, tree.IsType) for option in node.options)
    labels |= {option for option in options if isinstance(option, tree.Name) and option.text in CLASSES}
    used = (node for node in nodes if isinstance(node, tree.Name) and node not in labels)
    missing = (name for name in used if not names.visible(ctx, name.text) and name.text not in names.BUILTINS)
    return [names.unknown(ctx, name).diagnostic for name in missing]


def inline(ctx: Context, helper: tree.Helper, file_names: Scope, node: tree.Call) -> Value:
    given = calls.arguments(ctx, helper, node)
    failures = ctx.failures
    with ctx.call(helper, file_names, node.span) as frame:
        _bind_parameters(ctx, helper, given)
        with ctx.capture() as body:
            falls_off = statements.block(ctx, helper.body)
        if ctx.failures > failures:
            raise Reported
        value = returns.finish(ctx, helper, body, frame.returns, falls_off)
        return _annotated(ctx, value, helper.returns) if helper.returns else value


def return_statement(ctx: Context, node: tree.Return) -> None:
    if not isinstance(ctx.frame.node, tree.Helper):
        raise Mistake(
            node.span, "an op has no `return`", "assign to its results; to skip the rest, put that under an `if`"
        )
    if loop := ctx.parallel_since(ctx.frame.level):
        hint = "make the loop a `for`, or use a reduction such as `any` or `min`"
        raise Mistake(node.span, f"`return` can't leave a `{loop.kind}` loop, whose iterations are independent", hint)
    value = expressions.evaluate(ctx, node.value) if node.value else Values(())
    returns.mark(ctx, Argument(value, node.value.span if node.value else node.span))


def _annotated(ctx: Context, value: Value, annotation: tree.Expression) -> Value:
    if isinstance(annotation, tree.Constant) and annotation.value is None and value == Values(()):
        return value
    if isinstance(annotation, tree.Several):
        if not isinstance(value, Values) or len(value.items) != len(annotation.items):
            raise Mistake(annotation.span, f"the def returns {describe(value)}", "name one type for each value")
        return Values(tuple(map(partial(_annotated, ctx), value.items, annotation.items)))
    number = expressions.as_number(ctx, value, annotation.span)
    return convert(ctx, number, wide(expressions.element_type(ctx, annotation)), annotation.span, "the result")


def _bind_parameters(ctx: Context, helper: tree.Helper, given: dict[str, Argument]) -> None:
    parameters = {parameter.name.text: parameter for parameter in helper.parameters}
    for name, parameter in parameters.items():
        if name not in given and parameter.default:
            given[name] = Argument(expressions.evaluate(ctx, parameter.default), parameter.default.span)
    open_names = {generic.name.text for generic in helper.generics}
    for name, argument in given.items():
        if (annotation := parameters[name].annotation) and isinstance(annotation.type, tree.Subscript):
            _match_array(ctx, annotation.type, name, argument, open_names)
    assigned = set(statements.assigned_names(helper.body))
    for name, argument in given.items():
        value, span, annotation = argument.value, argument.span, parameters[name].annotation
        if (
            isinstance(value, View)
            and not value.shape
            and not (annotation and isinstance(annotation.type, tree.Subscript))
        ):
            value = expressions.as_number(ctx, value, span)
        if annotation and isinstance(value, Number) and not isinstance(annotation.type, tree.Several):
            value = _match_scalar(ctx, annotation.type, name, value, span, open_names)
        if isinstance(value, Number) and name in assigned:
            assignments.new_variable(ctx, name, value, span, changes=True)
        else:
            ctx.bind(name, Fixed(variables.keep(ctx, value, span, variables.is_atom, name), "a parameter"))


def _open_name(ctx: Context, node: tree.Expression, open_names: set[str] | None = None) -> str | None:
    """The name that `node` is, if nothing has bound it yet."""
    if not isinstance(node, tree.Name) or ctx.local(node.text):
        return None
    is_open = node.text not in ctx.frame.file_names if open_names is None else node.text in open_names
    return node.text if is_open else None


def _match_scalar(
    ctx: Context, node: tree.Expression, name: str, value: Number, span: Span, open_names: set[str]
) -> Number:
    if generic := _open_name(ctx, node, open_names):
        if isinstance(value, Untyped):
            value = variables.temporary(ctx, name, value, span)
        ctx.bind(generic, Fixed(value.type, "a type"))
    is_size = isinstance(node, tree.Name) and node.text in ("size", "static")
    return convert(ctx, value, ir.I64 if is_size else wide(expressions.element_type(ctx, node)), span, f"`{name}`")


def _match_array(ctx: Context, node: tree.Subscript, name: str, argument: Argument, open_names: set[str]) -> None:
    """Binds the type parameter and the sizes that an annotation is the first to name, and tests the rest."""
    value, span = argument.value, argument.span
    if isinstance(value, Absent):
        return
    view = expressions.as_array(ctx, value.value if isinstance(value, Maybe) else value, span)
    if generic := _open_name(ctx, node.base, open_names):
        ctx.bind(generic, Fixed(view.array.element, "a type"))
    declared = expressions.element_type(ctx, node.base)
    if case := find_case(span, lambda first, second: first != second, declared, view.array.element):
        (wanted, found), when = case
        raise Mistake(span, f"`{name}` must hold {wanted}, but this holds {found}{when}", "pass an array of that type")
    if len(node.indices) != len(view.shape):
        message = f"`{name}` must have {counted(len(node.indices), 'axis', 'axes')}, but this has {len(view.shape)}"
        raise Mistake(span, message, f"it is declared as `{node.span.text}`")
    for axis, (source, extent) in enumerate(zip(node.indices, view.shape, strict=True)):
        source = source.name if isinstance(source, tree.Group) else source
        if size := _open_name(ctx, source):
            ctx.bind(size, Fixed(extent, "a size"))
            continue
        with ctx.capture() as test:
            expected = sizes.extent(ctx, expressions.number(ctx, source), source.span, name, axis)
            sizes.require_equal(
                ctx, extent, expected, span, view.name, f"axis {axis} of {name} must be {source.span.text}"
            )
        ctx.emit_if(ir.Present(value.argument) if isinstance(value, Maybe) else None, test, span)
