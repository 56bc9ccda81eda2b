"""A float sum is within 2e-5 of the sum of its terms' magnitudes. Read in order, most of these are off by 1e-3."""

import numpy as np
import pytest

import kgen
from generated import csr_spmm, csr_spmv, embedding_bag, index_add, matmul, scatter_add, segment_reduce

COLUMN_SUMS = [
    "reduction",
    "reductions",
    "into_variable",
    "assigned_in_while",
    "in_short_loops",
    "running",
    "into_element",
    "into_row",
    "stored",
    "row_after_row",
    "scattered",
    "in_scratch",
    "in_shared_memory",
]
TERMS = 20_000


def stalling(*row, terms=TERMS):
    """After the first term, each is too small to change an f32 total."""
    x = np.full((terms, *row), 1 - 2**-10, np.float32)
    x[0] = 2**24
    return x


def assert_accurate(found, x, tolerance=2e-5):
    wanted = x.sum(axis=0, dtype=np.float64)
    assert np.allclose(np.asarray(found, np.float64), wanted, rtol=tolerance, atol=0), (found, wanted)


@pytest.mark.parametrize("name", COLUMN_SUMS)
def test_however_it_is_spelled(target, ops, name):
    x = stalling(9)
    assert_accurate(target(getattr(ops, name), x), x)


def test_a_short_running_sum_is_as_written(target, ops):
    x = np.random.default_rng(0).standard_normal((100, 9), np.float32)
    assert target(ops.running, x).tolist() == np.cumsum(x, axis=0)[-1].tolist()


@pytest.mark.parametrize("name", ["into_element", "into_row"])
def test_halves_are_rounded_once(target, ops, name):
    assert target(getattr(ops, name), np.ones((4096, 9), np.float16)).tolist() == [4096] * 9


def test_sums_into_results(target, ops):
    x = stalling(terms=200_000)
    assert_accurate(target(ops.into_result, x), x)
    assert_accurate(target(ops.two_at_once, x, np.arange(len(x), dtype=np.int32)), x)


def test_a_row_of_long_sums_keeps_infinities(target, ops):
    x = np.ones((1000, 9), np.float32)
    x[3, :3], x[900, 2] = (np.inf, -np.inf, np.inf), -np.inf
    assert repr(target(ops.reductions, x).tolist()) == repr([np.inf, -np.inf, np.nan, *[1000.0] * 6])


def test_a_billion_terms(ops):
    assert abs(ops.into_result(np.broadcast_to(np.float32(0.1), 10**9)) / 1e8 - 1) < 2e-5


@pytest.mark.parametrize("row", [(), (8,)])
def test_the_library(target, row):
    x, zeros, ends = stalling(*row), np.zeros(TERMS, np.int32), np.array([0, TERMS], np.int32)
    order, ones = np.arange(TERMS, dtype=np.int32), np.ones(TERMS, np.float32)
    assert_accurate(target(segment_reduce, x, zeros, 1)[0], x)
    assert_accurate(target(scatter_add, x, zeros, 1 << 16 if not row else 1)[0], x)
    assert_accurate(target(csr_spmm if row else csr_spmv, ends, order, ones, x)[0], x)
    total = np.zeros((2, *row), np.float32)
    target(index_add, total, zeros, x)
    assert_accurate(total[0], x)
    if row:
        assert_accurate(target(embedding_bag, x, order, ends)[0], x)


def test_a_product_of_matrices(target):
    x = stalling(2, terms=4000)
    assert_accurate(target(matmul, np.ones((1, len(x)), np.float32), x)[0], x)


def test_deterministic_bits_do_not_follow_the_threads():
    stats = kgen.compile("""
op stats(x: f32[N], label: i32[N] in 0..8) -> (counts: i64[8], total: f32):
    parallel i in 0..N:
        counts[label[i]] += 1
        total += x[i]
""").stats
    random = np.random.default_rng(0)
    x, label, before = (
        random.standard_normal(300_000, np.float32),
        random.integers(0, 8, 300_000, np.int32),
        kgen.get_num_threads(),
    )
    found = set()
    try:
        for threads in (1, 2, 5):
            kgen.set_num_threads(threads)
            with kgen.deterministic():
                found.add(stats(x, label).total.tobytes())
    finally:
        kgen.set_num_threads(before)
    assert len(found) == 1
