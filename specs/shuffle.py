"""NumPy references for shuffle.kg."""

import numpy as np


def block_offset(x, distance=1):
    threads = x.shape[1]
    return (x[:, [t + distance if 0 <= t + distance < threads else t for t in range(threads)]],)


def block_rotate(x, distance=1):
    return (np.roll(x, -distance % max(x.shape[1], 1), axis=1),)


def block_up(x):
    flat = x.reshape(len(x), x.shape[1] * x.shape[2])
    return np.concatenate([flat[:, :1], flat[:, :-1]], axis=1).reshape(x.shape), flat[:, -1]


def block_down(x):
    flat = x.reshape(len(x), x.shape[1] * x.shape[2])
    return np.concatenate([flat[:, 1:], flat[:, -1:]], axis=1).reshape(x.shape), flat[:, 0]
