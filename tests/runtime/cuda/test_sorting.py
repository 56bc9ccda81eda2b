"""`argsort` of floats, which on a GPU is a radix sort."""

import functools

import numpy as np
import pytest

import kgen
from kgen.runtime.cuda import sorting
from tests.support.cubins import kernels_of


def keys_of(dtype):
    """NaNs of both signs and several payloads, and both zeros."""
    keys = np.array([np.nan, 1, -np.nan, 0.0, -0.0, np.nan, -np.inf, 0.0, -np.nan, np.inf, -1, np.nan], dtype)
    keys.view(f"u{keys.itemsize}")[[0, 2]] += 5
    return keys


@functools.cache
def ranked():
    pytest.importorskip("z3")
    spec = """
op ranked[T: float](x: T[N]) -> (out: i64[N]):
    order = argsort(x[i] for i in 0..N)
    parallel i in 0..N:
        out[i] = order[i]
"""
    return kgen.compile(spec).ranked


def test_the_simulator_sorts_by_bits():
    order = np.empty(12, np.int64)
    with kgen.simulate() as simulator:
        simulator.argsort(keys_of(np.float32), order)
    assert order.tolist() == [2, 8, 6, 10, 3, 4, 7, 1, 9, 5, 11, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_nans_come_last_in_their_own_order(target, dtype):
    for keys in (keys_of(dtype), np.tile(keys_of(dtype), 200), keys_of(dtype)[:0]):
        np.testing.assert_array_equal(target(ranked(), keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_kernel_that_unifies_nans_compiles(dtype):
    assert kernels_of(sorting.nan_unifier(np.dtype(dtype)), "sm_90")[sorting.KERNEL].parameter_bytes == 40
