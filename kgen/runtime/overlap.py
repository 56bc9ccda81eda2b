"""Whether arrays share an element, exactly, wherever they live."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

_EFFORT = 1_000_000


def outline(array: Any, address: int) -> np.ndarray[Any, Any]:
    """An array with the same addresses, which must never be read."""
    interface = {"version": 3, "shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"data": (address, True)}))


def overlap(first: np.ndarray[Any, Any], second: np.ndarray[Any, Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_EFFORT))  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(array: np.ndarray[Any, Any]) -> bool:
    """Two elements that overlap differ first on some axis, and can be moved so that one is at its start."""
    if array.flags.c_contiguous:
        return False
    return overlap(array[:1], array[1:]) or overlaps_itself(array[0, ...])
