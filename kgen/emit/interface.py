"""The Python face of an op: its function's signature, and the tables that kgen/runtime/signature.py defines."""

from __future__ import annotations

from kgen import ir
from kgen.diagnostics import Span
from kgen.emit.templates import literal
from kgen.ir import types
from kgen.ir.printer import format_expr
from kgen.lower import Lowered
from kgen.lower.context import Site


def _entry(kind: str, *values: object, **named: object) -> str:
    """`named` values are left out where they are the default."""
    given = (
        f"{name}={literal(value)}"
        for name, value in named.items()
        if value is not None and value is not False and value != ()
    )
    return f"{kind}({', '.join((*map(literal, values), *given))})"


def _element_name(type_: ir.Type) -> str:
    assert not isinstance(type_, ir.Derived)
    return type_.name


def _axes(parameter: ir.ArrayParameter) -> tuple[str, ...]:
    pairs = zip(parameter.groups, parameter.array.shape, strict=True)
    return tuple(f"*{group}" if group else format_expr(extent) for group, extent in pairs)


class Interface:
    def __init__(self, lowered: Lowered, runtime: str) -> None:
        self.lowered, self.op, self.runtime = lowered, lowered.op, runtime
        self.lines: dict[tuple[str, int, str], int] = {}
        self.arguments = [self.argument(parameter) for parameter in self.op.parameters]
        self.sites = [self.site(site) for site in lowered.sites]

    def line(self, span: Span) -> int:
        return self.lines.setdefault((span.source.name, span.line, span.line_text.rstrip()), len(self.lines))

    def argument(self, parameter: ir.Parameter) -> str:
        common = parameter.name, self.line(parameter.span)
        match parameter:
            case ir.ArrayParameter():
                element = _element_name(parameter.array.element)
                return _entry(
                    "ArrayArgument",
                    *common,
                    element,
                    _axes(parameter),
                    mutable=parameter.mutable,
                    optional=parameter.optional,
                )
            case ir.ScalarParameter():
                return _entry(
                    "ScalarArgument",
                    *common,
                    _element_name(parameter.element),
                    parameter.role,
                    optional=parameter.optional,
                )
            case ir.RankParameter():
                return _entry("RankArgument", *common, parameter.group)
            case ir.ChoiceParameter():
                return _entry("ChoiceArgument", *common, parameter.options)

    def site(self, site: Site) -> str:
        check, arguments = site.check, [parameter.name for parameter in self.op.parameters]
        blames = check.kind not in ir.OBLIGATIONS and check.subject in arguments
        return _entry(
            "Site",
            check.kind,
            self.line(check.span),
            check.span.text,
            subject=check.subject and ir.spelled(check.subject),
            axis=check.axis,
            argument=arguments.index(check.subject or "") if blames else None,
            message=check.message,
            variables=tuple(ir.spelled(variable.name) for variable in check.position),
            mentions=tuple(name for name in site.bound_names if name in {size.variable.name for size in self.op.sizes}),
        )

    @property
    def tables(self) -> dict[str, list[str]]:
        op = self.op
        return {
            "types": [
                _entry("TypeParameter", p.name, tuple(choice.name for choice in p.choices)) for p in op.type_parameters
            ],
            "arguments": self.arguments,
            "sizes": [_entry("Size", s.variable.name, s.argument, s.axis, static=s.static) for s in op.sizes],
            "results": [_entry("Result", r.name, _element_name(r.array.element), _axes(r)) for r in op.results],
            "sites": self.sites,
            "lines": [_entry("Line", *line) for line in self.lines],
        }

    def parameter(self, parameter: ir.Parameter) -> str:
        match parameter:
            case ir.ArrayParameter():
                annotation = f"{self.runtime}.{'Array' if parameter.mutable else 'ArrayLike'}"
            case ir.ScalarParameter():
                kinds = types.kinds(parameter.element)
                annotation = f"{self.runtime}.{'Scalar' if kinds & {'float', 'bool'} else 'Integer'}"
            case ir.RankParameter():
                annotation = f"{self.runtime}.Integer"
            case ir.ChoiceParameter():
                annotation = f"{self.runtime}.Literal[{', '.join(map(literal, parameter.options))}]"
        if getattr(parameter, "optional", False):
            return f"{parameter.name}: {annotation} | None = None"
        default = getattr(parameter, "default", None)
        return f"{parameter.name}: {annotation}" + ("" if default is None else f" = {literal(default)}")

    @property
    def documentation(self) -> str:
        op = self.op
        lines = [op.doc or f"The op {op.name}.", "", f"Declared at {op.span.source.name}:{op.span.line}:", ""]
        last = max(parameter.span.line for parameter in (op, *op.parameters, *op.results))
        header = op.span.source.text.split("\n")[op.span.line - 1 : last]
        return "\n".join([*lines, *(f"    {line.expandtabs(4)}".rstrip() for line in header)])
