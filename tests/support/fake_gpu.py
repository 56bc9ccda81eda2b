"""Runs kgen/runtime/gpu.py with no GPU: the `driver` fixture, and `pytest -m gpu --fake-gpu`.

The arrays are CuPy's own, over host memory, and the cubins are NVRTC's. Only what needs a driver is replaced. There
are two devices. A launch goes to the simulator once it has been compared with the cubin, and streams are the
simulator's, which run their work only when something waits for it.
"""

import contextlib
import ctypes
import threading
import weakref
from functools import partial
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from cuda.bindings import driver as driver_api
from cupy._core._scalar import CScalar
from cupy.cuda import runtime

import kgen
from kgen.runtime import gpu, graph_memory
from kgen.runtime.core.devices import Grid
from kgen.runtime.op import op_of
from kgen.runtime.simulator.device import Simulator
from kgen.runtime.simulator.streams import Stream, Streams
from kgen.runtime.toolchain import nvrtc
from tests.support.cubins import kernels_of

# An H100's.
ARCHITECTURE, DEFAULT_SHARED_BYTES, MOST_SHARED_BYTES = "90", 48 * 1024, 227 * 1024
DEVICES, ALIGNMENT = 2, 256


class Current(threading.local):
    def __init__(self):
        self.devices = [0]


class FakeDriver:
    def __init__(self):
        self.launches, self.waits = [], 0
        self.forbids_allocation = False
        """As in the captures that PyTorch makes, where only its own pool may grow."""
        self._current, self._streams = Current(), [Streams() for _ in range(DEVICES)]
        self._side_streams = {}

    @property
    def devices(self):
        """This thread's. The last is current."""
        return self._current.devices

    def stream(self):
        return self._streams[self.devices[-1]].entered[-1]

    def new_stream(self, non_blocking, ptr=None):
        stream = FakeStream(self, self._streams[self.devices[-1]])
        stream.ptr = ptr or stream.ptr
        self._side_streams[stream.ptr] = stream
        return stream

    def stream_at(self, pointer):
        stream = self.stream() if pointer == self.stream().ptr else self._side_streams[pointer]
        assert getattr(stream, "device", self.devices[-1]) == self.devices[-1], "the stream is another device's"
        return stream

    def synchronize(self, device):
        for stream in list(self._side_streams.values()):
            if stream.device == device:
                stream.synchronize()

    def allocate(self, size, device=None):
        owner = np.full(size + ALIGNMENT, 0xA5, np.uint8)
        address = owner.ctypes.data + -owner.ctypes.data % ALIGNMENT
        stream, view = self.stream(), owner[:]
        stream.uses(owner)
        # A pool reuses freed memory in the order of the stream that it was allocated on.
        weakref.finalize(view, lambda: stream.is_capturing() or stream.uses(owner))
        device = self.devices[-1] if device is None else device
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, view, device), 0)

    def reserve(self, size):
        assert not self.forbids_allocation, "this would have ended the capture"
        owner = np.full(size, 0xA5, np.uint8)
        return cupy.cuda.UnownedMemory(owner.ctypes.data, size, owner, self.devices[-1])

    def memset(self, address, value, size, stream):
        self.stream_at(stream).enqueue(partial(ctypes.memset, address, value, size))

    def memcpy(self, target, source, size, kind, stream):
        assert kind == runtime.memcpyDeviceToHost and not self.stream_at(stream).is_capturing()
        self.stream_at(stream).enqueue(partial(ctypes.memmove, target, source, size))

    def capture_info(self, pointer):
        number = self.stream_at(pointer).capture_number()
        graph = self.stream_at(pointer).graph() if number else None
        status = driver_api.CUstreamCaptureStatus(bool(number))
        return driver_api.CUresult.CUDA_SUCCESS, status, driver_api.cuuint64_t(number), graph, [], [], 0

    def new_user_object(self, pointer, destructor, references, flags):
        assert (references, flags) == (1, 1)
        return driver_api.CUresult.CUDA_SUCCESS, partial(
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(int(destructor)), pointer
        )

    def retain_user_object(self, graph, destroy, references, flags):
        assert (references, flags) == (1, 1)
        weakref.finalize(graph, destroy)
        return (driver_api.CUresult.CUDA_SUCCESS,)

    def attribute(self, attribute, device):
        return {runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin: MOST_SHARED_BYTES}[attribute]

    def on_host(self, array):
        """A view of the same memory."""
        interface = {"version": 3, "shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}"}
        holder = SimpleNamespace(__array_interface__=interface | {"data": (array.data.ptr, False)}, array=array)
        return np.asarray(holder).view(array.dtype)

    def upload(self, values, device=None):
        values = np.asarray(values)
        array = cupy.ndarray(values.shape, values.dtype, self.allocate(values.nbytes, device))
        self.on_host(array)[...] = values
        return array

    def download(self, array):
        self.stream().synchronize()
        return self.on_host(array).copy()

    def copy(self, target, source):
        assert self.on_host(target).flags.aligned and self.on_host(source).flags.aligned, "a GPU would fault"
        self.stream().enqueue(partial(np.copyto, self.on_host(target), self.on_host(source)))

    def like(self, function):
        """One of CuPy's functions that launch kernels, from NumPy's."""

        def call(*arguments, **named):
            made = function(*(self.download(a) if isinstance(a, cupy.ndarray) else a for a in arguments), **named)
            return tuple(map(self.upload, made)) if isinstance(made, tuple) else self.upload(made)

        return call

    def call(self, op, *arguments, **named):
        """With NumPy's arrays, as a `target` takes them."""
        uploaded = [self.upload(value) if isinstance(value, np.ndarray) else value for value in arguments]
        results = op(*uploaded, **named)
        for value, array in zip(arguments, uploaded, strict=True):
            if isinstance(value, np.ndarray):
                value[...] = self.download(array)
        if isinstance(results, tuple):
            return results._make(map(self.download, results))
        return results if results is None else self.download(results)


class FakeDevice:
    compute_capability = ARCHITECTURE

    def __init__(self, driver, number=None):
        self.driver, self.id = driver, driver.devices[-1] if number is None else number

    def __enter__(self):
        self.driver.devices.append(self.id)

    def __exit__(self, *exception):
        self.driver.devices.pop()

    def synchronize(self):
        self.driver.synchronize(self.id)


class FakeStream(Stream):
    def __init__(self, driver, streams):
        super().__init__(streams)
        self.driver, self.device = driver, driver.devices[-1]

    def synchronize(self):
        with self._running:
            self.driver.waits += 1
            super().synchronize()


class FakeModule:
    def __init__(self, driver, source, architecture):
        self.driver, self.kernels, self.library = driver, kernels_of(source, architecture), Simulator().load(source)
        self.device = driver.devices[-1]
        for name, kernel in self.kernels.items():
            assert kernel.parameter_bytes == getattr(self.library, f"kg_size_{name}")()

    def get_function(self, name):
        return FakeKernel(self, name)


class FakeKernel:
    __slots__ = ("max_dynamic_shared_size_bytes", "module", "name", "properties")

    def __init__(self, module, name):
        self.module, self.name, self.properties = module, name, module.kernels[name]
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES - self.properties.static_shared_bytes

    def __call__(self, grid, block, arguments, *, shared_mem=0, stream):
        (blocks,), (threads,), (packed,) = grid, block, arguments
        scalar = CScalar(packed)  # what CuPy hands to the driver
        assert scalar.dtype.itemsize == self.properties.parameter_bytes
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        assert self.max_dynamic_shared_size_bytes + self.properties.static_shared_bytes <= MOST_SHARED_BYTES
        driver, launch = self.module.driver, Grid(blocks, threads, shared_mem)
        assert driver.devices[-1] == self.module.device
        driver.launches.append(
            SimpleNamespace(device=driver.devices[-1], stream=stream.ptr, grid=launch, kernel=self.properties)
        )
        words = ctypes.string_at(scalar.ptr, self.properties.parameter_bytes)
        driver.stream_at(stream.ptr).enqueue(
            partial(Simulator(0).launch, self.module.library, self.name, launch, words)
        )


@contextlib.contextmanager
def installed():
    driver, loadable = FakeDriver(), {}

    def cached_cubin(source, architecture):
        loadable[path := f"{len(loadable)}.cubin"] = source, architecture
        return path

    def as_array(values, dtype=None):
        is_one = isinstance(values, cupy.ndarray) and dtype in (None, values.dtype)
        return values if is_one else driver.like(np.asarray)(values, dtype)

    def zeros(shape, dtype):
        array = cupy.ndarray(shape, dtype)
        driver.memset(array.data.ptr, 0, array.nbytes, driver.stream().ptr)
        return array

    replacements = {
        graph_memory: {"_GRAPHS": {}},
        nvrtc: {"cached_cubin": cached_cubin},
        cupy: {
            "RawModule": lambda *, path: FakeModule(driver, *loadable[path]),
            "is_available": lambda: True,
            "asarray": as_array,
            "asanyarray": as_array,
            "asnumpy": lambda array: driver.download(array) if isinstance(array, cupy.ndarray) else np.asarray(array),
            "copyto": driver.copy,
            **{name: driver.like(getattr(np, name)) for name in ("array", "unravel_index")},
            "zeros": zeros,
        },
        cupy.cuda: {
            "Device": partial(FakeDevice, driver),
            "Stream": partial(FakeDriver.new_stream, driver),
            "get_current_stream": driver.stream,
            "Memory": driver.reserve,
            "alloc_pinned_memory": lambda size: driver.reserve(size)._owner,
        },
        driver_api: {
            "cuStreamGetCaptureInfo": driver.capture_info,
            "cuUserObjectCreate": driver.new_user_object,
            "cuGraphRetainUserObject": driver.retain_user_object,
        },
        runtime: {
            "getDevice": lambda: driver.devices[-1],
            "getDeviceCount": lambda: DEVICES,
            "deviceGetAttribute": driver.attribute,
            "memsetAsync": driver.memset,
            "memcpyAsync": driver.memcpy,
        },
        cupy.ndarray: {
            "get": lambda array: driver.download(array),
            "set": lambda array, values: np.copyto(driver.on_host(array), values),
            "tolist": lambda array: driver.download(array).tolist(),
            "__setitem__": lambda array, key, value: driver.on_host(array).__setitem__(key, value),
            "__eq__": lambda array, other: driver.download(array) == cupy.asnumpy(other),
            "repeat": lambda array, times: driver.upload(driver.download(array).repeat(times)),
            "item": lambda array: driver.download(array).item(),
            "astype": lambda array, dtype, copy=True: driver.upload(driver.download(array).astype(dtype)),
        },
    }
    allocator = cupy.cuda.get_allocator()
    with pytest.MonkeyPatch.context() as patch:
        for owner, names in replacements.items():
            for name, replacement in names.items():
                patch.setattr(owner, name, replacement)  # which raises unless CuPy has the name
        for name in kgen.ops.__all__:
            for cache in ("modules", "dispatch_cache"):
                patch.setattr(op_of(getattr(kgen.ops, name)).cuda, cache, {})
            patch.setattr(op_of(getattr(kgen.ops, name)).tensors, "entries", {})
        gpu.gpu.cache_clear()
        cupy.cuda.set_allocator(driver.allocate)
        try:
            yield driver
        finally:
            cupy.cuda.set_allocator(allocator)
            gpu.gpu.cache_clear()
