"""Whether arrays share an element, exactly, wherever they live."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from kgen.runtime.core.spans import byte_bounds
from kgen.runtime.core.tracing import max

_EFFORT = 1_000_000


def address_view(array: Any, address: int) -> np.ndarray[Any, Any]:
    """A NumPy array over the same addresses, for `shares_memory`. Never read it: they may be a GPU's."""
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
    """A conservative test that can be traced: interleaved arrays fail it. It takes stand-ins with an `address`."""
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
    return byte_bounds(array.address, array.shape, array.strides, array.itemsize)
