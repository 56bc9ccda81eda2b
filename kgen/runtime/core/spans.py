"""Whether the memory that a shape and strides describe could exist. Offsets into any other would overflow."""

from __future__ import annotations

from collections.abc import Sequence

from kgen.runtime.core.tracing import max

SPAN_LIMIT = 1 << 56
"""In bytes. No processor gives a program more addresses."""
IMPOSSIBLE = "has a shape and strides that reach beyond any memory"


def reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """From the lowest element to the highest."""
    return sum(max(extent - 1, 0) * abs(stride) for extent, stride in zip(shape, strides, strict=True))


def can_exist(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    span = reach(shape, strides) + itemsize
    lowest = address - reach(shape, [min(stride, 0) for stride in strides])
    return 0 in shape or (span <= SPAN_LIMIT and 0 < lowest <= (1 << 64) - span)
