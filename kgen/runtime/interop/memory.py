"""Whose memory an array is in: the host's, or one GPU's."""

from __future__ import annotations

import sys

import numpy as np

from kgen.runtime.core.devices import HOST, Memory


def memory_of(value: object) -> Memory | None:
    """None for anything but a NumPy or CuPy array."""
    if isinstance(value, np.ndarray):
        return HOST
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        from kgen.runtime.gpu import gpu

        return gpu(value.data.device_id)
    return None
