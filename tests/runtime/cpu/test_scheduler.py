"""Whichever way the clock sends a launch, its result is right."""

import sys

import numpy as np
import pytest

import kgen
from tests.guarantees.failures.test_processes import output_of, start

SPECS = """
op orbits(x: f32[N], steps: i64[N], bins: size in 1..) -> (total: f32, sums: f32[bins], visits: i64):
    ends = zeros(f32, N)
    parallel i in 0..N:
        v, n = x[i], 0
        while n < steps[i] and v < 1e30:
            v, n = v * 0.999 + 0.1, n + 1
        ends[i] = v
        total += v
    parallel i in 0..N:
        n = 0
        while n * n < steps[i]:
            sums[(i + n) % bins] += ends[i]
            visits += 1
            n += 1

op by_rows(x: i64[B, N] in 0..16) -> (counts: u32[B, 16]):
    parallel b in 0..B, n in 0..N:
        counts[b, x[b, n]] += 1

op solve(L: f64[N, N], b: f64[N]) -> (x: f64[N]):
    for i in 0..N:
        x[i] = b[i] - sum(L[i, j] * x[j] for j in 0..i)
"""


@pytest.fixture(scope="module")
def ops():
    yield kgen.compile(SPECS)
    kgen.set_num_threads(None)


def calls(ops):
    """Short and long ones take turns, so that there are probes, trials and every way."""
    x = np.random.default_rng(0).random(200, np.float32)
    for threads in (1, 2, 5):
        kgen.set_num_threads(threads)
        for steps in (2, 2, 2500) * 12:
            yield steps, ops.orbits(x, np.full(200, steps), 7)


def test_short_and_long_launches_in_turn(ops):
    firsts = {}
    for steps, found in calls(ops):
        first = firsts.setdefault(steps, found)
        assert found.visits == 200 * np.ceil(steps**0.5)
        np.testing.assert_allclose([found.total, *found.sums], [first.total, *first.sums], rtol=2e-5)


def test_deterministic_bits_depend_on_neither_threads_nor_history(ops):
    with kgen.deterministic():
        assert len({(steps, found.total.tobytes(), found.sums.tobytes()) for steps, found in calls(ops)}) == 2


@pytest.mark.parametrize("rows", [1, 2, 300])
def test_a_nest_whose_rows_never_meet(ops, rows):
    kgen.set_num_threads(3)
    x = np.random.default_rng(0).integers(0, 16, (rows, 60_000 // rows))
    wanted = [np.bincount(row, minlength=16) for row in x]
    assert all(np.array_equal(ops.by_rows(x), wanted) for _ in range(60))


@pytest.mark.parametrize("size", [50, 2100])
def test_a_sequential_loop_of_sums_as_one_kernel_and_as_many(ops, size):
    assert ops.solve(np.eye(size, k=-1), np.ones(size)).tolist() == [1, 0] * (size // 2)


FEW_LONG = '''
op = kgen.compile("""
    op orbit(x: f64[N], steps: i64) -> (out: f64[N]):
        parallel i in 0..N:
            v, n = x[i], 0
            while n < steps and v < 1e30:
                v, n = v * 0.999 + 0.1, n + 1
            out[i] = v
""").orbit
before = len(os.listdir("/proc/self/task"))
op(np.ones(64), 1), op(np.ones(64), 100_000)
print(len(os.listdir("/proc/self/task")) - before)
'''


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_few_long_iterations_call_in_the_workers():
    assert output_of(start(FEW_LONG, KGEN_NUM_THREADS="3")).split() == ["2"]
