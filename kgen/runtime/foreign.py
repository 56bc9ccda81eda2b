"""Other libraries' arrays, as NumPy's or CuPy's over the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgen.runtime.devices import require_cupy
from kgen.runtime.tensors import Bridge, Unusable, is_tensor

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_NUMPY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def adopted(value: Any, is_written: bool) -> Any:
    """`value` itself if it is for `numpy.asarray` to convert, or can't be written to without a copy."""
    if is_tensor(value):
        return Bridge().array(value, is_written)
    try:
        kind, number = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, None)
        if kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED) or hasattr(value, "__cuda_array_interface__"):
            return _on_gpu(value, number, is_written)
        if kind is not None and not any(hasattr(value, protocol) for protocol in _NUMPY_PROTOCOLS):
            return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Unusable("type_mismatch", f"can't be made an array: {error}") from None
    if is_written:
        try:
            return np.array(value, copy=False, subok=True)
        except (RuntimeError, TypeError, ValueError):
            pass
    return value


def _on_gpu(value: Any, number: int | None, is_written: bool) -> Any:
    """Both protocols order the owner's work before that of CuPy's current stream."""
    cupy = require_cupy()
    # CuPy has no read-only arrays, so only the owner's word will do.
    if is_written and getattr(value, "__cuda_array_interface__", {"data": (0, True)})["data"][1]:
        raise Unusable("invalid_value", "is updated in place, but it doesn't say that it may be written to")
    if number is None:
        return cupy.asarray(value)
    with cupy.cuda.Device(number):
        return cupy.from_dlpack(value)
