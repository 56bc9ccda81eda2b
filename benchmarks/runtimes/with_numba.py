"""Picks each case's Numba twin. They check nothing, so they are a yardstick for the compiler and not a library."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from benchmarks.cases import BENCHMARKS
from benchmarks.runtimes import outside_twins, twins
from benchmarks.runtimes.base import Call, Runtime, Spellings, calling, calling_as, verdict
from benchmarks.runtimes.kernels import peer_of


class Numba(Runtime):
    version = numba.__version__
    compiles = True

    def offers(self, op: str) -> bool:
        return BENCHMARKS[op].group != "learning"

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        if BENCHMARKS[op].is_kernel:
            twin = peer_of(op, BENCHMARKS[op].group)
            threads = [self.settings.threads] * ("threads" in inspect.signature(twin).parameters)
            yield "twin", calling_as(op, twin, *arguments, *threads)
            return
        has_f16 = any(getattr(argument, "dtype", None) == np.float16 for argument in arguments)  # Numba has none
        if not has_f16 and (call := _twin(op, arguments, self.settings.threads)):
            yield "twin", call


def _twin(op: str, arguments: Sequence[Any], threads: int) -> Call | None:
    call: list[Any] = [op, *arguments]
    match call:
        case "gather", x, idx:
            return calling(twins.gather if x.ndim == 1 else twins.gather_rows, x, idx)
        case "scatter_add" | "mask_select", x, *_:
            return calling(getattr(twins, op if x.ndim == 1 else f"{op}_rows"), *arguments, threads)
        case "bincount", *_:
            return calling(twins.bincount, *arguments, threads)
        case "searchsorted", keys, queries, side:
            return calling(twins.searchsorted, keys, queries, side == "right")
        case "segment_reduce", values, ids, segments, "sum" | "max" as mode if values.ndim == 1:
            return calling(twins.segment_reduce, values, ids, segments, mode == "max", threads)
        case "segment_reduce", values, ids, segments, "sum":
            return calling(twins.segment_sum_rows, values, ids, segments, threads)
        case "embedding_bag", table, ids, indptr, weights, "sum" | "max" as mode:
            return calling(twins.embedding_bag, table, ids, indptr, weights, mode == "max")
        case "csr_spmm", indptr, indices, data, x:
            return calling(twins.embedding_bag, x, indices, indptr, data, False)
        case "kv_cache_write" | "csr_spmv" | "sparse_fill_empty_rows_grad", *_:
            return calling(getattr(twins, op), *arguments)
        case "coo_to_csr", row, col, data, rows, _:
            return calling(twins.coo_to_csr, row, col, data, rows, threads)
        case "sparse_fill_empty_rows", indices, values, dense_shape, default:
            return calling(twins.sparse_fill_empty_rows, indices, values, int(dense_shape[0]), default)
        case "check_csr", indptr, indices, data, cols:
            return lambda: verdict(not twins.count_csr_faults(indptr, indices, data, cols))
        case "check_coo", row, col, data, rows, cols, 0, "sorted":
            return lambda: verdict(not twins.count_coo_faults(row, col, data, rows, cols))
        case "block_offset" | "block_rotate", x, distance:
            return calling(twins.shift_rows, x, distance, op == "block_rotate")
        case "block_up" | "block_down", x:
            rows, up = x.reshape(len(x), -1), op == "block_up"

            def shift() -> tuple[Any, Any]:
                out, spilled = twins.shift_items(rows, up)
                return out.reshape(x.shape), spilled

            return shift
        case "matmul" | "matmul_exact_tiles", a, b:
            return calling(twins.matmul, a, b)
        case "index", x, [i, j]:
            return calling(twins.gather_pairs, x, i, j)
        case "index", x, [mask] if mask.dtype == bool:
            return calling(twins.mask_select, x.ravel(), mask.ravel(), threads)
        case "index_put", x, [i, j], values, False:
            return calling(twins.store_pairs, x, i, j, values)
        case "index_put", x, [i, j], values, True:
            return calling(twins.add_pairs, x, i, j, values, threads)
        case "index_put", x, [mask], values, False if mask.dtype == bool:
            return calling(twins.store_masked, x, mask.ravel(), values, threads)
        case "index_backward", grad, shape, [i, j]:
            return lambda: twins.add_pairs(np.zeros(shape, grad.dtype), i, j, grad, threads)
        case "index_backward", grad, shape, [mask] if mask.dtype == bool:
            return lambda: twins.store_masked(np.zeros(shape, grad.dtype), mask.ravel(), grad, threads)
        case "pagerank_step" | "histogram_2d", *_:
            return calling(getattr(outside_twins, op), *arguments, threads)
        case "bilinear_sample" | "ragged_softmax" | "heat_step" | "nearest_centre", *_:
            return calling(getattr(outside_twins, op), *arguments)
    return None
