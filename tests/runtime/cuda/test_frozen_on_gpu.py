"""What frozen arguments spare a GPU, and how long their memory lives."""

import gc
import weakref

import numpy as np
import pytest

import kgen
from kgen import ops
from tests.runtime.cuda.conftest import capturing

X = [10.0, 11.0, 12.0]


def test_a_cache_write_with_frozen_slots_is_one_launch_and_no_wait(machine):
    cache, values, slots = map(machine.array, (X, [1.0, 2.0, 3.0, 4.0], [2, -1, 0, -1]))
    frozen = kgen.freeze(slots)
    machine.copy(slots, machine.array([7, 7, 7, 7]))
    for _ in range(2):  # the second is from a trace
        with machine.counting() as counts:
            ops.kv_cache_write(cache, values, frozen)
        assert counts == {"launches": 1, "waits": 0}
    assert machine.listed(cache) == [3, 11, 1]
    with pytest.raises(kgen.BoundsError, match=r"slot\[0\] = 2 is outside 0..2"):
        ops.kv_cache_write(cache[:2], values, frozen)
    with pytest.raises(kgen.InvariantError, match=r"slot\[3\] = 1 repeats"):
        ops.kv_cache_write(cache, values, kgen.freeze(machine.array([1, -1, 0, 1])))
    assert machine.listed(cache) == [3, 11, 1]


def test_a_call_waits_only_for_what_is_not_frozen(machine):
    indptr, indices, data, x = map(machine.array, ([0, 2, 3], [0, 2, 1], [1.0, 2.0, 3.0], X))
    rows, columns = kgen.freeze(indptr), kgen.freeze(indices)
    for matrix, launches, waits in (((indptr, columns), 2, 1), ((rows, indices), 1, 1), ((rows, columns), 1, 0)) * 2:
        with machine.counting() as counts:
            y = ops.csr_spmv(*matrix, data, x)
        assert (counts, machine.listed(y)) == ({"launches": launches, "waits": waits}, [34, 33])


def test_a_graph_captures_a_frozen_call_and_keeps_its_arrays(machine):
    x, idx, graphs = machine.array(X), kgen.freeze(machine.array([2, 0])), []
    ops.gather(x, idx)
    private = weakref.ref(idx._array)
    with capturing(machine, graphs):
        out = ops.gather(x, idx)
        with pytest.raises(RuntimeError, match=r"freeze\(\) waits"):
            kgen.freeze(x)
    del idx
    gc.collect()
    machine.copy(x, machine.array([1.0, 2.0, 3.0]))
    graphs[0].launch()
    assert machine.listed(out) == [3, 1] and private() is not None


def test_frozen_memory_outlives_its_calls_on_another_stream(machine):
    x, idx = machine.array(X), kgen.freeze(machine.array([2, 0]))
    for _ in range(2):
        with machine.stream():
            machine.keep_busy()
            out = ops.gather(x, idx)
    frozen = weakref.ref(idx)
    del idx
    assert frozen() is not None
    assert machine.listed(out) == [12, 10]
    other = kgen.freeze(machine.array([1]))
    with machine.stream():
        ops.gather(x, other)
    assert frozen() is None


def test_a_thawed_array_is_on_the_same_device(machine):
    table = machine.array(np.eye(2))
    thawed = kgen.freeze(table[:, ::-1]).thaw()
    assert (type(thawed), machine.listed(thawed)) == (type(table), [[0, 1], [1, 0]])
