"""NumPy references for sparse.kg."""

import numpy as np


def csr_spmv(indptr, indices, data, x):
    return (csr_spmm(indptr, indices, data, x[:, None])[0][:, 0],)


def csr_spmm(indptr, indices, data, x):
    wide = x.dtype if x.dtype.kind in "iu" else np.float64
    rows = len(indptr) - 1
    y = np.zeros((rows, x.shape[1]), wide)
    np.add.at(y, np.repeat(np.arange(rows), np.diff(indptr)), data.astype(wide)[:, None] * x[indices].astype(wide))
    return (y.astype(x.dtype),)


def coo_to_csr(row, col, data, rows, cols):
    order = np.argsort(row, kind="stable")
    return np.searchsorted(row[order], np.arange(rows + 1)).astype(row.dtype), col[order], data[order]
