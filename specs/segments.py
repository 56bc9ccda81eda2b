"""NumPy references for segments.kg."""

import numpy as np


def _reduce_runs(rows, lengths, mode):
    """Reduces consecutive runs of `rows`; an empty run gives 0."""
    out = np.zeros((len(lengths), *rows.shape[1:]), rows.dtype)
    filled = lengths > 0
    starts = np.cumsum(lengths) - lengths
    reducer = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}[mode]
    out[filled] = reducer.reduceat(rows, starts[filled], axis=0)
    return (out.T / np.maximum(lengths, 1)).T if mode == "mean" else out


def segment_reduce(values, ids, segments, mode="sum"):
    rows = values if values.dtype.kind in "iu" else values.astype(np.float64)
    return (_reduce_runs(rows, np.bincount(ids, minlength=segments), mode).astype(values.dtype),)


def embedding_bag(table, ids, indptr, weights=None, mode="sum"):
    rows = table[ids].astype(np.float64)
    if weights is not None:
        rows *= weights.astype(np.float64)[:, None]
    return (_reduce_runs(rows, np.diff(indptr), mode).astype(table.dtype),)
