"""Scalar types.

An op is checked, proved and printed once for all values of its type parameters, so a type is a term:
`resolve` gives its element type in one instance, and `possible` in any.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

Kind = Literal["bool", "signed", "unsigned", "float"]
Rule = Literal["wide", "total", "floating", "held", "exact", "extended", "common"]


@dataclass(frozen=True)
class Element:
    name: str
    kind: Kind
    bits: int

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def bounds(self) -> tuple[int, int]:
        """The values of an integer type, the upper end excluded."""
        lowest = -(1 << self.bits - 1) if self.kind == "signed" else 0
        return lowest, lowest + (1 << self.bits)


@dataclass(frozen=True)
class TypeParameter:
    name: str
    choices: tuple[Element, ...]


@dataclass(frozen=True)
class Derived:
    """A type that follows from others by one of the rules in `_apply`. Make it with `derive`."""

    rule: Rule
    operands: tuple[Type, ...]


Type = Element | TypeParameter | Derived

BOOL = Element("bool", "bool", 8)
I8, I16, I32, I64 = (Element(f"i{bits}", "signed", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Element(f"u{bits}", "unsigned", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Element(f"f{bits}", "float", bits) for bits in (16, 32, 64))
BF16 = Element("bf16", "float", 16)
I128 = Element("i128", "signed", 128)
"""For totals alone: no spec can name it."""

INTEGERS = (I8, I16, I32, I64, U8, U16, U32, U64)
FLOATS = (F16, BF16, F32, F64)
HALVES = (F16, BF16)
SIGNED = (I8, I16, I32, I64)
ELEMENTS = {element.name: element for element in (BOOL, *INTEGERS, *FLOATS)}
CLASSES = {
    "any": (BOOL, *INTEGERS, *FLOATS),
    "number": (*INTEGERS, *FLOATS),
    "float": FLOATS,
    "int": INTEGERS,
    "index": (I32, I64),
}


def _apply(rule: Rule, first: Element, second: Element | None = None) -> Element:
    held = F32 if first in (F16, BF16) else first
    match rule:
        case "held":  # what an array holds while it is accumulated into
            return held
        case "exact":  # what holds any signed total
            return I128 if first.kind == "signed" else held
        case "extended":  # what holds a long float sum
            return F64 if first.kind == "float" else first
        case "wide":  # what it computes in
            return I64 if first in SIGNED else held
        case "total":  # what `sum` and `prod` give
            return held if first.kind == "float" else U64 if first.kind == "unsigned" else I64
        case "floating":  # what `/` and `sqrt` give, and a float literal beside it
            return held if first.kind == "float" else F64
        case "common":  # what two operands meet in; the checker refuses u64 beside a signed type
            assert second is not None
            pair = [_apply("wide", first), _apply("wide", second)]
            for kind in ("float", "signed", "unsigned"):
                if of_kind := [element for element in pair if element.kind == kind]:
                    return max(of_kind, key=lambda element: element.bits)
            return BOOL


def resolve(type_: Type, instance: Mapping[str, Element]) -> Element:
    match type_:
        case Element():
            return type_
        case TypeParameter():
            return instance[type_.name]
        case Derived():
            return _apply(type_.rule, *(resolve(operand, instance) for operand in type_.operands))


def parameters_of(*types: Type) -> tuple[TypeParameter, ...]:
    found: list[TypeParameter] = []
    for type_ in types:
        if isinstance(type_, TypeParameter):
            found.append(type_)
        elif isinstance(type_, Derived):
            found.extend(parameters_of(*type_.operands))
    return tuple(dict.fromkeys(found))


def instances(*types: Type) -> Iterator[dict[str, Element]]:
    """Every assignment of the type parameters that `types` mention."""
    parameters = parameters_of(*types)
    for elements in itertools.product(*(parameter.choices for parameter in parameters)):
        yield {parameter.name: element for parameter, element in zip(parameters, elements, strict=True)}


@cache
def possible(type_: Type) -> frozenset[Element]:
    return frozenset(resolve(type_, instance) for instance in instances(type_))


def kinds(type_: Type) -> frozenset[Kind]:
    return frozenset(element.kind for element in possible(type_))


@cache
def same(first: Type, second: Type) -> bool:
    return first == second or all(resolve(first, one) == resolve(second, one) for one in instances(first, second))


@cache
def derive(rule: Rule, *operands: Type) -> Type:
    """`rule` applied to `operands`, as the simplest term that is the same in every instance."""
    derived = Derived(rule, operands)
    if len(possible(derived)) == 1:
        return next(iter(possible(derived)))
    parameters = parameters_of(derived)
    simpler: list[Type] = [*parameters, *(Derived("wide", (parameter,)) for parameter in parameters), *operands]
    return next((candidate for candidate in simpler if same(candidate, derived)), derived)


def wide(type_: Type) -> Type:
    return derive("wide", type_)
