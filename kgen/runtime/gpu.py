"""A real GPU, through CuPy. This is the only code that needs one, so it stays small.

CuPy launches on the current device and stream, and checks nothing about a kernel's arguments.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from typing import Any

import cupy
import numpy as np

from kgen.runtime import nvrtc
from kgen.runtime.devices import Grid, Source
from kgen.runtime.host_math import GRID_LIMIT, WIDEST_ACCESS

_STATIC_SHARED_BYTES = 1024
"""More than the headers' own reductions take."""
_DEFAULT_SHARED_BYTES = 48 * 1024 - _STATIC_SHARED_BYTES


class Gpu:
    most_blocks = GRID_LIMIT

    def __init__(self, number: int) -> None:
        self.number, self.name = number, f"GPU {number}"
        self.spare_records: list[Any] = []
        self._kernels: dict[tuple[Any, str], Any] = {}

    def current(self) -> Any:
        return cupy.cuda.Device(self.number)

    def stream(self) -> Any:
        return cupy.cuda.get_current_stream()

    def synchronize(self) -> None:
        self.current().synchronize()

    @cached_property
    def _aside(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    def settled_zeros(self, shape: Sequence[int]) -> Any:
        with self._aside:
            zeros = cupy.zeros(shape, np.int64)
        self._aside.synchronize()
        return zeros

    def clear(self, array: Any) -> None:
        array.data.memset_async(0, array.nbytes, self._aside)
        self._aside.synchronize()

    @staticmethod
    def describe(array: Any) -> tuple[int, Hashable]:
        memory = array.data
        address = memory.ptr
        return address, (array.shape, array.strides, array.dtype, address % WIDEST_ACCESS, memory.device_id)

    @cached_property
    def most_shared_bytes(self) -> int:
        return int(self.current().attributes["MaxSharedMemoryPerBlockOptin"]) - _STATIC_SHARED_BYTES

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def is_native(self, array: Any) -> bool:
        return not any(offset % array.itemsize for offset in (array.data.ptr, *array.strides))

    def is_writable(self, array: Any) -> bool:
        return True

    def upload(self, array: np.ndarray[Any, Any]) -> Any:
        with self.current():
            if self.stream().is_capturing():
                raise RuntimeError("a graph can't capture the upload of a list: make it a CuPy array first")
            return cupy.asarray(array)

    def dense_copy(self, array: Any) -> Any:
        with self.current():
            copy = cupy.empty(array.shape, array.dtype)
        self.assign(copy, array)
        return copy

    def assign(self, target: Any, source: Any) -> None:
        with self.current():
            if self.is_native(target) and self.is_native(source):
                cupy.copyto(target, source)
            else:
                cupy.copyto(_as_bytes(target), _as_bytes(source))

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
        return (cupy.zeros if zeroed else cupy.empty)(shape, dtype)

    def load(self, source: Source) -> Any:
        # From a file, since CuPy flushes denormals in whatever it compiles itself.
        return cupy.RawModule(path=str(nvrtc.cached_cubin(source, f"sm_{self.current().compute_capability}")))

    def launch(self, module: Any, kernel: str, grid: Grid, arguments: bytes) -> None:
        function = self._kernels.get((module, kernel))
        if function is None:
            function = self._kernels[module, kernel] = module.get_function(kernel)
        if grid.shared_bytes > _DEFAULT_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = self.most_shared_bytes
        packed = np.frombuffer(arguments, f"V{len(arguments)}")  # an array of one element goes by value
        function((grid.blocks,), (grid.threads,), (packed,), shared_mem=grid.shared_bytes)

    def fetch(self, *arrays: Any) -> list[np.ndarray[Any, Any]]:
        # Without `out`, CuPy may skip the wait where the host can address the device's memory.
        return [array.get(out=np.empty(array.shape, array.dtype)) for array in arrays]

    def argsort(self, keys: Any, order: Any) -> None:
        cupy.copyto(order, cupy.argsort(keys))


def _as_bytes(array: Any) -> Any:
    return cupy.ndarray((*array.shape, array.itemsize), np.uint8, array.data, (*array.strides, 1))


@cache
def gpu(number: int) -> Gpu:
    return Gpu(number)
