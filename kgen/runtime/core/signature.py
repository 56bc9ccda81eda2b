"""What a generated module tells the runtime about its op. A `line` is an index into `Signature.lines`."""

from __future__ import annotations

from typing import NamedTuple


class Line(NamedTuple):
    file: str
    number: int
    text: str


class TypeParameter(NamedTuple):
    name: str
    choices: tuple[str, ...]


class DerivedType(NamedTuple):
    """A type such as `wide(T)`, with its element for each of the parameter's choices."""

    name: str
    parameter: str
    elements: tuple[str, ...]


class ArrayArgument(NamedTuple):
    """`element` names an element type, a type parameter or a derived type. An axis is its size, or `*group`."""

    name: str
    line: int
    element: str
    axes: tuple[str, ...]
    mutable: bool = False
    optional: bool = False


class ScalarArgument(NamedTuple):
    name: str
    line: int
    element: str
    role: str
    optional: bool = False


class RankArgument(NamedTuple):
    name: str
    line: int
    group: str


class ChoiceArgument(NamedTuple):
    name: str
    line: int
    options: tuple[str, ...]


Argument = ArrayArgument | ScalarArgument | RankArgument | ChoiceArgument


class Size(NamedTuple):
    name: str
    argument: str
    axis: int
    static: bool = False


class Result(NamedTuple):
    name: str
    element: str
    axes: tuple[str, ...]


class Site(NamedTuple):
    """A guard. `argument` is the index of the argument that it blames, and `mentions` the sizes in its bounds."""

    kind: str
    line: int
    text: str
    subject: str | None = None
    axis: int | None = None
    argument: int | None = None
    message: str | None = None
    variables: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()


class Signature(NamedTuple):
    name: str
    types: tuple[TypeParameter, ...] = ()
    arguments: tuple[Argument, ...] = ()
    sizes: tuple[Size, ...] = ()
    results: tuple[Result, ...] = ()
    sites: tuple[Site, ...] = ()
    lines: tuple[Line, ...] = ()
    derived: tuple[DerivedType, ...] = ()

    def index_of(self, argument: str) -> int:
        return [one.name for one in self.arguments].index(argument)

    def arrays(self) -> list[tuple[int, ArrayArgument]]:
        return [(index, one) for index, one in enumerate(self.arguments) if isinstance(one, ArrayArgument)]
