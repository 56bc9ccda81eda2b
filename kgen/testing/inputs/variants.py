"""What a run of calls keeps fixed, because changing it would take another compilation.

A variant has a value for each dimension: type parameters, choices, optional arguments, static sizes and the ranks of
groups. Their product is far too large to compile, so variants are picked until each value has occurred once.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from kgen import ir

_T = TypeVar("_T")

_ELEMENT_ORDER = ("f32", "i64", "i32", "f16", "u8", "bf16", "f64", "i8", "u64", "bool", "i16", "u16", "u32")
_STATIC_SIZES = (3, 2, 8, 1)
_RANDOM_TRIES = 3
_FIRST_TRIES = 6


class Dimension(NamedTuple):
    kind: Literal["type", "choice", "present", "static", "rank"]
    name: str


Variant = Mapping[Dimension, Any]


def dimensions(op: ir.Op) -> dict[Dimension, tuple[Any, ...]]:
    """The op's dimensions, each with its values, the most usual first."""
    found: dict[Dimension, tuple[Any, ...]] = {}
    for parameter in op.parameters:
        if isinstance(parameter, ir.ChoiceParameter):
            options = sorted(parameter.options, key=lambda option: option != parameter.default)
            found[Dimension("choice", parameter.name)] = tuple(options)
        elif isinstance(parameter, ir.RankParameter):
            found[Dimension("rank", parameter.group)] = (0, 1, 2)
        elif parameter.optional:
            found[Dimension("present", parameter.name)] = (True, False)
        if isinstance(parameter, ir.ScalarParameter) and parameter.role == "static":
            found[Dimension("static", parameter.name)] = _STATIC_SIZES
        for group in filter(None, parameter.groups if isinstance(parameter, ir.ArrayParameter) else ()):
            found.setdefault(Dimension("rank", group), (1, 2, 0))
    for type_ in op.type_parameters:
        found[Dimension("type", type_.name)] = tuple(sorted((e.name for e in type_.choices), key=_ELEMENT_ORDER.index))
    return found | {Dimension("static", size.variable.name): _STATIC_SIZES for size in op.sizes if size.static}


def covering(
    values: Mapping[Dimension, tuple[Any, ...]], probe: Callable[[Variant], _T | None], least: int, seed: int
) -> Iterator[_T]:
    """What `probe` finds for variants that have every value between them, then for others up to `least` in all.

    It finds None for a variant with no valid call. A value is given up on after a few of those.
    """
    chooser, seen = random.Random(seed), []

    def any_variant() -> Variant:
        return {dimension: chooser.choice(options) for dimension, options in values.items()}

    def first_valid(candidates: list[Variant]) -> tuple[Variant, _T] | None:
        for variant in candidates:
            if variant not in seen:
                seen.append(variant)
                if (found := probe(variant)) is not None:
                    return variant, found
        return None

    usual = {dimension: options[0] for dimension, options in values.items()}
    picked = first_valid([usual, *(any_variant() for _ in range(_FIRST_TRIES))])
    if picked is None:
        return
    base, count = picked[0], 0
    pending = [(dimension, value) for dimension in values for value in values[dimension]]
    while True:
        if picked:
            yield picked[1]
            count += 1
            pending = [(dimension, value) for dimension, value in pending if picked[0][dimension] != value]
        if not pending:
            break
        packed, needed = dict(reversed(pending)), dict([pending.pop(0)])
        others = ({**any_variant(), **needed} for _ in range(_RANDOM_TRIES))
        picked = first_valid([{**any_variant(), **packed}, {**base, **needed}, *others])
    while count < least and (picked := first_valid([any_variant() for _ in range(_FIRST_TRIES)])):
        yield picked[1]
        count += 1
