"""Strategies for the contents of one argument: valid ones, and ones that break one invariant.

An element is a pick from a pool whose simplest values come first. Hypothesis draws a few bytes for an array, whatever
its size: they are the first picks, and seed the rest. So large arrays are cheap, and sizes shrink apart from contents.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from kgen.runtime.core.elements import dtype_of, integer_range, is_float
from kgen.testing.model.contract import Rules

Vector = np.ndarray[Any, Any]

_DRAWN_PICKS = 12
_POOL = 256
_SMALL = 8


class Extremes(NamedTuple):
    """Which values beyond small numbers a call may hold."""

    integers: bool = False
    non_finite: bool = False
    magnitudes: bool = False
    """The largest and smallest floats, with which the order of a sum would decide whether it overflows."""


def _picks(draw: st.DrawFn, count: int) -> Vector:
    first = np.frombuffer(draw(st.binary(min_size=_DRAWN_PICKS, max_size=_DRAWN_PICKS)), np.uint8)
    rest = np.random.default_rng(first).integers(0, _POOL, max(count - len(first), 0))
    return np.concatenate([first, rest])[:count]


def _picked(draw: st.DrawFn, pool: Vector, count: int) -> Vector:
    picked: Vector = pool[_picks(draw, count) % len(pool)]
    return picked


def _floats(draw: st.DrawFn, element: str, extremes: Extremes) -> Vector:
    # Sums and products of quarters are exact, and they tie often. Tenths round.
    unit = draw(st.sampled_from((0.25, 0.1)))
    pool = [0, 1, -1, 2, -2, *(sign * count * unit for count in range(1, 16) for sign in (1, -1))]
    if draw(st.booleans()):
        pool = [abs(value) for value in pool if value]
    if extremes.non_finite:
        pool += [np.nan, np.inf, -np.inf, -0.0] * 2
    if extremes.magnitudes:
        limits = ml_dtypes.finfo(dtype_of(element))  # type: ignore[no-untyped-call]
        pool += map(float, (limits.max, limits.min, limits.smallest_subnormal))
    return np.array(pool).astype(dtype_of(element))


def _integers(element: str, rules: Rules, extremes: Extremes, count: int) -> list[int]:
    """Distinct values that the rules allow, with both ends of a range, and `count` of them if there is room."""
    fitting, reach = integer_range(element), max(_SMALL, count)
    low = rules.low if rules.low is not None else min(0, (rules.high or 1) - 1) - reach // 2
    high = rules.high if rules.high is not None else max(low, 0) + reach + 1
    low, high = max(low, fitting.start), min(high, fitting.stop)
    steps = min(high - low, max(_POOL - 2 * _SMALL, count))
    pool = {low + (high - 1 - low) * step // max(steps - 1, 1) for step in range(steps)}
    if extremes.integers:
        ends = (fitting[0], fitting[0] + 1, fitting[-1] // 2 + 1, fitting[-1], 1 << 31, 1 << 32)
        lowest, end = low if rules.low is not None else fitting.start, high if rules.high is not None else fitting.stop
        pool |= {value for value in ends if lowest <= value < end}
    return sorted(pool, key=lambda value: (abs(value), value < 0))


def _guessed(draw: st.DrawFn, sizes: Sequence[int]) -> Rules:
    """Integers without an invariant are often indices or offsets all the same."""
    size = draw(st.sampled_from((*sizes, 1, 2, _SMALL)))
    indices = [Rules(low=0, high=max(end, 1)) for end in (size, min(sizes, default=size))]
    offsets = Rules(frozenset({"partitions"}), 0, size + 1)
    return draw(st.sampled_from((Rules(), *indices, *indices, offsets, Rules(low=1))))


def elements(
    draw: st.DrawFn, element: str, count: int, rules: Rules, extremes: Extremes, sizes: Sequence[int]
) -> Vector:
    """`count` elements that keep the rules, unless there are no such."""
    dtype = dtype_of(element)
    if element == "bool":
        found = _picked(draw, np.array([False, True]), count)
    elif is_float(element):
        found = _picked(draw, _floats(draw, element, extremes), count)
    else:
        rules = rules if rules.kinds else _guessed(draw, sizes)
        pool = _integers(element, rules, extremes, count if "unique" in rules.kinds else 0)
        if rules.padding is not None and rules.padding in integer_range(element):
            pool += [rules.padding] * max(count - len(pool), min(count, _SMALL) // 2 + 1)
        choices = np.array(pool or [0], dtype)
        if "unique" in rules.kinds:
            found = np.resize(choices[np.argsort(_picks(draw, len(choices)), kind="stable")], count)
        else:
            found = _picked(draw, choices, count)
        if "partitions" in rules.kinds and count:
            found.sort()
            found[0], found[-1] = choices.min(), choices.max()
    if "sorted" in rules.kinds:
        # NumPy doesn't put the NaN of bf16 last.
        found = found[np.argsort(found.astype(np.float64) if is_float(element) else found)]
    return found


def broken(draw: st.DrawFn, valid: Vector, kind: str, rules: Rules) -> Vector:
    """A copy that breaks the invariant `kind` at one place, and keeps the others where that can be done."""
    found = valid.copy()
    if not found.size:
        return found
    at, is_ordered = draw(st.integers(0, found.size - 1)), bool(rules.kinds & {"sorted", "partitions"})
    if kind == "range":
        ends = np.iinfo(found.dtype)
        # Just outside, far outside, and inside once cut to 32 bits.
        above = [] if rules.high is None else [rules.high, ends.max, rules.high - 1 + (1 << 32)]
        below = [] if rules.low is None else [rules.low - 1, rules.low - 2, ends.min]
        outside = [value for value in above + below if ends.min <= value <= ends.max and value != rules.padding]
        value = draw(st.sampled_from(outside or [found[at]]))
        found[at if not is_ordered else -1 if value in above else 0] = value
    elif kind == "unique":
        found[at] = found[at - 1 if is_ordered else draw(st.integers(0, found.size - 1))]
    elif kind == "partitions" and draw(st.booleans()):
        found[[draw(st.sampled_from((-1, 0)))]] += np.array(draw(st.sampled_from((1, -1)))).astype(found.dtype)
    elif (rises := np.flatnonzero(found[1:] != found[:-1])).size:
        at = rises[at % rises.size]
        found[[at, at + 1]] = found[[at + 1, at]]
    return found
