"""kgen.indexing: `pairs` is `x[i, j]`, `mask` is `x[mask]` over two axes, and a width is `x[i]` on rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import Array, View
from benchmarks.cases.model import Workload, benchmark, unvisited


class _Selection(NamedTuple):
    shape: tuple[int, ...]
    indices: list[Array]
    result_shape: tuple[int, ...]
    places: Array
    """What is selected, out of `bound` elements or rows."""
    bound: int

    def untouched(self, x: Array | View) -> int:
        return unvisited(x, self.places, self.bound)


def _selection(draw: Draw, positions: Callable[[int, int], Array]) -> _Selection:
    if draw.row:
        rows = positions(draw.count, draw.count)
        return _Selection((draw.count, *draw.row), [rows], (draw.count, *draw.row), rows, draw.count)
    side = math.isqrt(draw.work)
    if draw.choice("mask", "pairs") == "mask":
        mask = draw.mask(side, side)
        return _Selection(mask.shape, [mask], (int(mask.sum()),), mask.ravel(), mask.size)
    places = positions(side * side, side * side)
    return _Selection((side, side), list(np.divmod(places, side)), places.shape, places, side * side)


@benchmark("f32-i64-uniform-pairs", "f64-half-mask", "f16-i32-skewed-d100-strided", group="indexing")
def index(draw: Draw) -> Workload:
    selection = _selection(draw, draw.indices)
    x = draw.table(*selection.shape)
    return Workload(x, selection.indices, untouched=selection.untouched(x))


@benchmark(
    "f32-i64-uniform-pairs",
    "f32-i32-skewed-pairs-accumulate",
    "f64-half-mask",
    "f16-i32-sorted-d100",
    group="indexing",
    in_place=True,
)
def index_put(draw: Draw) -> Workload:
    """A plain store gets no position twice, since PyTorch and CuPy don't say which duplicate wins."""
    accumulate = draw.has("accumulate")
    selection = _selection(draw, draw.indices if accumulate else draw.distinct)
    x, values = draw.values(*selection.shape), draw.values(*selection.result_shape)
    return Workload(x, selection.indices, values, accumulate, untouched=selection.untouched(x))


@benchmark("f32-i64-uniform-pairs", "f64-half-mask", "f16-i32-sorted-d100", group="indexing")
def index_backward(draw: Draw) -> Workload:
    selection = _selection(draw, draw.indices)
    return Workload(draw.values(*selection.result_shape), selection.shape, selection.indices)
