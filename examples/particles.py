"""The NumPy reference for particles.kg."""

import numpy as np


def neighbours(points, radius, G):
    cells = np.clip(np.floor(points * G), 0, G - 1).astype(np.int64) @ (G, 1)
    order = np.argsort(cells, kind="stable")
    apart = points.astype(np.float64)[:, None] - points[order]
    near = ((apart**2).sum(axis=-1) < radius**2) & (np.arange(len(points))[:, None] != order)
    indptr = np.concatenate(([0], near.sum(axis=1).cumsum()))
    return indptr.astype(np.int32), order[np.nonzero(near)[1]].astype(np.int32)


def neighbours_inputs(random):
    """Random floats are seldom near each other, or in the unit square."""
    yield random.random((300, 2), np.float32), 0.1, 10
