"""Integers that are too narrow, division, and float sums."""

import numpy as np
import pytest

import kgen
from generated import csr_spmv, gather, scatter_add, segment_reduce
from tests.support.errors import raises

LOWEST = -(2**63)


def read_only(array):
    array.flags.writeable = False
    return array


def test_an_offset_past_32_bits(target):
    x = np.zeros((2049, 2**20), np.uint8)  # pages that nothing touches take no memory
    x[2048] = np.arange(2**20) % 251
    rows = target(gather, read_only(x), np.array([2048, 0], np.int32))
    assert np.array_equal(rows, x[[2048, 0]])


def test_a_small_view_that_spans_more_than_32_bits(target):
    view = np.lib.stride_tricks.as_strided(np.zeros(2**31 + 4, np.uint8), (3, 4), (2**30, 1))
    view[...] = np.arange(12).reshape(3, 4)
    rows = target(gather, read_only(view), np.array([2, 1], np.int32))
    assert rows.tolist() == [[8, 9, 10, 11], [4, 5, 6, 7]]


def test_prefix_sums_do_not_wrap(target, kernels):
    narrow_offsets, where = kernels["narrow_offsets"].compiled, {"position": (2,), "bounds": (-(2**31), 2**31)}
    with raises(kgen.NumericError, "narrow_offsets", "out[i] = starts[i]", value=2**31, **where):
        target(narrow_offsets, np.full(5, 2**30, np.int32))
    assert target(narrow_offsets, np.array([2**30, 2**30 - 1], np.int32)).tolist() == [0, 2**30, 2**31 - 1]


def test_index_arrays_of_two_widths(target):
    data, x = np.array([1, 2, 3], np.float32), np.array([10, 100], np.float32)
    y = target(csr_spmv, np.array([0, 1, 3], np.int64), np.array([1, 0, 1], np.int32), data, x)
    assert y.tolist() == [100, 320]


def test_an_index_is_not_cut_to_32_bits(target):
    with raises(kgen.BoundsError, "gather", "in 0..N", array="idx", position=(0,), value=2**32, bounds=(0, 2)):
        target(gather, np.ones((2, 2), np.float32), np.array([2**32]))


def test_a_remainder(target, kernels):
    modulo = kernels["modulo"].compiled
    with raises(kgen.NumericError, "modulo", "h[i] % n", position=(0,)):
        target(modulo, np.array([7, 8]), 0)
    assert target(modulo, np.array([-1, 7]), 3).tolist() == [2, 1]
    assert target(modulo, np.array([LOWEST]), -1).tolist() == [0]


@pytest.mark.parametrize(("divisor", "message"), [(-1, "overflows"), (0, "divides by zero")])
def test_a_quotient(target, kernels, divisor, message):
    quotient = kernels["quotient"].compiled
    with raises(kgen.NumericError, "quotient", "h[i] // n[i]", position=(1,)) as caught:
        target(quotient, np.array([4, LOWEST]), np.array([2, divisor]))
    assert message in str(caught.value)
    assert target(quotient, np.array([-7, LOWEST]), np.array([2, 1])).tolist() == [-4, LOWEST]


def test_negative_operands_in_a_subscript(target, kernels):
    x = [10, 11, 12, 13]
    results = target(kernels["negative_operands"].compiled, np.array(x))
    assert results.wrapped.tolist() == [x[(i - 3) % 4] for i in range(4)]
    assert results.halved.tolist() == [x[(i - 3) // 2 + 2] for i in range(4)]


@pytest.mark.parametrize("op", [scatter_add, segment_reduce])
def test_a_narrow_accumulator_does_not_stall(target, op):
    assert target(op, np.ones((4096, 1), np.float16), np.zeros(4096, np.int32), 1).tolist() == [[4096]]


@pytest.mark.parametrize("repeats", [1000, 30_000])
def test_float_accumulation_is_repeatable_on_request(target, repeats):
    values = np.tile(np.array([1e8, 1, -1e8], np.float32), repeats)[:, None]
    bins = np.zeros(len(values), np.int64)
    with kgen.deterministic():
        totals = {target(scatter_add, values, bins, 1).tobytes() for _ in range(50)}
    assert len(totals) == 1
