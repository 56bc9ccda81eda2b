"""Runtimes whose arrays are NumPy's on the host, and CuPy's on a GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.cases.exchange import Array
from benchmarks.meters import machine
from benchmarks.meters.timing import Stopwatch
from benchmarks.runtimes.base import Call, NoDeviceError, Runtime, Settings, replaying


def cupy_with_a_gpu() -> Any:
    try:
        import cupy
    except ModuleNotFoundError:
        raise NoDeviceError("--device cuda needs CuPy: install kgen with the extra cuda12 or cuda13") from None
    if not cupy.is_available():
        raise NoDeviceError("--device cuda needs a GPU, and CuPy finds none. --device simulator rehearses it without")
    return cupy


class ArrayRuntime(Runtime):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.xp: Any = cupy_with_a_gpu() if self.on_gpu else np
        self.version = self.xp.__version__

    def upload(self, array: Array) -> Array:
        if not self.on_gpu:
            return array
        uploaded = self.xp.empty(array.shape, array.dtype)
        uploaded.set(array)  # `asarray` would pin as much of the host's memory, and keep it
        self.wait()
        return uploaded

    def download(self, result: Any) -> Array:
        return self.xp.asnumpy(result) if self.on_gpu else super().download(result)

    def wait(self) -> None:
        if self.on_gpu:
            self.xp.cuda.runtime.deviceSynchronize()

    def captured(self, call: Call) -> Call:
        if not self.on_gpu:
            return call
        # The graph goes on writing to what the call has freed, so that must never be another array's.
        stream, pool = self.xp.cuda.get_current_stream(), self.xp.cuda.MemoryPool()
        with self.xp.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            try:
                results = call()
            finally:
                graph = stream.end_capture()
        return replaying(graph.launch, results, pool)

    def release(self) -> None:
        if self.on_gpu:
            self.wait()
            self.xp.get_default_memory_pool().free_all_blocks()

    def peak_bytes(self, call: Call) -> int | None:
        if not self.on_gpu:
            return super().peak_bytes(call)
        pool = self.xp.get_default_memory_pool()
        pool.free_all_blocks()
        before = pool.total_bytes()
        call()
        return int(pool.total_bytes() - before)

    def describe_device(self) -> tuple[str, float]:
        if not self.on_gpu:
            return super().describe_device()
        source, target = (self.xp.ones(machine.COPY_BYTES, np.uint8) for _ in range(2))
        copy = Stopwatch(lambda: target.data.copy_from_device_async(source.data, source.nbytes), self.wait)
        copy.probe()
        name = self.xp.cuda.runtime.getDeviceProperties(self.xp.cuda.Device().id)["name"].decode()
        return f"{name} with {machine.processor_name()}", 2 * machine.COPY_BYTES / copy.sample().seconds
