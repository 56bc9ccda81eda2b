"""A call raises what the sequential reading raises, though an iteration that it never reaches would never end."""

import numpy as np
import pytest

import kgen

COUNT = 3000
pytestmark = pytest.mark.usefixtures("three_threads")


def endless_after(position, count=COUNT):
    """The walks up to `position` end at once. The others go round a cycle."""
    p = np.arange(count)
    p[position + 1 :] = np.roll(p[position + 1 :], 1)
    return p


@pytest.mark.parametrize("name", ["walk", "long_for", "guard_after", "summed", "in_teams", "within_teams"])
def test_a_fault_ends_later_iterations(target, endless, name):
    for bad in (0, 700):
        with pytest.raises(kgen.InvariantError, match="the chosen one") as caught:
            target(getattr(endless, name), endless_after(bad), bad)
        assert caught.value.position == (bad,)


def test_a_later_fault_does_not_end_earlier_iterations(target, endless):
    p = np.maximum(np.arange(COUNT) - 1, 0)  # iteration i takes i steps
    np.testing.assert_array_equal(target(endless.walk, p, -1), np.arange(COUNT))
    assert target(endless.summed, np.minimum(np.arange(COUNT) + 1, COUNT - 1), -1) == COUNT * (COUNT - 1)
    with pytest.raises(kgen.InvariantError) as caught:
        target(endless.slow_then_quick, 100_000, 600)
    assert caught.value.position == (1,)


def test_a_fault_ends_a_huge_nest(target, endless):
    with pytest.raises(kgen.InvariantError) as caught:
        target(endless.huge_nest, 1 << 47, 5)
    assert caught.value.position == (5,)


def test_a_fault_ends_a_loop_of_the_host(target, endless):
    with pytest.raises(kgen.InvariantError) as caught:
        target(endless.host_loop, np.float32([-1, 0]), 1 << 47, 3)
    assert caught.value.position == (3, 1)


def test_an_invariant_is_tested_before_an_endless_loop(target, endless):
    other = np.arange(COUNT)
    other[-1] = COUNT
    with pytest.raises(kgen.BoundsError) as caught:
        target(endless.late_invariant, endless_after(-1), other)
    assert (caught.value.array, caught.value.position) == ("other", (COUNT - 1,))


def test_a_host_verdict_ends_later_iterations(target, endless):
    with pytest.raises(kgen.BoundsError) as caught:
        target(endless.host_verdict, endless_after(9), np.zeros(9, np.int64))
    assert caught.value.position == (9,)
