"""Whether a peer's results are kgen's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from benchmarks.cases.exchange import Array

_TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-11}
"""Relative and absolute alike, since the inputs are of the order of 1."""


def difference(found: Sequence[Array], expected: Sequence[Array]) -> str | None:
    """The first way in which they differ. Integers may differ in width, and floats by rounding."""
    if len(found) != len(expected):
        return f"{len(found)} results, but kgen has {len(expected)}"
    for number, (theirs, ours) in enumerate(zip(found, expected, strict=True)):
        if theirs.shape != ours.shape:
            return f"result {number} has shape {theirs.shape}, but kgen's has {ours.shape}"
        if theirs.dtype != ours.dtype and not theirs.dtype.kind == ours.dtype.kind == "i":
            return f"result {number} is {theirs.dtype}, but kgen's is {ours.dtype}"
        # Comparing bits first is many times quicker, above all for f16.
        bits = f"u{ours.itemsize}" if ours.dtype.kind == "f" else None
        unequal = theirs.view(bits) != ours.view(bits) if bits else theirs != ours
        if not unequal.any():
            continue
        tolerance = _TOLERANCES.get(ours.dtype.name)
        wrong = ~np.isclose(theirs, ours, tolerance, tolerance) if tolerance else unequal
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            return f"result {number} is {theirs[at]} at {list(map(int, at))}, but kgen's is {ours[at]}"
    return None
