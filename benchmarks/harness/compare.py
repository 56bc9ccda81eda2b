"""Whether a peer's results are kgen's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from benchmarks.cases.exchange import Array

_TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-11}
"""Relative and absolute alike, since the inputs are of the order of 1."""
_COARSEST = 2e-2
"""The least tolerance for a float of two bytes, whose peers round at every step."""


def difference(found: Sequence[Array], expected: Sequence[Array], tolerance: float | None = None) -> str | None:
    """The first way in which they differ. Integers may differ in width, and floats by rounding.

    A `tolerance` is a fraction of each result's largest magnitude.
    """
    if len(found) != len(expected):
        return f"{len(found)} results, but kgen has {len(expected)}"
    for number, (theirs, ours) in enumerate(zip(found, expected, strict=True)):
        if theirs.shape != ours.shape:
            return f"result {number} has shape {theirs.shape}, but kgen's has {ours.shape}"
        if theirs.dtype != ours.dtype and not theirs.dtype.kind == ours.dtype.kind == "i":
            return f"result {number} is {theirs.dtype}, but kgen's is {ours.dtype}"
        wrong = theirs != ours if ours.dtype.kind in "iub" else _far_apart(theirs, ours, tolerance)
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            return f"result {number} is {theirs[at]} at {list(map(int, at))}, but kgen's is {ours[at]}"
    return None


def _far_apart(theirs: Array, ours: Array, tolerance: float | None) -> Array:
    # Comparing bits first is many times quicker, above all for f16.
    bits = f"u{ours.itemsize}"
    unequal = np.asarray(theirs.view(bits) != ours.view(bits))
    if not unequal.any():
        return unequal
    if tolerance is None:
        relative = absolute = _TOLERANCES[ours.dtype.name]
    else:
        largest = float(np.abs(ours[np.isfinite(ours)]).max(initial=0))
        relative, absolute = 0, largest * (max(tolerance, _COARSEST) if ours.itemsize == 2 else tolerance)
    pair = (array[unequal].astype(np.float64) for array in (theirs, ours))
    unequal[unequal.copy()] = ~np.isclose(*pair, relative, absolute)
    return unequal
