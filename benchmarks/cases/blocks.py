"""The ops that are written as thread blocks: shuffles and matrix products."""

from __future__ import annotations

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import View
from benchmarks.cases.model import Workload, benchmark


def _threads(draw: Draw) -> Workload:
    """An array with a row for each block, and an element for each thread."""
    return Workload(draw.table(draw.count, *draw.row), 3)


def _items(draw: Draw) -> Workload:
    """An array whose last axis holds one thread's items."""
    threads = min(draw.count, 128)
    return Workload(draw.table(draw.count // threads, threads, *draw.row))


@benchmark("f32-d64", "f64-d100-strided", "f16-d37")
def block_offset(draw: Draw) -> Workload:
    return _threads(draw)


@benchmark("f32-d64", "f64-d100-strided", "f16-d37")
def block_rotate(draw: Draw) -> Workload:
    return _threads(draw)


@benchmark("f32-d4", "f64-d3-strided", "f16-d8")
def block_up(draw: Draw) -> Workload:
    return _items(draw)


@benchmark("f32-d4", "f64-d3-strided", "f16-d8")
def block_down(draw: Draw) -> Workload:
    return _items(draw)


def _square_matrices(draw: Draw, side: int) -> Workload:
    side *= draw.scale
    a, b = draw.values(side, side), draw.values(side, side)
    return Workload(a, View(b, transposed=True) if draw.has("transposed") else b)


@benchmark("f32", "f64-transposed", "f16", group="matmul")
def matmul(draw: Draw) -> Workload:
    return _square_matrices(draw, {"tiny": 5, "medium": 46, "large": 1000}[draw.size])


@benchmark("f32", "f64-transposed", group="matmul")
def matmul_exact_tiles(draw: Draw) -> Workload:
    """The op takes nothing smaller than one tile."""
    return _square_matrices(draw, {"tiny": 128, "medium": 256, "large": 1024}[draw.size])
