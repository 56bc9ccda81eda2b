"""Whichever allocation fails, a call gives the right result, or a `MemoryError` with its `mut` arguments unchanged."""

import contextlib
import functools
import itertools

import numpy as np
import pytest

import kgen
from kgen.runtime.cuda import call as cuda_call
from kgen.runtime.op import op_of
from kgen.runtime.simulator.device import Simulator
from tests.support.shortage import Shortage, failing_on_device

SPEC = """
op stamps(age: mut u8[N], seen: mut u8[N], idx: i64[K] in 0..N, turns: size):
    for turn in 0..turns:
        parallel i in 0..N:
            age[i] += 1
        parallel k in 0..K:
            seen[idx[k]] last= 1
op reads(age: mut u8[N], seen: mut u8[N], idx: i64[K] in 0..N, turns: size):
    parallel i in 0..N:
        age[i] += 2
    if any(age[i] > 0 for i in 0..N):
        parallel k in 0..K:
            seen[idx[k]] last= 1
op only_reads(age: mut u8[N]):
    if any(age[i] > 0 for i in 0..N):
        parallel i in 0..N:
            age[i] += 1
op long_loop(age: mut u8[N], idx: i64[K], turns: size):
    for turn in 0..turns:
        parallel k in 0..1:
            age[idx[turn % 4]] += 1
"""


@functools.cache
def compiled():
    pytest.importorskip("z3")
    return kgen.compile(SPEC)


def arguments():
    return np.zeros(3, np.uint8), np.zeros(3, np.uint8), np.array([2, 0, 2]), 2


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(
    ("name", "mode", "most_pending"),
    [
        ("stamps", contextlib.nullcontext, 100),
        ("stamps", contextlib.nullcontext, 2),
        ("stamps", kgen.deferred, 100),
        ("stamps", kgen.deferred, 2),
        ("reads", contextlib.nullcontext, 100),
    ],
)
def test_any_allocation_may_fail(monkeypatch, name, mode, most_pending, warm, lasting):
    monkeypatch.setattr(cuda_call, "_MOST_PENDING_LAUNCHES", most_pending)
    op = getattr(compiled(), name)
    for first in itertools.count():
        op_of(op).cuda.dispatch_cache.clear()
        age, seen, *others = arguments()
        with kgen.simulate() as simulator, simulator.new_stream():
            for _ in range(warm):
                with mode():
                    op(*arguments())
            try:
                with failing_on_device(simulator, shortage := Shortage(first, lasting)), mode():
                    op(age, seen, *others)
                expected = [2, 2, 2], [1, 0, 1]
            except MemoryError:
                expected = [0, 0, 0], [0, 0, 0]
            simulator.synchronize()
        assert (age.tolist(), seen.tolist()) == expected
        if not shortage.refused:
            break
    assert first > 0


def test_a_graph_keeps_what_a_call_allocated_before_one_allocation_failed():
    op = compiled().stamps
    with kgen.simulate() as simulator, simulator.new_stream() as stream, kgen.deferred() as errors:
        op(*arguments())
        age, *others = arguments()
        stream.begin_capture()
        with failing_on_device(simulator, shortage := Shortage(1)), pytest.raises(MemoryError):
            op(age, *others)
        stream.end_capture().launch()
    errors.release()
    assert (age.tolist(), shortage.refused) == ([0, 0, 0], 1)


def test_reading_a_mut_argument_before_a_wait_needs_no_backup(monkeypatch):
    monkeypatch.setattr(Simulator, "dense_copy", None)
    with kgen.simulate():
        for _ in range(2):
            compiled().only_reads(age := np.array([0, 5], np.uint8))
            assert age.tolist() == [1, 6]


def test_a_long_loop_on_the_host_looks_for_faults_as_it_goes():
    with kgen.simulate() as simulator, pytest.raises(kgen.BoundsError, match="turn = 3"):
        compiled().long_loop(age := np.zeros(3, np.uint8), np.arange(4), 5000)
    assert not age.any() and simulator.launches < 1100


def test_a_launch_that_is_refused_after_a_write_is_no_memory_error(monkeypatch):
    op, launch = compiled().stamps, Simulator.launch

    def refuse_after_a_write(simulator, *details):
        if age.any():
            raise MemoryError
        launch(simulator, *details)

    op_of(op).cuda.dispatch_cache.clear()
    with kgen.simulate():
        for _ in range(2):  # the second is from a trace
            age, *others = arguments()
            with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="may have changed"):
                patch.setattr(Simulator, "launch", refuse_after_a_write)
                op(age, *others)
            assert age.tolist() == [1, 1, 1]
            op(*arguments())
