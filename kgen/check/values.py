"""What expressions and names mean while checking. Only numbers and arrays reach the IR."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir.printer import format_type
from kgen.syntax import tree


@dataclass(frozen=True)
class Literal:
    """A number that has no type until it meets one."""

    value: int | float


@dataclass(frozen=True)
class EitherLiteral:
    """`1 if c else 0`, which takes a type as a literal does."""

    condition: ir.Expr
    then: Untyped
    otherwise: Untyped


Untyped = Literal | EitherLiteral
Number = ir.Expr | Untyped


@dataclass(frozen=True)
class View:
    """An array as some code sees it. In a called op, a group is one axis that stands for several of the array's."""

    array: ir.Array
    shape: tuple[ir.Expr, ...]
    axes: tuple[tuple[int, ...], ...]
    """For each axis seen, those of `array`."""
    writable: bool

    @staticmethod
    def of(array: ir.Array, writable: bool = True) -> View:
        return View(array, array.shape, tuple((axis,) for axis in range(len(array.shape))), writable)

    @property
    def name(self) -> str:
        return ir.spelled(self.array.name)


@dataclass(frozen=True)
class Maybe:
    """An optional argument."""

    value: View | ir.Var
    argument: str


@dataclass(frozen=True)
class Absent:
    """`none`."""


@dataclass(frozen=True)
class Rank:
    """A `rank(...)` argument, whose value the body doesn't see."""


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Choice:
    """A choice argument, or what a called op was given for one."""

    options: tuple[str, ...]
    conditions: dict[str, ir.Expr]
    """When it is each option. It is never one that is left out."""


@dataclass(frozen=True)
class Values:
    """A shape, or what a call gives when it gives none or several."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True, eq=False)
class Definition:
    """An op or a def, with the names of its file."""

    node: tree.Op | tree.Helper
    names: Scope = field(repr=False)


Value = Number | View | Maybe | Absent | Rank | Text | Choice | Values | Builtin | Definition | ir.Type


@dataclass
class Variable:
    """A local scalar. `level` is the number of loops around its declaration."""

    variable: ir.Var
    level: int
    literal: Literal | None = None
    """Its first value, if that was one."""
    used: bool = False


@dataclass(frozen=True)
class Fixed:
    """A name that can't be assigned to. `role` completes "it is ..."."""

    value: Value
    role: str


@dataclass(frozen=True)
class Waiting:
    """A result, or a result's size, until the body has assigned `sizes`."""

    sizes: tuple[str, ...]


@dataclass(frozen=True)
class Ahead:
    """A name of the signature that has no meaning yet where it is used."""


@dataclass(frozen=True)
class Broken:
    """A name whose definition has a mistake."""


Binding = Variable | Fixed | Waiting | Ahead | Broken
Scope = dict[str, Binding]


@dataclass(frozen=True)
class Argument:
    value: Value
    span: Span


def leaves(number: Untyped) -> Iterator[int | float]:
    if isinstance(number, Literal):
        yield number.value
    else:
        yield from leaves(number.then)
        yield from leaves(number.otherwise)


def describe(value: Value) -> str:
    match value:
        case Maybe():
            return describe(value.value)
        case View():
            return "an array"
        case Absent():
            return "`none`"
        case Rank():
            return "a rank"
        case Text():
            return "a string"
        case Choice():
            return "a choice"
        case Values():
            return f"a tuple of {len(value.items)}" if value.items else "a call that returns nothing"
        case Definition(node=tree.Op()):
            return "an op"
        case Builtin() | Definition():
            return "a function"
        case Literal() | EitherLiteral():
            return "a number"
        case ir.Element() | ir.TypeParameter() | ir.Derived():
            return "a type"
    return f"a value of type {format_type(value.type)}"
