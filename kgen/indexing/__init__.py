"""NumPy's advanced indexing, on any arrays that ops take, through generated ops.

`indices` is a list with an integer array, a mask, or None (a whole axis) for each leading axis of `x`. This module only
works out shapes. It turns masks into positions and views `x` as `[*before, *indexed, *after]`, then takes the first
way that needs no copy of `x`:

1. A lone mask, or one or two index arrays, go to one op. The commonest calls of that kind skip all other work.
2. Otherwise they are folded into `places` along the indexed axes, merged into one.
3. Where strides forbid merging, `places` names each selected element in a flat view of the memory under `x`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kgen import ops
from kgen.indexing.arguments import Array, Call, Index, IndicesError, Shape, axes_covered, is_mask
from kgen.runtime.core.errors import ArgumentError, BoundsError, InvariantError
from kgen.runtime.interop.admission import MAX_AXES, has_possible_span

__all__ = ["IndicesError", "index", "index_backward", "index_put"]

_PLAIN_INDEX_DTYPES = frozenset(map(np.dtype, (np.int32, np.int64)))


def index(x: Array, indices: Sequence[Any]) -> Array:
    """`x[indices]`, as a new array."""
    call = Call("index", ("x", "indices"), x)
    if call.is_foreign:
        return call.on_view(index, x, indices)
    if _plain_shape(x, indices) is not None:
        return _plainly(call, ops.index_one if len(indices) == 1 else ops.index_two, x, indices)
    if (rows := _masked_rows(x, indices)) is not None:
        return ops.mask_select(rows, indices[0].ravel())
    entries = call.entries(x.shape, indices)
    if (rows := _masked_rows(x, entries)) is not None:
        return ops.mask_select(rows, entries[0].ravel())
    selection = _Selection(call, x if _has_whole_strides(x) else x.copy(), entries)
    if len(selection.indices) <= 2 and selection.whole_axes_merge:
        op = ops.index_one if len(selection.indices) == 1 else ops.index_two
        with selection.blaming(*selection.indices):
            return op(selection.x, *map(selection.broadcast, selection.indices), selection.axis)
    return ops.gather(*selection.places())


def index_put(x: Array, indices: Sequence[Any], values: Any, accumulate: bool = False) -> None:
    """`x[indices] = values`, in place; `values` broadcast. The last duplicate wins, or with `accumulate` they add up.

    A call that raises leaves `x` as it was.
    """
    call = Call("index_put", ("x", "indices", "values"), x)
    if call.is_foreign:
        call.on_view(index_put, x, indices, values, accumulate, is_written=True)
        return
    if not x.flags.c_contiguous and not _has_whole_strides(x):
        packed = x.copy()
        index_put(packed, indices, values, accumulate)
        x[...] = packed
        return
    if _put_plainly(call, x, indices, values, accumulate) or (not accumulate and _put_masked(x, indices, values)):
        return
    selection = _Selection(call, x, call.entries(x.shape, indices))
    values = call.values(values, x, selection.result_shape)
    (selection.add if accumulate else selection.store)(values)


def index_backward(grad: Array, shape: Sequence[int], indices: Sequence[Any]) -> Array:
    """The gradient of `index(x, indices)` for an `x` of `shape`: duplicates add up, and the rest is zero."""
    call = Call("index_backward", ("grad", "shape", "indices"), grad)
    if call.is_foreign:
        return call.on_view(index_backward, grad, shape, indices)
    total = call.library.zeros(call.shape(shape), grad.dtype.newbyteorder("="))
    if _put_plainly(call, total, indices, grad, True) or _put_masked(total, indices, grad):
        return total
    selection = _Selection(call, total, call.entries(total.shape, indices))
    if grad.shape != selection.result_shape:
        message = f"grad has shape {grad.shape}, but the indices select {selection.result_shape}"
        raise call.refusal("grad", "invalid_size", message)
    selection.add(grad)
    return total


def _plain_shape(x: Array, indices: Any) -> Shape | None:
    """What `indices` select, if they are one or two integer arrays that an op takes as they are."""
    if type(indices) not in (list, tuple) or not 0 < (count := len(indices)) <= 2 or count > x.ndim:
        return None
    first, last, row = indices[0], indices[-1], x.shape[count:]
    if type(first) is not type(x) or type(last) is not type(x) or first.dtype not in _PLAIN_INDEX_DTYPES:
        return None
    if count == 2 and (first.dtype != last.dtype or first.shape != last.shape):
        return None
    shape: Shape = first.shape + row
    is_plain = x.flags.c_contiguous or (len(row) <= 1 and _has_whole_strides(x))
    return shape if is_plain and len(shape) <= MAX_AXES else None


def _masked_rows(x: Array, indices: Any) -> Array | None:
    """If `indices` is one mask, `x` with the axes under it merged, where that needs no copy."""
    if type(indices) not in (list, tuple) or len(indices) != 1 or type(mask := indices[0]) is not type(x):
        return None
    if mask.dtype.kind != "b" or mask.shape != x.shape[: mask.ndim]:
        return None
    if not (mask.flags.c_contiguous or has_possible_span(mask)):
        return None
    merges = x.flags.c_contiguous or (_merges(x, 0, mask.ndim) and _merges(x, mask.ndim, x.ndim))
    return x.reshape((mask.size, *x.shape[mask.ndim :])) if merges else None


def _plainly(call: Call, op: Callable[..., Any], x: Array, indices: Sequence[Array], *values: Array) -> Any:
    try:
        return op(x, *indices, *values)
    except BoundsError as error:
        raise call.restated(error, [Index(entry, axis, axis) for axis, entry in enumerate(indices)]) from None


def _put_plainly(call: Call, x: Array, indices: Any, values: Any, accumulate: bool) -> bool:
    """False if the general way must do it, or word the error."""
    if type(values) is not type(x) or values.dtype != x.dtype or values.shape != _plain_shape(x, indices):
        return False
    one, two = (ops.index_add, ops.index_add_two) if accumulate else (ops.index_store, ops.index_store_two)
    try:
        _plainly(call, one if len(indices) == 1 else two, x, indices, values)
    except ArgumentError:  # such as an argument that shares memory with x
        return False
    return True


def _put_masked(x: Array, indices: Any, values: Any) -> bool:
    if type(values) is not type(x) or values.dtype != x.dtype or (rows := _masked_rows(x, indices)) is None:
        return False
    if values.ndim != rows.ndim or values.shape[1:] != rows.shape[1:] or len(values) == 1:  # one row broadcasts
        return False
    try:
        ops.mask_store(rows, indices[0].ravel(), values)
    except (ArgumentError, InvariantError):
        return False
    return True


class _Selection:
    """`x`, viewed so that `indices` apply to consecutive axes from `axis`. The indices broadcast to `shape`."""

    def __init__(self, call: Call, x: Array, entries: list[Array]) -> None:
        self._call = call
        if all(entry is None for entry in entries):
            call.check_rank("indices", x.ndim + 1)
            x, entries = x[None], [call.library.zeros((), np.int64)]
        x, per_axis = self._without_masks(x, entries)
        indexed = [axis for axis, entry in enumerate(per_axis) if entry]
        whole = [axis for axis in range(x.ndim) if axis not in indexed]
        self.indices = [entry for entry in per_axis if entry]
        self.axis = indexed[0] if indexed[-1] - indexed[0] < len(indexed) else 0
        self._end = self.axis + len(indexed)
        self.x = x.transpose(whole[: self.axis] + indexed + whole[self.axis :])
        self.whole_axes_merge = _merges(self.x, 0, self.axis) and _merges(self.x, self._end, x.ndim)

        shapes = [entry.positions.shape for entry in self.indices]
        if (shape := _broadcast(shapes)) is None:
            message = f"indices of shapes {', '.join(map(str, shapes))} don't broadcast"
            raise call.refusal("indices", "invalid_size", message)
        self.shape = shape
        self.result_shape = (*self.x.shape[: self.axis], *self.shape, *self.x.shape[self._end :])
        call.check_rank("indices", len(self.result_shape))
        if 0 in self.shape:
            self._check_scalars()

    def _without_masks(self, x: Array, entries: list[Array]) -> tuple[Array, list[Index | None]]:
        """Gives each axis its positions. The axes under a mask are merged where they can be."""
        per_axis: list[Index | None] = []
        axis = 0
        for number, entry in enumerate(entries):
            if entry is None:
                per_axis.append(None)
            elif not is_mask(entry):
                per_axis.append(Index(entry, number, axis))
            elif _merges(x, len(per_axis), len(per_axis) + entry.ndim):
                x = _merged(x, len(per_axis), len(per_axis) + entry.ndim)
                per_axis.append(Index(ops.mask_positions(entry), number, axis))
            else:
                coordinates = self._call.library.unravel_index(ops.mask_positions(entry), entry.shape)
                per_axis.extend(Index(positions, number, axis) for positions in coordinates)
            axis += axes_covered(entry)
        return x, per_axis

    def _check_scalars(self) -> None:
        """NumPy checks a scalar index even when it is broadcast to nothing."""
        for entry, extent in zip(self.indices, self.x.shape[self.axis :], strict=False):
            if entry.positions.ndim == 0:
                with self.blaming(entry):
                    ops.index_places(entry.positions, extent, 1)

    def broadcast(self, entry: Index) -> Array:
        positions = entry.positions
        return positions if positions.shape == self.shape else self._call.library.broadcast_to(positions, self.shape)

    def store(self, values: Array) -> None:
        target, places, axis = self.places()
        ops.index_store(target, places, values, axis)

    def add(self, values: Array) -> None:
        """As in NumPy, the sum of bools is whether any is true."""
        if values.dtype.kind != "b":
            target, places, axis = self.places()
            with self._call.modes():
                ops.index_add(target, places, values, axis)
        elif not self.x.size:
            self.store(values)
        else:
            target, places = self._element_places()
            chosen, library = ops.gather(places.reshape(-1), ops.mask_positions(values)), self._call.library
            ops.index_store(target, chosen, library.broadcast_to(library.asarray(True), chosen.shape))

    def places(self) -> tuple[Array, Array, int]:
        """A view of `x`, checked positions, and the axis of the view along which they make the selection."""
        x, axis, end = self.x, self.axis, self._end
        if self.whole_axes_merge and _merges(x, axis, end):
            steps = [math.prod(x.shape[later:end]) for later in range(axis + 1, end + 1)]
            return _merged(x, axis, end), self._fold(steps), axis
        return *self._element_places(), 0

    def _element_places(self) -> tuple[Array, Array]:
        """A flat view of the memory under `x`, and the checked position in it of each selected element."""
        x, axis, end = self.x, self.axis, self._end
        steps = [stride // x.itemsize for stride in x.strides]
        places = self._fold(steps[axis:end])
        for before in range(axis):
            places = ops.index_spread(places, x.shape[before], steps[before], before)
        for after in range(end, x.ndim):
            places = ops.index_spread(places, x.shape[after], steps[after], places.ndim)
        ascending = x[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
        span = 1 + sum((extent - 1) * abs(step) for extent, step in zip(x.shape, steps, strict=True))
        return self._call.library.lib.stride_tricks.as_strided(ascending, (span,), (x.itemsize,)), places

    def _fold(self, steps: Sequence[int]) -> Array:
        places = None
        for entry, extent, step in zip(self.indices, self.x.shape[self.axis : self._end], steps, strict=True):
            with self.blaming(entry):
                places = ops.index_places(self.broadcast(entry), extent, step, places)
        return places

    @contextmanager
    def blaming(self, *entries: Index) -> Iterator[None]:
        try:
            yield
        except BoundsError as error:
            raise self._call.restated(error, entries) from None


def _broadcast(shapes: Sequence[Shape]) -> Shape | None:
    """`numpy.broadcast_shapes` takes only half as many axes as an array can have."""
    extents = [set(axis) - {1} for axis in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    return None if any(len(axis) > 1 for axis in extents) else tuple(max(axis, default=1) for axis in reversed(extents))


def _has_whole_strides(x: Array) -> bool:
    """False for such views as a field of a packed record, whose elements no flat view can name."""
    return bool(math.gcd(*x.strides) % x.itemsize == 0)


def _merges(x: Array, start: int, stop: int) -> bool:
    """Whether one stride walks the axes `start..stop`."""
    axes = [(x.shape[axis], x.strides[axis]) for axis in range(start, stop) if x.shape[axis] != 1]
    return x.size == 0 or all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))


def _merged(x: Array, start: int, stop: int) -> Array:
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])
