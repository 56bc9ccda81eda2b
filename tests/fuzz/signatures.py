"""A generated op's signature. It grows as the body asks for arrays, and says how to make inputs for it.

An extent is text that reads the same in a spec and in Python, such as `N` or `N * D`.
"""

import re
from dataclasses import dataclass, field

from kgen import ir
from kgen.ir.types import CLASSES

SIZES = ("N", "M", "D")
STATIC_SIZE = "S"


@dataclass(eq=False)
class Variable:
    """An array, or with no axes a scalar."""

    name: str
    element: ir.Type
    shape: tuple[str, ...] = ()
    writable: bool = False
    depth: int = 0
    """How many parallel loops surround its declaration."""
    team: tuple[str, ...] | None = None
    """For a private array, the extents of the `threads` loops that may use it."""
    optional: bool = False
    indexes: str | None = None
    """The extent that its values are meant to lie in."""
    order: str | None = None
    """`sorted`, `unique` or `partitions`."""
    padded: bool = False
    stated: tuple[str, str] | None = None
    """The range that the signature states, which may differ from `0..indexes`. Without it, nothing is stated."""
    default: str | None = None

    def declaration(self, groups, is_argument):
        axes = ", ".join(f"*{axis}" if axis in groups else axis for axis in self.shape)
        words = ["mut"] if self.writable and is_argument else []
        if self.order in ("sorted", "unique") and (self.stated or not self.indexes):
            words.append(self.order)
        words.append(self.element.name + (f"[{axes}]" if axes else ""))
        if self.stated:
            words += ["partitions" if self.order == "partitions" else "in", "..".join(self.stated)]
            words += ["or -1"] * self.padded
        if self.optional or self.default:
            words += ["=", self.default or "none"]
        return f"{self.name}: {' '.join(words)}"


@dataclass
class Signature:
    arguments: list[Variable] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    choices: dict[str, tuple[str, ...]] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    """The sizes that stand for any number of axes. Of two, the caller gives the first one's rank."""
    passed_sizes: list[str] = field(default_factory=list)
    """The sizes that no array determines."""

    def type_parameters(self):
        elements = (variable.element for variable in self.arguments + self.results)
        return list(dict.fromkeys(element for element in elements if isinstance(element, ir.TypeParameter)))

    def determines(self, size):
        return any({size, f"{size} + 1"} & set(array.shape) for array in self.arguments if not array.optional)

    def may_be_group(self, size):
        def allows(array):
            axes = [axis for axis in array.shape if size in words_in(axis)]
            return not axes or (axes == [size] and array.order not in ("sorted", "partitions") and not array.optional)

        return self.determines(size) and all(map(allows, self.arguments + self.results))

    def lines(self, name, body):
        """The op's header, with one argument or result to a line, which makes it easy to shrink."""
        arguments = [argument.declaration(self.groups, True) for argument in self.arguments]
        results = [result.declaration(self.groups, False) for result in self.results]
        used = words_in(" ".join([*arguments, *results, *body]))
        self.passed_sizes = [size for size in (*SIZES, STATIC_SIZE) if size in used and not self.determines(size)]
        arguments += [f"{size}: {'static' if size == STATIC_SIZE else 'size'}" for size in self.passed_sizes]
        arguments += [f"split: rank({group})" for group in self.groups[:-1]]
        arguments += [f"{choice}: {' | '.join(map(quoted, options))}" for choice, options in self.choices.items()]
        generics = [f"{parameter.name}: {_class_of(parameter)}" for parameter in self.type_parameters()]
        generics += [f"{STATIC_SIZE}: static"] * self.determines(STATIC_SIZE)
        arguments.sort(key=lambda argument: " = " in argument)
        return [
            f"op {name}{'[' + ', '.join(generics) + ']' if generics else ''}(",
            *(f"    {argument}," for argument in arguments),
            *([") -> (", *(f"    {result}," for result in results)] if results else []),
            "):",
        ]


def words_in(text):
    return set(re.findall(r"[^\W\d]\w*", text))


def are_known_at_call(*extents):
    """Whether no size that depends on data is among them, so that any array may have them."""
    return words_in(" ".join(extents)) <= {*SIZES, STATIC_SIZE}


def quoted(option):
    return f'"{option}"'


def _class_of(parameter):
    named = (name for name, members in CLASSES.items() if members == parameter.choices)
    return next(named, " | ".join(choice.name for choice in parameter.choices))
