"""The normal form keeps special values, and each fault with its position."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kgen

EXPONENTS = (3, 8, -1, -2, 0.5, 2.5, -0.5, -1.5)


@cache
def ops():
    return kgen.compile(Path(__file__).with_name("meaning.kg").read_text(encoding="utf-8"))


def test_constant_powers_are_those_of_pow(target):
    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, -2, 1, 0.3, 7, 1e20, 1e-20, 1e-44, 3e38], np.float32)
    with np.errstate(all="ignore"):
        expected = np.float_power(x, np.array(EXPONENTS)[:, None]).astype(np.float32)
    found = target(ops().powers, x)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=3e-45)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (0, "subscript 9 is outside 0..5 on axis 0 of x, at flat = 6"),
        (1, "subscript 9 is outside 0..5 on axis 0 of x, at d = 1, i = 2"),
        (2, "subscript 9 is outside 0..5 on axis 0 of x, at i = 1"),
        (3, r"`total \+ big\[k % 3\]` overflows 64 bits, at k = 1"),
        (4, r"`big\[0\] \*\* 3` overflows 64 bits"),
    ],
)
def test_a_fault_is_reported_as_written(target, part, message):
    x, idx, big = np.ones((5, 3), np.float32), np.array([0, 4, 9, 1, 8]), np.array([1 << 62, 1 << 62, -(1 << 63)])
    with pytest.raises(kgen.KernelError, match=message):
        target(ops().faults, x, idx, big, part)


@pytest.mark.parametrize(("a", "b"), [(2, 3), (-2, -3), (-2, 3), (2, -3), (0, -3)])
def test_a_flat_loop_runs_for_two_negative_factors_too(target, a, b):
    found = target(ops().two_negative_factors, a, b, np.zeros(3, np.int64))
    assert found.tolist() == [10 * (p // b) + p % b if p < a * b else 0 for p in range(81)]
    if a * b > 0:
        with pytest.raises(kgen.BoundsError, match=f"at p = {2 if b > 0 else 1}"):
            target(ops().two_negative_factors, a, b, np.zeros(2, np.int64))


def test_an_empty_range_is_tested_before_what_it_protects(target):
    with pytest.raises(kgen.BoundsError, match=r"idx\[0\] = 0 is outside"):
        target(ops().first_of_none, np.ones(0, np.float32), np.zeros(3, np.int32))


def test_a_guarded_nest_runs_along_memory_and_fails_as_written(target):
    x, idx = np.arange(12, dtype=np.float32).reshape(4, 3), np.array([[3, 0, 1], [2, 2, 0], [1, 3, 3]])
    np.testing.assert_equal(target(ops().columns_first, x, idx), np.take_along_axis(x, idx, 0))
    idx[0, 2], idx[2, 0] = 7, 8
    with pytest.raises(kgen.BoundsError, match=r"subscript 8 .* at d = 0, k = 2"):
        target(ops().columns_first, x, idx)
