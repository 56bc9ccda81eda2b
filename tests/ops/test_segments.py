import numpy as np
import pytest

import kgen
from generated import embedding_bag, segment_reduce
from tests.support.errors import raises
from tests.support.op_cases import Draw, assert_same


def column(*values, dtype=np.float32):
    return np.array(values, dtype)[:, None]


@pytest.mark.parametrize(("mode", "reduced"), [("sum", -6), ("mean", -3), ("min", -4), ("max", -2)])
def test_empty_segments_give_zero_and_nan_propagates(target, mode, reduced):
    out = target(segment_reduce, column(-2, -4, 1, np.nan, 2), np.array([1, 1, 3, 3, 3]), 5, mode)
    assert_same(out, column(0, reduced, 0, np.nan, 0))


@pytest.mark.parametrize("segments", [1, 7, 5_003])
def test_segments_of_a_vector(target, segments):
    draw = Draw()
    values, ids = draw.small(50_021), np.sort(draw.below(segments, 50_021))
    assert_same(target(segment_reduce, values, ids, segments), np.bincount(ids, values, segments).astype(np.float32))


@pytest.mark.parametrize("at", [1, 32, 256, 1024, 4096, 65_536, 69_999])
def test_one_inversion_is_found_at_any_edge(target, at):
    ids = np.ones(70_000, np.int64)
    ids[at:] = 0
    with raises(kgen.InvariantError, "segment_reduce", "sorted", array="ids", position=(at,), value=0):
        target(segment_reduce, np.ones(70_000, np.float32), ids, 2)


def test_range_is_reported_before_order(target):
    with raises(kgen.BoundsError, "segment_reduce", "ids", array="ids", position=(2,), value=2, bounds=(0, 2)):
        target(segment_reduce, column(1, 2, 3), np.array([1, 0, 2]), 2)


def test_a_mean_of_integers_is_refused(target):
    with pytest.raises(kgen.KernelError, match="float"):
        target(segment_reduce, column(1, 2, dtype=np.int32), np.array([0, 0]), 1, "mean")


def test_a_sum_that_does_not_fit_raises(target):
    with raises(kgen.NumericError, "segment_reduce", "sum(", position=(1, 0), value=200, bounds=(-128, 128)):
        target(segment_reduce, column(1, 100, 100, dtype=np.int8), np.array([0, 1, 1], np.int32), 2)


@pytest.mark.parametrize(
    ("mode", "plain", "scaled"), [("sum", -3, -5), ("mean", -1.5, -2.5), ("max", -1, 1)], ids=["sum", "mean", "max"]
)
def test_bags_are_scaled_before_they_are_reduced(target, mode, plain, scaled):
    bags = column(-1, -2), np.array([0, 1]), np.array([0, 0, 2, 2])
    assert_same(target(embedding_bag, *bags, mode=mode), column(0, plain, 0))
    assert_same(target(embedding_bag, *bags, np.array([-1, 3], np.float32), mode), column(0, scaled, 0))


def test_bags_without_ids_are_zeros(target):
    out = target(embedding_bag, np.ones((0, 3), np.float32), np.zeros(0, np.int64), np.zeros(3, np.int64))
    assert_same(out, np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(("indptr", "at"), [([0, 3, 1, 4], 2), ([0, 2, 5], 2), ([0, 2, 3], 2), ([-1, 2, 4], 0)])
def test_malformed_offsets(target, indptr, at):
    with raises(kgen.InvariantError, "embedding_bag", "partitions", array="indptr", position=(at,), value=indptr[at]):
        target(embedding_bag, column(1), np.zeros(4, np.int64), np.array(indptr))


def test_ids_are_reported_before_offsets(target):
    with raises(kgen.BoundsError, "embedding_bag", "in 0..V", array="ids", position=(1,), value=1, bounds=(0, 1)):
        target(embedding_bag, column(1), np.array([0, 1]), np.array([1, 0]))
