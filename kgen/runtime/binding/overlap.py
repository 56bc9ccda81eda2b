"""Whether arrays share an element, exactly, wherever they live."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from kgen.runtime.core.tracing import max, min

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


def is_plainly_apart(array: Any, arrays: Iterable[Any]) -> bool:
    """A test in plain arithmetic, which interleaved arrays fail. These are stand-ins that have an `address`."""
    if not array.flags.c_contiguous:
        reach = array.itemsize
        for step, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True), key=lambda axis: axis[0]):
            if (extent > 1) & (step < reach):
                return False
            reach += step * max(extent - 1, 0)
    start, stop = _bounds(array)
    others = (_bounds(other) for other in arrays if other is not array and other.size)
    return not array.size or not any((start < other_stop) & (other_start < stop) for other_start, other_stop in others)


def _bounds(array: Any) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return array.address, array.address + array.size * array.itemsize
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    before, after = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return array.address + before, array.address + after + array.itemsize
