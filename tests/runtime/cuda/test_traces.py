"""A trace must ask of the device just what the binder and the host program would, whatever sizes it was traced at."""

import itertools
import struct
from unittest import mock

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.op import op_of
from kgen.runtime.simulator.device import Simulator
from tests.support.op_cases import CASES, Draw

WORK = (600, 0, 1, 2, 37, 640, 40_000, 47_000, 0, 1, 900)


class Listener(Simulator):
    """Compiles and runs nothing. Every size that it gives is `answer`, and every condition whether that is odd."""

    def __init__(self, *options):
        super().__init__(*options)
        self.name, self.most_blocks = "the listener", 100

    def listen(self, op, arguments, answer):
        self.answer, self.arrays, self.steps = answer, [], []
        results = op(*arguments)
        results = results if isinstance(results, tuple) else (results,)
        return (
            [(one.shape, one.dtype, zeroed) for one, zeroed in self.arrays],
            self.steps,
            list(map(self.place, results)),
        )

    def place(self, array):
        return next((place for place, (one, _) in enumerate(self.arrays, 1) if one is array), 0)

    def address(self, array):
        return self.place(array) << 50 or array.ctypes.data

    def allocate(self, shape, dtype, zeroed):
        self.arrays.append((array := np.empty(shape, dtype), zeroed))
        return array

    def load(self, source):
        return source.macros

    def launch(self, module, kernel, grid, arguments):
        self.steps.append((module, kernel, tuple(grid), arguments[16:]))

    def fetch(self, stream, record, *cells):
        super().fetch(stream, record)
        self.steps.append(("wait", [cell[1:] for cell in cells]))
        for target, _, size in cells:
            value = np.frombuffer(struct.pack("q", self.answer % 2 if size == 1 else self.answer), np.uint8)
            super().fetch(stream, (target, value.ctypes.data, size))


def spread(value):
    return np.repeat(value, 2, axis=0)[::2] if isinstance(value, np.ndarray) and value.ndim else value


@pytest.mark.parametrize("name", ops.__all__)
def test_a_script_does_what_the_long_way_does(name):
    op, skipped = getattr(ops, name), 0
    cuda = op_of(op).cuda
    with mock.patch("kgen.runtime.simulator.device.Simulator", Listener), kgen.simulate() as listener:
        for view, work in itertools.chain(zip(itertools.repeat(None), WORK), zip(itertools.repeat(spread), WORK[::5])):
            arguments = [view(one) if view else one for one in CASES[name].arguments(Draw(), work)]
            with mock.patch.multiple(cuda, dispatch_cache={}, add_trace=lambda *call: None):
                expected = listener.listen(op, arguments, work)
            with mock.patch.object(op_of(op), "bind", wraps=op_of(op).bind) as bind:
                assert listener.listen(op, arguments, work) == expected
            skipped += not bind.called
    assert skipped >= 4
