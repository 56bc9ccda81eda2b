"""Recurrences, decisions on data, and windows keep their results and their faults."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen.driver.in_memory import load, prove_text
from kgen.emit.files import render_op


@cache
def proved():
    return {op.name: op for op in prove_text(Path(__file__).with_name("chains.kg").read_text())}


def op(name, *signs):
    text = render_op(proved()[name])[f"{name}.cpp"]
    assert all(sign in text for sign in signs)
    return load(proved()[name])


def test_recurrences_along_rows():
    smoothed = op("smoothed", "y_previous", "y_previous_2")
    for length in (0, 1, 2, 23):
        x = np.random.default_rng(length).random((11, length))
        y = np.zeros_like(x)
        for i in range(1, length):
            y[:, i] = (y[:, i - 1] + x[:, i]) / (y[:, i - 1] * y[:, i - 1] + 2)
        for i in range(length - 2, -1, -1):
            y[:, i] -= y[:, i + 1] / 2
        np.testing.assert_array_equal(smoothed(x), y)


def test_a_merge_reports_the_arm_that_failed():
    merged = op("merged", "kg::blend")
    a, b = np.float32([1, 2, 5, 9]), np.float32([3, 4, 6])
    np.testing.assert_array_equal(merged(a, b, 7), [1, 2, 3, 4, 5, 6, 0])
    for room, line in ((1, 12), (2, 15), (4, 12)):
        with pytest.raises(kgen.BoundsError, match=rf":{line}\b"):
            merged(a, b, room)


def test_descents_of_differing_depth():
    random, nodes = np.random.default_rng(0), np.arange(31, dtype=np.int32)
    is_inner = (nodes < 15) & (random.random((3, 31)) < 0.8)
    left, right = is_inner * (2 * nodes + 1), is_inner * (2 * nodes + 2)
    x, key = random.random(301, np.float32), random.random((3, 31), np.float32)
    trees, node = np.arange(3), np.zeros((301, 3), np.int64)
    for _ in range(4):
        below = np.where(x[:, None] < key[trees, node], left[trees, node], right[trees, node])
        node = np.where(is_inner[trees, node], below, node)
    np.testing.assert_array_equal(op("leaves", "kg::blend", "busy")(x, key, left, right), node)


def test_negative_values_in_lanes_of_16_bits():
    x = np.random.default_rng(0).choice(np.uint8([0, 1, 50, 128, 254, 255]), 1003)
    bend = np.diff(x.astype(np.int64), 2)
    expected = np.where(bend < 100, np.maximum(bend * 20, -300) - abs(bend), bend)
    np.testing.assert_array_equal(op("edges", "simd::max<u16>")(x), expected)


def test_windows_stay_accurate_at_any_length():
    pooled = op("pooled", "make_room(sum, kg::count(")
    for channels, taps in ((3, 5), (20_000, 3), (300, 200)):
        found = pooled(np.full((channels, 2, 40 + taps), 0.1, np.float32), np.ones((channels, 2, taps), np.float32))
        np.testing.assert_allclose(found, np.full(40, 2 * channels * taps * float(np.float32(0.1))), rtol=3e-6)
