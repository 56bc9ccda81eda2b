"""One expression has one value, wherever it stands and whatever the target."""

import numpy as np
import pytest

import kgen


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_products_cancel(target, ops, dtype):
    x = np.random.default_rng(0).random(100).astype(dtype)
    assert not np.any(target(ops.leg, x, x.copy()))


@pytest.mark.parametrize(("x", "root"), [(-np.inf, np.inf), (-0.0, 0.0), (2.0, np.sqrt(np.float32(2)))])
def test_a_vector_loop_and_its_tail_agree(target, ops, x, root):
    for found in target(ops.root, np.full(35, x, np.float32), 0.5):
        assert found.tobytes() == np.full(35, root, np.float32).tobytes()


@pytest.mark.parametrize("pair", [(0.0, -0.0), (-0.0, 0.0)])
def test_negative_zero_is_the_lower(target, ops, pair):
    low, high = target(ops.extremes, np.array(pair * 20, np.float32))
    assert np.signbit(low).all() and not np.signbit(high).any() and not low.any() and not high.any()


@pytest.mark.parametrize("pair", [(np.nan, -np.inf), (1.0, np.nan)])
def test_an_extreme_is_nan_if_a_term_is(target, ops, pair):
    assert np.isnan(target(ops.extremes, np.array(pair, np.float32))).all()


def test_extremes_against_constants(target, ops):
    nan = np.nan
    found = target(ops.against_constants, np.array([-2, -0.0, 0.0, 2, nan] * 7, np.float32))
    highs = [[0.0, 0.0, 0.0, 2.0, nan], [-0.0, -0.0, 0.0, 2.0, nan], [1.0, 1.0, 1.0, 2.0, nan]]
    lows = [[-2.0, -0.0, 0.0, 0.0, nan], [-2.0, -0.0, -0.0, -0.0, nan], [-2.0, -0.0, 0.0, 1.0, nan]]
    assert repr(found.tolist()) == repr([row * 7 for row in highs + lows])


def test_any_byte_is_a_bool(target, ops):
    a, b = (np.array([1, 2, 128, 255], np.uint8).view(bool) for _ in range(2))
    target(ops.keep, a, b, np.arange(4), np.array([2, 4, 1, 0], np.uint8).view(bool))
    assert a.tolist() == b.tolist() == [True, True, True, False]


def test_halves_in_a_loop_longer_than_a_tile(target, ops):
    x = np.full(5000, 0.5, np.float16)
    target(ops.bounded, x, x, True)
    x[4000] = 2
    with pytest.raises(kgen.InvariantError, match="at i = 4000"):
        target(ops.bounded, x, x, True)
