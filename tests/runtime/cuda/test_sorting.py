"""`argsort`, which on a GPU is a radix sort."""

import functools

import numpy as np
import pytest

import kgen
from kgen.runtime.cuda import sorting
from tests.runtime.cuda.conftest import capturing


def keys_of(dtype):
    """NaNs of both signs and several payloads, and both zeros."""
    keys = np.array([np.nan, 1, -np.nan, 0.0, -0.0, np.nan, -np.inf, 0.0, -np.nan, np.inf, -1, np.nan], dtype)
    keys.view(f"u{keys.itemsize}")[[0, 2]] += 5
    return keys


@functools.cache
def ranked():
    pytest.importorskip("z3")
    spec = """
op ranked[T: any](x: T[N]) -> (out: i64[N]):
    order = argsort(x[i] for i in 0..N)
    parallel i in 0..N:
        out[i] = order[i]
"""
    return kgen.compile(spec).ranked


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_nans_come_last_in_their_own_order(target, dtype):
    for keys in (keys_of(dtype), np.tile(keys_of(dtype), 200), keys_of(dtype)[:0]):
        np.testing.assert_array_equal(target(ranked(), keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("i8", (-(2**63), 2**63)), ("i8", (5, 6)), ("i8", (0, 1000)), ("u8", (2**63 - 9, 2**63 + 9)), ("u1", (0, 256))],
)
def test_integers_in_one_block_and_in_many(target, dtype, values, monkeypatch):
    monkeypatch.setattr(sorting, "MOST_ALONE", 3000)
    for count in (1, 2100, 4500, *[300_000, 3_000_000] * (target.name == "gpu" and not target.is_fake)):
        keys = np.random.default_rng(count).integers(*values, count, dtype)
        np.testing.assert_array_equal(target(ranked(), keys), np.argsort(keys, kind="stable"))


def test_blocks_of_several_groups_have_no_race():
    keys = np.random.default_rng(0).integers(0, 256, 34 * 2048, np.uint8)
    with kgen.simulate(metered=True):
        np.testing.assert_array_equal(ranked()(keys), np.argsort(keys, kind="stable"))


def test_a_sort_waits_for_nothing_and_is_captured(machine):
    keys, graphs = machine.array([3.0, 1.0, 2.0]), []
    with machine.counting() as counts:
        ranked()(keys)
    assert counts["waits"] == 0
    with capturing(machine, graphs):
        order = ranked()(keys)
    for values, expected in (([3.0, 1.0, 2.0], [1, 2, 0]), ([-1.0, 0.0, -1.0], [0, 2, 1])):
        machine.copy(keys, machine.array(values))
        graphs[0].launch()
        assert machine.listed(order) == expected
