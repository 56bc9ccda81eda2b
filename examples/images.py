"""The NumPy reference for images.kg."""

import numpy as np


def bilinear_sample(image, points, outside="zeros"):
    margin = int(outside == "zeros")
    extents = np.array(image.shape[1:])
    inside = np.clip(points.astype(np.float64), -margin, extents - 1 + margin)
    corner = np.floor(inside).astype(np.int64)
    padded = np.pad(image.astype(np.float64), ((0, 0), (1, 2), (1, 2)))
    out = 0
    for step in np.ndindex(2, 2):
        weight = np.where(step, inside - corner, 1 - (inside - corner)).prod(axis=-1)
        out += weight * padded[:, *np.moveaxis(corner + step + 1, -1, 0)]
    return out.astype(image.dtype)
