"""The NumPy reference for scans.kg."""

import numpy as np


def row_cumsum(x):
    return x.astype(np.float64).cumsum(axis=1).astype(x.dtype)
