"""Looks at a DLPack capsule on its way to NumPy or CuPy, which turn its strides into bytes that may overflow."""

from __future__ import annotations

import ctypes
from typing import Any

from kgen.runtime.core import spans
from kgen.runtime.interop.tensors import Unusable

_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """`DLTensor`, of dlpack.h."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Inspected:
    """Stands for `lender`, and refuses a capsule whose span can't exist."""

    def __init__(self, lender: Any) -> None:
        self._lender = lender

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lender, name)

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._lender.__dlpack__(**options)
        if (name := _name_of(capsule)) in _TENSOR_OFFSETS:
            tensor = _Tensor.from_address(_pointer_in(capsule, name) + _TENSOR_OFFSETS[name])
            shape, itemsize = tensor.shape[: tensor.ndim] if tensor.shape else [], tensor.bits // 8
            strides = [step * itemsize for step in tensor.strides[: len(shape)]] if tensor.strides else [0] * len(shape)
            if not spans.can_exist(tensor.data + tensor.byte_offset, shape, strides, itemsize):
                raise Unusable("invalid_size", spans.IMPOSSIBLE)
        return capsule
