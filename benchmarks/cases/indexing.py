"""Reading, writing, counting, searching and reducing by index."""

from __future__ import annotations

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.model import Workload, benchmark, unvisited


@benchmark(
    "f32-i64-uniform",
    "f32-i64-uniform-d64",
    "f64-i32-skewed",
    "f16-i32-sorted-d100",
    "f32-i32-uniform-d37-strided",
    group="first",
)
def gather(draw: Draw) -> Workload:
    x, idx = draw.table(draw.count, *draw.row), draw.indices(draw.count, draw.count)
    return Workload(x, idx, untouched=unvisited(x, idx))


@benchmark(
    "f32-i64-uniform-few",
    "f32-i64-uniform",
    "f32-i64-uniform-d64",
    "f64-i32-skewed-strided",
    "f16-i32-sorted-d37",
    group="first",
)
def scatter_add(draw: Draw) -> Workload:
    size = draw.bins(draw.count)
    return Workload(draw.table(draw.count, *draw.row), draw.indices(draw.count, size), size)


@benchmark("f32-half", "f64-sparse-strided", "f16-dense", "f32-half-d37")
def mask_select(draw: Draw) -> Workload:
    x, mask = draw.table(draw.count, *draw.row), draw.mask(draw.count)
    return Workload(x, mask, untouched=unvisited(x, mask))


@benchmark("i64-uniform-few", "i32-skewed", "i32-sorted-few")
def bincount(draw: Draw) -> Workload:
    size = draw.bins(draw.count)
    return Workload(draw.indices(draw.count, size), size)


@benchmark("f32-uniform", "f64-sorted-right", "f16-skewed-few")
def searchsorted(draw: Draw) -> Workload:
    """A query is ten elements of work, for its many steps."""
    count = draw.work // 10
    keys = np.sort(draw.random.random(min(count, 256) if draw.has("few") else count))
    queries = draw.indices(count, 1 << 24) / (1 << 24)
    return Workload(keys.astype(draw.element), queries.astype(draw.element), draw.choice("right") or "left")


@benchmark(
    "f32-i64-uniform-sum",
    "f32-i64-uniform-d32-sum",
    "f64-i32-skewed-max-strided",
    "f16-i32-uniform-d37-mean",
)
def segment_reduce(draw: Draw) -> Workload:
    segments = draw.bins(draw.count)
    ids = np.sort(draw.indices(draw.count, segments))
    return Workload(draw.table(draw.count, *draw.row), ids, segments, draw.choice("sum", "mean", "max"))


@benchmark(
    "f32-i64-uniform-d64-sum",
    "f32-i32-skewed-d100-sum-weighted",
    "f16-i64-sorted-d64-mean",
    "f64-i32-uniform-d37-max-strided",
)
def embedding_bag(draw: Draw) -> Workload:
    count, bags = draw.count, max(draw.count // 20, 1)
    table, ids = draw.table(count, *draw.row), draw.indices(count, count)
    indptr = draw.pointers(draw.random.integers(0, bags, count), bags)
    weights = draw.values(count) if draw.has("weighted") else None
    return Workload(table, ids, indptr, weights, draw.choice("sum", "mean", "max"), untouched=unvisited(table, ids))


@benchmark("f16-i64-uniform-d128", "f32-i32-sorted-d64-padded", "f64-i64-uniform-d37-strided", in_place=True)
def kv_cache_write(draw: Draw) -> Workload:
    cache, slot = draw.values(2 * draw.count, *draw.row), draw.distinct(draw.count, 2 * draw.count)
    if draw.has("padded"):
        slot[1::10] = -1
    return Workload(cache, draw.table(draw.count, *draw.row), slot, untouched=unvisited(cache, slot[slot >= 0]))
