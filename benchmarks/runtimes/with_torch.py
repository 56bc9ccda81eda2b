"""PyTorch's spellings, on the CPU or a GPU."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from benchmarks.cases import BENCHMARKS
from benchmarks.cases.exchange import Array
from benchmarks.runtimes.base import Call, NoDeviceError, Runtime, Settings, Spellings, calling, replaying, verdict
from benchmarks.runtimes.kernels import peer_of


def _column(vector: Tensor, like: Tensor) -> Tensor:
    return vector if like.ndim == 1 else vector[:, None]


def _spread(idx: Tensor, like: Tensor) -> Tensor:
    """An index for each element of the rows `idx`, as a view: `gather` and `scatter` have fast paths for it."""
    return _column(idx.long(), like).expand(len(idx), *like.shape[1:])


def _key(indices: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(entry if entry.dtype == torch.bool else entry.long() for entry in indices)


class Torch(Runtime):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if self.on_gpu and not torch.cuda.is_available():
            raise NoDeviceError(f"PyTorch {torch.__version__} finds no GPU: leave it out with --peers cupy,cupyx")
        self.version, self.device = str(torch.__version__), torch.device("cuda" if self.on_gpu else "cpu")
        torch.set_num_threads(settings.threads)
        if settings.stream:
            torch.cuda.set_stream(torch.cuda.ExternalStream(settings.stream))
        self._mode = torch.no_grad() if settings.kernels else torch.inference_mode()
        self._mode.__enter__()  # for the rest of this process's life: it shortens every call
        warnings.filterwarnings("ignore", ".*(in beta|invariant checks are implicitly disabled)")

    def offers(self, op: str) -> bool:
        return BENCHMARKS[op].group == "learning" or super().offers(op)

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        if BENCHMARKS[op].group == "learning":
            yield from peer_of(op, "learning")(*arguments)
        else:
            yield from super().spellings(op, arguments)

    def upload(self, array: Array) -> Tensor:
        if array.dtype == ml_dtypes.bfloat16:
            return self.upload(array.view(np.int16)).view(torch.bfloat16).detach()
        return torch.from_numpy(array).to(self.device)

    def download(self, result: Any) -> Array:
        if isinstance(result, Tensor) and result.dtype == torch.bfloat16:
            return self.download(result.view(torch.int16)).view(ml_dtypes.bfloat16)
        return super().download(result.cpu() if isinstance(result, Tensor) else result)

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def captured(self, call: Call) -> Call:
        if not self.on_gpu:
            return call
        graph = torch.cuda.CUDAGraph()
        # A backward pass runs on the stream of its forward pass, so the capture must be on that one.
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream(), capture_error_mode="relaxed"):
            results = call()
        return replaying(graph.replay, results)

    def release(self) -> None:
        if self.on_gpu:
            torch.cuda.empty_cache()

    def gather(self, x: Tensor, idx: Tensor) -> Spellings:
        wide, spread = idx.long(), _spread(idx, x)
        yield "index_select", lambda: x.index_select(0, idx)
        yield "gather", lambda: x.gather(0, spread)
        yield "x[idx]", lambda: x[wide]
        if x.ndim == 1:
            yield "take", lambda: x.take(wide)

    def scatter_add(self, values: Tensor, idx: Tensor, size: int) -> Spellings:
        shape, wide, spread = (size, *values.shape[1:]), idx.long(), _spread(idx, values)
        yield "index_add_", lambda: values.new_zeros(shape).index_add_(0, wide, values)
        yield "scatter_add_", lambda: values.new_zeros(shape).scatter_add_(0, spread, values)
        if values.ndim == 1:
            yield "bincount", lambda: idx.bincount(values, size).to(values.dtype)

    def mask_select(self, x: Tensor, mask: Tensor) -> Spellings:
        yield "x[mask]", lambda: x[mask]
        yield "nonzero, index_select", lambda: x.index_select(0, mask.nonzero().view(-1))
        if x.ndim == 1:
            yield "masked_select", lambda: x.masked_select(mask)

    def bincount(self, idx: Tensor, size: int) -> Spellings:
        wide = idx.long()
        ones = wide.new_ones(1).expand(len(idx))
        yield "bincount", lambda: idx.bincount(None, size)
        yield "scatter_add_", lambda: wide.new_zeros(size).scatter_add_(0, wide, ones)

    def searchsorted(self, keys: Tensor, queries: Tensor, side: str) -> Spellings:
        right = side == "right"
        yield "searchsorted", lambda: torch.searchsorted(keys, queries, right=right)

    def segment_reduce(self, values: Tensor, ids: Tensor, segments: int, mode: str) -> Spellings:
        shape, spread, kind = (segments, *values.shape[1:]), _spread(ids, values), "amax" if mode == "max" else mode

        def by_lengths() -> Tensor:
            lengths = ids.bincount(None, segments)
            out = torch.segment_reduce(values, mode, lengths=lengths, unsafe=True)
            return out if mode == "sum" else out.masked_fill_(_column(lengths == 0, out), 0)

        def mean(add: Callable[[], Tensor]) -> Tensor:
            return add().div_(_column(ids.bincount(None, segments).clamp_(min=1), values))

        def by_scatter() -> Tensor:
            return values.new_zeros(shape).scatter_reduce_(0, spread, values, kind, include_self=False)

        yield "segment_reduce", by_lengths
        if mode != "sum":
            yield "scatter_reduce_", by_scatter
        if mode != "max":
            for name, add in self.scatter_add(values, ids, segments):
                yield name, add if mode == "sum" else calling(mean, add)

    def embedding_bag(self, table: Tensor, ids: Tensor, indptr: Tensor, weights: Tensor | None, mode: str) -> Spellings:
        # What F.embedding_bag calls, without its checks in Python.
        number = ("sum", "mean", "max").index(mode)
        yield "embedding_bag", lambda: torch.embedding_bag(table, ids, indptr, False, number, False, weights, True)[0]

    def kv_cache_write(self, cache: Tensor, values: Tensor, slot: Tensor) -> Spellings:
        """A call without padding is spared the search for it."""
        slot = slot.long()
        stores: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "index_copy_": lambda slots, rows: cache.index_copy_(0, slots, rows),
            "index_put_": lambda slots, rows: cache.index_put_((slots,), rows),
        }

        def store_live(store: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
            live = (slot >= 0).nonzero().view(-1)
            return store(slot[live], values.index_select(0, live))

        for name, store in stores.items():
            yield name, calling(store_live, store) if (slot < 0).any() else calling(store, slot, values)

    def csr_spmv(self, indptr: Tensor, indices: Tensor, data: Tensor, x: Tensor) -> Spellings:
        shape, product = (len(indptr) - 1, len(x)), torch.mv if x.ndim == 1 else torch.mm
        matrix = torch.sparse_csr_tensor(indptr.int(), indices.int(), data, shape)  # MKL takes 32-bit indices
        if x.dtype == torch.float16 and not self.on_gpu:
            widened = matrix.float()
            yield "csr @ x, in f32", lambda: product(widened, x.float()).half()
        else:
            yield "csr @ x", lambda: product(matrix, x)
        if x.ndim == 2:
            yield from self.embedding_bag(x, indices, indptr, data, "sum")
        if x.ndim == 2 and not self.on_gpu:
            yield "sparse.mm(reduce)", lambda: torch.sparse.mm(matrix, x, "sum")

    csr_spmm = csr_spmv

    def coo_to_csr(self, row: Tensor, col: Tensor, data: Tensor, rows: int, cols: int) -> Spellings:
        def convert() -> tuple[Tensor, ...]:
            in_order, order = row.sort(stable=True)
            return torch._convert_indices_from_coo_to_csr(in_order, rows), col.take(order), data.take(order)

        yield "sort", convert

    def sparse_fill_empty_rows(self, indices: Tensor, values: Tensor, dense_shape: Tensor, default: float) -> Spellings:
        rows = int(dense_shape[0])

        def fill() -> tuple[Tensor, ...]:
            empty = indices[:, 0].bincount(None, rows) == 0
            missing = empty.nonzero().view(-1)
            fills = indices.new_zeros(len(missing), indices.shape[1])
            fills[:, 0] = missing
            all_indices = torch.cat((indices, fills))
            all_values = torch.cat((values, values.new_full((len(missing),), default)))
            order = all_indices[:, 0].contiguous().argsort(stable=True)
            places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=self.device))
            return all_indices.index_select(0, order), all_values.take(order), empty, places[: len(values)]

        yield "argsort", fill

    def sparse_fill_empty_rows_grad(self, places: Tensor, grad: Tensor) -> Spellings:
        places = places.long()
        yield "take, index_fill", lambda: (grad.take(places), grad.index_fill(0, places, 0).sum())
        yield "gather, scatter", lambda: (grad.gather(0, places), grad.scatter(0, places, 0).sum())

    def check_csr(self, indptr: Tensor, indices: Tensor, data: Tensor, cols: int) -> Spellings:
        def check() -> tuple[int, int]:
            torch.sparse_csr_tensor(indptr, indices, data, (len(indptr) - 1, cols), check_invariants=True)
            return verdict(self._is_finite(data))

        yield "check_invariants", check

    def check_coo(
        self, row: Tensor, col: Tensor, data: Tensor, rows: int, cols: int, _: int, storage: str
    ) -> Spellings:
        def is_below(indices: Tensor, bound: int) -> Any:
            lowest, highest = indices.aminmax()
            return lowest >= 0 and highest < bound

        def is_valid() -> Any:
            keys = col.add(row.long(), alpha=cols)
            keys = keys if storage == "sorted" else keys.sort().values
            return is_below(row, rows) and is_below(col, cols) and self._is_finite(data) and keys.diff().min() > 0

        yield "comparisons", lambda: verdict(is_valid())

    @staticmethod
    def _is_finite(data: Tensor) -> Any:
        """Tests all elements in one pass, where `isfinite` takes several."""
        lowest, highest = data.aminmax()
        return lowest.isfinite() and highest.isfinite()

    def block_offset(self, x: Tensor, distance: int) -> Spellings:
        yield "cat", calling(torch.cat, (x[:, distance:], x[:, -distance:]), 1)
        yield self._by_copies(x, x[:, distance:], x[:, -distance:])

    def block_rotate(self, x: Tensor, distance: int) -> Spellings:
        yield "roll", lambda: x.roll(-distance, 1)
        yield self._by_copies(x, x[:, distance:], x[:, :distance])

    @staticmethod
    def _by_copies(x: Tensor, left: Tensor, right: Tensor) -> tuple[str, Callable[[], Tensor]]:
        """Unlike `cat`, a copy uses every thread."""
        split = left.shape[1]

        def join() -> Tensor:
            out = x.new_empty(x.shape)
            out[:, :split], out[:, split:] = left, right
            return out

        return "two copies", join

    def _shifted_items(self, x: Tensor, left: slice, right: slice, spilled: int) -> Spellings:
        rows = x.flatten(1)
        parts, column = (rows[:, left], rows[:, right]), rows[:, spilled]
        name, join = self._by_copies(rows, *parts)
        yield "cat", lambda: (torch.cat(parts, 1).view_as(x), column.clone())
        yield name, lambda: (join().view_as(x), column.clone())

    def block_up(self, x: Tensor) -> Spellings:
        return self._shifted_items(x, slice(1), slice(-1), -1)

    def block_down(self, x: Tensor) -> Spellings:
        return self._shifted_items(x, slice(1, None), slice(-1, None), 0)

    def matmul(self, a: Tensor, b: Tensor) -> Spellings:
        yield "mm", lambda: a.mm(b)
        if a.dtype == torch.float16:
            yield "mm in f32", lambda: a.float().mm(b.float()).half()

    matmul_exact_tiles = matmul

    def index(self, x: Tensor, indices: list[Tensor]) -> Spellings:
        key = _key(indices)
        if key[0].dtype == torch.bool:
            yield from self.mask_select(x.view(-1), key[0].view(-1))
        elif len(key) == 1:
            yield from self.gather(x, indices[0])
        else:
            (i, j), width = key, x.shape[1]
            yield "x[i, j]", lambda: x[key]
            yield "take, flattened", lambda: x.take(j.add(i, alpha=width))

    def _stores(self, indices: list[Tensor], values: Tensor, add: bool) -> dict[str, Callable[[Tensor], Tensor]]:
        key = _key(indices)

        def flat(x: Tensor) -> Tensor:
            places = key[1].add(key[0], alpha=x.shape[1])
            x.view(-1).scatter_add_(0, places, values) if add else x.put_(places, values)
            return x

        stores: dict[str, Callable[[Tensor], Tensor]] = {"index_put_": lambda x: x.index_put_(key, values, add)}
        if len(key) == 2:
            stores["scatter_add_, flattened" if add else "put_, flattened"] = flat
        elif key[0].dtype != torch.bool and add:
            spread = _spread(key[0], values)
            stores["index_add_"] = lambda x: x.index_add_(0, key[0], values)
            stores["scatter_add_"] = lambda x: x.scatter_add_(0, spread, values)
        elif key[0].dtype != torch.bool:
            stores["index_copy_"] = lambda x: x.index_copy_(0, key[0], values)
        elif not add:
            stores["masked_scatter_"] = lambda x: x.masked_scatter_(key[0], values)
        return stores

    def index_put(self, x: Tensor, indices: list[Tensor], values: Tensor, accumulate: bool) -> Spellings:
        for name, store in self._stores(indices, values, accumulate).items():
            yield name, calling(store, x)

    def index_backward(self, grad: Tensor, shape: tuple[int, ...], indices: list[Tensor]) -> Spellings:
        may_repeat = indices[0].dtype != torch.bool
        for name, store in self._stores(indices, grad, may_repeat).items():
            yield name, lambda store=store: store(grad.new_zeros(shape))  # type: ignore[misc]
