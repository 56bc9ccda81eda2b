"""Converts the arguments of `kgen.indexing`, and words its errors."""

from __future__ import annotations

import itertools
import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgen.runtime.core.devices import HOST
from kgen.runtime.core.errors import ArgumentError, BoundsError, KernelError
from kgen.runtime.core.frozen import Frozen, array_in
from kgen.runtime.interop.admission import MAX_AXES, NoMemory, admitted, is_literal
from kgen.runtime.interop.foreign import return_loan
from kgen.runtime.interop.memory import memory_of
from kgen.runtime.interop.tensors import Bridge, Unusable, is_tensor
from kgen.runtime.tensor_calls import call_on_tensors

Array = Any
"""A NumPy or a CuPy array."""
Shape = tuple[int, ...]


class IndicesError(ArgumentError, IndexError):
    """The shapes or dtypes of `indices` don't suit `x`. An `IndexError` too, as in NumPy."""


@dataclass(frozen=True)
class Index:
    """Positions along one axis. `entry` and `axis` say where the caller put them, in `indices` and in `x`."""

    positions: Array
    entry: int
    axis: int


class Call:
    """Converts and refuses the arguments of one call. Its first argument chooses the array library."""

    library: Any = np
    is_foreign = False
    """Whether it is anything but exactly a NumPy or a CuPy array."""
    _has_tensors = False

    def __init__(self, name: str, parameters: tuple[str, ...], first: Array) -> None:
        self._name = name
        self._parameters = parameters
        if type(first) is not np.ndarray:
            cupy = sys.modules.get("cupy")  # whoever has its arrays has imported it
            self.is_foreign = not (cupy and type(first) is cupy.ndarray)
            self.library = np if self.is_foreign else cupy
        if not (self.is_foreign or first.flags.c_contiguous):
            self._admit(parameters[0], parameters[0], first)

    def on_view(self, function: Callable[..., Any], first: Any, *others: Any, is_written: bool = False) -> Any:
        """Makes the call again, with a plain view of a subclass or of another library's array."""
        name = self._parameters[0]
        if type(first) is Frozen and not is_written:
            return function(first.thaw(), *others)
        if is_tensor(first):

            def refusal(_: int, status: str, problem: str) -> KernelError:
                return self.refusal(name, status, f"{name} {problem}")

            return call_on_tensors(function, (first, *others), {0: is_written}, refusal)
        view = None if is_literal(first) else self._admit(name, name, first, is_written)
        if view is None or (view.dtype.kind in "OSU" and not view.ndim):
            status = "invalid_pointer" if first is None else "type_mismatch"
            raise self.refusal(name, status, f"{name} must be an array, not {type(first).__name__}")
        result = function(view, *others)
        if memory_of(first) is None and (memory := memory_of(view)) is not HOST:
            return_loan(memory)
        return result

    def _admit(self, argument: str, subject: str, value: Any, is_written: bool = False) -> Array:
        """None if it is to be written, and has no memory to write to."""
        try:
            return admitted(value, is_written)
        except NoMemory:
            return None
        except Unusable as unusable:
            raise self.refusal(argument, unusable.status, f"{subject} {unusable.problem}") from None

    def _array(self, argument: str, subject: str, value: Any) -> Array:
        """NumPy's, or that of the call's library."""
        array = self._admit(argument, subject, value)
        if self.library is np and type(array) is not np.ndarray:
            raise self.refusal(argument, "invalid_value", f"{subject} is on a GPU, but {self._parameters[0]} isn't")
        if is_tensor(value := array_in(value)):
            self._has_tensors = True
            if value.is_cuda:
                Bridge().wait_for(value)
        return array

    def modes(self) -> AbstractContextManager[None]:
        """Those that a tensor among the indices and values brings with it."""
        return Bridge().modes() if self._has_tensors else nullcontext()

    def shape(self, extents: Any) -> Shape:
        try:
            shape = tuple(map(operator.index, extents))
        except TypeError:
            raise self.refusal("shape", "type_mismatch", f"shape must be integers, not {extents!r}") from None
        if shape and min(shape) < 0:
            raise self.refusal("shape", "invalid_size", f"shape {shape} has a negative extent")
        self.check_rank("shape", len(shape))
        return shape

    def check_rank(self, argument: str, rank: int) -> None:
        if rank > MAX_AXES:
            message = f"{argument} would take {rank} axes, but an array has at most {MAX_AXES}"
            raise self.refusal(argument, "invalid_size", message)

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
        axes = [0, *itertools.accumulate(map(axes_covered, entries))]
        if axes[-1] > len(shape):
            raise self.refusal("indices", "invalid_size", f"the indices cover {axes[-1]} axes of {len(shape)}")
        self.check_rank("indices", len(shape) + sum(is_mask(entry) and not entry.ndim for entry in entries))
        for number, (entry, (start, stop)) in enumerate(zip(entries, itertools.pairwise(axes), strict=True)):
            if is_mask(entry) and entry.shape != shape[start:stop]:
                message = f"the mask indices[{number}] has shape {entry.shape}, but covers axes {shape[start:stop]}"
                raise self.refusal("indices", "invalid_size", message)
        return entries

    def _entry(self, number: int, entry: Any) -> Array:
        array = self._array("indices", f"indices[{number}]", self._as_meant(entry))
        if array.size == 0 and not hasattr(entry, "dtype"):
            array = array.astype(np.int64)
        if array.dtype.kind not in "biu":
            given = array.dtype if array.dtype != object else type(entry).__name__
            message = f"indices[{number}] must be integers, a mask or None, not {given}"
            raise self.refusal("indices", "type_mismatch", message)
        return array if isinstance(array, self.library.ndarray) else self.library.asarray(array)

    def _as_meant(self, entry: Any) -> Any:
        if is_tensor(entry) and entry.dtype is sys.modules["torch"].uint8:
            _warn_caller(f"{self._name}: a uint8 tensor as a mask is deprecated, as in PyTorch: pass a bool tensor")
            return entry.bool()
        if hasattr(type(entry), "__index__") and not (isinstance(entry, int) or hasattr(entry, "dtype")):
            with suppress(TypeError):  # as in NumPy, it may then still be a sequence
                return operator.index(entry)
        return entry

    def values(self, values: Any, x: Array, shape: Shape) -> Array:
        """`values` in the dtype of `x`, broadcast to `shape`, and apart from `x` in memory."""
        if values is None:
            raise self.refusal("values", "invalid_pointer", "values is None")
        given = self._array("values", "values", values)
        is_exact = x.dtype.kind in "biu"
        if is_literal(values) and given.dtype == object and all(isinstance(one, int | float) for one in given.flat):
            given = self._fitted(given, x.dtype)
        elif is_literal(values) and given.dtype == np.float64 and is_exact:  # integers among floats were rounded
            given = self._fitted(np.array(values, dtype=object), x.dtype)
        if given.dtype.kind not in "biuf" and given.dtype.name != "bfloat16":
            raise self.refusal("values", "type_mismatch", f"values must be real numbers, not {given.dtype}")
        given = self.library.asarray(given)
        with np.errstate(invalid="ignore"):
            converted = given.astype(x.dtype, copy=self.library.may_share_memory(given, x))
        if given.dtype != x.dtype and is_exact and not (converted == given).all():
            raise self._cannot_hold(x.dtype)
        spare = max(given.ndim - len(shape), 0)
        try:
            return self.library.broadcast_to(converted.reshape(given.shape[spare:]), shape)
        except ValueError:
            message = f"values has shape {given.shape}, which doesn't broadcast to {shape}"
            raise self.refusal("values", "invalid_size", message) from None

    def _fitted(self, numbers: Array, dtype: np.dtype[Any]) -> Array:
        """For an array of Python's numbers."""
        with suppress(OverflowError, ValueError):
            converted = numbers.astype(dtype if dtype.kind in "biu" else np.float64)
            if dtype.kind not in "biu" or (converted == numbers).all():
                return converted
        raise self._cannot_hold(dtype)

    def _cannot_hold(self, dtype: np.dtype[Any]) -> KernelError:
        return self.refusal("values", "invalid_value", f"values has an element that {dtype} can't hold")

    def restated(self, error: BoundsError, entries: Sequence[Index]) -> KernelError:
        """A bad index in an op's arguments `i` and `j`, which are `entries`, in the caller's terms."""
        assert error.position is not None and error.bounds is not None
        entry = entries[error.array == "j"]
        # The first bad element lies at 0 on every axis that broadcasting added.
        position = error.position[len(error.position) - entry.positions.ndim :]
        array = f"indices[{entry.entry}]"
        element = f"{array}{list(position)}" if position else array
        low, high = error.bounds
        return self.error(
            BoundsError,
            "indices",
            "invalid_value",
            f"{element} = {error.value} is outside {low}..{high}, on axis {entry.axis}",
            array=array,
            axis=entry.axis,
            position=position,
            value=error.value,
            bounds=error.bounds,
        )


def _warn_caller(message: str) -> None:
    """Python shows a deprecation only where it is blamed on the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("kgen."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DeprecationWarning, stacklevel=level)


def is_mask(entry: Array) -> bool:
    return entry is not None and entry.dtype.kind == "b"


def axes_covered(entry: Array) -> int:
    return int(entry.ndim) if is_mask(entry) else 1
