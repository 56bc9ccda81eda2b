"""NumPy's spellings, which on a GPU are CuPy's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.arrays import ArrayRuntime
from benchmarks.runtimes.base import Spellings, calling, verdict


def _wide(indices: Array) -> Array:
    """NumPy converts any other index type at each call."""
    return indices if indices.dtype == bool else indices.astype(np.int64, copy=False)


def _column(vector: Array, like: Array) -> Array:
    return vector if like.ndim == 1 else vector[:, None]


def _computed_in(values: Array) -> Any:
    return np.promote_types(values.dtype, np.float32)


class NumPy(ArrayRuntime):
    def gather(self, x: Array, idx: Array) -> Spellings:
        idx = _wide(idx)
        yield "take", lambda: x.take(idx, 0)
        yield "x[idx]", lambda: x[idx]
        if not self.on_gpu:
            yield "take(mode='clip')", lambda: x.take(idx, 0, None, "clip")

    def scatter_add(self, values: Array, idx: Array, size: int) -> Spellings:
        xp, idx = self.xp, _wide(idx)
        zeros, add_at, bincount = xp.zeros, xp.add.at, xp.bincount
        shape, dtype, columns = (size, *values.shape[1:]), values.dtype, xp.arange(values[0].size)

        def at() -> Array:
            out = zeros(shape, dtype)
            add_at(out, idx, values)
            return out

        def flat_at() -> Array:
            out = zeros(shape, dtype)
            add_at(out.ravel(), (idx[:, None] * len(columns) + columns).ravel(), values.ravel())
            return out

        yield "add.at", at
        if values.ndim == 1:
            yield "bincount", lambda: bincount(idx, values, size).astype(dtype, copy=False)
        else:
            yield "add.at, flattened", flat_at

    def mask_select(self, x: Array, mask: Array) -> Spellings:
        yield "x[mask]", lambda: x[mask]
        yield "compress", lambda: x.compress(mask, 0)
        yield "x[nonzero]", lambda: x[mask.nonzero()]

    def bincount(self, idx: Array, size: int) -> Spellings:
        xp, idx = self.xp, _wide(idx)

        def at() -> Array:
            counts = xp.zeros(size, np.int64)
            xp.add.at(counts, idx, 1)
            return counts

        yield "bincount", calling(xp.bincount, idx, None, size)
        if not self.on_gpu:
            yield "add.at", at

    def searchsorted(self, keys: Array, queries: Array, side: str) -> Spellings:
        yield "searchsorted", lambda: keys.searchsorted(queries, side)

    def _reduce_runs(self, values: Array, pointers: Array, mode: str) -> Array:
        """`reduceat` can't take an empty run."""
        counts = pointers[1:] - pointers[:-1]
        filled = counts.nonzero()[0]
        out = self.xp.zeros((len(counts), *values.shape[1:]), values.dtype)
        reduce = self.xp.maximum if mode == "max" else self.xp.add
        reduced = reduce.reduceat(values.astype(_computed_in(values), copy=False), pointers[filled], 0)
        out[filled] = reduced / _column(counts[filled], values) if mode == "mean" else reduced
        return out

    def segment_reduce(self, values: Array, ids: Array, segments: int, mode: str) -> Spellings:
        xp, every, wide = self.xp, self.xp.arange(segments + 1, dtype=ids.dtype), _wide(ids)

        def maximum_at() -> Array:
            out = xp.zeros((segments, *values.shape[1:]), values.dtype)
            out[wide] = values
            xp.maximum.at(out, wide, values)
            return out

        def mean(add: Callable[[], Array]) -> Array:
            counts = xp.maximum(xp.bincount(wide, None, segments), 1)
            return (add() / _column(counts, values)).astype(values.dtype, copy=False)

        yield "reduceat", lambda: self._reduce_runs(values, ids.searchsorted(every), mode)
        if mode == "max":
            yield "maximum.at", maximum_at
            return
        for name, add in self.scatter_add(values, ids, segments):
            yield name, add if mode == "sum" else calling(mean, add)

    def embedding_bag(self, table: Array, ids: Array, indptr: Array, weights: Array, mode: str) -> Spellings:
        ids, indptr = _wide(ids), _wide(indptr)

        def reduceat() -> Array:
            rows = table.take(ids, 0) if table.flags.c_contiguous else table[ids]
            if weights is not None:
                rows *= _column(weights, rows)
            return self._reduce_runs(rows, indptr, mode)

        yield "take, reduceat", reduceat

    def kv_cache_write(self, cache: Array, values: Array, slot: Array) -> Spellings:
        """A call without padding is spared the search for it."""
        slot = _wide(slot)

        def store() -> None:
            cache[slot] = values

        def store_live() -> None:
            live = (slot >= 0).nonzero()[0]
            cache[slot[live]] = values.take(live, 0)

        yield "cache[slot] = values", store_live if (slot < 0).any() else store

    def csr_spmv(self, indptr: Array, indices: Array, data: Array, x: Array) -> Spellings:
        return self.embedding_bag(x, indices, indptr, data, "sum")

    csr_spmm = csr_spmv

    def _stable_orders(self) -> Iterator[tuple[str, Callable[[Array], Array]]]:
        xp = self.xp

        def packed(keys: Array) -> Array:
            both = keys.astype(np.int64) << 32 | xp.arange(len(keys))
            both.sort()
            return both & 0xFFFFFFFF

        yield "argsort", lambda keys: xp.argsort(keys, kind="stable")
        yield "sort of packed keys", packed

    def coo_to_csr(self, row: Array, col: Array, data: Array, rows: int, cols: int) -> Spellings:
        xp, wide = self.xp, _wide(row)

        def convert(order_of: Callable[[Array], Array]) -> tuple[Array, ...]:
            indptr, order = xp.zeros(rows + 1, np.int64), order_of(row)
            xp.bincount(wide, None, rows).cumsum(out=indptr[1:])
            return indptr, col.take(order), data.take(order)

        for name, order_of in self._stable_orders():
            yield name, calling(convert, order_of)

    def sparse_fill_empty_rows(self, indices: Array, values: Array, dense_shape: Array, default: float) -> Spellings:
        xp, rows = self.xp, int(dense_shape[0])

        def fill(order_of: Callable[[Array], Array]) -> tuple[Array, ...]:
            empty = xp.ones(rows, bool)
            empty[indices[:, 0]] = False
            missing = empty.nonzero()[0]
            fills = xp.zeros((len(missing), indices.shape[1]), indices.dtype)
            fills[:, 0] = missing
            all_indices = xp.concatenate((indices, fills))
            all_values = xp.concatenate((values, xp.full(len(missing), default, values.dtype)))
            order = order_of(all_indices[:, 0])
            places = xp.empty_like(order)
            places[order] = xp.arange(len(order))
            return all_indices.take(order, 0), all_values.take(order), empty, places[: len(values)]

        for name, order_of in self._stable_orders():
            yield name, calling(fill, order_of)

    def sparse_fill_empty_rows_grad(self, places: Array, grad: Array) -> Spellings:
        ones, places, wide, dtype = self.xp.ones, _wide(places), _computed_in(grad), grad.dtype

        def masked() -> tuple[Array, Array]:
            unclaimed = ones(len(grad), bool)
            unclaimed[places] = False
            return grad[places], grad.compress(unclaimed).sum(dtype=wide).astype(dtype)

        def zeroed() -> tuple[Array, Array]:
            rest = grad.copy()
            claimed = rest.take(places)
            rest[places] = 0
            return claimed, rest.sum(dtype=wide).astype(dtype)

        yield "x[idx], compress", masked
        yield "take, zeroed copy", zeroed

    def check_csr(self, indptr: Array, indices: Array, data: Array, cols: int) -> Spellings:
        xp = self.xp

        def is_valid() -> Any:
            if indptr[-1] - indptr[0] != len(data) or (indptr[1:] < indptr[:-1]).any():
                return False
            ascends = xp.ones(len(data) + 1, bool)
            xp.less(indices[:-1], indices[1:], out=ascends[1:-1])
            ascends[indptr - indptr[0]] = True
            return ascends.all() and self._is_below(indices, cols) and xp.isfinite(data).all()

        yield "comparisons", lambda: verdict(is_valid())

    def check_coo(self, row: Array, col: Array, data: Array, rows: int, cols: int, _: int, storage: str) -> Spellings:
        def is_valid() -> Any:
            if not (self._is_below(row, rows) and self._is_below(col, cols) and self.xp.isfinite(data).all()):
                return False
            if storage == "sorted":
                return ((row[:-1] < row[1:]) | ((row[:-1] == row[1:]) & (col[:-1] < col[1:]))).all()
            keys = row.astype(np.int64) * cols + col
            keys.sort()
            return (keys[:-1] < keys[1:]).all()

        yield "comparisons", lambda: verdict(is_valid())

    @staticmethod
    def _is_below(indices: Array, bound: int) -> Any:
        """As unsigned, a negative index is a high one."""
        return indices.view(f"u{indices.itemsize}").max() < bound

    def _shifted(self, x: Array, distance: int, edge: Array) -> Spellings:
        """Rows moved `distance` places earlier, with the columns `edge` in the gap."""
        concatenate, empty, kept = self.xp.concatenate, self.xp.empty, x.shape[1] - abs(distance)
        parts = (x[:, distance:], edge) if distance > 0 else (edge, x[:, :kept])
        gap = slice(kept, None) if distance > 0 else slice(-distance)
        target, source = slice(-abs(distance)), slice(abs(distance), None)
        if distance < 0:
            target, source = source, target

        def flat() -> Array:
            out = empty(x.shape, x.dtype)
            out.ravel()[target] = x.ravel()[source]
            out[:, gap] = edge
            return out

        yield "concatenate", lambda: concatenate(parts, 1)
        yield "one flat copy", flat

    def block_offset(self, x: Array, distance: int) -> Spellings:
        return self._shifted(x, distance, x[:, -distance:])

    def block_rotate(self, x: Array, distance: int) -> Spellings:
        yield "roll", calling(self.xp.roll, x, -distance, 1)
        yield from self._shifted(x, distance, x[:, :distance])

    def _shifted_items(self, x: Array, distance: int) -> Spellings:
        rows, shape = x.reshape(len(x), -1), x.shape
        edge, spilled = (rows[:, -1:], rows[:, 0]) if distance > 0 else (rows[:, :1], rows[:, -1])
        for name, shift in self._shifted(rows, distance, edge):
            yield name, lambda shift=shift: (shift().reshape(shape), spilled.copy())  # type: ignore[misc]

    def block_up(self, x: Array) -> Spellings:
        return self._shifted_items(x, -1)

    def block_down(self, x: Array) -> Spellings:
        return self._shifted_items(x, 1)

    def matmul(self, a: Array, b: Array) -> Spellings:
        if a.dtype == np.float16 and not self.on_gpu:
            yield "a @ b in f32", lambda: (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)
            if len(a) > 100:  # without BLAS, it takes seconds
                return
        yield "a @ b", lambda: a @ b
        yield "dot", lambda: a.dot(b)

    matmul_exact_tiles = matmul

    def index(self, x: Array, indices: list[Array]) -> Spellings:
        key = tuple(map(_wide, indices))
        if key[0].dtype == bool:
            yield from self.mask_select(x.ravel(), key[0].ravel())
        elif len(key) == 1:
            yield from self.gather(x, key[0])
        else:
            (i, j), width = key, x.shape[1]
            yield "x[i, j]", lambda: x[key]
            yield "take, flattened", lambda: x.take(i * width + j)

    def _stores(self, shape: tuple[int, ...], indices: list[Array], values: Array, add: bool) -> Iterator[Any]:
        """Named functions that put `values` into an array of `shape`, and return it."""
        key, put = tuple(map(_wide, indices)), self.xp.add.at if add else operator.setitem
        is_mask, columns = key[0].dtype == bool, self.xp.arange(math.prod(shape[1:]))

        def places() -> Array:
            if is_mask:
                return key[0].ravel().nonzero()[0]
            return key[0] * shape[1] + key[1] if len(key) == 2 else (key[0][:, None] * shape[1] + columns).ravel()

        def plain(x: Array) -> Array:
            put(x, key, values)
            return x

        def flat(x: Array) -> Array:
            put(x.ravel(), places(), values.ravel())
            return x

        name = "add.at" if add else "x[indices] = values"
        yield name, plain
        yield f"{name}, flattened", flat

    def index_put(self, x: Array, indices: list[Array], values: Array, accumulate: bool) -> Spellings:
        for name, store in self._stores(x.shape, indices, values, accumulate):
            yield name, calling(store, x)

    def index_backward(self, grad: Array, shape: tuple[int, ...], indices: list[Array]) -> Spellings:
        zeros, dtype = self.xp.zeros, grad.dtype
        may_repeat = indices[0].dtype != bool
        for name, store in self._stores(shape, indices, grad, may_repeat):
            yield name, lambda store=store: store(zeros(shape, dtype))  # type: ignore[misc]
