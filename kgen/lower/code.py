"""Code that is ready to print. Kernels print as C++; a host program prints as C++ or as Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from kgen import ir


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Literal:
    """Without a type, an integer takes that of its surroundings."""

    value: bool | int | float | str | None
    type: ir.Element | None = None
    label: str | None = field(default=None, compare=False)
    """What a bool means as an argument."""


@dataclass(frozen=True)
class Call:
    """`function` may be a member, as in `call.read`, or a helper, as in `kg::min`. Python takes `types` first."""

    function: str
    arguments: tuple[Expr, ...] = ()
    types: tuple[ir.Type | Expr, ...] = ()


@dataclass(frozen=True)
class Infix:
    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Prefix:
    operator: str
    operand: Expr


@dataclass(frozen=True)
class Conditional:
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True)
class Convert:
    type: ir.Type
    operand: Expr


@dataclass(frozen=True)
class Braces:
    """A struct in C++, and a tuple in Python."""

    items: tuple[Expr, ...]
    type: str = ""


@dataclass(frozen=True)
class Lambda:
    parameter: str
    body: Expr


Expr = Name | Literal | Call | Infix | Prefix | Conditional | Convert | Braces | Lambda


@dataclass(frozen=True)
class Let:
    """Without a type, the variable takes the value's."""

    name: str
    value: Expr
    type: ir.Type | None = None
    changes: bool = False


@dataclass(frozen=True)
class Set:
    target: Expr
    value: Expr
    operator: str = "="


@dataclass(frozen=True)
class Do:
    call: Expr


@dataclass(frozen=True)
class If:
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Guard:
    fails: Expr
    then: Block
    comment: str


@dataclass(frozen=True)
class For:
    """`advance` replaces the addition of `step`, where that could overflow."""

    variable: str
    start: Expr
    stop: Expr
    body: Block
    step: Expr | None = None
    advance: Expr | None = None
    directive: str | None = None


@dataclass(frozen=True)
class While:
    condition: Expr
    body: Block
    always_ends: bool = False


@dataclass(frozen=True)
class Scope:
    body: Block


@dataclass(frozen=True)
class Closure:
    """A local function, in C++. Each parameter is spelled with its type."""

    name: str
    parameters: tuple[str, ...]
    body: Block
    is_forced_inline: bool = False


@dataclass(frozen=True)
class Jump:
    """`break`, `continue`, `return`, or `goto` and a label."""

    text: str


@dataclass(frozen=True)
class Label:
    name: str


Statement = Let | Set | Do | If | Guard | For | While | Scope | Closure | Jump | Label
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Field:
    """A kernel's argument: a buffer of `element`s, or else a value of the type `plain`."""

    name: str
    plain: str = "i64"
    element: ir.Type | None = None
    rank: int = 0
    is_const: bool = False


@dataclass(frozen=True)
class Function:
    name: str
    comment: str
    fields: tuple[Field, ...]
    body: Block
    launch_bounds: tuple[Expr, ...] = (Name("kg::block_limit"), Literal(1))
    """On a GPU: the most threads of a block, and how many blocks must fit a multiprocessor's registers."""


def call(function: str, *arguments: Expr | int, types: tuple[ir.Type | Expr, ...] = ()) -> Call:
    return Call(function, tuple(Literal(a) if isinstance(a, int) else a for a in arguments), types)


def _blocks_of(statement: Statement) -> dict[str, Block]:
    return {name: getattr(statement, name) for name in ("body", "then", "otherwise") if hasattr(statement, name)}


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in _blocks_of(statement).values():
            yield from walk(inner)


def rewrite(block: Block, change: Callable[[Statement], Statement]) -> Block:
    """From the inside out."""
    return tuple(
        change(replace(statement, **{name: rewrite(inner, change) for name, inner in _blocks_of(statement).items()}))  # type: ignore[arg-type]
        for statement in block
    )


def bare(expr: Expr) -> Expr:
    """For places where an i64 literal needs no type."""
    return Literal(expr.value) if isinstance(expr, Literal) and expr.type == ir.I64 else expr


def flag(label: str, value: Expr | bool) -> Expr:
    """A bool argument, which says what it means if it is constant. For Python, runtime/support.py has the labels."""
    given = Literal(value) if isinstance(value, bool) else value
    return replace(given, label=label) if isinstance(given, Literal) else given


def negated(condition: Expr) -> Expr:
    return condition.operand if isinstance(condition, Prefix) and condition.operator == "!" else Prefix("!", condition)
