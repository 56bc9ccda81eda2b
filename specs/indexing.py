"""NumPy references for indexing.kg."""

import numpy as np


def gather(x, idx, axis=0):
    return (np.asarray(np.take(x, idx, axis)),)


def scatter_add(values, idx, size):
    # f16 and bf16 add up in f32, and round once.
    held = np.float32 if values.dtype.name in ("float16", "bfloat16") else values.dtype
    out = np.zeros((size, *values.shape[1:]), held)
    np.add.at(out, idx, values.astype(held))
    return (out.astype(values.dtype),)


def mask_select(x, mask):
    return (x[mask],)


def bincount(idx, size):
    return (np.bincount(idx, minlength=size).astype(np.int64),)


def kv_cache_write(cache, values, slot):
    cache[slot[slot >= 0]] = values[slot >= 0]
    return ()
