"""The `kg::` helpers that a host program calls, for the ones that are printed as Python.

Guards keep a host program's integers within 64 bits, so that Python's own arithmetic gives what C++'s does.
"""

from __future__ import annotations

import math
from builtins import abs
from builtins import range as steps
from operator import and_ as bit_and
from operator import lshift as shift_left
from operator import lt as below
from operator import ne as differs
from operator import neg as negate
from operator import or_ as bit_or
from operator import rshift as shift_right
from operator import xor as bit_xor

from kgen.runtime.core.devices import Grid
from kgen.runtime.core.elements import dtype_of, integer_range
from kgen.runtime.core.tracing import max, min, opaque

__all__ = [
    "abs",
    "add_overflows",
    "below",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bytes_of",
    "cast",
    "cdiv",
    "count",
    "differs",
    "divide_overflows",
    "divides_by_zero",
    "extent",
    "floor_divide",
    "highest",
    "is_among",
    "lowest",
    "max",
    "min",
    "modulo",
    "most_blocks",
    "multiply_overflows",
    "negate",
    "negate_overflows",
    "one_thread",
    "outside",
    "per",
    "rounds",
    "shift_left",
    "shift_overflows",
    "shift_right",
    "slots_for",
    "steps",
    "subtract_overflows",
    "trips",
    "width",
]

BLOCK_LIMIT, GRID_LIMIT, WARP = 256, 4096, 32
WIDEST_ACCESS = 16
_I64 = integer_range("i64")


def floor_divide(a: int, b: int) -> int:
    return b and a // b


def modulo(a: int, b: int) -> int:
    return b and a % b


def cdiv(a: int, b: int) -> int:
    return b and -(-a // b)


@opaque
def cast(element: str, value: int) -> int:
    return bool(value) if element == "bool" else int(value)


def lowest(element: str) -> int:
    return integer_range(element)[0]


def highest(element: str) -> int:
    return integer_range(element)[-1]


def width(element: str) -> int:
    return 8 * dtype_of(element).itemsize


def _overflows(value: int) -> bool:
    return not _I64.start <= value < _I64.stop


def add_overflows(a: int, b: int) -> bool:
    return _overflows(a + b)


def subtract_overflows(a: int, b: int) -> bool:
    return _overflows(a - b)


def multiply_overflows(a: int, b: int) -> bool:
    return _overflows(a * b)


def divide_overflows(a: int, b: int) -> bool:
    return _overflows(floor_divide(a, b))


def negate_overflows(a: int) -> bool:
    return _overflows(-a)


def shift_overflows(a: int, n: int) -> bool:
    return _overflows(a << n)


def divides_by_zero(b: int) -> bool:
    return b == 0


def outside(value: int, extent: int) -> bool:
    return not 0 <= value < extent


def extent(start: int, stop: int) -> int:
    return max(stop - start, 0)


def count(*extents: int) -> int:
    return math.prod(extents)


def per(total: float, iterations: float) -> float:
    return total / max(iterations, 1)


def slots_for(elements: int) -> int:
    return 2 << max(elements - 1, 0).bit_length()


def most_blocks() -> int:
    return GRID_LIMIT


def is_among(element: str, *elements: str) -> bool:
    return element in elements


def bytes_of(element: str, *extents: int) -> int:
    return dtype_of(element).itemsize * math.prod(max(extent, 0) for extent in extents)


def rounds(iterations: int) -> int:
    return cdiv(iterations, BLOCK_LIMIT)


def one_thread() -> Grid:
    return Grid(1, 1)


trips = extent
