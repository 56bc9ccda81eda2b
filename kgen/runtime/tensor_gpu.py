"""A GPU whose arrays are PyTorch's tensors, on its streams. A trace that CuPy's views left runs on it unchanged."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from kgen.runtime import gpu


def _dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides: tuple[int, ...] = ()
    step = 1
    for extent in reversed(shape):
        strides = (step, *strides)
        step *= extent or 1
    return strides


class TensorGpu(gpu.Gpu):
    def __init__(self, plain: gpu.Gpu, device: Any) -> None:
        super().__init__(plain.number)
        self.spare_records, self._kernels = plain.spare_records, plain._kernels
        self._torch: Any = sys.modules["torch"]
        self._device, self._state = device, self._torch._C
        self.address = self._torch.Tensor.data_ptr
        # As compiled graphs allocate, on the current device. `torch.empty` spends more on parsing its arguments.
        self._empty = getattr(self._torch._C._dynamo.guards, f"_empty_strided_{device.type}")
        self._streams: dict[int, Any] = {}
        self._dtype_for = cache(lambda dtype: getattr(self._torch, dtype.name))

    def stream(self) -> Any:
        pointer = self._state._cuda_getCurrentRawStream(self.number)
        if pointer not in self._streams:
            with self.current():
                self._streams[pointer] = cupy.cuda.Stream.from_external(self._torch.cuda.current_stream(self._device))
        return self._streams[pointer]

    def strides(self, array: Any) -> tuple[int, ...]:
        size = array.itemsize
        return tuple([step * size for step in array.stride()])

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
        theirs = self._dtype_for(dtype)
        try:
            if self._state._cuda_getDevice() == self.number:  # PyTorch's current device may lag behind CUDA's
                tensor = self._empty(shape, (1,) if len(shape) == 1 else _dense_strides(shape), theirs)
            else:
                tensor = self._torch.empty(shape, dtype=theirs, device=self._device)
        except self._torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        if zeroed and (size := tensor.nbytes):
            runtime.memsetAsync(tensor.data_ptr(), 0, size, self.stream().ptr)
        return tensor

    def dense_copy(self, array: Any) -> Any:
        try:
            return array.detach().clone(memory_format=self._torch.contiguous_format)
        except self._torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source)


@cache
def _on(plain: gpu.Gpu, device: Any) -> TensorGpu:
    return TensorGpu(plain, device)


def gpu_of(tensor: Any) -> TensorGpu:
    return _on(gpu.gpu(tensor.get_device()), tensor.device)
