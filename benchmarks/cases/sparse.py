"""Sparse matrices. `skewed` says that the lengths of the rows follow a power law."""

from __future__ import annotations

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.model import Workload, benchmark, unvisited


def _product(draw: Draw) -> Workload:
    row, col, rows, cols = draw.entries(draw.count)
    x = draw.table(cols, *draw.row)
    return Workload(draw.pointers(row, rows), col, draw.values(len(col)), x, untouched=unvisited(x, col))


@benchmark("f32-i32-uniform", "f32-i32-skewed", "f64-i64-banded-strided", "f16-i32-uniform", group="first")
def csr_spmv(draw: Draw) -> Workload:
    return _product(draw)


@benchmark("f32-i32-uniform-d32", "f64-i64-skewed-d37-strided", "f16-i32-banded-d64")
def csr_spmm(draw: Draw) -> Workload:
    return _product(draw)


@benchmark("f32-i32-uniform", "f64-i64-sorted", "f16-i32-skewed")
def coo_to_csr(draw: Draw) -> Workload:
    """An entry is three elements of work: its row, its column and its value."""
    count = draw.work // 3
    rows = max(count // 16, 2)
    col = draw.random.integers(0, rows, count, draw.index)
    return Workload(draw.indices(count, rows), col, draw.values(count), rows, rows)


@benchmark("f32-i64-sorted", "f64-i64-uniform", "f16-i32-skewed")
def sparse_fill_empty_rows(draw: Draw) -> Workload:
    """An entry is three elements of work. With two to a row, a seventh of the rows are empty unless `skewed`."""
    count = draw.work // 3
    rows = count // 2
    indices = np.stack([draw.indices(count, rows), draw.random.integers(0, 1000, count, draw.index)], axis=1)
    return Workload(indices, draw.values(count), np.array([rows, 1000], draw.index), 0.5)


@benchmark("f32-i64-sorted", "f64-i64-uniform", "f16-i32-sorted-strided", group="first")
def sparse_fill_empty_rows_grad(draw: Draw) -> Workload:
    """A tenth of the gradients belong to the default value."""
    return Workload(draw.distinct(draw.work * 9 // 10, draw.work), draw.table(draw.work))


@benchmark("f32-i32-uniform", "f64-i64-skewed", "f16-i32-banded")
def check_csr(draw: Draw) -> Workload:
    """The matrix is valid, so that all of it must be read."""
    row, col, rows, cols = draw.entries(draw.work // 2)
    return Workload(draw.pointers(row, rows), col, draw.values(len(col)), cols)


@benchmark("f32-i32-uniform", "f64-i64-skewed", "f16-i32-uniform-unsorted")
def check_coo(draw: Draw) -> Workload:
    row, col, rows, cols = draw.entries(draw.work // 3)
    storage = draw.choice("unsorted") or "sorted"
    order = draw.random.permutation(len(row)) if storage == "unsorted" else slice(None)
    return Workload(row[order], col[order], draw.values(len(row)), rows, cols, 0, storage)
