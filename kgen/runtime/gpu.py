"""A real GPU, through CuPy. This is the only code that needs one, so it stays small.

CuPy launches on the current device and stream, and checks nothing about a kernel's arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from operator import attrgetter
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from kgen.runtime.core.devices import Source, Stream
from kgen.runtime.core.host_math import GRID_LIMIT
from kgen.runtime.toolchain import nvrtc

_OUT_OF_MEMORY = 2
_STATIC_SHARED_BYTES = 1024
"""Set aside for the static shared memory of the support headers' reductions, which take less."""
_DEFAULT_SHARED_BYTES = 48 * 1024 - _STATIC_SHARED_BYTES


class Gpu:
    most_blocks = GRID_LIMIT

    def __init__(self, number: int) -> None:
        self.number, self.name = number, f"GPU {number}"
        self.address: Callable[[Any], int] = attrgetter("data.ptr")
        self.spare_records: list[Any] = []
        self._kernels: dict[tuple[Any, str], Any] = {}

    def is_current(self) -> bool:
        return runtime.getDevice() == self.number  # type: ignore[no-any-return]

    def current(self) -> Any:
        return cupy.cuda.Device(self.number)

    def stream(self) -> Any:
        return cupy.cuda.get_current_stream()

    def synchronize(self) -> None:
        self.current().synchronize()

    def capture_number(self, stream: Stream) -> int:
        from kgen.runtime import graph_memory

        return graph_memory.capture_of(stream.ptr)[0]

    def keep_for_graph(self, stream: Stream, arrays: list[Any]) -> None:
        from kgen.runtime import graph_memory

        graph_memory.keep_for_graph(stream.ptr, arrays)

    @cached_property
    def aside(self) -> Any:
        """Never use it in a `with`: leaving one makes CuPy 14.2 forget the caller's `stream.use()`."""
        return cupy.cuda.Stream(non_blocking=True)

    def reserve(self, size: int) -> tuple[Any, int]:
        # Past the allocator: what CuPy's or PyTorch's pool hands out may still be in use on the current stream.
        with _raising_memory_error(f"{self.name} has no room for the records of faults"):
            memory = cupy.cuda.Memory(size)
        return memory, memory.ptr

    def pinned(self, size: int) -> np.ndarray[Any, Any]:
        with _raising_memory_error("there is no pinned memory for the records of faults"):
            return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def clear(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0, size, self.aside.ptr)
        self.aside.synchronize()

    @staticmethod
    def describe(array: Any) -> tuple[Any, ...]:
        return type(array), array.dtype, array.ndim, array._c_contiguous, array.data.device_id  # `flags` is slow

    @cached_property
    def most_shared_bytes(self) -> int:
        most = runtime.deviceGetAttribute(runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin, self.number)
        return int(most) - _STATIC_SHARED_BYTES

    def strides(self, array: Any) -> tuple[int, ...]:
        return array.strides  # type: ignore[no-any-return]

    def is_native(self, array: Any) -> bool:
        is_aligned = not any(offset % array.itemsize for offset in (array.data.ptr, *array.strides))
        return is_aligned and array.dtype.isnative

    def is_writable(self, array: Any) -> bool:
        return True

    def upload(self, array: np.ndarray[Any, Any]) -> Any:
        with self.current():
            if self.stream().is_capturing():
                raise RuntimeError("a graph can't capture the upload of a list: make it a CuPy array first")
            return cupy.asarray(array)

    def dense_copy(self, array: Any) -> Any:
        with self.current():
            copy = cupy.empty(array.shape, array.dtype.newbyteorder("="))
        self.assign(copy, array)
        return copy

    def assign(self, target: Any, source: Any) -> None:
        with self.current():
            width = target.itemsize if self.is_native(target) and self.is_native(source) else 1
            cupy.copyto(_as_words(target, width), _as_words(source, width))

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
        array = cupy.ndarray(shape, dtype)
        if zeroed and array.size:
            runtime.memsetAsync(array.data.ptr, 0, array.nbytes, self.stream().ptr)
        return array

    def load(self, source: Source) -> Any:
        # From a file, since CuPy flushes denormals in whatever it compiles itself.
        return cupy.RawModule(path=str(nvrtc.cached_module(source, f"sm_{self.current().compute_capability}")))

    def launch(self, module: Any, kernel: str, grid: tuple[int, int, int], arguments: bytes) -> None:
        function = self._kernels.get((module, kernel))
        if function is None:
            function = self._kernels[module, kernel] = module.get_function(kernel)
        blocks, threads, shared_bytes = grid
        if shared_bytes > _DEFAULT_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = self.most_shared_bytes
        try:
            # A NumPy scalar goes by value.
            function((blocks,), (threads,), (np.void(arguments),), shared_mem=shared_bytes, stream=self.stream())
        except cupy.cuda.driver.CUDADriverError:
            # The driver sets aside a stack for every thread that the GPU can hold, however small the grid.
            with _raising_memory_error(f"{kernel}: {self.name} has no room for the kernel and its threads' own arrays"):
                raise

    def fetch(self, stream: Stream, *copies: tuple[int, int, int]) -> None:
        for target, source, size in copies:
            runtime.memcpyAsync(target, source, size, runtime.memcpyDeviceToHost, stream.ptr)
        stream.synchronize()


@contextmanager
def _raising_memory_error(problem: str) -> Iterator[None]:
    try:
        yield
    except (cupy.cuda.driver.CUDADriverError, runtime.CUDARuntimeError) as error:
        if error.status != _OUT_OF_MEMORY:
            raise
        raise MemoryError(problem) from error


def _as_words(array: Any, width: int) -> Any:
    """A view as unsigned integers of `width` bytes, which CuPy copies bit for bit whatever the dtype is."""
    words = cupy.ndarray((*array.shape, array.itemsize // width), f"u{width}", array.data, (*array.strides, width))
    return words if array.dtype.isnative else words[..., ::-1]


@cache
def gpu(number: int) -> Gpu:
    return Gpu(number)
