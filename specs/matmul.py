"""NumPy references for matmul.kg."""

import numpy as np


def matmul(a, b, split_k=1):
    return ((a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype),)


def matmul_exact_tiles(a, b):
    return matmul(a, b)
