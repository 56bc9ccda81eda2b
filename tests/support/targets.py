"""The `target` fixture: one test runs on the CPU, in the simulator and on a GPU, always with NumPy arrays."""

import contextlib
import itertools

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import kgen

# cudaMalloc's alignment, so that a view is as misaligned on the device as on the host.
ALIGNMENT = 256


class Target:
    def __init__(self, name, metered=False):
        self.name, self.metered = name, metered

    def __call__(self, function, *arguments, **named):
        """Calls an op, or a function that calls ops. Arrays may be nested in lists."""
        with kgen.simulate(metered=self.metered) if self.name == "simulator" else contextlib.nullcontext():
            return function(*arguments, **named)


class GpuTarget(Target):
    def __init__(self, cupy, is_fake=False):
        super().__init__("gpu")
        self.cupy, self.is_fake = cupy, is_fake

    def __call__(self, function, *arguments, **named):
        arrays = list(_arrays_in([*arguments, *named.values()]))
        mirror = Mirror(self.cupy, arrays)
        try:
            result = function(
                *_map_arrays(mirror.view, np.ndarray, arguments),
                **{name: _map_arrays(mirror.view, np.ndarray, value) for name, value in named.items()},
            )
        finally:
            mirror.copy_back()
        if list(_arrays_in(result)) and not arrays:
            pytest.skip("a call without arrays runs on the CPU")
        assert not list(_arrays_in(result)), "a result came back on the host"
        return _map_arrays(self.cupy.asnumpy, self.cupy.ndarray, result)


class Mirror:
    """A device copy of the bytes under some arrays, gaps included, so that strides and aliasing carry over."""

    def __init__(self, cupy, arrays):
        self.cupy = cupy
        self.stretches = []
        for low, high, members in _overlapping([array for array in arrays if array.size]):
            host = _bytes_at(low, high)
            device = cupy.empty(low % ALIGNMENT + host.size, np.uint8)[low % ALIGNMENT :]
            device.set(host)
            self.stretches.append((low, host, device, any(member.flags.writeable for member in members)))

    def view(self, array):
        if not array.size:
            return self.cupy.empty(array.shape, array.dtype)
        address = array.ctypes.data
        low, _, device, _ = next(stretch for stretch in reversed(self.stretches) if stretch[0] <= address)
        return self.cupy.ndarray(array.shape, array.dtype, device.data + (address - low), array.strides)

    def copy_back(self):
        for _, host, device, writeable in self.stretches:
            if writeable:
                host[:] = device.get()


def _overlapping(arrays):
    """The stretches of memory that the arrays cover, in order, each with its arrays."""
    stretches = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if stretches and low < stretches[-1][1]:
            low, reached, members = stretches.pop()
            stretches.append((low, max(high, reached), [*members, array]))
        else:
            stretches.append((low, high, [array]))
    return stretches


def _bytes_at(low, high):
    return np.ctypeslib.as_array((np.ctypeslib.as_ctypes_type(np.uint8) * (high - low)).from_address(low))


def _arrays_in(value):
    if isinstance(value, list | tuple):
        return itertools.chain.from_iterable(map(_arrays_in, value))
    return [value] if isinstance(value, np.ndarray) else []


def _map_arrays(convert, kind, value):
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(_map_arrays(convert, kind, item) for item in value)
    return convert(value) if isinstance(value, kind) else value


def pytest_addoption(parser):
    parser.addoption("--fake-gpu", action="store_true", help="run the GPU tests on a driver that simulates")
    parser.addoption("--races", action="store_true", help="meter the simulator, so that it refuses data races")
    parser.addoption("--no-gpu-pool", action="store_true", help="allocate each array alone, so memcheck sees its ends")


def _fake_driver():
    pytest.importorskip("cupy")
    from tests.support.fake_gpu import installed

    return installed()


@pytest.fixture
def driver():
    """CuPy on a driver that simulates, whether or not there is a GPU."""
    with _fake_driver() as driver:
        yield driver


@pytest.fixture(scope="session")
def cupy(request):
    """For the tests that are marked `gpu`."""
    cupy = pytest.importorskip("cupy")
    with _fake_driver() if request.config.getoption("--fake-gpu") else contextlib.nullcontext():
        if not cupy.is_available():
            pytest.skip("no CUDA device")
        if request.config.getoption("--no-gpu-pool") and not request.config.getoption("--fake-gpu"):
            # In whole words: ptxas widens a 16-bit compare-and-swap to the 4 bytes around it.
            cupy.cuda.set_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size + -size % 4), 0))
        yield cupy


@pytest.fixture(params=["cpu", "simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    if request.param == "gpu":
        return GpuTarget(request.getfixturevalue("cupy"), request.config.getoption("--fake-gpu"))
    return Target(request.param, request.config.getoption("--races"))
