"""The specs of benchmarks/specs/. They aren't in the library, and show what the compiler does for anyone's own."""

from __future__ import annotations

import math

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import Array
from benchmarks.cases.model import Workload, benchmark


def _coordinates(draw: Draw, count: int, low: int, high: int) -> Array:
    """Sixteenths in `low..high`."""
    return (draw.random.integers(16 * low, 16 * high, count) / 16).astype(draw.element)


@benchmark("f32-d3", group="outside")
def bilinear_sample(draw: Draw) -> Workload:
    """A sample reads four pixels, and some lie over the edge."""
    count = draw.count // 4
    side = math.isqrt(count) + 1
    image = draw.values(side, side, *draw.row)
    return Workload(image, _coordinates(draw, count, -1, side), _coordinates(draw, count, -1, side))


@benchmark("f64-i32-skewed", group="outside")
def pagerank_step(draw: Draw) -> Workload:
    nodes = draw.work // 16
    source = np.sort(draw.random.integers(0, nodes, draw.work, draw.index))
    degree = np.bincount(source, minlength=nodes).astype(draw.index)
    return Workload(source, draw.indices(draw.work, nodes), degree, np.abs(draw.values(nodes)), 0.85)


@benchmark("f32", group="outside")
def histogram_2d(draw: Draw) -> Workload:
    """A fifth of the points fall outside."""
    bins = 8 if draw.size == "tiny" else 64
    x, y = (draw.random.uniform(-1.125, 1.125, draw.work).astype(draw.element) for _ in range(2))
    return Workload(x, y, -1.0, 1.0, bins)


@benchmark("f32-i32-uniform", group="outside")
def ragged_softmax(draw: Draw) -> Workload:
    rows = draw.work // 32
    return Workload(draw.values(draw.work), draw.pointers(draw.indices(draw.work, rows), rows))


@benchmark("f32", group="outside")
def heat_step(draw: Draw) -> Workload:
    side = math.isqrt(draw.work)
    return Workload(draw.values(side, side), 0.125)


@benchmark("f32-d8", group="outside")
def nearest_centre(draw: Draw) -> Workload:
    """Each point is compared with each of 16 centres."""
    return Workload(draw.values(max(draw.count // 16, 2), *draw.row), draw.values(16, *draw.row))
