"""Runs kgen/runtime/gpu.py with no GPU.

The arrays are CuPy's own, over host memory, and the cubins are NVRTC's. Only what needs a driver is replaced,
and a launch goes to the simulator once it has been compared with the cubin.
"""

import contextlib
import ctypes
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import kgen
from kgen.runtime import gpu, nvrtc
from kgen.runtime.devices import Grid
from kgen.runtime.op import op_of
from kgen.runtime.simulator import Simulator
from tests.support.cubins import kernels_of

# An H100's.
ARCHITECTURE, DEFAULT_SHARED_BYTES, MOST_SHARED_BYTES = "90", 48 * 1024, 227 * 1024


class FakeDriver:
    def __init__(self):
        self.devices = [0]
        """The last is current."""
        self.launches = []
        self.streams = [FakeStream(), FakeStream()]

    def allocate(self, size, device=None):
        owner = np.full(size // 8 + 1, 0xA5A5A5A5A5A5A5A5, np.uint64)
        device = self.devices[-1] if device is None else device
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(owner.ctypes.data, size, owner, device), 0)

    def on_host(self, array):
        """A view of the same memory."""
        interface = {"version": 3, "shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}"}
        holder = SimpleNamespace(__array_interface__=interface | {"data": (array.data.ptr, False)}, array=array)
        return np.asarray(holder).view(array.dtype)

    def upload(self, values, device=None):
        array = cupy.ndarray(values.shape, values.dtype, self.allocate(values.nbytes, device))
        self.on_host(array)[...] = values
        return array

    def download(self, array, out=None):
        out = np.empty(array.shape, array.dtype) if out is None else out
        out[...] = self.on_host(array)
        return out

    def copy(self, target, source):
        assert self.on_host(target).flags.aligned and self.on_host(source).flags.aligned, "a GPU would fault"
        np.copyto(self.on_host(target), self.on_host(source))

    def call(self, op, *arguments, **named):
        """With NumPy's arrays, as a `target` takes them."""
        uploaded = [self.upload(value) if isinstance(value, np.ndarray) else value for value in arguments]
        results = op(*uploaded, **named)
        for value, array in zip(arguments, uploaded, strict=True):
            if isinstance(value, np.ndarray):
                self.download(array, value)
        if isinstance(results, tuple):
            return results._make(map(self.download, results))
        return results if results is None else self.download(results)


class FakeDevice:
    compute_capability = ARCHITECTURE

    def __init__(self, driver, number):
        self.driver, self.number = driver, number
        self.attributes = {"MaxSharedMemoryPerBlockOptin": MOST_SHARED_BYTES}

    def __enter__(self):
        self.driver.devices.append(self.number)

    def __exit__(self, *exception):
        self.driver.devices.pop()


class FakeStream(contextlib.nullcontext):
    """All work is done at once."""

    def __init__(self, non_blocking=False):
        super().__init__(self)
        self.ptr, self.capturing = id(self), False

    def is_capturing(self):
        return self.capturing

    def synchronize(self):
        assert not self.capturing


class FakeModule:
    def __init__(self, driver, source, architecture):
        self.driver, self.kernels, self.library = driver, kernels_of(source, architecture), Simulator().load(source)
        for name, kernel in self.kernels.items():
            assert kernel.parameter_bytes == getattr(self.library, f"kg_size_{name}")()

    def get_function(self, name):
        return FakeKernel(self, name)


class FakeKernel:
    __slots__ = ("max_dynamic_shared_size_bytes", "module", "name", "properties")

    def __init__(self, module, name):
        self.module, self.name, self.properties = module, name, module.kernels[name]
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES - self.properties.static_shared_bytes

    def __call__(self, grid, block, arguments, *, shared_mem=0):
        (blocks,), (threads,), (packed,) = grid, block, arguments
        assert isinstance(packed, np.ndarray) and packed.size == 1, "CuPy passes only this by value"
        assert packed.nbytes == self.properties.parameter_bytes
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        assert self.max_dynamic_shared_size_bytes + self.properties.static_shared_bytes <= MOST_SHARED_BYTES
        driver, launch = self.module.driver, Grid(blocks, threads, shared_mem)
        driver.launches.append(SimpleNamespace(device=driver.devices[-1], grid=launch, kernel=self.properties))
        words = ctypes.string_at(packed.__array_interface__["data"][0], packed.nbytes)
        Simulator(0).launch(self.module.library, self.name, launch, words)


@pytest.fixture
def driver(monkeypatch):
    driver = FakeDriver()
    loadable = {}

    def cached_cubin(source, architecture):
        loadable[path := f"{len(loadable)}.cubin"] = source, architecture
        return path

    monkeypatch.setattr(nvrtc, "cached_cubin", cached_cubin)
    monkeypatch.setattr(cupy, "RawModule", lambda *, path: FakeModule(driver, *loadable[path]))
    monkeypatch.setattr(cupy.cuda, "Device", lambda number: FakeDevice(driver, number))
    monkeypatch.setattr(cupy.cuda, "Stream", FakeStream)
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: driver.streams[driver.devices[-1]])
    monkeypatch.setattr(gpu.Gpu, "clear", lambda _, array: driver.on_host(array).fill(0))
    monkeypatch.setattr(cupy, "asarray", driver.upload)
    monkeypatch.setattr(cupy, "zeros", lambda shape, dtype: driver.upload(np.zeros(shape, dtype)))
    monkeypatch.setattr(cupy, "copyto", driver.copy)
    monkeypatch.setattr(cupy, "argsort", lambda keys: driver.upload(np.argsort(driver.on_host(keys), kind="stable")))
    monkeypatch.setattr(cupy.ndarray, "get", lambda array, out=None: driver.download(array, out))
    for name in kgen.ops.__all__:
        for cache in ("modules", "recipes"):
            monkeypatch.setattr(op_of(getattr(kgen.ops, name)).cuda, cache, {})
    gpu.gpu.cache_clear()
    with cupy.cuda.using_allocator(driver.allocate):
        yield driver
    gpu.gpu.cache_clear()
