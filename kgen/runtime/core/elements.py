"""Element types as dtypes, and Python's numbers as elements."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

_NAMES = {"bool": "bool", "bfloat16": "bf16"} | {
    f"{long}{bits}": f"{long[0]}{bits}"
    for long, widths in (("int", (8, 16, 32, 64)), ("uint", (8, 16, 32, 64)), ("float", (16, 32, 64)))
    for bits in widths
}
_DTYPE_NAMES = {element: name for name, element in _NAMES.items()}
_OVERFLOWS_AT = {"f16": 2.0**16 - 2.0**4, "bf16": 2.0**128 - 2.0**119, "f32": 2.0**128 - 2.0**103, "f64": math.inf}


def element_named(dtype_name: str) -> str | None:
    return _NAMES.get(dtype_name)


@cache
def element_of(dtype: np.dtype[Any]) -> str | None:
    return element_named(dtype.name)


@cache
def dtype_of(element: str) -> np.dtype[Any]:
    if element == "bf16":
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    # Scratch for exact totals needs only to have 16 bytes an element.
    return np.dtype("complex128" if element == "i128" else _DTYPE_NAMES[element])


def dtype_name(element: str) -> str:
    return _DTYPE_NAMES[element]


def is_float(element: str) -> bool:
    return element in _OVERFLOWS_AT


def overflows_at(element: str) -> float:
    """The least magnitude that rounds to infinity."""
    return _OVERFLOWS_AT[element]


@cache
def integer_range(element: str) -> range:
    if element == "bool":
        return range(2)
    bits = int(element[1:])
    return range(-(1 << bits - 1), 1 << bits - 1) if element[0] == "i" else range(1 << bits)


def fitted(number: float, element: str) -> float | None:
    """The number as a bool, int or float, as suits the element type, or None if it doesn't fit."""
    if is_float(element):
        is_special = isinstance(number, float) and not math.isfinite(number)
        return float(number) if is_special or abs(number) < min(overflows_at(element), 2**1024 - 2**970) else None
    if isinstance(number, float) and not number.is_integer():
        return None
    if int(number) not in integer_range(element):
        return None
    return bool(number) if element == "bool" else int(number)
