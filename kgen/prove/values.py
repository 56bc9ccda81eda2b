"""Values of every type as integers, for all instances at once.

An integer is itself and a bool is 0 or 1. A float is an opaque code, negative just when the float is below zero.
Each type parameter is a symbol that says which element type it stands for, so a rule is written for element types
alone, and `by_instance` joins its results.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from kgen.ir import I64, Element, Type, TypeParameter
from kgen.ir.types import instances, kinds, parameters_of, resolve
from kgen.prove.terms import ZERO, Symbol, Term, all_of, any_of, equal, implies, lift, select


def is_whole(type_: Type) -> bool:
    """Whether its values are numbers to the prover in every instance."""
    return "float" not in kinds(type_)


@cache
def selector(parameter: TypeParameter) -> Term:
    """The position of the parameter's element type among its choices."""
    return Symbol(parameter.name, 0, ZERO, lift(len(parameter.choices) - 1), "input")()


@cache
def _cases(types: tuple[Type, ...]) -> list[tuple[tuple[Element, ...], Term]]:
    cases: dict[tuple[Element, ...], list[Term]] = {}
    for instance in instances(*types):
        chosen = all_of(equal(selector(p), p.choices.index(instance[p.name])) for p in parameters_of(*types))
        cases.setdefault(tuple(resolve(type_, instance) for type_ in types), []).append(chosen)
    return [(elements, any_of(conditions)) for elements, conditions in cases.items()]


def _grouped(rule: Callable[..., Term], types: tuple[Type, ...]) -> dict[Term, list[Term]]:
    groups: dict[Term, list[Term]] = {}
    for elements, condition in _cases(types):
        groups.setdefault(rule(*elements), []).append(condition)
    return groups


def by_instance(rule: Callable[..., Term], *types: Type) -> Term:
    """The number that `rule` gives for the element types that `types` stand for."""
    *others, (result, _) = _grouped(rule, types).items()
    for value, conditions in reversed(others):
        result = select(any_of(conditions), value, result)
    return result


def holds_by_instance(rule: Callable[..., Term], *types: Type) -> Term:
    """As `by_instance`, for a formula."""
    groups = _grouped(rule, types)
    if len(groups) == 1:
        return next(iter(groups))
    return all_of(implies(any_of(conditions), formula) for formula, conditions in groups.items())


def limits(element: Element) -> tuple[int, int]:
    """The lowest and the highest value, or code."""
    low, stop = (0, 2) if element.kind == "bool" else element.bounds if element.is_integer else I64.bounds
    return low, stop - 1


@cache
def bounds(type_: Type) -> tuple[Term, Term]:
    return by_instance(lambda e: lift(limits(e)[0]), type_), by_instance(lambda e: lift(limits(e)[1]), type_)


def fits(value: Term, element: Element) -> Term:
    low, high = limits(element)
    return (value >= low) & (value <= high)


@cache
def function(name: str, result: Element, never_negative: bool = False) -> Symbol:
    """An operation that the prover doesn't model, but that gives the same for the same operands on every device."""
    low, high = bounds(result)
    return Symbol(f"{name}:{result.name}", 0, ZERO if never_negative else low, high)
