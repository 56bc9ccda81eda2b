"""What the kernels and host programs of one op have in common: names, instance settings and the table of guards."""

from __future__ import annotations

from dataclasses import dataclass

from kgen import ir
from kgen.analysis.claims import claims_of
from kgen.lower import code
from kgen.lower.names import Names

DENSE = code.Name("kg::dense")


@dataclass(frozen=True)
class Setting:
    """A constant of an instance, which the runtime picks: see templates/kgen/arrays.h."""

    name: str
    index: int
    equals: int | None = None
    """If given, the constant is whether the setting has this value."""
    claim: int | None = None
    """If given, the constant is whether a frozen argument settles the claim of this number."""


@dataclass(frozen=True)
class Site:
    """A guard. `bound_names` are the variables that its bounds mention."""

    check: ir.Check
    bound_names: tuple[str, ...]


class Context:
    def __init__(self, op: ir.Op) -> None:
        self.op = op
        self.names = Names()
        self.sites: dict[Site, int] = {}
        self.type_names = {parameter.name: self.names[f"{parameter.name}#type"] for parameter in op.type_parameters}
        for name in (*(p.name for p in (*op.parameters, *op.results)), *(size.variable.name for size in op.sizes)):
            self.names[name]
        self.settings: dict[tuple[str, str], Setting] = {}
        for index, parameter in enumerate(op.parameters, start=1):
            match parameter:
                case ir.ArrayParameter():
                    self._add(parameter.name, "layout", index)
                case ir.ScalarParameter(role="static"):
                    self._add(parameter.name, "fixed", index)
                case ir.ChoiceParameter():
                    for number, option in enumerate(parameter.options):
                        self._add(parameter.name, f"is {option}", index, number)
            if isinstance(parameter, ir.ArrayParameter | ir.ScalarParameter) and parameter.optional:
                self._add(parameter.name, "is absent", index, 0)
        for index, size in enumerate(op.sizes, start=1 + len(op.parameters)):
            self._add(size.variable.name, "fixed", index)
        for number, claim in enumerate(claims_of(op)):
            name = self.names.fresh(f"{claim.subject.name} {claim.check.kind} is settled")
            self.settings[str(claim.check.number), "is settled"] = Setting(name, 0, claim=number)
        self.scalar_parameters = {p.variable: p for p in op.parameters if isinstance(p, ir.ScalarParameter)}

    def _add(self, name: str, aspect: str, index: int, equals: int | None = None) -> None:
        self.settings[name, aspect] = Setting(self.names.fresh(f"{name} {aspect}"), index, equals)

    def setting(self, name: str, aspect: str) -> code.Name | None:
        setting = self.settings.get((name, aspect))
        return code.Name(setting.name) if setting else None

    def layout(self, array: ir.Array) -> code.Name:
        """An array that is held apart from an argument is passed with its strides, like the argument."""
        if array.space != "argument":
            return DENSE
        return self.setting(array.name.partition("@")[0], "layout") or DENSE

    def fixed_extent(self, start: ir.Expr, stop: ir.Expr) -> code.Expr | None:
        """A constant expression for the length of a range, which is -1 in instances that don't fix it."""
        match start, stop:
            case ir.Const(value=first), ir.Const(value=last):
                return code.Literal(max(last - first, 0))
            case ir.Const(value=0), ir.Var(name=name):
                return self.setting(name, "fixed")
        return None

    def site(self, check: ir.Check, mentions: tuple[str, ...] = ()) -> int:
        return self.sites.setdefault(Site(check, mentions), len(self.sites))
