"""The `machine` fixture: streams, graphs and device arrays, in the simulator or on a GPU."""

import contextlib

import numpy as np
import pytest

import kgen


class Simulated:
    def __init__(self, simulator):
        self.simulator, self.stream, self.copy = simulator, simulator.new_stream, simulator.assign
        self.array, self.in_new_thread = np.array, kgen.simulate

    def listed(self, array):
        self.simulator.synchronize()
        return array.tolist()

    def keep_busy(self):
        """Its streams are always late."""


class Real:
    def __init__(self, cupy):
        self.cupy, self.copy, self.in_new_thread = cupy, cupy.copyto, contextlib.nullcontext

    def stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def array(self, values):
        array = self.cupy.array(values)
        self.cupy.cuda.get_current_stream().synchronize()
        return array

    def listed(self, array):
        self.cupy.cuda.Device().synchronize()
        return array.tolist()

    def keep_busy(self):
        """Delays what follows on the current stream."""
        large = self.cupy.zeros(1 << 26, np.float32)
        for _ in range(100):
            large += 1


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def machine(request):
    if request.param == "simulator":
        with kgen.simulate() as simulator:
            yield Simulated(simulator)
        return
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("no CUDA device")
    yield Real(cupy)
