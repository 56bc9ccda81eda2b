"""How far a float result may be from the expected one.

An op that does no float arithmetic must be exact. Otherwise the allowance has three parts: the last rounding of the
element itself; the roundings of the computation, in proportion to the result's largest element; and, where terms
cancel, how far the expected result moves when the inputs move by a few roundings.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from kgen import ir
from kgen.ir.types import resolve, wide
from kgen.ir.walk import walk
from kgen.runtime.core.elements import dtype_of, element_of, is_float
from kgen.testing.model.calls import Call

Array = np.ndarray[Any, Any]

_ROUNDINGS = 8
_JITTERS = 4


def holds_floats(array: Array) -> bool:
    return is_float(element_of(array.dtype) or "")


def _limits(dtype: np.dtype[Any]) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def _epsilon(elements: Iterable[ir.Element]) -> float:
    return max((float(_limits(dtype_of(one.name)).eps) for one in elements if one.kind == "float"), default=0)


def rounding_types(op: ir.Op, types: Mapping[str, ir.Element]) -> set[ir.Element]:
    """The float types in which an instance does arithmetic that rounds."""
    found = set()
    for node in walk(op.body):
        match node:
            case ir.Binary() if node.operator not in ("min", "max"):
                found.add(resolve(node.type, types))
            case ir.Math():
                found.add(resolve(node.type, types))
            case ir.Accumulate(operator="+" | "-" | "*"):
                found.add(resolve(wide(node.target.type), types))
    return {element for element in found if element.kind == "float"}


def _largest(array: Array) -> float:
    wide_array = array.astype(np.float64)
    return float(np.abs(wide_array[np.isfinite(wide_array)]).max(initial=0))


class Tolerance:
    """For one call. `extra` is the reference file's own tolerance."""

    def __init__(self, op: ir.Op, types: Mapping[str, ir.Element], call: Call, extra: float) -> None:
        self.call, computed = call, _epsilon(rounding_types(op, types))
        self.rounds = bool(computed or extra)
        stored = _epsilon(resolve(node.type, types) for node in walk(op.body) if isinstance(node, ir.Load))
        self.of_element = 2 * max(computed, stored)
        terms = max((array.size for array in call.arrays.values()), default=0)
        self.of_largest = computed * (_ROUNDINGS + math.sqrt(terms)) + extra
        # A small result of ordinary inputs, such as 1 + tanh(-4), has the error of the numbers that it came from.
        inputs = max((_largest(array) for array in call.arrays.values() if holds_floats(array)), default=0)
        self.least_scale = min(inputs, 1) or 1

    def allowance(self, expected: Array) -> Array:
        if not self.rounds:
            return np.zeros(expected.shape)
        overall = self.of_largest * max(_largest(expected), self.least_scale)
        overall += float(_limits(expected.dtype).smallest_subnormal)
        magnitudes = np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0)
        return np.asarray(self.of_element * magnitudes + overall)

    def jittered(self) -> Iterator[tuple[Call, Call]]:
        """Pairs of calls whose floats are a few roundings from this one's, in opposite directions."""
        floats = {name: array for name, array in self.call.arrays.items() if holds_floats(array)}

        def moved(steps: Mapping[str, Array], sign: int) -> Call:
            arrays = {
                name: np.asarray(array * (1 + sign * steps[name] * float(_limits(array.dtype).eps))).astype(array.dtype)
                for name, array in floats.items()
            }
            return replace(self.call, values={**self.call.values, **arrays})

        random = np.random.default_rng(0)
        for _ in range(_JITTERS if self.rounds and floats else 0):
            steps = {name: random.uniform(-_ROUNDINGS, _ROUNDINGS, array.shape) for name, array in floats.items()}
            yield moved(steps, 1), moved(steps, -1)


def movement(expected: Array, one_way: Array, other_way: Array) -> Array:
    """How far perturbed inputs move a result. The lesser way counts: at a tie, a comparison jumps one way only."""
    moves = (np.abs(moved.astype(np.float64) - expected.astype(np.float64)) for moved in (one_way, other_way))
    return np.asarray(np.nan_to_num(np.minimum(*moves), posinf=0))


def differing(actual: Array, expected: Array, allowance: Array | None) -> Array:
    """Where the two disagree. `allowance` is None unless they are floats."""
    if allowance is None:
        return np.asarray(actual != expected)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    agree = (actual == expected) | (np.isnan(actual) & np.isnan(expected)) | (np.abs(actual - expected) <= allowance)
    return np.asarray(~agree)
