"""An op: its signature, its body, and what the prover found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kgen.diagnostics import Span
from kgen.ir.expressions import Array, Check, Expr, Var
from kgen.ir.statements import Block
from kgen.ir.types import Type, TypeParameter


@dataclass(frozen=True)
class ArrayParameter:
    """An array argument or a result. `groups` names, for each axis, the group that it stands for, if any."""

    array: Array
    groups: tuple[str | None, ...]
    span: Span
    mutable: bool = False
    optional: bool = False
    """The body touches an optional array, or verifies it, only where `Present` holds."""

    @property
    def name(self) -> str:
        return self.array.name


@dataclass(frozen=True)
class ScalarParameter:
    """The argument converts to `element`, and the body sees `variable`, of type `wide(element)`.

    A `size` is an i64 in `0..=SIZE_LIMIT`; a `static` is a size that is constant in an instance.
    """

    variable: Var
    element: Type
    span: Span
    role: Literal["value", "size", "static"] = "value"
    default: bool | int | float | None = None
    optional: bool = False

    @property
    def name(self) -> str:
        return self.variable.name


@dataclass(frozen=True)
class RankParameter:
    """Says how many axes a group has. The body doesn't see it."""

    name: str
    group: str
    span: Span
    default: int | None = None


@dataclass(frozen=True)
class ChoiceParameter:
    name: str
    options: tuple[str, ...]
    span: Span
    default: str | None = None


Parameter = ArrayParameter | ScalarParameter | RankParameter | ChoiceParameter


@dataclass(frozen=True)
class Size:
    """A size, or a group's size, that axis `axis` of `argument` determines.

    `value` is an exact expression over `Extent`s, scalar arguments and earlier sizes; an absent array's extents are 0.
    A call is refused unless each size is in `0..=SIZE_LIMIT` and each array passed has just its declared shape.
    """

    variable: Var
    value: Expr
    argument: str
    axis: int
    static: bool = False


@dataclass(frozen=True)
class Verdict:
    """Where a check is made, in every instance.

    `test` is for `host`: an exact expression over the signature's sizes and scalars, such that the check never
    fails if it holds, and the call raises if it doesn't. An exact expression has i64 and bool nodes without checks:
    `Const`, `Var`, `Chosen`, `Present`, `Compare`, `Logic`, `Select`, `not`, and `- abs + * // % cdiv min max`.
    Its integers are unbounded, and its divisions by zero give 0.
    """

    place: Literal["proved", "host", "kernel"]
    test: Expr | None = None


@dataclass(frozen=True)
class Findings:
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)
    """By the check's number."""
    uncontended: frozenset[tuple[str, str]] = frozenset()
    """(a parallel loop's variable, an array that it accumulates into): no two iterations reach one element."""
    apart: frozenset[tuple[str, str]] = frozenset()
    """(a `for` loop's variable, an array that it writes): no iteration reaches an element that another changes."""
    claimed: frozenset[int] = frozenset()
    """The numbers of the checks that a frozen argument can settle: see kgen/analysis/claims.py."""
    stored_apart: frozenset[tuple[str, str]] = frozenset()
    """(a parallel loop's variable, an array that it only stores to): no two iterations reach one element."""

    def verdict(self, check: Check) -> Verdict:
        return self.verdicts.get(check.number, Verdict("kernel"))


@dataclass(frozen=True)
class Op:
    name: str
    doc: str | None
    type_parameters: tuple[TypeParameter, ...]
    parameters: tuple[Parameter, ...]
    sizes: tuple[Size, ...]
    results: tuple[ArrayParameter, ...]
    body: Block
    span: Span
    must_prove: bool = False
    block_size: int | None = None
    """How many threads a block of its GPU kernels has, if the author says."""
    findings: Findings = field(default_factory=Findings)
    written: Block | None = field(default=None, compare=False, repr=False)
    """The body as the checker gave it, once passes have changed `body`. The findings hold for both."""

    def as_written(self) -> Op:
        """For the interpreter as an oracle, which must not share a mistake of the passes."""
        return self if self.written is None else replace(self, body=self.written, written=None)
