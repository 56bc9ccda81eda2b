"""NumPy's advanced indexing, on any arrays that ops take, through generated ops.

`indices` is a list with an integer array, a mask, or None (a whole axis) for each leading axis of `x`. This module only
works out shapes. It turns masks into positions and views `x` as `[*before, *indexed, *after]`, then takes the first
way that needs no copy of `x`:

1. A lone mask, or one or two index arrays, are read by one op.
2. Otherwise they are folded into `places` along the indexed axes, merged into one.
3. Where strides forbid merging, `places` names each selected element in a flat view of the memory under `x`.
"""

from __future__ import annotations

import itertools
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgen import ops
from kgen.runtime.devices import HOST, memory_of
from kgen.runtime.errors import ArgumentError, BoundsError, KernelError
from kgen.runtime.foreign import adopted, return_loan
from kgen.runtime.tensor_calls import call_on_tensors
from kgen.runtime.tensors import Unusable, is_tensor

__all__ = ["IndicesError", "index", "index_backward", "index_put"]

Array = Any
"""A NumPy or a CuPy array."""
Shape = tuple[int, ...]


class IndicesError(ArgumentError, IndexError):
    """The shapes or dtypes of `indices` don't suit `x`. An `IndexError` too, as in NumPy."""


def index(x: Array, indices: Sequence[Any]) -> Array:
    """`x[indices]`, as a new array."""
    call = _Call("index", ("x", "indices"), x)
    if call.is_foreign:
        return call.on_view(index, x, indices)
    entries = call.entries(x.shape, indices)
    match entries:
        case [mask] if _is_mask(mask) and _merges(x, 0, mask.ndim) and _merges(x, mask.ndim, x.ndim):
            return ops.mask_select(_merged(x, 0, mask.ndim), mask.reshape(-1))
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
    call = _Call("index_put", ("x", "indices", "values"), x)
    if call.is_foreign:
        call.on_view(index_put, x, indices, values, accumulate, is_written=True)
        return
    if not _has_whole_strides(x):
        packed = x.copy()
        index_put(packed, indices, values, accumulate)
        x[...] = packed
        return
    selection = _Selection(call, x, call.entries(x.shape, indices))
    values = call.values(values, x, selection.result_shape)
    target, places, axis = selection.places()
    (ops.index_add if accumulate else ops.index_store)(target, places, values, axis)


def index_backward(grad: Array, shape: Sequence[int], indices: Sequence[Any]) -> Array:
    """The gradient of `index(x, indices)` for an `x` of `shape`: duplicates add up, and the rest is zero."""
    call = _Call("index_backward", ("grad", "shape", "indices"), grad)
    if call.is_foreign:
        return call.on_view(index_backward, grad, shape, indices)
    if any(extent < 0 for extent in shape):
        raise call.refusal("shape", "invalid_size", f"shape {tuple(shape)} has a negative extent")
    total = call.library.zeros(tuple(shape), grad.dtype.newbyteorder("="))
    selection = _Selection(call, total, call.entries(total.shape, indices))
    if grad.shape != selection.result_shape:
        message = f"grad has shape {grad.shape}, but the indices select {selection.result_shape}"
        raise call.refusal("grad", "invalid_size", message)
    target, places, axis = selection.places()
    ops.index_add(target, places, grad, axis)
    return total


class _Call:
    """Converts and refuses the arguments of one call. Its first argument chooses the array library."""

    def __init__(self, name: str, parameters: tuple[str, ...], first: Array) -> None:
        self._name = name
        self._parameters = parameters
        cupy = sys.modules.get("cupy")  # whoever has its arrays has imported it
        self.library: Any = cupy if cupy and isinstance(first, cupy.ndarray) else np
        self.is_foreign = not isinstance(first, self.library.ndarray)

    def on_view(self, function: Callable[..., Any], first: Any, *others: Any, is_written: bool = False) -> Any:
        """Makes the call again, with a NumPy or CuPy view of another library's array."""
        name = self._parameters[0]
        if is_tensor(first):

            def refusal(_: int, status: str, problem: str) -> KernelError:
                return self.refusal(name, status, f"{name} {problem}")

            return call_on_tensors(function, (first, *others), {0: is_written}, refusal)
        view = self._adopt(name, name, first, is_written)
        if view is first and hasattr(first, "__array__") and not is_written:
            view = np.asanyarray(first)
        memory = memory_of(view)
        if memory is None:
            status = "invalid_pointer" if first is None else "type_mismatch"
            raise self.refusal(name, status, f"{name} must be an array, not {type(first).__name__}")
        result = function(view, *others)
        if memory is not HOST:
            return_loan(memory)
        return result

    def _adopt(self, argument: str, subject: str, value: Any, is_written: bool = False) -> Any:
        try:
            return adopted(value, is_written)
        except Unusable as unusable:
            raise self.refusal(argument, unusable.status, f"{subject} {unusable.problem}") from None

    def _array(self, argument: str, subject: str, value: Any) -> Array:
        """NumPy's, or that of the call's library."""
        if memory_of(value) is None:
            value = self._adopt(argument, subject, value)
        memory = memory_of(value)
        if self.library is np and memory not in (None, HOST):
            raise self.refusal(argument, "invalid_value", f"{subject} is on a GPU, but {self._parameters[0]} isn't")
        return value if memory else np.asarray(value)

    def error(
        self, kind: type[KernelError], argument: str, status: str, message: str, **attributes: Any
    ) -> KernelError:
        error = kind(f"{self._name}: {message}")
        vars(error).update(
            op=self._name, array=argument, argument_index=self._parameters.index(argument), status=status
        )
        vars(error).update(attributes)
        return error

    def refusal(self, argument: str, status: str, message: str) -> KernelError:
        return self.error(IndicesError if argument == "indices" else ArgumentError, argument, status, message)

    def entries(self, shape: Shape, indices: Sequence[Any]) -> list[Array]:
        """`indices` as arrays and Nones that suit `shape`."""
        if not isinstance(indices, list | tuple):
            raise self.refusal("indices", "type_mismatch", f"indices must be a list, not {type(indices).__name__}")
        entries: list[Array] = [
            None if entry is None else self._entry(number, entry) for number, entry in enumerate(indices)
        ]
        axes = [0, *itertools.accumulate(map(_axes_covered, entries))]
        if axes[-1] > len(shape):
            raise self.refusal("indices", "invalid_size", f"the indices cover {axes[-1]} axes of {len(shape)}")
        for number, (entry, (start, stop)) in enumerate(zip(entries, itertools.pairwise(axes), strict=True)):
            if _is_mask(entry) and entry.shape != shape[start:stop]:
                message = f"the mask indices[{number}] has shape {entry.shape}, but covers axes {shape[start:stop]}"
                raise self.refusal("indices", "invalid_size", message)
        return entries

    def _entry(self, number: int, entry: Any) -> Array:
        array = entry if isinstance(entry, self.library.ndarray) else self._foreign_entry(number, entry)
        if array.size == 0 and isinstance(entry, list | tuple):
            array = array.astype(np.int64)
        if array.dtype.kind not in "biu":
            given = array.dtype if array.dtype != object else type(entry).__name__
            message = f"indices[{number}] must be integers, a mask or None, not {given}"
            raise self.refusal("indices", "type_mismatch", message)
        return array if isinstance(array, self.library.ndarray) else self.library.asarray(array)

    def _foreign_entry(self, number: int, entry: Any) -> Array:
        if is_tensor(entry) and entry.dtype is sys.modules["torch"].uint8:
            _warn_caller(f"{self._name}: a uint8 tensor as a mask is deprecated, as in PyTorch: pass a bool tensor")
            entry = entry.bool()
        return self._array("indices", f"indices[{number}]", entry)

    def values(self, values: Any, x: Array, shape: Shape) -> Array:
        """`values` in the dtype of `x`, broadcast to `shape`, and apart from `x` in memory."""
        if values is None:
            raise self.refusal("values", "invalid_pointer", "values is None")
        given = self.library.asanyarray(self._array("values", "values", values))
        if given.dtype.kind not in "biuf" and given.dtype.name != "bfloat16":
            raise self.refusal("values", "type_mismatch", f"values must be real numbers, not {given.dtype}")
        with np.errstate(invalid="ignore"):
            converted = given.astype(x.dtype, copy=self.library.may_share_memory(given, x))
        if given.dtype != x.dtype and x.dtype.kind in "biu" and not (converted == given).all():
            raise self.refusal("values", "invalid_value", f"values has an element that {x.dtype} can't hold")
        spare = max(given.ndim - len(shape), 0)
        try:
            return self.library.broadcast_to(converted.reshape(given.shape[spare:]), shape)
        except ValueError:
            message = f"values has shape {given.shape}, which doesn't broadcast to {shape}"
            raise self.refusal("values", "invalid_size", message) from None


@dataclass(frozen=True)
class _Index:
    """Positions along one axis. `entry` and `axis` say where the caller put them, in `indices` and in `x`."""

    positions: Array
    entry: int
    axis: int


class _Selection:
    """`x`, viewed so that `indices` apply to consecutive axes from `axis`. The indices broadcast to `shape`."""

    def __init__(self, call: _Call, x: Array, entries: list[Array]) -> None:
        self._call = call
        if all(entry is None for entry in entries):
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
        try:
            self.shape = np.broadcast_shapes(*shapes)
        except ValueError:
            message = f"indices of shapes {', '.join(map(str, shapes))} don't broadcast"
            raise call.refusal("indices", "invalid_size", message) from None
        self.result_shape = (*self.x.shape[: self.axis], *self.shape, *self.x.shape[self._end :])
        if 0 in self.shape:
            self._check_scalars()

    def _without_masks(self, x: Array, entries: list[Array]) -> tuple[Array, list[_Index | None]]:
        """Gives each axis its positions. The axes under a mask are merged where they can be."""
        per_axis: list[_Index | None] = []
        axis = 0
        for number, entry in enumerate(entries):
            if entry is None:
                per_axis.append(None)
            elif not _is_mask(entry):
                per_axis.append(_Index(entry, number, axis))
            elif _merges(x, len(per_axis), len(per_axis) + entry.ndim):
                x = _merged(x, len(per_axis), len(per_axis) + entry.ndim)
                per_axis.append(_Index(ops.mask_positions(entry), number, axis))
            else:
                coordinates = self._call.library.unravel_index(ops.mask_positions(entry), entry.shape)
                per_axis.extend(_Index(positions, number, axis) for positions in coordinates)
            axis += _axes_covered(entry)
        return x, per_axis

    def _check_scalars(self) -> None:
        """NumPy checks a scalar index even when it is broadcast to nothing."""
        for entry, extent in zip(self.indices, self.x.shape[self.axis :], strict=False):
            if entry.positions.ndim == 0:
                with self.blaming(entry):
                    ops.index_places(entry.positions, extent, 1)

    def broadcast(self, entry: _Index) -> Array:
        positions = entry.positions
        return positions if positions.shape == self.shape else self._call.library.broadcast_to(positions, self.shape)

    def places(self) -> tuple[Array, Array, int]:
        """A view of `x`, checked positions, and the axis of the view along which they make the selection."""
        x, axis, end = self.x, self.axis, self._end
        if self.whole_axes_merge and _merges(x, axis, end):
            steps = [math.prod(x.shape[later:end]) for later in range(axis + 1, end + 1)]
            return _merged(x, axis, end), self._fold(steps), axis

        steps = [stride // x.itemsize for stride in x.strides]
        places = self._fold(steps[axis:end])
        for before in range(axis):
            places = ops.index_spread(places, x.shape[before], steps[before], before)
        for after in range(end, x.ndim):
            places = ops.index_spread(places, x.shape[after], steps[after], places.ndim)
        ascending = x[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
        span = 1 + sum((extent - 1) * abs(step) for extent, step in zip(x.shape, steps, strict=True))
        return self._call.library.lib.stride_tricks.as_strided(ascending, (span,), (x.itemsize,)), places, 0

    def _fold(self, steps: Sequence[int]) -> Array:
        places = None
        for entry, extent, step in zip(self.indices, self.x.shape[self.axis : self._end], steps, strict=True):
            with self.blaming(entry):
                places = ops.index_places(self.broadcast(entry), extent, step, places)
        return places

    @contextmanager
    def blaming(self, *entries: _Index) -> Iterator[None]:
        """Restates a bad index in an op's arguments `i` and `j`, which are `entries`, in the caller's terms."""
        try:
            yield
        except BoundsError as error:
            assert error.position is not None and error.bounds is not None
            entry = entries[error.array == "j"]
            # The first bad element lies at 0 on every axis that broadcasting added.
            position = error.position[len(error.position) - entry.positions.ndim :]
            array = f"indices[{entry.entry}]"
            element = f"{array}{list(position)}" if position else array
            low, high = error.bounds
            raise self._call.error(
                BoundsError,
                "indices",
                "invalid_value",
                f"{element} = {error.value} is outside {low}..{high}, on axis {entry.axis}",
                array=array,
                axis=entry.axis,
                position=position,
                value=error.value,
                bounds=error.bounds,
            ) from None


def _warn_caller(message: str) -> None:
    """Python shows a deprecation only where it is blamed on the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("kgen."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DeprecationWarning, stacklevel=level)


def _is_mask(entry: Array) -> bool:
    return entry is not None and entry.dtype.kind == "b"


def _axes_covered(entry: Array) -> int:
    return int(entry.ndim) if _is_mask(entry) else 1


def _has_whole_strides(x: Array) -> bool:
    """False for such views as a field of a packed record, whose elements no flat view can name."""
    return all(stride % x.itemsize == 0 for stride in x.strides)


def _merges(x: Array, start: int, stop: int) -> bool:
    """Whether one stride walks the axes `start..stop`."""
    axes = [(x.shape[axis], x.strides[axis]) for axis in range(start, stop) if x.shape[axis] != 1]
    return x.size == 0 or all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))


def _merged(x: Array, start: int, stop: int) -> Array:
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])
