"""SciPy's spellings, which on a GPU are cuSPARSE's, through cupyx.scipy.sparse."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
import scipy  # type: ignore[import-untyped]

from benchmarks.cases.exchange import Array
from benchmarks.runtimes.arrays import ArrayRuntime
from benchmarks.runtimes.base import Settings, Spellings, verdict


class SciPy(ArrayRuntime):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.sparse: Any = importlib.import_module("cupyx.scipy.sparse" if self.on_gpu else "scipy.sparse")
        if self.on_gpu:
            self.csr, self.csc = self.sparse.csr_matrix, self.sparse.csc_matrix
        else:
            self.csr, self.csc, self.version = self.sparse.csr_array, self.sparse.csc_array, scipy.__version__

    def _matrix(self, kind: Any, shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Any:
        """A sparse matrix with the narrowest indices, and f32 for f16, which SciPy doesn't hold."""
        values = data.astype(np.promote_types(data.dtype, np.float32), copy=False)
        return kind((values, indices.astype(np.int32, copy=False), indptr.astype(np.int32, copy=False)), shape=shape)

    def _product(self, name: str, matrix: Any, x: Array) -> Spellings:
        if x.dtype == np.float16:
            yield f"{name}, in f32", lambda: (matrix @ x.astype(np.float32)).astype(np.float16)
        else:
            yield name, lambda: matrix @ x

    def csr_spmv(self, indptr: Array, indices: Array, data: Array, x: Array) -> Spellings:
        return self._product("csr @ x", self._matrix(self.csr, (len(indptr) - 1, len(x)), data, indices, indptr), x)

    csr_spmm = csr_spmv

    def scatter_add(self, values: Array, idx: Array, size: int) -> Spellings:
        ones, pointers = self.xp.ones(len(idx), values.dtype), self.xp.arange(len(idx) + 1)
        return self._product("one-hot csc @ x", self._matrix(self.csc, (size, len(idx)), ones, idx, pointers), values)

    def segment_reduce(self, values: Array, ids: Array, segments: int, mode: str) -> Spellings:
        if mode == "sum":
            yield from self.scatter_add(values, ids, segments)

    def embedding_bag(self, table: Array, ids: Array, indptr: Array, weights: Array, mode: str) -> Spellings:
        # On a GPU the first product would merge a bag's duplicates, and spare all later ones that work.
        if mode == "sum" and not self.on_gpu:
            yield from self.csr_spmm(indptr, ids, np.ones(len(ids), table.dtype) if weights is None else weights, table)

    def coo_to_csr(self, row: Array, col: Array, data: Array, rows: int, cols: int) -> Spellings:
        if self.on_gpu:  # cuSPARSE sorts each row
            return
        # The values are only moved, so f16 can go as integers.
        matrix = self.sparse.coo_array((data.view(f"i{data.itemsize}"), (row, col)), shape=(rows, cols))
        matrix.has_canonical_format = True  # or it would sort the rows and add up the duplicates

        def convert() -> tuple[Array, ...]:
            converted = matrix.tocsr()
            return converted.indptr, converted.indices, converted.data.view(data.dtype)

        yield "tocsr", convert

    def check_csr(self, indptr: Array, indices: Array, data: Array, cols: int) -> Spellings:
        if self.on_gpu:
            return
        parts, shape = (data.view(f"i{data.itemsize}"), indices, indptr), (len(indptr) - 1, cols)

        def check() -> tuple[int, int]:
            matrix = self.csr(parts, shape=shape)  # anew, since a matrix remembers that it is canonical
            matrix.check_format(full_check=True)
            return verdict(matrix.has_canonical_format and np.isfinite(data).all())

        yield "check_format", check
