"""A call raises what the sequential reading raises, though an iteration that it never reaches would never end."""

import faulthandler
from pathlib import Path

import numpy as np
import pytest

import kgen

HANG = 600
COUNT = 3000


@pytest.fixture(scope="module")
def ops(compiler):
    return kgen.compile(Path(__file__).with_name("endless.kg").read_text())


@pytest.fixture(autouse=True)
def three_threads():
    faulthandler.dump_traceback_later(HANG, exit=True)
    kgen.set_num_threads(3)
    yield
    kgen.set_num_threads(None)
    faulthandler.cancel_dump_traceback_later()


def endless_after(position, count=COUNT):
    """The walks up to `position` end at once. The others go round a cycle."""
    p = np.arange(count)
    p[position + 1 :] = np.roll(p[position + 1 :], 1)
    return p


@pytest.mark.parametrize("name", ["walk", "long_for", "summed", "in_teams", "within_teams"])
def test_a_fault_ends_later_iterations(target, ops, name):
    for bad in (0, 700):
        with pytest.raises(kgen.InvariantError, match="the chosen one") as caught:
            target(getattr(ops, name), endless_after(bad), bad)
        assert caught.value.position == (bad,)


def test_a_later_fault_does_not_end_earlier_iterations(target, ops):
    p = np.maximum(np.arange(COUNT) - 1, 0)  # iteration i takes i steps
    np.testing.assert_array_equal(target(ops.walk, p, -1), np.arange(COUNT))
    assert target(ops.summed, np.minimum(np.arange(COUNT) + 1, COUNT - 1), -1) == COUNT * (COUNT - 1)
    with pytest.raises(kgen.InvariantError) as caught:
        target(ops.slow_then_quick, 100_000, 600)
    assert caught.value.position == (1,)


def test_a_fault_ends_a_huge_nest(target, ops):
    with pytest.raises(kgen.InvariantError) as caught:
        target(ops.huge_nest, 1 << 47, 5)
    assert caught.value.position == (5,)


def test_a_fault_ends_a_loop_of_the_host(target, ops):
    with pytest.raises(kgen.InvariantError) as caught:
        target(ops.host_loop, np.float32([-1, 0]), 1 << 47, 3)
    assert caught.value.position == (3, 1)


def test_an_invariant_is_tested_before_an_endless_loop(target, ops):
    other = np.arange(COUNT)
    other[-1] = COUNT
    with pytest.raises(kgen.BoundsError) as caught:
        target(ops.late_invariant, endless_after(-1), other)
    assert (caught.value.array, caught.value.position) == ("other", (COUNT - 1,))


def test_a_host_verdict_ends_later_iterations(target, ops):
    with pytest.raises(kgen.BoundsError) as caught:
        target(ops.host_verdict, endless_after(9), np.zeros(9, np.int64))
    assert caught.value.position == (9,)
