"""NumPy references for advanced_indexing.kg."""

import numpy as np


def _whole_axes(axis, rank):
    return (slice(None),) * (axis % rank)


def index_one(x, i, axis=0):
    return (np.asarray(x[(*_whole_axes(axis, x.ndim), i)]),)


def index_two(x, i, j, axis=0):
    return (np.asarray(x[(*_whole_axes(axis, x.ndim), i, j)]),)


def index_store(x, i, values, axis=0):
    x[(*_whole_axes(axis, x.ndim), i)] = values
    return ()


def _add_at(x, places, values):
    # f16 and bf16 add up in f32, and round once.
    held = x.astype(np.float32 if x.dtype.name in ("float16", "bfloat16") else x.dtype)
    np.add.at(held, places, values.astype(held.dtype))
    x[...] = held
    return ()


def index_add(x, i, values, axis=0):
    return _add_at(x, (*_whole_axes(axis, x.ndim), i), values)


def index_store_two(x, i, j, values):
    x[i, j] = values
    return ()


def index_add_two(x, i, j, values):
    return _add_at(x, (i, j), values)


def mask_store(x, mask, values):
    x[mask] = values
    return ()


def _distances(n, stride):
    """In Python's integers, which don't wrap."""
    addresses = np.arange(n).astype(object) * int(stride)
    return addresses - addresses.min(initial=0)


def index_places(i, n, stride, starts=None):
    return (np.asarray(_distances(n, stride)[i] + (0 if starts is None else starts.astype(object)), np.int64),)


def index_spread(starts, n, stride, axis=0):
    places = np.add.outer(starts, _distances(n, stride)).astype(np.int64)
    return (np.moveaxis(places, -1, axis + starts.ndim * (axis < 0)),)


def mask_positions(mask):
    return (np.flatnonzero(mask).astype(np.int64),)
