"""NumPy references for search.kg."""

import numpy as np


def searchsorted(keys, queries, side="left"):
    if keys.dtype.name == "bfloat16":  # NumPy doesn't put its NaN last
        keys, queries = keys.astype(np.float32), queries.astype(np.float32)
    return (np.asarray(np.searchsorted(keys, queries, side), np.int64),)
