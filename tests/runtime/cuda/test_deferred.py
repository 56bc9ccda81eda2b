"""`kgen.deferred()`, side streams and graphs."""

import contextlib
import contextvars
import functools
import gc
import itertools
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime.cuda import deferral
from tests.runtime.cuda.conftest import capturing
from tests.support.op_cases import CASES, Draw, assert_matches_reference

X = [10.0, 11.0, 12.0]
GOOD, BAD = [2, 0], [1, 7]
WAITING = {"mask_select", "mask_positions", "sparse_fill_empty_rows", "check_csr", "check_coo"}


def test_the_first_fault_is_raised_at_the_end_in_the_usual_words(machine):
    x, good, bad, worse = map(machine.array, (X, GOOD, BAD, [9, 9]))
    with pytest.raises(kgen.BoundsError) as usual:
        ops.gather(x, bad)
    results = []
    with pytest.raises(kgen.BoundsError) as late, kgen.deferred():
        results += [ops.gather(x, idx) for idx in (good, bad, worse)]
        machine.copy(bad, good)
    assert (str(late.value), vars(late.value)) == (str(usual.value), vars(usual.value))
    assert machine.listed(results[0]) == [12, 10]


def test_calls_after_a_fault_do_nothing_until_it_is_raised(machine):
    x, values, good, bad = map(machine.array, (X, [1.0, 2.0], GOOD, BAD))
    with kgen.deferred() as errors:
        ops.gather(x, bad)
        ops.kv_cache_write(x, values, good)
        with pytest.raises(kgen.BoundsError, match="gather"):
            errors.check()
        assert machine.listed(x) == X
        ops.kv_cache_write(x, values, good)
    assert machine.listed(x) == [2, 11, 1]


def test_a_fault_on_the_device_comes_before_a_later_refusal(machine):
    x, bad = machine.array(X), machine.array(BAD)
    with pytest.raises(kgen.BoundsError), kgen.deferred():
        ops.gather(x, bad)
        ops.gather(x, x)


def test_a_call_that_fails_a_host_test_changes_nothing(machine):
    pytest.importorskip("z3")
    fill = kgen.compile("op fill(x: mut f64[N], n: size):\n    parallel i in 0..n:\n        x[i] = 1\n").fill
    x = machine.array(X)
    with pytest.raises(kgen.BoundsError, match="subscript 3"), kgen.deferred():
        fill(x, 5)
    assert machine.listed(x) == X


def test_ops_that_must_wait_are_refused(machine):
    x, mask = map(machine.array, (X, [True, False, True]))
    ops.mask_select(x, mask)
    with kgen.deferred(), pytest.raises(RuntimeError, match=r"mask_select can't run in kgen.deferred\(\): .* on data"):
        ops.mask_select(x, mask)
    with capturing(machine, []), pytest.raises(RuntimeError, match=r"mask_select can't be captured .* depends on data"):
        ops.mask_select(x, mask)


def test_the_block_waits_once():
    with kgen.simulate() as simulator, kgen.deferred():
        for _ in range(5):
            ops.gather(np.array(X), np.array(GOOD))
        assert simulator.waits == 0
    assert simulator.waits == 1


@pytest.mark.parametrize("name", sorted(set(ops.__all__) - WAITING))
def test_a_deferred_call_has_no_more_launches(name):
    arguments, launches = CASES[name].arguments(Draw(), 37), []
    for mode in (contextlib.nullcontext, kgen.deferred):
        with kgen.simulate() as simulator, mode():
            getattr(ops, name)(*arguments)
        launches.append(simulator.launches)
    assert launches[0] == launches[1]


@functools.cache
def with_several_faults():
    pytest.importorskip("z3")
    return kgen.compile("""
op several(
    a: i32[K, 2] in 0..N or -7, b: unique i64[K], c: i64[K] in 0..min(N * K, N), x: i64[N], n: i64
) -> (out: i64[K]):
    require n != 0
    parallel k in 0..K:
        out[k] = 9 // x[c[k]]
    parallel k in 0..K, j in 0..2:
        out[k] += a[k, j]
""").several


def test_a_computed_bound_costs_no_launch_either():
    with kgen.simulate() as simulator, kgen.deferred():
        with_several_faults()(np.zeros((1, 2), np.int32), [0], [0], [1], 1)
    assert simulator.launches == 3


def test_a_kernel_that_fails_finds_the_first_fault_itself(machine):
    """Each fault is met in another launch or on the host, and `a`, which comes first, is loaded last."""
    a, b, c = np.full((20, 2), -7, np.int32), np.arange(20), np.arange(20) % 2
    faults = {"a": (a, (17, 1), 2), "b": (b, 9, 3), "c": (c, slice(11, None), -1)}
    for *spoilt, divisor, n in itertools.product(*((None, name) for name in faults), (1, 0), (1, 0)):
        arrays = {name: array.copy() for name, (array, _, _) in faults.items()} | {"x": np.array([1, divisor])}
        for name in filter(None, spoilt):
            arrays[name][faults[name][1]] = faults[name][2]
        endings = []
        for mode in (contextlib.nullcontext, kgen.deferred):
            try:
                with mode():
                    with_several_faults()(*map(machine.array, arrays.values()), n)
            except kgen.KernelError as error:
                endings.append((str(error), vars(error)))
        assert endings[:1] == endings[1:] and bool(endings) == (any(spoilt) or not divisor or not n)


@pytest.mark.parametrize(
    ("ids", "problem"),
    [([0] * 9 + [2, 1, 0], r"ids\[10\] = 1 is less"), ([1, 0] + [2] * 9 + [3], r"ids\[11\] = 3 is outside")],
)
def test_an_order_that_is_tested_in_passing_is_diagnosed(machine, ids, problem):
    with pytest.raises(kgen.KernelError, match=problem), kgen.deferred():
        ops.segment_reduce(machine.array(np.ones(12)), machine.array(ids), 3)


def test_calls_on_the_cpu_raise_at_once():
    with kgen.deferred(), pytest.raises(kgen.BoundsError):
        ops.gather(X, BAD)


def test_indices_written_on_a_side_stream_are_used_fresh(machine):
    x, idx, good, bad = map(machine.array, (X, BAD, GOOD, BAD))
    for _ in range(2):
        with machine.stream():
            machine.keep_busy()
            machine.copy(idx, good)
            assert machine.listed(ops.gather(x, idx)) == [12, 10]
            machine.keep_busy()
            machine.copy(idx, bad)
            with pytest.raises(kgen.BoundsError):
                ops.gather(x, idx)


def test_the_block_waits_for_every_stream_that_it_used(machine):
    x, good, bad, worse = map(machine.array, (X, GOOD, BAD, [9, 9]))
    with pytest.raises(kgen.BoundsError, match="= 7"), kgen.deferred():
        for idx in (good, bad, worse):
            with machine.stream():
                machine.keep_busy()
                ops.gather(x, idx)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("block_is_inside", [False, True])
def test_only_the_bad_replay_reports(machine, warm, block_is_inside):
    x, idx, graphs = machine.array(X), machine.array(GOOD), []
    if warm:
        with kgen.deferred():
            ops.scatter_add(ops.gather(x, idx), idx, 3)
    if block_is_inside:
        with capturing(machine, graphs), kgen.deferred() as errors:
            out = ops.scatter_add(ops.gather(x, idx), idx, 3)
    else:
        with kgen.deferred() as errors, capturing(machine, graphs):
            out = ops.scatter_add(ops.gather(x, idx), idx, 3)

    for values, expected in ((GOOD, [10, 0, 12]), (BAD, None), ([1, 1], [0, 22, 0])):
        with machine.stream():
            machine.copy(idx, machine.array(values))
            graphs[0].launch()
        with contextlib.nullcontext() if expected else pytest.raises(kgen.BoundsError, match=r"gather: idx\[1\] = 7"):
            errors.check()
        assert not expected or machine.listed(out) == expected
    errors.release()


def test_a_fault_outlasts_replays_and_halts_them(machine):
    """The second replay's bad range goes untested, so nothing may run that relies on it."""
    cache, values, slot, graphs = *map(machine.array, (X, [1.0, 2.0], [0, 0])), []
    with kgen.deferred() as errors, capturing(machine, graphs):
        ops.kv_cache_write(cache, values, slot)
    for slots in ([1, 1], [1 << 40, 1 << 40], GOOD):
        machine.copy(slot, machine.array(slots))
        graphs[0].launch()
    with pytest.raises(kgen.InvariantError, match=r"slot\[1\] = 1 repeats"):
        errors.check()
    assert machine.listed(cache) == X
    graphs[0].launch()
    errors.release()
    assert machine.listed(cache) == [2, 11, 1]


@pytest.mark.parametrize("name", sorted(set(ops.__all__) - WAITING))
def test_every_op_that_does_not_wait_can_be_captured(name):
    def replayed(*arguments):
        with kgen.simulate() as simulator, simulator.new_stream() as stream:
            with kgen.deferred() as errors:
                stream.begin_capture()
                results = getattr(ops, name)(*arguments)
                graph = stream.end_capture()
            graph.launch()
            errors.release()
        return results

    for _ in range(2):  # the second is from a trace
        assert_matches_reference(name, replayed, CASES[name].arguments(Draw(), 37))


def test_scratch_is_zeroed_again_at_each_replay(machine):
    idx, x, graphs = machine.array(GOOD), machine.array(X), []
    with kgen.deferred() as errors, capturing(machine, graphs):
        unclaimed = ops.sparse_fill_empty_rows_grad(idx, x).d_default_value
    for values, expected in ((GOOD, 11), ([0, 1], 12)):
        machine.copy(idx, machine.array(values))
        graphs[0].launch()
        assert machine.listed(unclaimed) == expected
    errors.release()


def test_a_graph_keeps_its_memory_until_it_is_released():
    with kgen.simulate() as simulator:
        with kgen.deferred() as errors, simulator.new_stream() as stream:
            stream.begin_capture()
            ops.sparse_fill_empty_rows_grad(np.array(GOOD), np.array(X))
            graph = stream.end_capture()
        gc.collect()
        graph.launch()
        errors.release()
        with pytest.raises(RuntimeError, match="freed"):
            graph.launch()


def test_an_op_that_cannot_fail_is_captured_with_no_block(machine):
    """The graph keeps the array between the two calls, until it is destroyed."""
    x, graphs = machine.array([[1.0, 2.0], [3.0, 4.0]]), []
    ops.matmul(x, x)
    with capturing(machine, graphs):
        between = weakref.ref(square := ops.matmul(x, x))
        cube = ops.matmul(square, x)
    del square
    machine.copy(x, machine.array([[2.0, 0.0], [0.0, 3.0]]))
    graphs[0].launch()
    assert machine.listed(cube) == [[8, 0], [0, 27]] and between() is not None
    for _ in range(100):  # a driver destroys a graph in its own time, and the next capture notices
        graphs.clear()
        gc.collect(0)
        with capturing(machine, graphs):
            ops.matmul(x, x)
        if between() is None:
            break
        time.sleep(0.01)
    assert between() is None


def test_nothing_waits_during_a_capture(machine):
    x, idx = machine.array(X), machine.array(GOOD)
    ops.gather(x, idx)
    with capturing(machine, []):
        for arguments in ((x, idx), (x, idx[:1])):
            with pytest.raises(RuntimeError, match=r"gather: the stream is being captured.*kgen\.deferred"):
                ops.gather(*arguments)
        with kgen.deferred() as errors:
            ops.gather(x, idx)
        with pytest.raises(RuntimeError, match="while a graph is captured"):
            errors.check()
    errors.release()


@pytest.mark.parametrize("mode", [contextlib.nullcontext, kgen.deferred])
def test_each_thread_gets_its_own_errors(machine, mode):
    x, good, bad = map(machine.array, (X, GOOD, BAD))

    def serve(idx):
        with machine.in_new_thread() as simulator, (simulator.new_stream if simulator else machine.stream)(), mode():
            results = [ops.gather(x, idx) for _ in range(20)]
        return {tuple(machine.listed(result)) for result in results}

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(serve, bad if number == 3 else good) for number in range(8)]
    assert isinstance(futures.pop(3).exception(), kgen.BoundsError)
    assert [future.result() for future in futures] == [{(12, 10)}] * 7


def test_a_thread_or_task_that_inherits_the_mode_raises_its_own_errors(machine):
    x, bad = machine.array(X), machine.array(BAD)
    with kgen.deferred(), ThreadPoolExecutor(1) as pool:
        inherited = contextvars.copy_context()
        assert isinstance(pool.submit(inherited.run, ops.gather, x, bad).exception(), kgen.BoundsError)
    with pytest.raises(kgen.BoundsError):
        inherited.run(ops.gather, x, bad)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_long_block_forgets_the_calls_that_have_finished(monkeypatch, is_late):
    monkeypatch.setattr(deferral, "_FORGET_EVERY", 4)
    x, good, bad = map(np.array, (X, GOOD, BAD))
    with kgen.simulate() as simulator, simulator.new_stream() if is_late else contextlib.nullcontext():
        with pytest.raises(kgen.BoundsError, match=r"scatter_add: idx\[1\] = 7"), kgen.deferred() as errors:
            for turn in range(100):
                ops.scatter_add(x[:2], bad, 3) if turn == 21 else ops.gather(x, good)
            (log,) = errors._logs.values()
            assert len(log.queued) == 100 if is_late else len(log.queued) < 10
            assert simulator.waits == 0
        assert not errors._logs


def test_a_block_keeps_no_array_alive():
    with kgen.simulate(), kgen.deferred():
        for _ in range(2):
            x = np.array(X)
            references = [weakref.ref(x), weakref.ref(ops.gather(x, np.array(GOOD)))]
            del x
            assert [reference() for reference in references] == [None, None]


@pytest.fixture(params=["fake driver", pytest.param("gpu", marks=pytest.mark.gpu)])
def two_devices(request):
    request.getfixturevalue("cupy" if request.param == "gpu" else "driver")
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two CUDA devices")
    return cupy


def test_a_fault_halts_only_its_own_device(two_devices):
    cupy = two_devices
    with cupy.cuda.Device(1):
        far = cupy.array(X), cupy.array(BAD)
    with pytest.raises(kgen.BoundsError), kgen.deferred():
        ops.gather(*far)
        near = ops.gather(cupy.array(X), cupy.array(GOOD))
    assert near.tolist() == [12, 10]
    with pytest.raises(kgen.ArgumentError, match="idx is on GPU 1, but x is on GPU 0"):
        ops.gather(near, far[1])


def test_a_call_runs_on_its_own_device_s_current_stream(two_devices):
    cupy = two_devices
    with cupy.cuda.Device(1):
        x, idx, good, stream = cupy.array(X), cupy.array(BAD), cupy.array(GOOD), cupy.cuda.Stream(non_blocking=True)
        cupy.cuda.Device().synchronize()
        with stream:
            cupy.copyto(idx, good)
            with cupy.cuda.Device(0):
                results = [ops.gather(x, idx) for _ in range(2)]
                assert cupy.cuda.runtime.getDevice() == 0
            assert [(result.data.device_id, result.tolist()) for result in results] == [(1, [12, 10])] * 2
