"""A `mut` argument is refused exactly when it shares a byte with itself or with another argument."""

import itertools

import numpy as np
import pytest

import kgen


@pytest.fixture(scope="module")
def copy():
    return kgen.compile("""
        op copy(target: mut f64[M, N], source: f64[M, N]):
            parallel i in 0..M, j in 0..N:
                target[i, j] = source[i, j]
    """).copy


def random_view(random, memory, shape):
    """Returns the view and its bytes. One in four isn't aligned."""
    unit = 8 if random.random() < 0.75 else 4
    start, strides = 256 + unit * random.integers(-12, 13), unit * random.integers(-5, 6, 2)
    offsets = [start + i * strides[0] + j * strides[1] for i, j in itertools.product(*map(range, shape))]
    view = np.ndarray(shape, np.float64, memory, start, tuple(strides))
    return view, [offset + byte for offset in offsets for byte in range(8)]


def test_random_views_of_one_buffer(copy):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(1500):
        memory, shape = random.integers(0, 64, 640, np.uint8), tuple(random.integers(0, 4, 2))
        (target, written), (source, read) = (random_view(random, memory, shape) for _ in range(2))
        expected = memory.copy()
        if len(set(written)) < len(written):
            problem = "has elements that share memory"
        else:
            problem = "shares memory with source" if set(written) & set(read) else None
        if problem:
            with pytest.raises(kgen.ArgumentError, match=problem):
                copy(target, source)
        else:
            expected[written] = memory[read]
            copy(target, source)
        np.testing.assert_array_equal(memory, expected)
        outcomes.add(problem)
    assert len(outcomes) == 3


def test_interleaved_views_are_apart(copy):
    both = np.arange(8.0).reshape(2, 4)
    copy(both[:, ::2], both[:, 1::2])
    assert both.tolist() == [[1, 1, 3, 3], [5, 5, 7, 7]]


def test_an_index_of_another_dtype_can_alias():
    cache = np.zeros(4)
    kgen.ops.kv_cache_write(cache, np.zeros(1), np.zeros(1, np.int64))
    with pytest.raises(kgen.ArgumentError, match="shares memory with slot"):
        kgen.ops.kv_cache_write(cache, np.zeros(1), cache[3:].view(np.int64))
