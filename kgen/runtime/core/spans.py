"""Whether the memory that a shape and strides describe could exist. Offsets into any other would overflow."""

from __future__ import annotations

from collections.abc import Sequence

from kgen.runtime.core.tracing import max, min

SPAN_LIMIT = 1 << 56
"""In bytes. No processor gives a program more addresses."""
IMPOSSIBLE = "has a shape and strides that reach beyond any memory"


def reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The distance from an array's lowest element to its highest, in the unit of the strides."""
    return sum(max(extent - 1, 0) * abs(stride) for extent, stride in zip(shape, strides, strict=True))


def byte_bounds(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """An array's lowest address, and the one past its highest byte."""
    start = address - reach(shape, [min(stride, 0) for stride in strides])
    return start, start + reach(shape, strides) + itemsize


def can_exist(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    start, stop = byte_bounds(address, shape, strides, itemsize)
    return 0 in shape or (stop - start <= SPAN_LIMIT and start > 0 and stop <= 1 << 64)
