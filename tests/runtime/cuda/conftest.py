"""The `machine` fixture: streams, graphs and device arrays, in the simulator, on the fake driver or on a GPU."""

import contextlib

import numpy as np
import pytest

import kgen
from tests.support.counting import counting


@contextlib.contextmanager
def capturing(machine, graphs):
    with machine.stream() as stream:
        stream.begin_capture()
        try:
            yield
        finally:
            graphs.append(stream.end_capture())


class Simulated:
    def __init__(self, simulator):
        self.simulator, self.stream, self.copy = simulator, simulator.new_stream, simulator.assign
        self.array, self.in_new_thread = np.array, kgen.simulate

    def listed(self, array):
        self.simulator.synchronize()
        return array.tolist()

    def counting(self):
        return counting(type(self.simulator))

    def keep_busy(self):
        """Its streams are always late."""


class Real:
    def __init__(self, cupy, is_late):
        self.is_late = is_late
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

    def counting(self):
        from kgen.runtime.gpu import Gpu

        return counting(Gpu)

    def keep_busy(self):
        """Delays what follows on the current stream."""
        if self.is_late:
            return
        large = self.cupy.zeros(1 << 26, np.float32)
        for _ in range(100):
            large += 1


@pytest.fixture(params=["simulator", "fake driver", pytest.param("gpu", marks=pytest.mark.gpu)])
def machine(request):
    if request.param == "simulator":
        with kgen.simulate() as simulator:
            yield Simulated(simulator)
    elif request.param == "fake driver":
        request.getfixturevalue("driver")
        yield Real(pytest.importorskip("cupy"), is_late=True)
    else:
        yield Real(request.getfixturevalue("cupy"), is_late=request.config.getoption("--fake-gpu"))
