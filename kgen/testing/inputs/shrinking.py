"""Cuts slices out of a failing call's arrays, and zeroes what is left.

Hypothesis shrinks a size by cutting arrays off at the end, which loses an element that matters and comes late.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kgen.runtime.binding.binder import Binding
from kgen.testing.model.calls import Call

_FEW = 16


def shrunk(call: Call, binding: Binding) -> Iterator[Call]:
    """Calls that are one step simpler."""
    yield from _shortened(call, binding)
    for name, array in call.arrays.items():
        nonzero = np.flatnonzero(array)
        for places in (nonzero, *(nonzero[:, None] if nonzero.size <= _FEW else ())):
            if places.size:
                zeroed = array.copy()
                zeroed.flat[places] = 0
                yield replace(call, values={**call.values, name: zeroed})


def _shortened(call: Call, binding: Binding) -> Iterator[Call]:
    """The call less a stretch of one size, in all the arrays that have that size. Long stretches come first."""
    static = {size.name for size in binding.signature.sizes if size.static}
    tied: dict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
    for index, runs in binding.split.runs.items():
        argument = binding.array_argument(index)
        for size, run in zip(argument.axes, runs, strict=True):
            for offset in range(run.length if size not in static else 0):
                tied[size, offset].append((argument.name, run.first + offset))

    for axes in tied.values():
        name, axis = axes[0]
        extent = call.values[name].shape[axis]
        for length in (1 << power for power in reversed(range(extent.bit_length()))):
            for start in range(0, extent, length):
                values = dict(call.values)
                for name, axis in axes:
                    values[name] = np.delete(values[name], slice(start, start + length), axis)
                shorter = replace(call, values=values)
                yield shorter
                yield _renumbered(shorter, start, min(length, extent - start))


def _renumbered(call: Call, start: int, length: int) -> Call:
    """Renumbers indices and offsets after a cut, so that they point to the same elements."""
    values = dict(call.values)
    for name, array in call.arrays.items():
        if array.dtype.kind in "iu":
            moved = [min(value, max(value - length, start)) for value in array.ravel().tolist()]
            values[name] = np.array(moved, array.dtype).reshape(array.shape)
    return replace(call, values=values)
