"""NumPy references for sparse_fill.kg."""

import numpy as np


def sparse_fill_empty_rows_grad(reverse_index_map, grad_values):
    unclaimed = np.delete(grad_values, reverse_index_map)
    total = unclaimed.sum() if unclaimed.dtype.kind in "iu" else unclaimed.astype(np.float64).sum()
    return grad_values[reverse_index_map], np.asarray(total).astype(grad_values.dtype)


def sparse_fill_empty_rows(indices, values, dense_shape, default_value):
    empty = ~np.isin(np.arange(dense_shape[0]), indices[:, 0])
    fills = np.zeros((empty.sum(), indices.shape[1]), indices.dtype)
    fills[:, 0] = np.flatnonzero(empty)
    all_indices = np.concatenate([indices, fills])
    all_values = np.concatenate([values, np.full(len(fills), default_value, values.dtype)])
    order = np.argsort(all_indices[:, 0], kind="stable")
    return all_indices[order], all_values[order], empty, np.argsort(order)[: len(values)].astype(np.int64)
