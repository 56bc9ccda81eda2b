"""Assignments and accumulations, to variables, elements, results and results' sizes."""

from __future__ import annotations

from functools import partial
from typing import cast as assume

from kgen import ir
from kgen.check import arithmetic, arrays, calls, expressions, names, variables
from kgen.check.context import Context, Enclosing
from kgen.check.conversions import convert, find_case, widen
from kgen.check.mistakes import Mistake, Reported, counted
from kgen.check.values import (
    Broken,
    Fixed,
    Literal,
    Maybe,
    Number,
    Untyped,
    Value,
    Values,
    Variable,
    View,
    Waiting,
    describe,
)
from kgen.diagnostics import Span
from kgen.ir.printer import format_type
from kgen.ir.statements import Accumulation
from kgen.ir.types import kinds, wide
from kgen.ir.walk import variables_in
from kgen.syntax import tree

_ACCUMULATIONS = ("+", "-", "*", "min", "max", "|", "&", "last")


def assign(ctx: Context, node: tree.Assign, assigned_later: set[str]) -> None:
    source, targets = node.value, node.targets
    if isinstance(source, tree.Call):
        with ctx.nested(source.span):
            called = calls.call(ctx, source, [t.text if isinstance(t, tree.Name) else None for t in targets])
        value = variables.shallow(ctx, called, source.span)
    else:
        value = expressions.evaluate(ctx, source)
    values = [value] if len(targets) == 1 else _unpack(ctx, value, node)
    spelled = [target.text for target in targets if isinstance(target, tree.Name)]
    for target, item in zip(targets, values, strict=True):
        if isinstance(target, tree.Subscript):
            _store(ctx, target, expressions.as_number(ctx, item, source.span), node)
        else:
            changes = target.text in assigned_later or spelled.count(target.text) > 1
            _assign_name(ctx, target, item, node, changes)


def _unpack(ctx: Context, value: Value, node: tree.Assign) -> list[Value]:
    """The items, all evaluated before the first is assigned."""
    if not isinstance(value, Values) or len(value.items) != len(node.targets):
        message = f"there are {counted(len(node.targets), 'target')}, but this is {describe(value)}"
        raise Mistake(node.value.span, message, "give one value for each")
    bindings = [ctx.local(target.text) for target in node.targets if isinstance(target, tree.Name)]
    _refuse_swap(ctx, value, node)
    overwritten = {binding.variable for binding in bindings if isinstance(binding, Variable)}
    all_new = bindings == [None] * len(node.targets)

    def can_wait(expr: ir.Expr) -> bool:
        return all_new or (variables.is_inert(expr) and overwritten.isdisjoint(variables_in(expr)))

    return list(variables.keep(ctx, value, node.value.span, can_wait).items)


def _refuse_swap(ctx: Context, values: Values, node: tree.Assign) -> None:
    """A result is filled by a copy, which would change an array that a later target is still to be given."""
    filled: set[ir.Array] = set()
    for target, item in zip(node.targets, values.items, strict=True):
        if isinstance(item, View) and item.array in filled:
            hint = "swap their elements in a loop: `a[i], b[i] = b[i], a[i]`"
            raise Mistake(node.span, f"`{item.name}` would be overwritten before it is copied", hint)
        match ctx.local(target.text) if isinstance(target, tree.Name) else None:
            case Fixed(View() as view) if view != item:
                filled.add(view.array)


def _assign_name(ctx: Context, target: tree.Name, value: Value, node: tree.Assign, changes: bool) -> None:
    name, span, results = target.text, node.value.span, ctx.frame.results
    match binding := ctx.local(name):
        case Broken():
            raise Reported
        case None if expressions.is_scalar(ctx, value):
            new_variable(ctx, name, expressions.as_number(ctx, value, span), node.span, changes)
        case None if value != Values(()):
            ctx.bind(
                name, Fixed(variables.keep(ctx, value, span, lambda expr: _never_changes(ctx, expr)), describe(value))
            )
        case None:
            expressions.as_number(ctx, value, span)
        case Variable():
            if loop := ctx.parallel_since(binding.level):
                fix = _as_accumulation(name, node.value)
                hint = f"accumulate into it, as in `{fix}`; pick another name; or make the loop a `for`"
                raise Mistake(
                    target.span, f"`{name}` is from outside this `{loop.kind}` loop, so its iterations would race", hint
                )
            _set(ctx, binding, target, expressions.as_number(ctx, value, span), node.span, span)
        case Waiting() if results and binding.sizes == (name,):
            results.assign_size(ctx, target, expressions.as_number(ctx, value, span), node.span)
        case _ if results and results.is_array(name) and isinstance(value, View | Maybe):
            results.assign_array(ctx, target, expressions.as_array(ctx, value, span), node.span)
        case _:
            view = _scalar_array(ctx, target)
            stored = convert(ctx, expressions.as_number(ctx, value, span), view.array.element, span, f"`{name}`")
            ctx.emit(ir.Store(arrays.load(ctx, view, (), target.span), stored, node.span))


def _as_accumulation(name: str, value: tree.Expression) -> str:
    """How `name = value` may be spelled in a parallel loop."""
    match value:
        case tree.Constant(value=bool(flag)):
            return f"{name} |= true" if flag else f"{name} &= false"
        case tree.Call(function=tree.Name(text="min" | "max" as function)):
            return f"{name} {function}= ..."
        case tree.Logic(operators=(operator, *_)):
            return f"{name} {'|' if operator == 'or' else '&'}= ..."
        case tree.Arithmetic(operators=(operator, *_)) if operator in _ACCUMULATIONS:
            return f"{name} {operator}= ..."
    return f"{name} += ..."


def _never_changes(ctx: Context, expr: ir.Expr) -> bool:
    return variables.is_inert(expr) and ctx.changing.isdisjoint(variables_in(expr))


def new_variable(ctx: Context, name: str, value: Number, span: Span, changes: bool) -> None:
    expr = widen(ctx, value, span)
    variable = variables.declare(ctx, ctx.variable(name, expr.type), expr, span, changes)
    ctx.bind(name, Variable(variable, len(ctx.loops), value if isinstance(value, Literal) else None))


def _for_variable(ctx: Context, local: Variable, name: tree.Name, value: Number, span: Span) -> ir.Expr:
    local.used = True
    wanted = (
        "f32"
        if isinstance(value, Untyped)
        else format_type(value.type if isinstance(value.type, ir.Element) else wide(value.type))
    )
    hint = f"a variable keeps the type of its first value: declare it as `{name.text}: {wanted} = ...`, or cast this"
    return convert(ctx, value, local.variable.type, span, f"`{name.text}`", hint)


def _set(ctx: Context, local: Variable, name: tree.Name, value: Number, span: Span, value_span: Span) -> None:
    ctx.emit(ir.Assign(local.variable, _for_variable(ctx, local, name, value, value_span), span))


def _scalar_array(ctx: Context, target: tree.Name) -> View:
    """The array of no axes, such as a scalar result, that a name stands for."""
    value = names.look_up(ctx, target)
    view = value.value if isinstance(value, Maybe) else value
    name = target.text
    if not isinstance(view, View):
        binding = names.visible(ctx, name)
        role = binding.role if isinstance(binding, Fixed) else "built in"
        raise Mistake(
            target.span, f"`{name}` is {role}, which can't be assigned to", "copy it to a variable of another name"
        )
    if view.shape:
        hint = f"store to its elements in a loop, as in `{name}[i] = ...`, or pick another name"
        raise Mistake(target.span, f"`{name}` is an array, which can't be assigned to as a whole", hint)
    arrays.require_writable(view, target.span)
    return expressions.as_array(ctx, value, target.span)


def _element(ctx: Context, target: tree.Subscript) -> tuple[View, list[ir.Expr]]:
    view = expressions.as_array(ctx, expressions.evaluate(ctx, target.base), target.base.span)
    arrays.require_writable(view, target.base.span)
    return view, arrays.subscripts(ctx, view, target)


def _store(ctx: Context, target: tree.Subscript, value: Number, node: tree.Assign) -> None:
    earlier = [value]
    load = variables.after(ctx, earlier, node.value.span, lambda: arrays.load(ctx, *_element(ctx, target), target.span))
    stored = convert(ctx, earlier[0], load.type, node.value.span, f"`{ir.spelled(load.array.name)}`")
    ctx.emit(ir.Store(load, stored, node.span))


def declare(ctx: Context, node: tree.Declare, assigned_later: set[str]) -> None:
    name = node.target.text
    if binding := ctx.local(name):
        if isinstance(binding, Broken):
            raise Reported
        raise Mistake(node.target.span, f"`{name}` already has a type", f"write `{name} = ...`, or pick another name")
    if isinstance(node.type, tree.Subscript):
        raise Mistake(node.type.span, "only scalars are declared with a type", f"write `{name} = zeros(T, N)`")
    type_ = wide(expressions.element_type(ctx, node.type))
    value = convert(ctx, expressions.number(ctx, node.value), type_, node.value.span, f"`{name}`")
    new_variable(ctx, name, value, node.span, name in assigned_later)


def update(ctx: Context, node: tree.Update) -> None:
    target = node.target
    if isinstance(target, tree.Subscript):
        _update_element(ctx, *_element(ctx, target), node)
    elif isinstance(local := ctx.local(target.text), Variable):
        _update_variable(ctx, local, target, node)
    else:
        _update_element(ctx, _scalar_array(ctx, target), [], node)


def _update_variable(ctx: Context, local: Variable, name: tree.Name, node: tree.Update) -> None:
    variable, operator = local.variable, node.operator
    value = expressions.number(ctx, node.value)
    if loop := ctx.parallel_since(local.level):
        _note_accumulation(loop, variable, name, node)
        _check_operator(operator, variable.type, node.span)
        value = _for_variable(ctx, local, name, value, node.value.span)
        ctx.emit(ir.Accumulate(variable, assume(Accumulation, operator), value, node.span))
        return
    if operator != "last":
        value = arithmetic.binary(ctx, operator, variable, value, node.span)
    _set(ctx, local, name, value, node.span, node.value.span)


def _note_accumulation(loop: Enclosing, variable: ir.Var, name: tree.Name, node: tree.Update) -> None:
    if node.operator not in _ACCUMULATIONS or node.operator == "last":
        message = f"`{name.text}` is from outside this `{loop.kind}` loop, so `{node.operator}=` would race"
        hint = (
            "use `+= -= *= min= max= |= &=`, or make the loop a `for`; `last=` works on a scalar result or an element"
        )
        raise Mistake(node.span, message, hint)
    first, place = loop.accumulations.setdefault(variable, (node.operator, node.span))
    if first != node.operator and {first, node.operator} != {"+", "-"}:
        message = f"this `{loop.kind}` loop also accumulates into `{name.text}` with `{first}=`, on line {place.line}"
        raise Mistake(node.span, message, "the order would matter: use one operator, two variables, or a `for`")


def _check_operator(operator: str, type_: ir.Type, span: Span) -> None:
    if operator in ("|", "&"):
        arithmetic.refuse_floats(f"{operator}=", type_, span)
    elif operator != "last" and (case := find_case(span, lambda element: element.kind == "bool", type_)):
        hint = "on bools, use `|=` or `&=`" if kinds(type_) == {"bool"} else "declare the type parameter as `number`"
        raise Mistake(span, f"`{operator}=` takes numbers, but its target is bool{case[1]}", hint)


def _update_element(ctx: Context, view: View, indices: list[ir.Expr], node: tree.Update) -> None:
    operator, type_, span, what = node.operator, view.array.element, node.value.span, f"`{view.name}`"
    operand = partial(expressions.number, ctx, node.value)
    if operator not in _ACCUMULATIONS:
        indices = [variables.keep(ctx, index, node.span, variables.is_atom, "index") for index in indices]
        load = partial(arrays.load, ctx, view, indices, node.target.span)
        old, change = variables.in_order(ctx, node.span, (load, operand))
        new = [convert(ctx, arithmetic.binary(ctx, operator, old, change, node.span), type_, span, what)]
        target = variables.after(ctx, new, span, load)
        ctx.emit(ir.Store(target, convert(ctx, new[0], type_, span, what), node.span))
        return
    _check_operator(operator, type_, node.span)
    target = arrays.load(ctx, view, indices, node.target.span)
    indices = list(target.indices)
    value = variables.after(ctx, indices, node.target.span, operand)
    must_fit = operator in ("min", "max", "last") or (not isinstance(value, Untyped) and value.type == type_)
    value = convert(ctx, value, type_ if must_fit else wide(type_), span, what)
    target = ir.Load(target.array, tuple(indices), target.checks)
    ctx.emit(ir.Accumulate(target, assume(Accumulation, operator), value, node.span))
