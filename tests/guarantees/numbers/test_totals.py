"""A signed total is exact, or raises, whatever the order of its terms."""

import numpy as np
import pytest

import kgen
from generated import index_add, scatter_add
from tests.support.errors import raises

SUMS = [
    "reduction",
    "into_result",
    "into_element",
    "scattered",
    "scattered_in_order",
    "in_shared_memory",
    "beside_a_maximum",
]
LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("name", SUMS)
def test_a_total_that_fits_is_exact_and_any_other_raises(target, ops, name):
    op, far = getattr(ops, name), [HIGHEST] * 300 + [-HIGHEST] * 300
    for terms in ([*far, HIGHEST], [LOWEST, *reversed(far)]):
        assert target(op, np.array(terms)).flat[0] == sum(terms)
    for terms in ([*far, HIGHEST, 1], [-1, LOWEST], [2**62] * 4):
        with pytest.raises(kgen.NumericError, match="doesn't fit its type"):
            target(op, np.array(terms))


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_a_narrow_element_is_named(target, dtype):
    top = np.iinfo(dtype).max
    values, idx = np.array([[0, top], [0, top], [0, -top], [0, 1]], dtype), np.array([2, 2, 2, 2])
    assert target(scatter_add, values[:3], idx[:3], 3)[2].tolist() == [0, top]
    with raises(kgen.NumericError, "scatter_add", "+=", array="out", position=(2, 1), bounds=(-top - 1, top + 1)):
        target(scatter_add, values, idx, 3)


@pytest.mark.parametrize("sign", [1, -1])
def test_what_an_element_already_holds_counts(target, sign):
    x = np.zeros(1000, np.int32)
    x[7] = start = sign * (2**31 - 3)
    target(index_add, x, np.array([5, 5]), np.array([9, 9], np.int32))
    with pytest.raises(kgen.NumericError):
        target(index_add, x, np.array([5, 7, 7]), np.full(3, 2 * sign, np.int32))
    target(index_add, x, np.array([7]), np.array([2 * sign], np.int32))
    assert (x[5], x[7], np.count_nonzero(x)) == (18, start + 2 * sign, 2)


@pytest.mark.parametrize("name", ["reduction", "into_result"])
def test_terms_of_all_64_bits(ops, name):
    x = np.random.default_rng(0).integers(LOWEST + 1, HIGHEST, 1001)
    assert getattr(ops, name)(np.concatenate([x, -x[1:]])).flat[0] == x[0]


def test_a_variable_of_a_sequential_loop_raises_at_its_first_overflow(target, ops):
    def run(at=(), row=(), first=0):
        rows = np.array([[1] * len(row), row], np.int64)
        return target(ops.step_by_step, np.array([1, HIGHEST, -HIGHEST]), np.array(at, np.int64), rows, first)

    for at, total in (([0] * 99, 99), ([1, 2] * 50 + [0], 1)):
        assert run(at)[:2] == (total, max(at))
    for row in ([3] * 5, [3] * 99, [HIGHEST, -HIGHEST] * 50):
        assert run(row=row).each.tolist() == [-len(row), -sum(row)]
    # The total would fit, and a bad subscript comes later.
    for at in ([0] * 50 + [1, 2], [0] * 50 + [1, 2, 7]):
        with pytest.raises(kgen.NumericError, match="overflows 64 bits, at k = 50"):
            run(at)
    with pytest.raises(kgen.BoundsError, match="at k = 50"):
        run([0] * 50 + [7, 1])
    with pytest.raises(kgen.NumericError, match="at k = 9"):
        run([0] * 50, first=HIGHEST - 9)
    with pytest.raises(kgen.NumericError, match="at r = 1, d = 41"):
        run(row=[0] * 40 + [HIGHEST, 2, -9])


def test_unsigned_totals_wrap(target):
    assert target(scatter_add, np.array([200, 100], np.uint8), np.array([0, 0]), 1).tolist() == [44]


def test_products(target, ops):
    assert target(ops.product, np.array([2**62, 2**62, 2**62, 0])).tolist() == [0, 0]
    assert target(ops.product, np.array([2**62, 2, -1])).tolist() == [LOWEST] * 2
    for terms in ([2**62, 2], [2**32] * 4):
        with pytest.raises(kgen.NumericError):
            target(ops.product, np.array(terms))


def test_taking_the_lowest_value(target, ops):
    assert target(ops.taken, np.array([LOWEST])) == HIGHEST
    with pytest.raises(kgen.NumericError):
        target(ops.taken, np.array([LOWEST, -1]))


def test_a_total_must_fit_when_it_is_read(target, ops):
    assert target(ops.read_meanwhile, np.array([100, 27, -1], np.int8)).seen.tolist() == [100, 127, 126]
    with pytest.raises(kgen.NumericError):
        target(ops.read_meanwhile, np.array([100, 28, -1], np.int8))


def test_counts(target, ops):
    assert target(ops.count, np.arange(254) % 2).tolist() == [127, 127]
    with pytest.raises(kgen.NumericError):
        target(ops.count, np.zeros(128, np.int64))


def test_an_argument_is_left_as_it_was(target, ops):
    a, b = np.array([1, 127], np.int8), np.ones(2, np.int8)
    with pytest.raises(kgen.NumericError, match=r"holds -128\.\.128, at i = 1"):
        target(ops.add_each, a, b)
    with pytest.raises(kgen.NumericError):
        target(index_add, a, np.array([0, 1]), b)
    assert a.tolist() == [1, 127]
    floats = a.astype(np.float32)
    target(ops.add_each, floats, floats.copy())
    assert floats.tolist() == [2, 254]
