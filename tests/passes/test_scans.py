"""A scan gets its target's strategy however it is spelled, and only where that keeps the results and the faults."""

from functools import cache
from textwrap import indent

import numpy as np
import pytest

import kgen
from kgen.driver.in_memory import load, prove_text
from kgen.ir.listing import format_plan
from kgen.passes.pipeline import CPU, GPU, make_plan
from kgen.testing.outcomes.oracle import interpreted

MASK, BOTH = "mask[i]", "mask[i] and x[i] > 0"
SELECTIONS = {
    "plain": (MASK, "if mask[i]:\n    out[b[i]] = x[i]"),
    "named": (MASK, "keep = mask[i]\nplace = b[i]\nif keep:\n    out[place] = x[i]"),
    "skipped": (MASK, "if not mask[i]:\n    continue\nout[b[i]] = x[i]"),
    "by the totals": (MASK, "if b[i + 1] != b[i]:\n    out[b[i]] = x[i]"),
    "by the next total": (MASK, "if mask[i]:\n    out[b[1 + i] - 1] = x[i]"),
    "in another order": (BOTH, "if 0 < x[i]:\n    if mask[i]:\n        out[b[i]] = x[i]"),
}
MANY_USES = """
op f(x: f32[N], mask: bool[N], ids: i32[N] in 0..4, wanted: bool) -> (sums: f32[4], gaps: i64[N], count: i64):
    if wanted:
        b = offsets(mask[i] for i in 0..N)
        parallel i in 0..N:
            if mask[i] and x[i] > 0:
                sums[ids[i]] += x[b[i]]
        parallel i in 0..N:
            if b[i] == b[i + 1]:
                gaps[i] = i - b[i]
        count = b[N]
"""


@cache
def proved(text):
    (op,) = prove_text(text)
    return op


def listing(text, target):
    return format_plan(make_plan(proved(text), target))


def selection(condition, body):
    return (
        "op f(x: f32[N], mask: bool[N]) -> (out: f32[K]):\n"
        f"    b = offsets(1 for i in 0..N if {condition})\n    K = b[N]\n"
        f"    parallel i in 0..N:\n{indent(body, ' ' * 8)}\n"
    )


def draw(count):
    random = np.random.default_rng(count)
    return random.integers(-3, 4, count).astype(np.float32), random.random(count) < 0.5


@pytest.mark.parametrize("name", SELECTIONS)
def test_every_spelling_of_a_selection_gets_the_same_strategy(name):
    text = selection(*SELECTIONS[name])
    assert "compress(" in listing(text, CPU)
    assert "if is_counted(" in listing(text, GPU)
    assert "out: f32[K], zeroed if false" in listing(text, CPU)


@pytest.mark.parametrize("test", ["not mask[i]", "mask[i] or x[i] > 0", "b[i] <= b[i + 1]", "b[i + 1] == 1"])
def test_another_condition_is_not_taken_for_the_counted_one(test):
    text = f"""
op f(x: f32[N], mask: bool[N]) -> (out: i64[N]):
    b = offsets(mask[i] for i in 0..N)
    parallel i in 0..N:
        if {test}:
            out[i] = b[i]
"""
    assert "as_bits" not in listing(text, CPU)
    assert "if is_counted(b@groups[i#2 >> 5], i#2):" not in listing(text, GPU)


def test_a_condition_that_may_have_changed_is_evaluated_again():
    text = """
op f(mask: mut bool[N]) -> (out: i64[N]):
    b = offsets(mask[i] for i in 0..N)
    parallel i in 0..N:
        mask[i] = i % 2 == 0
    parallel i in 0..N:
        if mask[i]:
            out[i] = b[i]
"""
    assert "@running" not in listing(text, CPU)
    assert "is_counted" not in listing(text, GPU)


def test_scans_and_loops_under_the_hosts_branches(target):
    assert listing(MANY_USES, CPU).count("as_bits") == 2, "the wide and the plain version of the sums"
    assert listing(MANY_USES, GPU).count("is_counted") == 2
    function = load(proved(MANY_USES))
    for count in (0, 65, 300):
        arguments = (*draw(count), np.arange(count, dtype=np.int32) % 4, True)
        np.testing.assert_equal(target(function, *arguments), interpreted(proved(MANY_USES), function)(*arguments))


def test_a_selection_by_the_next_total(target):
    function = load(proved(selection(BOTH, "if b[i] < b[i + 1]:\n    out[b[i + 1] - 1] = x[i]")))
    for count in (0, 65, 20_000):
        x, mask = draw(count)
        np.testing.assert_equal(target(function, x, mask), x[mask & (x > 0)])


def test_a_range_is_tested_in_the_rows_that_are_not_selected(target):
    text = """
op f(mask: bool[N], lengths: i32[N] in 0..4) -> (out: i64[K, 4]):
    b = offsets(mask[i] for i in 0..N)
    K = b[N]
    parallel i in 0..N:
        parallel d in 0..lengths[i]:
            if mask[i]:
                out[b[i], d] = i
"""
    with pytest.raises(kgen.BoundsError) as raised:
        target(load(proved(text)), np.array([True, False, True]), np.array([1, 9, 2], np.int32))
    assert raised.value.position == (1,)
