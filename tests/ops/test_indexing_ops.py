import numpy as np
import pytest

import kgen
from generated import bincount, gather, kv_cache_write, mask_select, scatter_add, searchsorted
from tests.support.errors import raises
from tests.support.op_cases import Draw, assert_same

TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("index_shape", [(), (5,), (2, 0), (2, 3)])
def test_gather_takes_any_axis_and_index_rank(target, axis, index_shape):
    draw = Draw()
    x = draw.anything(2, 3, 4)
    idx = draw.below(x.shape[axis], *index_shape)
    assert_same(target(gather, x, idx, axis=axis), np.take(x, idx, axis))


@pytest.mark.parametrize("bad", [5, -1, 2**32, -(2**63)])
def test_gather_reports_the_first_bad_index(target, bad):
    blame = {"array": "idx", "argument_index": 1, "status": "invalid_value"}
    with raises(kgen.BoundsError, "gather", "in 0..N", position=(1, 0), value=bad, bounds=(0, 5), **blame):
        target(gather, TABLE, np.array([[1, 2], [bad, 9]]))
    assert_same(target(gather, TABLE, np.array([4])), TABLE[4:])


def test_gather_finds_the_first_of_many_bad_indices_in_a_large_call(target):
    idx = np.zeros(200_000, np.int64)
    idx[70_001::1000] = 5
    with raises(kgen.BoundsError, "gather", "idx", array="idx", position=(70_001,), value=5, bounds=(0, 5)):
        target(gather, TABLE, idx)


@pytest.mark.parametrize("shape", [(5, 0), (0, 3)])
def test_gather_checks_indices_into_an_empty_table(target, shape):
    with raises(kgen.BoundsError, "gather", "idx", array="idx", position=(0,), value=7, bounds=(0, shape[0])):
        target(gather, np.zeros(shape, np.float32), np.array([7]))


@pytest.mark.parametrize("axis", [2, -3])
def test_gather_refuses_an_axis_that_x_lacks(target, axis):
    with pytest.raises(kgen.ArgumentError, match="axis"):
        target(gather, TABLE, np.array([0]), axis)


@pytest.mark.parametrize("bins", [1, 256, 100_003])
def test_scatter_add_and_bincount_with_few_and_many_bins(target, bins):
    draw = Draw()
    values, idx = draw.small(150_001), draw.below(bins, 150_001)
    assert_same(target(scatter_add, values, idx, bins), np.bincount(idx, values, bins).astype(np.float32))
    assert_same(target(bincount, idx, bins), np.bincount(idx, minlength=bins))


def test_scatter_add_accumulates_f16_in_f32(target):
    total = target(scatter_add, np.ones((4096, 1), np.float16), np.zeros(4096, np.int32), 1)
    assert total.tolist() == [[4096]]


def test_scatter_add_wraps_only_unsigned_totals(target):
    values, idx = np.full((3, 1), 100, np.int8), np.zeros(3, np.int32)
    assert target(scatter_add, values.astype(np.uint8), idx, 1).tolist() == [[44]]
    with pytest.raises(kgen.NumericError, match="total") as caught:
        target(scatter_add, values, idx, 1)
    assert (caught.value.array, caught.value.position, caught.value.bounds) == ("out", (0, 0), (-128, 128))


def test_scatter_add_and_bincount_refuse_an_index_past_size(target):
    idx = np.array([0, 1, 2, 3, 0])
    with raises(kgen.BoundsError, "scatter_add", "in 0..size", array="idx", position=(3,), value=3, bounds=(0, 3)):
        target(scatter_add, TABLE, idx, 3)
    with raises(kgen.BoundsError, "bincount", "in 0..size", array="idx", position=(3,), value=3, bounds=(0, 3)):
        target(bincount, idx, 3)


@pytest.mark.parametrize("keep", [False, True])
def test_mask_select_keeps_none_or_all(target, keep):
    assert_same(target(mask_select, TABLE, np.full(5, keep)), TABLE if keep else TABLE[:0])


def test_mask_select_of_a_long_vector(target):
    draw = Draw()
    x, mask = draw.anything(100_003), draw.mask(100_003)
    assert_same(target(mask_select, x, mask), x[mask])


@pytest.mark.parametrize(("side", "expected"), [("left", [[0, 1], [3, 4]]), ("right", [[0, 3], [4, 6]])])
def test_searchsorted_puts_nan_last(target, side, expected):
    keys = np.array([1, 2, 2, np.inf, np.nan, np.nan], np.float32)
    queries = np.array([[-np.inf, 2], [np.inf, np.nan]], np.float32)
    assert target(searchsorted, keys, queries, side).tolist() == expected


@pytest.mark.parametrize("before", [3, np.nan])
def test_searchsorted_refuses_unsorted_keys(target, before):
    keys = np.array([1, before, 2, 0], np.float32)
    with raises(kgen.InvariantError, "searchsorted", "sorted", array="keys", position=(2,), value=2):
        target(searchsorted, keys, np.zeros(0, np.float32))


def test_kv_cache_write_skips_padding(target):
    cache = np.zeros((4, 3), np.float32)
    assert target(kv_cache_write, cache, TABLE[1:4], np.array([-1, 3, -1])) is None
    assert cache.tolist() == [[0, 0, 0]] * 3 + [[6, 7, 8]]


@pytest.mark.parametrize(
    ("slot", "kind", "attributes"),
    [
        ([0, 1, -2], kgen.BoundsError, {"value": -2, "bounds": (0, 4)}),
        ([0, 0, 4], kgen.BoundsError, {"value": 4, "bounds": (0, 4)}),
        ([1, -1, 1], kgen.InvariantError, {"value": 1}),
    ],
)
def test_kv_cache_write_changes_nothing_when_it_raises(target, slot, kind, attributes):
    cache = np.full((4, 3), -1, np.float32)
    with raises(kind, "kv_cache_write", "unique", array="slot", position=(2,), **attributes):
        target(kv_cache_write, cache, TABLE[:3], np.array(slot))
    assert (cache == -1).all()


def test_kv_cache_write_refuses_values_inside_the_cache(target):
    cache = TABLE.copy()
    with pytest.raises(kgen.ArgumentError, match="cache"):
        target(kv_cache_write, cache, cache[:2], np.array([1, 2]))
    assert_same(cache, TABLE)


def test_kv_cache_write_takes_interleaved_views(target):
    both = np.arange(12, dtype=np.float32).reshape(3, 4)
    target(kv_cache_write, both[:, ::2], both[:, 1::2], np.array([2, -1, 0]))
    assert both.tolist() == [[9, 1, 11, 3], [4, 5, 6, 7], [1, 9, 3, 11]]
