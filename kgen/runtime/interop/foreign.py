"""Other libraries' arrays, as NumPy's or CuPy's over the same memory."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kgen.runtime.core.devices import require_cupy
from kgen.runtime.core.modes import MODE, ORDINARY
from kgen.runtime.interop.dlpack import Inspected
from kgen.runtime.interop.tensors import Bridge, Unusable, is_tensor

CONVERSION_ERRORS = BufferError, LookupError, OverflowError, RuntimeError, TypeError, ValueError
_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_OWN = (list, tuple, range, int, float, bytes, type, np.generic)


def adopted(value: Any, is_written: bool = False) -> Any:
    """A view of `value`, or `value` itself if it offers no memory. `__array__` doesn't count: it may give a copy."""
    if is_tensor(value):
        return Bridge().array(value, is_written)
    if isinstance(value, _OWN):
        return value
    try:
        kind, number = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, None)
        if kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED) or hasattr(value, "__cuda_array_interface__"):
            return _on_gpu(value, number, is_written)
        if isinstance(interface := getattr(value, "__array_interface__", None), dict):
            return _by_interface(value, interface)
        if interface is not None or hasattr(value, "__array_struct__") or _is_buffer(value):
            return np.asanyarray(value)
        if kind is None or (hasattr(value, "__array__") and not is_written):  # NumPy takes no bf16 through DLPack
            return value
        return np.from_dlpack(Inspected(value), copy=False) if is_written else np.from_dlpack(Inspected(value))
    except CONVERSION_ERRORS as error:
        wanted = "is updated in place, but it lends no writable memory" if is_written else "can't be made an array"
        raise Unusable("type_mismatch", f"{wanted}: {error}") from None


def return_loan(device: Any) -> None:
    """Waits for a call on a GPU. The owner of an array knows nothing of our stream, and may free or read it at once."""
    if MODE.get(ORDINARY).deferred is None:
        with device.current():
            if not device.stream().is_capturing():  # the graph then keeps the array
                device.stream().synchronize()


def _by_interface(value: Any, interface: dict[str, Any]) -> Any:
    """A view through `__array_interface__`, with the tests that NumPy omits: of a mask, and of the buffer's size."""
    if interface.get("mask") is not None:
        raise Unusable("type_mismatch", "has a mask in its __array_interface__, which would be ignored")
    array = np.asanyarray(value)
    data: Any = interface.get("data")
    if array.size and _is_buffer(data) and not _is_buffer(value):
        (low, high), (start, stop) = byte_bounds(array), byte_bounds(np.frombuffer(data, np.uint8))
        if low < start or high > stop:
            raise Unusable("invalid_size", f"reaches beyond the {stop - start} bytes of its buffer")
    return array


def _is_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except (BufferError, TypeError, ValueError):
        return False
    return True


def _on_gpu(value: Any, number: int | None, is_written: bool) -> Any:
    """Both protocols order the owner's work before that of CuPy's current stream."""
    cupy = require_cupy()
    # CuPy has no read-only arrays, so only the owner's word will do.
    if is_written and getattr(value, "__cuda_array_interface__", {"data": (0, True)})["data"][1]:
        raise Unusable("invalid_value", "is updated in place, but it doesn't say that it may be written to")
    if number is not None:
        with cupy.cuda.Device(number):
            return cupy.from_dlpack(Inspected(value))
    address = value.__cuda_array_interface__["data"][0]
    with cupy.cuda.Device(_device_at(cupy, address)):  # `asarray` copies to the current device
        view = cupy.asarray(value)
    if is_written and view.size and view.data.ptr != address:
        raise Unusable("invalid_value", "is updated in place, but CuPy can only copy it")
    return view


def _device_at(cupy: Any, address: int) -> int:
    """The device that owns an address, or the current one if none does, as for an empty array."""
    runtime = cupy.cuda.runtime
    with suppress(runtime.CUDARuntimeError):
        if address and (number := runtime.pointerGetAttributes(address).device) >= 0:
            return int(number)
    return int(runtime.getDevice())
