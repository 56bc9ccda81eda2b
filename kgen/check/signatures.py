"""An op's type parameters, parameters and results. shapes.py works out how its sizes are bound."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeVar

from kgen import ir
from kgen.check import conditions, expressions, shapes, sizes
from kgen.check.context import Context
from kgen.check.conversions import convert, to_i64
from kgen.check.mistakes import Mistake, TooLarge, suggest
from kgen.check.values import Absent, Ahead, Broken, Choice, Fixed, Maybe, Number, Rank, Text, Value, View
from kgen.diagnostics import Span
from kgen.ir.types import CLASSES, ELEMENTS, parameters_of, wide
from kgen.ir.walk import variables_in
from kgen.syntax import limits, tree

_T = TypeVar("_T")
SIZE_ROLES: dict[str, Literal["size", "static"]] = {"size": "size", "static": "static"}


@dataclass
class Signature:
    type_parameters: list[ir.TypeParameter] = field(default_factory=list)
    parameters: dict[str, ir.Parameter] = field(default_factory=dict)
    sizes: list[ir.Size] = field(default_factory=list)
    results: dict[str, ir.ArrayParameter] = field(default_factory=dict)
    late_sizes: dict[str, tree.Name] = field(default_factory=dict)
    """Those of results that the body assigns."""


def read(ctx: Context, op: tree.Op) -> Signature:
    """Also binds the signature's names in `ctx`. Whatever has a mistake is reported, left out, and bound as broken."""
    if len(op.generics) + len(op.parameters) + len(op.results) > limits.PARAMETERS:
        message = f"this op has more than {limits.PARAMETERS} parameters and results"
        raise TooLarge(op.span, message, "stack arrays of one type into one, or split the op")
    signature = Signature()
    generics, parameters, results = (_declare_names(ctx, part) for part in (op.generics, op.parameters, op.results))
    static = {generic.name.text: generic.name for generic in generics if _word(generic) == "static"}
    for generic in generics:
        if generic.name.text not in static and (found := _attempt(ctx, generic, partial(_type_parameter, generic))):
            signature.type_parameters.append(found)
            ctx.bind(found.name, Fixed(found, "a type"))
    ctx.static.update(map(ir.Var, static))
    own_sizes = _size_names(ctx, parameters, static)
    by_node: dict[tree.Parameter, ir.Parameter] = {}
    for node in sorted(parameters, key=_is_array):  # Scalars first, since any shape may use a `size`.
        if parameter := _attempt(ctx, node, partial(_parameter, ctx, node)):
            by_node[node] = parameter
            ctx.bind(parameter.name, Fixed(_seen_as(parameter), "an argument"))
    signature.parameters = {node.name.text: by_node[node] for node in parameters if node in by_node}
    signature.late_sizes = _size_names(ctx, results, {})
    for node in results:
        if result := _attempt(ctx, node, partial(_result, ctx, node)):
            signature.results[result.name] = result
    for name in signature.late_sizes:
        ctx.bind(name, Ahead())
        del ctx.ranges[ir.Var(name)]
    if len(signature.parameters) == len(op.parameters):
        _check_whole(ctx, op, signature, own_sizes)
    return signature


def _attempt(ctx: Context, node: tree.Parameter, action: Callable[[], _T]) -> _T | None:
    found = ctx.attempt(action)
    if found is None:
        ctx.bind(node.name.text, Broken())
    return found


def _check_whole(ctx: Context, op: tree.Op, signature: Signature, own_sizes: dict[str, tree.Name]) -> None:
    parameters = list(signature.parameters.values())
    signature.sizes = shapes.bind_sizes(ctx, own_sizes, parameters)
    shapes.check_groups(ctx, parameters, list(signature.results.values()))
    bound = parameters_of(*(_element(parameter) for parameter in parameters if _is_required(parameter)))
    for generic in op.generics:
        name = generic.name.text
        if any(found.name == name and found not in bound for found in signature.type_parameters):
            hint = f"give it to an argument that isn't optional, as in `x: {name}[N]`, or name an element type"
            ctx.report(Mistake(generic.name.span, f"no argument determines the type `{name}`", hint))
    for before, node in zip(op.parameters, op.parameters[1:], strict=False):
        if before.default and not node.default:
            message = f"`{node.name.text}` has no default, but `{before.name.text}` before it has"
            ctx.report(Mistake(node.name.span, message, "put the parameters with defaults last"))


def _is_required(parameter: ir.Parameter) -> bool:
    return isinstance(parameter, ir.ArrayParameter | ir.ScalarParameter) and not parameter.optional


def _element(parameter: ir.Parameter) -> ir.Type:
    """Its type, if that is one that can bind a type parameter."""
    type_ = (
        parameter.array.element if isinstance(parameter, ir.ArrayParameter) else getattr(parameter, "element", ir.I64)
    )
    return type_ if isinstance(type_, ir.TypeParameter) else ir.I64


def _declare_names(ctx: Context, nodes: Sequence[tree.Parameter]) -> list[tree.Parameter]:
    """Those of `nodes` whose names are new."""
    declared = []
    for node in nodes:
        name = node.name.text
        if ctx.local(name):
            ctx.report(Mistake(node.name.span, f"`{name}` is named twice in this signature", "rename one"))
            continue
        declared.append(node)
        ctx.unique(name)
        ctx.bind(name, Ahead())
    return declared


def _word(node: tree.Parameter) -> str | None:
    return node.annotation.type.text if node.annotation and isinstance(node.annotation.type, tree.Name) else None


def _is_array(node: tree.Parameter) -> bool:
    return node.annotation is not None and isinstance(node.annotation.type, tree.Subscript)


def _size_names(ctx: Context, nodes: list[tree.Parameter], found: dict[str, tree.Name]) -> dict[str, tree.Name]:
    """Adds the names in shapes that mean nothing yet, and binds them all as sizes."""
    for node in nodes:
        if node.annotation and isinstance(node.annotation.type, tree.Subscript):
            parts = list(tree.walk(*node.annotation.type.indices))
            skipped = {part.function for part in parts if isinstance(part, tree.Call)}
            skipped |= {part.name for part in parts if isinstance(part, tree.Attribute)}
            for name in (part for part in parts if isinstance(part, tree.Name) and part not in skipped):
                outer = ctx.frame.file_names.get(name.text)
                is_constant = isinstance(outer, Broken) or (
                    isinstance(outer, Fixed) and isinstance(outer.value, Number)
                )
                if not ctx.local(name.text) and not is_constant and name.text not in found:
                    found[name.text] = name
                    ctx.unique(name.text)
    for text in found:
        ctx.bind(text, Fixed(_size(ctx, text), "a size"))
    return found


def _size(ctx: Context, name: str) -> ir.Var:
    variable = ir.Var(name)
    ctx.signature_sizes.add(variable)
    ctx.ranges[variable] = sizes.SIZE_RANGE
    return variable


def _type_parameter(node: tree.Parameter) -> ir.TypeParameter:
    name, annotation = node.name.text, node.annotation
    usage = f"write `{name}: any`, `number`, `float`, `int`, `index`, `f32 | f64`, or `static` for a size"
    if annotation is None or node.default or _invariant_span(annotation):
        raise Mistake(node.span, f"`{name}` must say which types it may be, and no more", usage)
    if name in ELEMENTS:
        raise Mistake(node.name.span, f"`{name}` is an element type", "name the parameter `T`, say")
    choices: list[ir.Element] = []
    for option in annotation.type.items if isinstance(annotation.type, tree.Several) else (annotation.type,):
        word = option.text if isinstance(option, tree.Name) else option.span.text
        if word not in CLASSES and word not in ELEMENTS:
            raise Mistake(option.span, f"unknown type `{word}`", suggest(word, (*CLASSES, *ELEMENTS, "static"), usage))
        choices += CLASSES.get(word) or (ELEMENTS[word],)
    return ir.TypeParameter(name, tuple(dict.fromkeys(choices)))


def _invariant_span(annotation: tree.Annotation) -> Span | None:
    parts = (*annotation.qualifiers, annotation.partitions, annotation.within)
    return next((part.span for part in parts if part), None)


def _annotation(node: tree.Parameter) -> tree.Annotation:
    if node.annotation is None:
        name = node.name.text
        raise Mistake(node.span, f"`{name}` has no type", f"write `{name}: f32[N]` for an array, or `{name}: f32`")
    return node.annotation


def _constant(ctx: Context, node: tree.Expression) -> Value:
    with ctx.capture() as emitted:
        value = expressions.evaluate(ctx, node)
    if emitted:
        raise _not_constant(node)
    return value


def _not_constant(node: tree.Expression) -> Mistake:
    return Mistake(node.span, "a default must be a constant", "write a number, `true`, `false` or `none`")


def _parameter(ctx: Context, node: tree.Parameter) -> ir.Parameter:
    name, annotation = node.name.text, _annotation(node)
    default = _constant(ctx, node.default) if node.default else None
    match annotation.type:
        case tree.Subscript():
            if node.default and default != Absent():
                raise Mistake(
                    node.default.span,
                    "the default of an array can only be `none`",
                    "write `= none`, and test `is none`",
                )
            array, groups = _array(ctx, name, annotation.type, "argument")
            mutable = any(word.text == "mut" for word in annotation.qualifiers)
            return ir.ArrayParameter(array, groups, node.span, mutable, default is not None)
        case tree.Several() | tree.Constant():
            _refuse_invariants(annotation, "a choice")
            return _choice(node, annotation.type, default)
        case tree.Call(function=tree.Name(text="rank"), arguments=(tree.Name() as group,)):
            _refuse_invariants(annotation, "a rank")
            number = _default_number(ctx, node, default, ir.I64)
            return ir.RankParameter(name, group.text, node.span, None if number is None else int(number))
    if annotation.qualifiers:
        word = annotation.qualifiers[0]
        raise Mistake(
            word.span, f"`{word.text}` applies to arrays", "give it a shape; for a scalar output, use a result"
        )
    role = SIZE_ROLES.get(_word(node) or "")
    element = ir.I64 if role else expressions.element_type(ctx, annotation.type)
    optional = default == Absent() and not role
    number = None if optional else _default_number(ctx, node, default, element)
    if role and node.default and not 0 <= (number or 0) <= ir.SIZE_LIMIT:
        raise Mistake(node.default.span, "this default isn't a possible size", "use a number from 0 to 2**48")
    variable = _size(ctx, name) if role else ir.Var(name, wide(element))
    if role == "static":
        ctx.static.add(variable)
    return ir.ScalarParameter(variable, element, node.span, role or "value", number, optional)


def _refuse_invariants(annotation: tree.Annotation, what: str) -> None:
    if span := _invariant_span(annotation):
        raise Mistake(
            span, f"{what} takes no qualifier or invariant", "remove it; `require` can state anything in the body"
        )


def _default_number(
    ctx: Context, node: tree.Parameter, default: Value | None, type_: ir.Type
) -> bool | int | float | None:
    if node.default is None or default is None:
        return None
    span = node.default.span
    value = convert(ctx, expressions.as_number(ctx, default, span), type_, span, f"`{node.name.text}`")
    if isinstance(value, ir.Cast) and not value.checks:
        value = value.operand
    if not isinstance(value, ir.Const):
        raise _not_constant(node.default)
    return value.value


def _choice(node: tree.Parameter, type_: tree.Expression, default: Value | None) -> ir.ChoiceParameter:
    options: list[str] = []
    for option in type_.items if isinstance(type_, tree.Several) else (type_,):
        if not isinstance(option, tree.Constant):
            hint = "quote each option; for several element types, declare a type parameter: `[T: f32 | f64]`"
            raise Mistake(option.span, "the options of a choice are strings", hint)
        if option.value in options:
            raise Mistake(option.span, "this option is repeated", "remove it")
        options.append(str(option.value))
    chosen = None
    if node.default:
        chosen = default.text if isinstance(default, Text) else node.default.span.text
        if not isinstance(default, Text) or chosen not in options:
            raise conditions.not_an_option(chosen, tuple(options), node.default.span)
    return ir.ChoiceParameter(node.name.text, tuple(options), node.span, chosen)


def _array(
    ctx: Context, name: str, node: tree.Subscript, space: Literal["argument", "result"]
) -> tuple[ir.Array, tuple[str | None, ...]]:
    if len(node.indices) > limits.AXES:
        raise Mistake(node.span, f"an array has at most {limits.AXES} axes", "merge some into a group: `*D`")
    element = expressions.element_type(ctx, node.base)
    shape = tuple(_axis(ctx, index.name if isinstance(index, tree.Group) else index) for index in node.indices)
    groups = tuple(index.name.text if isinstance(index, tree.Group) else None for index in node.indices)
    for index, extent, group in zip(node.indices, shape, groups, strict=True):
        binding = ctx.local(group or "")
        if group and (extent != ir.Var(group) or not isinstance(binding, Fixed) or binding.role != "a size"):
            raise Mistake(
                index.span, f"`{group}` is already a number, not a group", "remove the `*`, or rename the group"
            )
    return ir.Array(name, element, shape, space), groups


def _axis(ctx: Context, node: tree.Expression) -> ir.Expr:
    with ctx.capture() as emitted:
        extent = to_i64(ctx, expressions.number(ctx, node), node.span, "a size")
    others = sorted(variable.name for variable in variables_in(extent) - ctx.signature_sizes)
    if emitted or not sizes.is_formula(ctx, extent):
        hint = "use `+ - * // % cdiv min max`; for anything else, name a result's size and assign it in the body"
        raise Mistake(node.span, "a shape is a little arithmetic on sizes and constants", hint)
    if others:
        raise Mistake(
            node.span, f"`{others[0]}` isn't a size, so no shape can use it", f"declare it as `{others[0]}: size`"
        )
    if isinstance(extent, ir.Const):
        sizes.extent(ctx, extent, node.span, "")
    return sizes.bare(extent)


def _result(ctx: Context, node: tree.Parameter) -> ir.ArrayParameter:
    annotation = _annotation(node)
    _refuse_invariants(annotation, "a result")
    if node.default:
        raise Mistake(node.default.span, "a result has no default", "results start as zeros; assign it in the body")
    if isinstance(annotation.type, tree.Subscript):
        return ir.ArrayParameter(*_array(ctx, node.name.text, annotation.type, "result"), node.span)
    element = ir.I64 if _word(node) == "size" else expressions.element_type(ctx, annotation.type)
    return ir.ArrayParameter(ir.Array(node.name.text, element, (), "result"), (), node.span)


def _seen_as(parameter: ir.Parameter) -> Value:
    value: View | ir.Var
    match parameter:
        case ir.ChoiceParameter(name, options):
            return Choice(options, {option: ir.Chosen(name, option) for option in options})
        case ir.RankParameter():
            return Rank()
        case ir.ArrayParameter():
            value = View.of(parameter.array, parameter.mutable)
        case ir.ScalarParameter():
            value = parameter.variable
    return Maybe(value, parameter.name) if parameter.optional else value
