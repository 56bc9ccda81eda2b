"""Unchecked parallel Numba twins of the library's ops, as one who knows Numba would write them.

`threads` is an argument because Numba can't cache a function that asks for it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import prange

from benchmarks.cases.exchange import Array

# Sums may be reordered, as in kgen.
_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
parallel: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(parallel=True, **_OPTIONS)
serial: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(**_OPTIONS)


@serial
def share(count: int, part: int, parts: int) -> range:
    return range(count * np.int64(part) // parts, count * (np.int64(part) + 1) // parts)


@parallel
def gather(x: Array, idx: Array) -> Array:
    out = np.empty(len(idx), x.dtype)
    for k in prange(len(idx)):
        out[k] = x[idx[k]]
    return out


@parallel
def gather_rows(x: Array, idx: Array) -> Array:
    out = np.empty((len(idx), x.shape[1]), x.dtype)
    for k in prange(len(idx)):
        row = x[idx[k]]
        for d in range(len(row)):
            out[k, d] = row[d]
    return out


@parallel
def gather_pairs(x: Array, i: Array, j: Array) -> Array:
    out = np.empty(len(i), x.dtype)
    for k in prange(len(i)):
        out[k] = x[i[k], j[k]]
    return out


@parallel
def add_up(copies: Array) -> Array:
    out = np.empty(copies.shape[1], copies.dtype)
    for k in prange(len(out)):
        total = copies[0, k]
        for part in range(1, len(copies)):
            total += copies[part, k]
        out[k] = total
    return out


@parallel
def scatter_add(values: Array, idx: Array, size: int, threads: int) -> Array:
    copies = np.zeros((threads, size), values.dtype)
    for part in prange(threads):
        own = copies[part]
        for k in share(len(idx), part, threads):
            own[idx[k]] += values[k]
    return add_up(copies)


@parallel
def scatter_add_rows(values: Array, idx: Array, size: int, threads: int) -> Array:
    out = np.zeros((size, values.shape[1]), values.dtype)
    for part in prange(threads):
        owned = share(size, part, threads)
        for k in range(len(idx)):
            if owned.start <= idx[k] < owned.stop:
                row = out[idx[k]]
                for d in range(len(row)):
                    row[d] += values[k, d]
    return out


@parallel
def bincount(idx: Array, size: int, threads: int) -> Array:
    copies = np.zeros((threads, size), np.int64)
    for part in prange(threads):
        own = copies[part]
        for k in share(len(idx), part, threads):
            own[idx[k]] += 1
    return add_up(copies)


@parallel
def kept_before(mask: Array, threads: int) -> Array:
    counts = np.zeros(threads + 1, np.int64)
    for part in prange(threads):
        kept = 0
        for k in share(len(mask), part, threads):
            kept += mask[k]
        counts[part + 1] = kept
    return counts.cumsum()


@parallel
def mask_select(x: Array, mask: Array, threads: int) -> Array:
    starts = kept_before(mask, threads)
    out = np.empty(starts[-1], x.dtype)
    for part in prange(threads):
        place, stop = starts[part], starts[part + 1]
        for k in share(len(mask), part, threads):
            if place == stop:
                break
            out[place] = x[k]  # whether kept or not: a branch would be mispredicted
            place += mask[k]
    return out


@parallel
def mask_select_rows(x: Array, mask: Array, threads: int) -> Array:
    starts = kept_before(mask, threads)
    out = np.empty((starts[-1], x.shape[1]), x.dtype)
    for part in prange(threads):
        place = starts[part]
        for k in share(len(mask), part, threads):
            if mask[k]:
                for d in range(x.shape[1]):
                    out[place, d] = x[k, d]
                place += 1
    return out


@parallel
def searchsorted(keys: Array, queries: Array, right: bool) -> Array:
    out = np.empty(len(queries), np.int64)
    for q in prange(len(queries)):
        low, high = 0, len(keys)
        while low < high:
            middle = (low + high) >> 1
            if keys[middle] <= queries[q] if right else keys[middle] < queries[q]:
                low = middle + 1
            else:
                high = middle
        out[q] = low
    return out


@parallel
def segment_reduce(values: Array, ids: Array, segments: int, highest: bool, threads: int) -> Array:
    out = np.zeros(segments, values.dtype)
    for part in prange(threads):
        owned = share(segments, part, threads)
        first = np.searchsorted(ids, owned.start)
        for k in range(first, np.searchsorted(ids, owned.stop)):
            if not highest:
                out[ids[k]] += values[k]
            else:
                out[ids[k]] = values[k] if k == first or ids[k - 1] != ids[k] else max(out[ids[k]], values[k])
    return out


@parallel
def segment_sum_rows(values: Array, ids: Array, segments: int, threads: int) -> Array:
    out = np.zeros((segments, values.shape[1]), values.dtype)
    for part in prange(threads):
        owned = share(segments, part, threads)
        for k in range(np.searchsorted(ids, owned.start), np.searchsorted(ids, owned.stop)):
            row = out[ids[k]]
            for d in range(len(row)):
                row[d] += values[k, d]
    return out


@parallel
def embedding_bag(table: Array, ids: Array, indptr: Array, weights: Array, highest: bool) -> Array:
    out = np.zeros((len(indptr) - 1, table.shape[1]), table.dtype)
    for bag in prange(len(out)):
        for k in range(indptr[bag], indptr[bag + 1]):
            row = table[ids[k]]
            weight = table.dtype.type(1) if weights is None else weights[k]
            if highest and k > indptr[bag]:
                for d in range(len(row)):
                    out[bag, d] = max(out[bag, d], row[d] * weight)
            else:
                for d in range(len(row)):
                    out[bag, d] += row[d] * weight
    return out


@parallel
def kv_cache_write(cache: Array, values: Array, slot: Array) -> None:
    for k in prange(len(slot)):
        if slot[k] >= 0:
            row = cache[slot[k]]
            for d in range(len(row)):
                row[d] = values[k, d]


@parallel
def csr_spmv(indptr: Array, indices: Array, data: Array, x: Array) -> Array:
    y = np.empty(len(indptr) - 1, x.dtype)
    for r in prange(len(y)):
        total = x.dtype.type(0)
        for k in range(indptr[r], indptr[r + 1]):
            total += data[k] * x[indices[k]]
        y[r] = total
    return y


@parallel
def coo_to_csr(row: Array, col: Array, data: Array, rows: int, threads: int) -> tuple[Array, ...]:
    places = np.zeros((threads, rows), np.int64)
    for part in prange(threads):
        for k in share(len(row), part, threads):
            places[part, row[k]] += 1
    indptr, total = np.zeros(rows + 1, row.dtype), 0
    for r in range(rows):
        for earlier in range(threads):
            places[earlier, r], total = total, total + places[earlier, r]
        indptr[r + 1] = total
    indices, values = np.empty_like(col), np.empty_like(data)
    for part in prange(threads):
        for k in share(len(row), part, threads):
            place = places[part, row[k]]
            places[part, row[k]] = place + 1
            indices[place], values[place] = col[k], data[k]
    return indptr, indices, values


@parallel
def sparse_fill_empty_rows(indices: Array, values: Array, rows: int, default: float) -> tuple[Array, ...]:
    counts, within = np.zeros(rows, np.int64), np.empty(len(values), np.int64)
    for k in range(len(values)):
        within[k] = counts[indices[k, 0]]
        counts[indices[k, 0]] += 1
    starts, total = np.empty(rows, np.int64), 0
    for r in range(rows):
        starts[r] = total
        total += max(counts[r], 1)
    new_indices, new_values = np.zeros((total, indices.shape[1]), indices.dtype), np.empty(total, values.dtype)
    for r in prange(rows):
        if counts[r] == 0:
            new_indices[starts[r], 0], new_values[starts[r]] = r, default
    for k in prange(len(values)):
        within[k] = place = starts[indices[k, 0]] + within[k]
        new_values[place] = values[k]
        for c in range(indices.shape[1]):
            new_indices[place, c] = indices[k, c]
    return new_indices, new_values, counts == 0, within


@parallel
def sparse_fill_empty_rows_grad(places: Array, grad: Array) -> tuple[Array, Array]:
    d_values, claimed = np.empty(len(places), grad.dtype), np.zeros(len(grad), np.bool_)
    for k in prange(len(places)):
        d_values[k] = grad[places[k]]
        claimed[places[k]] = True
    total = zero = grad.dtype.type(0)
    for k in prange(len(grad)):
        total += zero if claimed[k] else grad[k]
    return d_values, np.full(1, total, grad.dtype).reshape(())


@parallel
def count_csr_faults(indptr: Array, indices: Array, data: Array, cols: int) -> int:
    faults = np.int64(indptr[0] != 0 or indptr[-1] != len(data))
    for r in prange(len(indptr) - 1):
        found, previous = np.int64(indptr[r] > indptr[r + 1]), -1
        for k in range(indptr[r], indptr[r + 1]):
            found += (indices[k] <= previous) | (indices[k] >= cols) | ~np.isfinite(data[k])
            previous = indices[k]
        faults += found
    return int(faults)


@parallel
def count_coo_faults(row: Array, col: Array, data: Array, rows: int, cols: int) -> int:
    faults = 0
    for k in prange(len(data)):
        faults += (row[k] < 0) | (row[k] >= rows) | (col[k] < 0) | (col[k] >= cols) | ~np.isfinite(data[k])
        if k > 0:
            faults += (row[k - 1] > row[k]) | ((row[k - 1] == row[k]) & (col[k - 1] >= col[k]))
    return faults


@parallel
def shift_rows(x: Array, distance: int, wraps: bool) -> Array:
    out, kept = np.empty(x.shape, x.dtype), x.shape[1] - distance
    for g in prange(len(x)):
        source = x[g, distance:]
        for t in range(kept):
            out[g, t] = source[t]
        for t in range(distance):
            out[g, kept + t] = x[g, t if wraps else kept + t]
    return out


@parallel
def shift_items(x: Array, up: bool) -> tuple[Array, Array]:
    out, spilled = np.empty(x.shape, x.dtype), np.empty(len(x), x.dtype)
    for g in prange(len(x)):
        source, target = (x[g, :-1], out[g, 1:]) if up else (x[g, 1:], out[g, :-1])
        for k in range(len(source)):
            target[k] = source[k]
        edge = 0 if up else x.shape[1] - 1
        out[g, edge], spilled[g] = x[g, edge], x[g, x.shape[1] - 1 - edge]
    return out, spilled


@parallel
def matmul(a: Array, b: Array) -> Array:
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in prange(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@parallel
def store_pairs(x: Array, i: Array, j: Array, values: Array) -> None:
    for k in prange(len(i)):
        x[i[k], j[k]] = values[k]


@parallel
def add_pairs(x: Array, i: Array, j: Array, values: Array, threads: int) -> Array:
    for part in prange(threads):
        owned = share(len(x), part, threads)
        for k in range(len(i)):
            if owned.start <= i[k] < owned.stop:
                x[i[k], j[k]] += values[k]
    return x


@parallel
def store_masked(x: Array, mask: Array, values: Array, threads: int) -> Array:
    starts, flat = kept_before(mask, threads), x.reshape(-1)
    for part in prange(threads):
        place = starts[part]
        for k in share(len(mask), part, threads):
            if mask[k]:
                flat[k] = values[place]
                place += 1
    return x
