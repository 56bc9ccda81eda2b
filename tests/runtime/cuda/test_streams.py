"""Nothing that queued work still needs goes to another call: neither the record of its faults, nor its memory."""

import numpy as np
import pytest

import kgen
from kgen import ops
from tests.runtime.cuda.test_deferred import BAD, GOOD, X, capturing

MASK = [True, False, True]


@pytest.mark.parametrize("earlier_calls", [0, 1])
def test_a_fault_on_one_stream_leaves_the_last_launch_of_another_alone(machine, earlier_calls):
    x, mask, bad = map(machine.array, (X, MASK, BAD))
    with machine.stream():
        for _ in range(earlier_calls):
            ops.mask_select(x, mask)
        out = ops.mask_select(x, mask)
    with pytest.raises(kgen.BoundsError), kgen.deferred():
        ops.gather(x, bad)
        found = machine.listed(out)
    assert found == [10, 12]


def test_a_fault_on_one_stream_leaves_a_call_that_cannot_fail_alone(machine):
    x, bad = machine.array([X]), machine.array(BAD)
    with machine.stream():
        results = [ops.block_rotate(x) for _ in range(2)]
    with pytest.raises(kgen.BoundsError), kgen.deferred():
        ops.gather(x, bad)
        found = list(map(machine.listed, results))
    assert found == [[[11, 12, 10]]] * 2


def test_a_fault_halts_only_its_own_graph(machine):
    x, good, bad = map(machine.array, (X, GOOD, BAD))
    graphs, results = [], []
    with pytest.raises(kgen.BoundsError), kgen.deferred() as errors, machine.stream() as stream:
        for idx in (bad, good):
            stream.begin_capture()
            results.append(ops.gather(x, idx))
            graphs.append(stream.end_capture())
        for graph in graphs:
            with machine.stream() as other:
                graph.launch()
                other.synchronize()
        results.append(ops.gather(x, good))
    assert list(map(machine.listed, results[1:])) == [[12, 10]] * 2
    errors.release()


def test_an_interrupted_release_gives_back_no_record_that_is_in_use(machine, monkeypatch):
    x, good, bad, graphs = *map(machine.array, (X, GOOD, BAD)), []
    with kgen.deferred() as errors, capturing(machine, graphs):
        ops.gather(x, bad)
    graphs[0].launch()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("kgen.runtime.cuda.records.Record.failed_launch", interrupt)
        errors.release()
    with kgen.deferred():
        out = ops.gather(x, good)
    assert machine.listed(out) == [12, 10]
    with pytest.raises(kgen.BoundsError):
        errors.release()


def test_a_launch_after_a_read_keeps_its_arguments_and_scratch():
    with kgen.simulate() as simulator, simulator.new_stream():
        for _ in range(2):
            out = ops.mask_select(np.array(X), np.array(MASK))
            reusers = [np.zeros(size, np.uint8) for size in range(1, 33) for _ in range(8)]
            simulator.synchronize()
            assert out.tolist() == [10, 12]
            assert not any(map(np.any, reusers))
