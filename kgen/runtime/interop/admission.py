"""The one way in for whatever is passed as an array, to an op or to `kgen.indexing`.

What comes out is exactly a NumPy or a CuPy array, so no method of a subclass runs afterwards.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from kgen.runtime.core import spans
from kgen.runtime.core.devices import HOST, require_cupy
from kgen.runtime.core.frozen import Frozen, array_in
from kgen.runtime.interop.foreign import CONVERSION_ERRORS, adopted
from kgen.runtime.interop.memory import memory_of
from kgen.runtime.interop.tensors import Unusable, is_tensor

MAX_AXES = 64
"""NumPy's limit."""
_NUMBERS = frozenset({bool, int, float})
_SINGLE = (int, float, complex, str, bytes, type(None), type, np.generic)


class NoMemory(Unusable):
    """What is to be updated in place could only be copied."""


def admitted(value: Any, is_written: bool = False) -> Any:
    """A view of `value`, or an array of what it lists. Integers that no one dtype holds stay Python's objects."""
    if type(value) is np.ndarray and (value.flags.c_contiguous or _is_plainly_short(value)):
        return value
    if type(value) is Frozen and is_written:
        raise Unusable("invalid_value", "is updated in place, but it is frozen")
    value = array_in(value)
    view = value if memory_of(value) else adopted(value, is_written)
    if memory_of(view):
        return _plain(view)
    if is_written:
        raise NoMemory("type_mismatch", f"is updated in place, so it must be an array, not {described(value)}")
    try:
        leaves: set[type] = set()
        listed = _with_plain_arrays(value, leaves, 0)
        array = np.asarray(listed)
        # NumPy makes floats of them.
        if array.dtype == np.float64 and array.size and all(issubclass(leaf, int | np.integer) for leaf in leaves):
            return np.frompyfunc(int, 1, 1)(np.array(listed, dtype=object))
    except CONVERSION_ERRORS as error:
        raise Unusable("type_mismatch", f"can't be made an array: {error}") from None
    return array


def is_literal(value: object) -> bool:
    """Whether it is Python's own numbers, which have no dtype."""
    return isinstance(value, list | tuple | range | int | float) and not isinstance(value, np.generic)


def has_possible_span(array: Any) -> bool:
    memory = memory_of(array)
    assert memory
    return spans.can_exist(memory.address(array), array.shape, array.strides, array.itemsize)


def described(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return repr(value) if value is None or isinstance(value, int | float | str) else f"a {type(value).__name__}"


def _is_plainly_short(array: Any) -> bool:
    """Spares most views the look at their address, which is slow."""
    strides = array.strides
    return bool(min(strides) >= 0 and max(strides) * array.size < spans.SPAN_LIMIT)


def _refuse_mask(array: object) -> None:
    """Asks in an order that spares most callers the import of `numpy.ma`."""
    if type(array) is not np.ndarray and isinstance(array, np.ndarray) and isinstance(array, np.ma.MaskedArray):
        raise Unusable("type_mismatch", "is a masked array, whose mask would be ignored: pass .filled(...)")


def _plain(array: Any) -> Any:
    if memory_of(array) is not HOST:
        kind = require_cupy().ndarray
        array = array if type(array) is kind else kind.view(array, type=kind)
    else:
        _refuse_mask(array)
        array = np.asarray(array)
    if not has_possible_span(array):
        raise Unusable("invalid_size", spans.IMPOSSIBLE)
    return array


def _with_plain_arrays(value: Any, leaves: set[type], depth: int) -> Any:
    """Admits the arrays in nested sequences before NumPy reads them, and adds the types of the numbers to `leaves`."""
    if depth > MAX_AXES:
        raise ValueError(f"it is nested more than {MAX_AXES} deep")
    if type(value) not in (list, tuple):
        if isinstance(value, (*_SINGLE, range)):
            leaves.add(int if isinstance(value, range) else type(value))
            return value
        if is_tensor(value):
            np.asarray(value)  # PyTorch's own refusals, as of a tensor on a GPU, come first
        view = value if memory_of(value) else adopted(value)
        if memory_of(view) or hasattr(view, "__array__"):
            _refuse_mask(getattr(view, "_meta", None))  # the kind of a Dask array, whose `__array__` drops a mask
            array = admitted(view if memory_of(view) else np.asanyarray(view))
            leaves.add(array.dtype.type)
            return array
        if isinstance(value, Mapping) or not (hasattr(value, "__len__") and hasattr(value, "__getitem__")):
            leaves.add(type(value))
            return value
        value = list(value)
    kinds = set(map(type, value))
    if kinds <= _NUMBERS or all(issubclass(kind, _SINGLE) for kind in kinds):
        leaves |= kinds
        return value
    return [_with_plain_arrays(item, leaves, depth + 1) for item in value]
