"""A spec as it was written. Nodes compare by identity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from kgen.diagnostics import Span

LoopKind = Literal["for", "parallel", "blocks", "threads"]


@dataclass(frozen=True, eq=False)
class Node:
    span: Span


@dataclass(frozen=True, eq=False)
class Expression(Node):
    pass


@dataclass(frozen=True, eq=False)
class Name(Expression):
    text: str


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    value: bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(frozen=True, eq=False)
class Run(Expression):
    """Operands with an operator between each two, all of one precedence."""

    operands: tuple[Expression, ...]
    operators: tuple[str, ...]


class Arithmetic(Run):
    pass


class Comparison(Run):
    pass


class Logic(Run):
    pass


@dataclass(frozen=True, eq=False)
class IsNone(Expression):
    operand: Expression
    negated: bool


@dataclass(frozen=True, eq=False)
class IsType(Expression):
    """`T is float`, or `T is not f16 | bf16`."""

    operand: Expression
    options: tuple[Expression, ...]
    negated: bool


@dataclass(frozen=True, eq=False)
class Conditional(Expression):
    then: Expression
    condition: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False)
class Subscript(Expression):
    base: Expression
    indices: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Group(Expression):
    """`*D`, in a shape."""

    name: Name


@dataclass(frozen=True, eq=False)
class Padded(Expression):
    load: Subscript
    default: Expression


@dataclass(frozen=True, eq=False)
class Attribute(Expression):
    base: Expression
    name: Name


@dataclass(frozen=True, eq=False)
class Keyword(Node):
    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: Expression
    arguments: tuple[Expression, ...]
    keywords: tuple[Keyword, ...]


@dataclass(frozen=True, eq=False)
class Binding(Node):
    """`name in start..stop step s`."""

    name: Name
    start: Expression
    stop: Expression
    step: Expression | None


@dataclass(frozen=True, eq=False)
class Generator(Expression):
    """`term for ... if ...`. Each clause is a variable's range or a filter."""

    term: Expression
    clauses: tuple[Binding | Expression, ...]


@dataclass(frozen=True, eq=False)
class Several(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Statement(Node):
    """The span of a statement with a body is its first line."""


Block = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    targets: tuple[Name | Subscript, ...]
    value: Expression


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    target: Name
    type: Expression
    value: Expression


@dataclass(frozen=True, eq=False)
class Update(Statement):
    """`target operator= value`."""

    target: Name | Subscript
    operator: str
    value: Expression


@dataclass(frozen=True, eq=False)
class Require(Statement):
    condition: Expression
    message: Expression | None


@dataclass(frozen=True, eq=False)
class Return(Statement):
    value: Expression | None


@dataclass(frozen=True, eq=False)
class Jump(Statement):
    """`break`, `continue` or `pass`."""

    word: str


@dataclass(frozen=True, eq=False)
class Evaluate(Statement):
    value: Expression


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    kind: LoopKind
    bindings: tuple[Binding, ...]
    body: Block


@dataclass(frozen=True, eq=False)
class While(Statement):
    condition: Expression
    body: Block


@dataclass(frozen=True, eq=False)
class Branch(Node):
    condition: Expression
    body: Block


@dataclass(frozen=True, eq=False)
class If(Statement):
    branches: tuple[Branch, ...]
    otherwise: Block


@dataclass(frozen=True, eq=False)
class Range(Node):
    low: Expression | None
    high: Expression | None


@dataclass(frozen=True, eq=False)
class Annotation(Node):
    """`qualifiers type partitions a..b in c..d or padding`."""

    type: Expression
    qualifiers: tuple[Name, ...] = ()
    partitions: Range | None = None
    within: Range | None = None
    padding: Expression | None = None


@dataclass(frozen=True, eq=False)
class Parameter(Node):
    name: Name
    annotation: Annotation | None
    default: Expression | None


@dataclass(frozen=True, eq=False)
class Function(Node):
    name: Name
    generics: tuple[Parameter, ...]
    parameters: tuple[Parameter, ...]
    doc: str | None
    body: Block


@dataclass(frozen=True, eq=False)
class Decorator(Node):
    name: Name
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Op(Function):
    results: tuple[Parameter, ...]
    decorators: tuple[Decorator, ...]


@dataclass(frozen=True, eq=False)
class Helper(Function):
    returns: Expression | None


@dataclass(frozen=True, eq=False)
class Const(Node):
    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Import(Node):
    module: tuple[Name, ...]
    names: tuple[tuple[Name, Name], ...]
    """Each as the other file spells it, and as this one does."""


@dataclass(frozen=True, eq=False)
class File:
    items: tuple[Op | Helper | Const | Import, ...]


def walk(*nodes: Node) -> Iterator[Node]:
    """Every node, in the order of the source."""
    pending: list[object] = [nodes]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            yield item
            pending.extend(reversed(vars(item).values()))
        elif isinstance(item, tuple):
            pending.extend(reversed(item))


def through(first: Span, last: Span) -> Span:
    """From the start of `first` to the end of `last`, or just `first` if they are on different lines."""
    return replace(first, end_column=last.end_column) if first.line == last.line else first
