"""Loops get a steady state however their boundaries are spelled, and keep their results and their first fault."""

import re
from functools import cache

import numpy as np
import pytest

import kgen
from kgen.driver.in_memory import load, prove_text
from kgen.ir.listing import format_plan
from kgen.passes.pipeline import CPU, GPU, make_plan
from kgen.testing.outcomes.oracle import interpreted

HIGHEST = 2**63 - 1
VALUES = {
    "padded": "(x[i, j + 1] ?? 1) - (x[i - 1, j - 1] ?? 2)",
    "tested": "(x[i, 1 + j] if W - 1 > j else 1) + (0 if j == 0 or not i >= 1 else x[i - 1, j - 1])",
    "clamped": "x[i, min(W - 1, max(j - 2, 0))] + x[i, max(0, min(j + 1, W - 1))]",
    "periodic": "x[(i + 1) % H, (j - 1) % W] + x[i, (1 + j) % W]",
    "shifted": "x[i, s + j] ?? 1",
    "mirrored": "x[i, s - j] ?? 1",
    "strided": "x[i, 3 * j + s] ?? 1",
    "by a loaded row's length": "x[i, j] if j < i64(lengths[i]) else 0",
    "window": "sum((x[i + a, j + b] ?? 1) for a in -1..2, b in -1..2)",
    "periodic window": "sum(x[(i + a) % H, min(j + b, W - 1) % W] for a in -1..2, b in 0..2)",
    "window of any width": "sum((x[i, j + k - H // 2] ?? 1) for k in 0..H)",
    "ring": "x[i, (s + j) % W]",
    "two rings": "x[i, (s - j) % W] + x[i, (j + H) % W]",
}


def stencil(*lines):
    header = "op f(x: f32[H, W], lengths: i32[H], s: i64) -> (out: f32[H, W]):\n    parallel i in 0..H, j in 0..W:\n"
    return header + "".join(f"        {line}\n" for line in lines)


@cache
def proved(text):
    (op,) = prove_text(text)
    return op


def listing(text, target=CPU):
    return format_plan(make_plan(proved(text), target))


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except kgen.KernelError as error:
        return str(error)


def assert_agrees(text):
    function = load(proved(text))
    oracle, random = interpreted(proved(text), function), np.random.default_rng(0)
    for shape in ((2, 0), (1, 1), (3, 2), (3, 37)):
        x, lengths = random.integers(-8, 8, shape).astype(np.float32), random.integers(-3, 45, shape[0], np.int32)
        for s in (0, 5, -3, 40, -41, 2**50 + 1, HIGHEST - 20, -HIGHEST - 1):
            np.testing.assert_equal(outcome(function, x, lengths, s), outcome(oracle, x, lengths, s))


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_the_steady_state_has_no_test_clamp_or_remainder(value):
    loads = [line for line in listing(stencil(f"out[i, j] = {value}")).splitlines() if re.search(r"\bx\[", line)]
    assert {bool(re.search(r" if |min\(|max\(|%", line)) for line in loads} == {False, True}


@pytest.mark.parametrize(
    "names", [list(VALUES)[:4], ["shifted", "mirrored"], ["strided", "two rings"], ["window", "periodic window"]]
)
def test_results_and_faults_for_any_scalar(names):
    assert_agrees(stencil(f"out[i, j] = {' + '.join(f'({VALUES[name]})' for name in names)}"))


def test_names_hide_nothing():
    text = stencil("left = j - 1", "inside = left >= 0 and i > 0", "if inside:", "    out[i, j] = x[i - 1, left]")
    assert re.search(r"parallel j in max\(j@steady_start.*\n +out\[i, j\] = x\[i - 1, j - 1\]", listing(text))


def test_a_variable_that_changes_is_not_taken_for_its_first_value():
    text = (
        "op f(x: f32[H, W], lengths: i32[H], s: i64) -> (out: f32[H, W]):\n"
        "    parallel i in 0..H:\n"
        "        at = 0\n"
        "        for j in 0..W:\n"
        "            before = at\n"
        "            at = 7 if x[i, j] > 0 else 0\n"
        "            out[i, j] = (x[i, j - 1] ?? 1) + (x[i, j + at - before] ?? 2)\n"
    )
    assert "steady" in listing(text)
    assert_agrees(text)


def test_a_nest_has_few_copies_of_its_body():
    text = "op f(x: f32[N, 20, 20]) -> (out: f32[N, 20, 20]):\n    parallel i in 0..N, j in 0..20, k in 0..20:\n"
    text += "        out[i, j, k] = (x[i - 1, j - 1, k - 1] ?? 0) + (x[i + 1, j + 1, k + 1] ?? 0)\n"
    assert 3 <= listing(text).count("out[i, j, k] =") <= 7


@pytest.mark.parametrize("value", ["x[g * 32 + t + s] ?? 0", "x[min(max(s + t + 32 * g, 0), N - 1)]"])
def test_a_block_tests_its_whole_tile_once(value):
    text = "op f(x: f32[N], s: i64 in -9..9) -> (out: f32[cdiv(N, 32), 32]):\n    blocks g in 0..cdiv(N, 32):\n"
    text += f"        threads t in 0..32:\n            out[g, t] = {value}\n"
    interior, edge = (line for line in listing(text, GPU).splitlines() if "out[g, t] =" in line)
    assert not re.search(" if |min", interior)
    assert re.search(" if |min", edge)


def test_a_ring_under_a_loop_of_any_range():
    text = "op f(x: f32[H, W], lengths: i32[H], s: i64) -> (out: f32[H]):\n    parallel i in 0..H:\n"
    text += "        for t in s..s + 9:\n            out[i] = 2 * out[i] + x[i, t % W]\n"
    assert "until_wrap" in listing(text)
    assert_agrees(text)
