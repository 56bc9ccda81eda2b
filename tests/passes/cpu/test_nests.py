"""Nests that the CPU tiles or rearranges keep their results and their faults, at sizes that fill several tiles."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen.driver.in_memory import load, prove_text
from kgen.emit.files import render_op
from kgen.passes.cpu import vectorize


@pytest.fixture(autouse=True)
def quick_compiler(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-Og")


@cache
def proved():
    return {op.name: op for op in prove_text(Path(__file__).with_name("nests.kg").read_text())}


@cache
def op(name, sign):
    assert sign in render_op(proved()[name])[f"{name}.cpp"]
    return load(proved()[name])


def whole_numbers(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(3, 2, 5), (25, 7, 300), (401, 531, 263), (6, 1027, 301)])
def test_a_product_with_partial_tiles(rows, columns, depth):
    x, w, bias = whole_numbers(rows, depth), whole_numbers(columns, depth), whole_numbers(columns)
    np.testing.assert_array_equal(op("linear", "add_products")(x, w, bias), bias - x @ w.T)


def test_a_deep_product_stays_accurate():
    x = np.full((4, 1_000_000), 0.1, np.float32)
    found = op("linear", "carry_over")(x, x, np.zeros(4, np.float32))
    np.testing.assert_allclose(found, np.full((4, 4), -1e6 * float(x[0, 0]) ** 2), rtol=2e-6)


def test_a_triangle():
    x = whole_numbers(300, 261, dtype=np.float64)
    expected = np.tril(np.abs(x[:, :, None] - x[:, None, :]).sum(axis=0), -1)
    np.testing.assert_array_equal(op("manhattan", "add_absolute_differences")(x), expected)


def test_a_convolution():
    x, w = whole_numbers(19, 12, 302), whole_numbers(7, 19, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    np.testing.assert_array_equal(op("convolve", "add_products")(x, w), np.einsum("cijuv,fcuv->fij", windows, w))


def test_the_rest_of_a_tile_keeps_its_order():
    x, centres = whole_numbers(500, 9), whole_numbers(21, 9)
    nearest = ((x[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    count = op("count_nearest", "add_squared_differences")
    np.testing.assert_array_equal(count(x, centres, 21), np.bincount(nearest, minlength=21))
    with pytest.raises(kgen.BoundsError, match=rf"\bn = {np.flatnonzero(nearest >= 19)[0]}\b"):
        count(x, centres, 19)


@pytest.mark.parametrize("length", [6, 7, 1000, 1001])
@pytest.mark.parametrize("steps", range(4))
def test_swapped_arrays_keep_what_a_step_leaves_out(length, steps):
    x = whole_numbers(length)
    expected, after, half = x.copy(), np.full(length, 9, np.float32), length // 2
    for _ in range(steps):
        after[: 2 * half] = np.stack([expected[:half], expected[::-1][:half]], axis=1).ravel()
        expected = after.copy()
    np.testing.assert_array_equal(op("riffle", "kg::swap(")(x, steps), expected)


@pytest.mark.parametrize(("rows", "width"), [(9, 4), (4001, 150), (70_001, 9)])
def test_time_steps_in_tiles(rows, width):
    random = np.random.default_rng(0)
    u, v, source = (random.integers(0, 2**32, shape, np.uint32) for shape in ((rows, width), (rows, width), 37))
    found, at = (u.copy(), v.copy()), np.arange(rows)
    op("waves", "kg::stencil_rows(")(*found, source)
    for value in source:
        u[0], u[-1] = value, v[-2]
        v += u[np.maximum(at - 2, 0)] * 3 - u[np.minimum(at + 1, rows - 1), ::-1]
        u[1:-1] += v[2:] * 5 - v[:-2]
    assert np.array_equal(found, (u, v))


@pytest.mark.parametrize("steps", [0, 1, 16, 35, 2100])
def test_batched_products(steps):
    a, b = whole_numbers(steps, 16, 8), whole_numbers(steps, 8, 32)
    np.testing.assert_array_equal(op("tile_products", "add_products")(a, b), (a @ b).sum(axis=0))


def test_division_by_an_invariant():
    random = np.random.default_rng(0)
    near_powers = [2**power + gap for power in range(65) for gap in (-1, 0, 1) if 0 < 2**power + gap < 2**64]
    drawn = random.integers(1, 2**64, 100, np.uint64) >> random.integers(0, 60, 100, np.uint64)
    for divisor in (*near_powers, *drawn.tolist()):
        multiples = (top // divisor * divisor - gap for top in (2**63, 2**64 - 1) for gap in (0, 1))
        u = np.array([0, *near_powers, *(one % 2**64 for one in multiples)], np.uint64)
        u = np.concatenate([u, -u, drawn])
        signed = int(np.uint64(divisor).view(np.int64)) if divisor < 2**64 - 1 else -7
        out, wide = op("divide", "kg::quotient(")(u.view(np.int64), u, signed, divisor)
        np.testing.assert_array_equal(out.T, np.divmod(u.view(np.int64), signed))
        np.testing.assert_array_equal(wide.T, np.divmod(u, np.uint64(divisor)))


def test_integers_keep_their_checks():
    product, x = op("any_product", "add_products"), whole_numbers(30, 30)
    np.testing.assert_array_equal(product(x, x), x @ x)
    np.testing.assert_array_equal(product(x.astype(np.int64), x.astype(np.int64)), x @ x)
    with pytest.raises(kgen.NumericError):
        product(x.astype(np.int64) << 40, x.astype(np.int64) << 40)


def test_a_sum_over_the_outermost_loop():
    x = whole_numbers(700, 45)
    np.testing.assert_array_equal(op("outer_products", "add_products")(x), x.T @ x)


def test_lanes_within_one_lane_reach_its_own_array(monkeypatch):
    monkeypatch.setattr(vectorize, "LEAST_GAIN", 0)
    x, picks = whole_numbers(5, 16, dtype=np.int64), np.arange(70, dtype=np.int8) % 5
    rows = -5 * x[picks]
    rows[:, :5] = np.arange(5) - np.arange(4, -1, -1) * x[picks, :5]
    found = op("own_rows", "simd::take_lane")(x, picks, np.zeros(5, np.int64), np.arange(5))
    np.testing.assert_array_equal(found, rows - rows.max(axis=1, keepdims=True))
