"""NumPy references for experts.kg."""

import numpy as np


def route(logits, k):
    scores = logits.astype(np.float64)
    experts = np.lexsort((-scores, ~np.isnan(scores)))[:, :k]
    chosen = np.take_along_axis(scores, experts, axis=1)
    weights = np.exp(chosen - chosen[:, :1])
    weights /= weights.sum(axis=1, keepdims=True)
    return experts, weights.astype(logits.dtype), np.bincount(experts.ravel(), minlength=logits.shape[1])


def dispatch(x, experts, E):
    order = np.argsort(experts, axis=None, kind="stable")
    starts = np.searchsorted(experts.ravel()[order], np.arange(E + 1))
    return x.repeat(experts.shape[1], axis=0)[order], starts, np.argsort(order).reshape(experts.shape)


def combine(rows, slot, weights):
    out = np.zeros((len(slot), rows.shape[1]))
    n, j = np.nonzero(slot != -1)
    np.add.at(out, n, weights[n, j, None].astype(np.float64) * rows[slot[n, j]].astype(np.float64))
    return out.astype(rows.dtype)
