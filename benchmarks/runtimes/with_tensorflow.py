"""TensorFlow's spellings, eager and on the CPU. `raw_ops` skips the Python around its kernels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.base import Runtime, Settings, Spellings, calling

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # read at import
import tensorflow as tf  # type: ignore[import-untyped]

_ops = tf.raw_ops


class TensorFlow(Runtime):
    version = tf.__version__

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(settings.threads)

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        """A tensor can't be a view, and a packed copy would be an easier problem, so strided cases are left out."""
        if all(argument.flags.c_contiguous for argument in arguments if isinstance(argument, np.ndarray)):
            yield from super().spellings(op, tf.nest.map_structure(_as_tensor, list(arguments)))

    def gather(self, x: Array, idx: Array) -> Spellings:
        axis = tf.constant(0)
        yield "gather", lambda: _ops.GatherV2(params=x, indices=idx, axis=axis)

    def scatter_add(self, values: Array, idx: Array, size: int) -> Spellings:
        count = tf.constant(size)
        yield "unsorted_segment_sum", lambda: _ops.UnsortedSegmentSum(data=values, segment_ids=idx, num_segments=count)

    def mask_select(self, x: Array, mask: Array) -> Spellings:
        yield "boolean_mask", calling(tf.boolean_mask, x, mask)

    def bincount(self, idx: Array, size: int) -> Spellings:
        count, no_weights = tf.constant(size, idx.dtype), tf.constant([], tf.int64)
        yield "bincount", lambda: _ops.DenseBincount(input=idx, size=count, weights=no_weights)

    def searchsorted(self, keys: Array, queries: Array, side: str) -> Spellings:
        search, keys, queries = _ops.UpperBound if side == "right" else _ops.LowerBound, keys[None], queries[None]
        yield "searchsorted", lambda: tf.reshape(search(sorted_inputs=keys, values=queries), [-1])

    def segment_reduce(self, values: Array, ids: Array, segments: int, mode: str) -> Spellings:
        reduce = {"sum": _ops.SegmentSum, "mean": _ops.SegmentMean, "max": _ops.SegmentMax}[mode]
        padding = [[0, segments - 1 - int(ids[-1])], [0, 0]][: values.ndim]

        def padded() -> Array:
            """It ends at the last id."""
            out = reduce(data=values, segment_ids=ids)
            return tf.pad(out, padding) if padding[0][1] else out

        yield f"segment_{mode}", padded
        if mode == "sum":
            yield from self.scatter_add(values, ids, segments)

    def embedding_bag(self, table: Array, ids: Array, indptr: Array, weights: Array, mode: str) -> Spellings:
        if weights is None and mode != "max":
            reduce = _ops.SparseSegmentSumWithNumSegments if mode == "sum" else _ops.SparseSegmentMeanWithNumSegments
            bags, count = tf.ragged.row_splits_to_segment_ids(indptr), tf.constant(len(indptr) - 1)
            yield (
                f"sparse.segment_{mode}",
                lambda: reduce(data=table, indices=ids, segment_ids=bags, num_segments=count),
            )

    def sparse_fill_empty_rows(self, indices: Array, values: Array, dense_shape: Array, default: float) -> Spellings:
        indices, shape = tf.cast(indices, tf.int64), tf.cast(dense_shape, tf.int64)
        fill, value = _ops.SparseFillEmptyRows, tf.constant(default, values.dtype)
        yield "fill_empty_rows", lambda: fill(indices=indices, values=values, dense_shape=shape, default_value=value)

    def sparse_fill_empty_rows_grad(self, places: Array, grad: Array) -> Spellings:
        if grad.dtype != tf.float16:  # it adds up in f16, which gives another result
            places = tf.cast(places, tf.int64)
            yield (
                "fill_empty_rows_grad",
                lambda: _ops.SparseFillEmptyRowsGrad(reverse_index_map=places, grad_values=grad),
            )

    def matmul(self, a: Array, b: Array) -> Spellings:
        if a.dtype != tf.float16:
            yield "matmul", lambda: _ops.MatMul(a=a, b=b)

    matmul_exact_tiles = matmul

    def index(self, x: Array, indices: list[Array]) -> Spellings:
        if indices[0].dtype == tf.bool:
            yield from self.mask_select(x, indices[0])
        else:
            points = tf.stack(indices, axis=1)
            yield "gather_nd", lambda: _ops.GatherNd(params=x, indices=points)

    def index_backward(self, grad: Array, shape: tuple[int, ...], indices: list[Array]) -> Spellings:
        if indices[0].dtype != tf.bool:
            points, extents = tf.stack(indices, axis=1), tf.constant(shape, indices[0].dtype)
            yield "scatter_nd", lambda: _ops.ScatterNd(indices=points, updates=grad, shape=extents)


def _as_tensor(value: Any) -> Any:
    return tf.constant(value) if isinstance(value, np.ndarray) else value
