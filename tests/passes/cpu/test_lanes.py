"""Loops in vector lanes give the interpreter's results and errors, whatever their length."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen.driver.in_memory import load, prove_text
from kgen.emit.files import render_op
from kgen.testing.outcomes.oracle import interpreted

LARGEST = np.iinfo(np.int32).max


def drawn(random, dtype, *shape, low=-8, high=9):
    return random.integers(low, high, shape).astype(dtype)


def with_some(random, array, value):
    return np.where(random.random(array.shape) < 0.05, value, array).astype(array.dtype)


# Each op's mark in the generated code, and its arguments for a length.
CASES = {
    "escapes": ("running = simd::without", lambda r, n: (drawn(r, np.float32, n), drawn(r, np.int32, n, high=20))),
    "relaxed": (
        "simd::is_raised",
        lambda r, n: (*(with_some(r, drawn(r, np.int32, n, low=1), LARGEST) for _ in "ab"), n // 3),
    ),
    "distances": ("simd::store_own", lambda r, n: [drawn(r, np.uint8, n, 6, low=0, high=3) for _ in "ab"]),
    "column_totals": ("simd::variable<i128>", lambda r, n: (cancelling(drawn(r, np.int64, n, n)),)),
    "records": ("simd::store_records", lambda r, n: (drawn(r, np.float32, n, 3), drawn(r, np.float32, n))),
    "windows": ("simd::at_first", lambda r, n: (with_some(r, drawn(r, np.float32, n), np.nan), 3)),
    "rectified": ("simd::choose", lambda r, n: (drawn(r, np.float16, n),)),
    "bests": ("is_taken", lambda r, n: (np.sort(drawn(r, np.float32, n)),)),
}


def cancelling(x):
    """With partial totals beyond 64 bits in one column."""
    if len(x) >= 4:
        x[:4, len(x) // 2] = 2**63 - 1, 2**63 - 1, 1 - 2**63, 1 - 2**63
    return x


@cache
def ops():
    return {op.name: op for op in prove_text(Path(__file__).with_name("lanes.kg").read_text())}


@cache
def loaded(name):
    return load(ops()[name])


@pytest.mark.parametrize("name", CASES)
def test_results(name):
    (mark, arguments), function = CASES[name], loaded(name)
    assert mark in render_op(ops()[name])[f"{name}.cpp"]
    for length in (1, 7, 16, 33, 100):
        ours, theirs = (arguments(np.random.default_rng(length), length) for _ in "ab")
        np.testing.assert_equal((function(*ours), ours), (interpreted(ops()[name], function)(*theirs), theirs))


def test_the_first_fault_is_found_though_a_later_lane_never_ends():
    assert "simd::has_waited" in render_op(ops()["spins"])["spins.cpp"]
    x = np.ones(64, np.float32)
    x[1], x[2] = 300, -1
    with pytest.raises(kgen.NumericError) as caught:
        loaded("spins")(x)
    assert caught.value.position == (1,)
