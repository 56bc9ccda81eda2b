"""What the CPU's rules leave to run time: fixed widths, the memory pool, and the primitives on large inputs."""

import numpy as np
import pytest

import kgen
from kgen.runtime.op import op_of


def test_only_the_first_widths_of_large_calls_get_instances():
    double = kgen.compile("""
        op double(x: i32[N, D]) -> (out: i64[N, D]):
            parallel i in 0..N, d in 0..D:
                out[i, d] = 2 * x[i, d]
    """).double

    def instances_after(rows, width):
        x = np.arange(rows * width, dtype=np.int32).reshape(rows, width)
        for _ in range(2):
            np.testing.assert_array_equal(double(x), 2 * x)
        return len(op_of(double).cpu.addresses)

    assert [instances_after(4, width) for width in (3, 5, 300)] == [1, 1, 1]
    assert instances_after(200, 300) == 1
    assert [instances_after(20_000, width) for width in (2, 3, 2, 4, 5, 6, 7, 3)] == [2, 3, 3, 4, 5, 5, 5, 5]


def test_a_recycled_result_starts_as_zeros_and_the_pool_can_be_emptied():
    from generated import bincount

    size = 3_000_000
    first = bincount(np.arange(size), size)
    address = first.ctypes.data
    del first
    second = bincount(np.arange(size) // size, size)
    assert second.ctypes.data == address
    assert second[0] == size and not second[1:].any()
    del second
    assert kgen.empty_pool() >= 8 * size
    assert kgen.empty_pool() == 0


def test_the_pool_is_bounded():
    from generated import bincount

    results = [bincount([0], 10_000_000) for _ in range(10)]
    del results
    assert 0 < kgen.empty_pool() <= 512 << 20


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_argsort_is_stable_over_the_whole_range_of_keys(dtype):
    order = kgen.compile("""
        op order[T: i64 | f64](keys: T[N]) -> (out: i64[N]):
            out = argsort(keys[i] for i in 0..N)
    """).order
    random = np.random.default_rng(1)
    pool = random.integers(-(2**63), 2**63, 5000).view(dtype)
    if dtype is np.float64:
        pool[:6] = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf]
    for keys in (random.choice(pool, 100_003), np.sort(pool), pool[:7], random.choice(pool[:6], 300)):
        np.testing.assert_array_equal(order(keys), np.argsort(keys, kind="stable"))


def test_every_f16_converts_as_numpy_has_it():
    ops = kgen.compile("""
        op convert(x: f16[N], y: f64[M]) -> (widened: f32[N], from_f32: f16[M], from_f64: f16[M]):
            parallel i in 0..N:
                widened[i] = x[i]
            parallel i in 0..M:
                from_f32[i] = f16(f32(y[i]))
                from_f64[i] = f16(y[i])
    """)
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        steps = np.sort(halves[np.isfinite(halves)].astype(np.float64))
        ties = np.append((steps[1:] + steps[:-1]) / 2, [65520, -65520, np.nan, np.inf, 1e300, 1e-300])
        y = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        wanted = halves.astype(np.float32), y.astype(np.float32).astype(np.float16), y.astype(np.float16)
    for found, expected in zip(ops.convert(halves, y), wanted, strict=True):
        np.testing.assert_array_equal(found, expected)
