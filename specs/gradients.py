"""NumPy references for gradients.kg."""

import itertools

import numpy as np


def _wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def gather_grad(grad, idx, size, axis=0):
    before = axis + grad.ndim if axis < 0 else axis
    d_x = np.zeros((*grad.shape[:before], size, *grad.shape[before + idx.ndim :]))
    np.add.at(d_x, (*[slice(None)] * before, idx), *_wide(grad))
    return (d_x.astype(grad.dtype),)


def segment_reduce_grad(grad, values, ids, mode="sum"):
    upstream, rows = _wide(grad, values)
    taken = np.ones(rows.shape, bool)
    if mode in ("min", "max"):
        extremes = np.full(grad.shape, np.inf if mode == "min" else -np.inf)
        with np.errstate(invalid="ignore"):
            (np.minimum if mode == "min" else np.maximum).at(extremes, ids, rows)
        taken = (rows == extremes[ids]) | np.isnan(rows)
    takers = np.zeros(grad.shape)
    np.add.at(takers, ids, taken)
    shares = upstream[ids] if mode == "sum" else upstream[ids] / takers[ids]
    return (np.where(taken, shares, 0).astype(grad.dtype),)


def embedding_bag_grad(grad, table, ids, indptr, weights=None, mode="sum"):
    upstream, rows, scales = _wide(grad, table[ids], np.ones(len(ids)) if weights is None else weights)
    lengths = np.diff(indptr)
    bags = np.repeat(np.arange(len(lengths)), lengths)
    taken = np.full(rows.shape, mode != "max")
    for first, stop in itertools.pairwise(indptr if mode == "max" else ()):
        if first < stop:
            winners = np.argmax(rows[first:stop] * scales[first:stop, None], axis=0)
            taken[first + winners, np.arange(rows.shape[1])] = True
    shares = upstream[bags] / (lengths[bags, None] if mode == "mean" else 1)
    d_table = np.zeros(table.shape)
    np.add.at(d_table, ids, np.where(taken, shares * scales[:, None], 0))
    d_weights = np.zeros(len(ids)) if weights is None else np.where(taken, shares * rows, 0).sum(axis=1)
    return d_table.astype(grad.dtype), d_weights.astype(grad.dtype)


def _rows_of(indptr):
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def csr_spmm_grad_data(grad, indptr, indices, x):
    return (np.multiply(*_wide(grad[_rows_of(indptr)], x[indices])).sum(axis=1).astype(grad.dtype),)


def csr_spmm_grad_x(grad, indptr, indices, data, cols):
    d_x = np.zeros((cols, grad.shape[1]))
    np.add.at(d_x, indices, np.multiply(*_wide(data[:, None], grad[_rows_of(indptr)])))
    return (d_x.astype(grad.dtype),)
