"""The Python face of an op: its function's parameters, and the tables that tell the runtime about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from kgen import ir
from kgen.diagnostics import Span
from kgen.emit.templates import literal
from kgen.ir import types
from kgen.ir.printer import format_expr, format_type
from kgen.lower import Lowered
from kgen.runtime.core import signature


def signature_of(lowered: Lowered) -> signature.Signature:
    op = lowered.op
    lines: dict[signature.Line, int] = {}

    def line(span: Span) -> int:
        return lines.setdefault(signature.Line(span.source.name, span.line, span.line_text.rstrip()), len(lines))

    return signature.Signature(
        op.name,
        tuple(signature.TypeParameter(p.name, tuple(choice.name for choice in p.choices)) for p in op.type_parameters),
        tuple(_argument(parameter, line(parameter.span)) for parameter in op.parameters),
        tuple(signature.Size(size.variable.name, size.argument, size.axis, size.static) for size in op.sizes),
        tuple(signature.Result(r.name, format_type(r.array.element), _axes(r)) for r in op.results),
        tuple(site_entry(op, site.check, site.bound_names, line(site.check.span)) for site in lowered.sites),
        tuple(lines),
        tuple(_derived_types(op)),
    )


def _derived_types(op: ir.Op) -> Iterator[signature.DerivedType]:
    declared = (*op.parameters, *op.results)
    elements = [one.array.element for one in declared if isinstance(one, ir.ArrayParameter)]
    elements += [one.element for one in declared if isinstance(one, ir.ScalarParameter)]
    for type_ in dict.fromkeys(elements):
        if isinstance(type_, ir.Derived):
            (parameter,) = types.parameters_of(type_)
            resolved = (types.resolve(type_, instance).name for instance in types.instances(type_))
            yield signature.DerivedType(format_type(type_), parameter.name, tuple(resolved))


def _axes(parameter: ir.ArrayParameter) -> tuple[str, ...]:
    pairs = zip(parameter.groups, parameter.array.shape, strict=True)
    return tuple(f"*{group}" if group else format_expr(extent) for group, extent in pairs)


def _argument(parameter: ir.Parameter, line: int) -> signature.Argument:
    name = parameter.name
    match parameter:
        case ir.ArrayParameter(array=array, mutable=mutable, optional=optional):
            return signature.ArrayArgument(name, line, format_type(array.element), _axes(parameter), mutable, optional)
        case ir.ScalarParameter(element=element, role=role, optional=optional):
            return signature.ScalarArgument(name, line, format_type(element), role, optional)
        case ir.RankParameter():
            return signature.RankArgument(name, line, parameter.group)
        case ir.ChoiceParameter():
            return signature.ChoiceArgument(name, line, parameter.options)


def site_entry(op: ir.Op, check: ir.Check, bound_names: Iterable[str], line: int) -> signature.Site:
    arguments: list[str | None] = [parameter.name for parameter in op.parameters]
    blames = check.kind not in ir.OBLIGATIONS and check.subject in arguments
    return signature.Site(
        check.kind,
        line,
        check.span.text,
        subject=check.subject and ir.spelled(check.subject),
        axis=check.axis,
        argument=arguments.index(check.subject) if blames else None,
        message=check.message,
        variables=tuple(ir.spelled(variable.name) for variable in check.position),
        mentions=tuple(name for name in bound_names if name in {size.variable.name for size in op.sizes}),
    )


def parameter_text(parameter: ir.Parameter, runtime: str) -> str:
    match parameter:
        case ir.ArrayParameter():
            annotation = "Array" if parameter.mutable else "ArrayLike"
        case ir.ScalarParameter():
            annotation = "Scalar" if types.kinds(parameter.element) & {"float", "bool"} else "Integer"
        case ir.RankParameter():
            annotation = "Integer"
        case ir.ChoiceParameter():
            annotation = f"Literal[{', '.join(map(literal, parameter.options))}]"
    declaration = f"{parameter.name}: {runtime}.{annotation}"
    if getattr(parameter, "optional", False):
        return f"{declaration} | None = None"
    default = getattr(parameter, "default", None)
    return declaration if default is None else f"{declaration} = {literal(default)}"


def documentation(op: ir.Op) -> str:
    lines = [op.doc or f"The op {op.name}.", "", f"Declared at {op.span.source.name}:{op.span.line}:", ""]
    last = max(span.line for span in (op.span, *(parameter.span for parameter in (*op.parameters, *op.results))))
    source = op.span.source.text.split("\n")
    header = source[op.span.line - 1 : last] + [line for line in source[last : last + 1] if line.lstrip()[:1] == ")"]
    return "\n".join([*lines, *(f"    {line.expandtabs(4)}".rstrip() for line in header)])
