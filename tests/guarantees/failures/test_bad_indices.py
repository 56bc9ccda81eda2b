"""Indices that are wrong, and padding that looks wrong."""

import numpy as np
import pytest

import kgen
from generated import csr_spmv, embedding_bag, gather, kv_cache_write, segment_reduce
from tests.support.errors import raises


def floats(*values):
    return np.array(values, np.float32)


def indices(*values):
    return np.array(values, np.int64)


def test_an_unchecked_index(target):
    x = np.arange(10, dtype=np.float32).reshape(5, 2)
    with raises(kgen.BoundsError, "gather", "in 0..N", array="idx", position=(1,), value=5, bounds=(0, 5)):
        target(gather, x, indices(1, 5, 2))
    assert target(gather, x, indices(1, 4, 2)).tolist() == [[2, 3], [8, 9], [4, 5]]


def test_inside_the_buffer_but_outside_the_row(target, kernels):
    lookup, table = kernels["lookup"].compiled, floats([1, 2], [3, 4])
    with raises(kgen.BoundsError, "lookup", "table[", array="table", axis=1, position=(0,), value=2, bounds=(0, 2)):
        target(lookup, table, indices(0), indices(2))
    assert target(lookup, table, indices(1), indices(0)).tolist() == [3]


def test_stale_validation(target):
    def spoiled_between_calls(indptr, columns, data):
        assert csr_spmv(indptr, columns, data, data).tolist() == [1, 2]
        columns[2] = 3
        return csr_spmv(indptr, columns, data, data)

    with raises(kgen.BoundsError, "csr_spmv", "in 0..C", array="indices", position=(2,), value=3, bounds=(0, 3)):
        target(spoiled_between_calls, indices(0, 1, 3), indices(0, 1, 2), floats(1, 1, 1))


def test_unrelated_shapes(target, kernels):
    tied, untied = kernels["add"].compiled, kernels["add_unrelated"].compiled
    a, b = floats(1, 2, 3), floats(10, 20)
    with raises(kgen.ArgumentError, "add", "b: f32[N]", array="b", axis=0, value=2):
        target(tied, a, b)
    with raises(kgen.BoundsError, "add_unrelated", "b[i]", array="b", axis=0, position=(2,), value=2, bounds=(0, 2)):
        target(untied, a, b)
    assert not kgen.supports(tied, a, b) and not kgen.supports(untied, a, b), "neither needs a launch to tell"
    assert target(untied, b, a).tolist() == [11, 22]


def test_padding_tested_too_late(target, kernels):
    cache = floats(0, 0, 0)
    arguments = cache, floats(5, 6), indices(1, 999), indices(2, -1)
    where = {"array": "rope", "axis": 0, "position": (1,), "value": 999, "bounds": (0, 2)}
    with raises(kgen.BoundsError, "rope_read_early", "rope[pos[t]]", **where):
        target(kernels["rope_read_early"].compiled, *arguments)
    assert cache.tolist() == [0, 0, 0]
    target(kernels["rope_read_late"].compiled, *arguments)
    assert cache.tolist() == [0, 0, 6]


def test_padding_never_lands_on_live_data(target):
    cache, values = np.zeros((4, 2), np.float32), floats([1, 1], [2, 2])
    with raises(kgen.BoundsError, "kv_cache_write", "or -1", array="slot", position=(1,), value=-2, bounds=(0, 4)):
        target(kv_cache_write, cache, values, indices(3, -2))
    assert not cache.any()
    target(kv_cache_write, cache, values, indices(3, -1))
    assert cache.tolist() == [[0, 0], [0, 0], [0, 0], [1, 1]]


def test_empty_inputs(target):
    def bags(shape, ids, indptr):
        return target(embedding_bag, np.ones(shape, np.float32), ids, indptr, np.ones(len(ids), np.float32))

    assert bags((2, 3), indices(), indices(0)).shape == (0, 3)
    assert bags((2, 3), indices(), indices(0, 0, 0)).tolist() == [[0, 0, 0], [0, 0, 0]]
    with raises(kgen.BoundsError, "embedding_bag", "in 0..V", array="ids", position=(0,), value=0, bounds=(0, 0)):
        bags((0, 3), indices(0), indices(0, 1))
    with raises(kgen.BoundsError, "embedding_bag", "in 0..V", array="ids", position=(1,), value=2, bounds=(0, 2)):
        bags((2, 0), indices(0, 2), indices(0, 2))
    with raises(kgen.BoundsError, "gather", "in 0..N", array="idx", position=(1,), value=2, bounds=(0, 2)):
        target(gather, np.ones((2, 0), np.float32), indices(0, 2))


@pytest.mark.parametrize(
    ("offsets", "at", "rule"),
    [([0, 3, 1, 4], 2, "non-decreasing"), ([0, 2, 5], 2, "the last element"), ([-1, 2, 4], 0, "the first element")],
)
def test_malformed_offsets(target, offsets, at, rule):
    indptr, ones = indices(*offsets), floats(1, 1, 1, 1)
    where = {"array": "indptr", "position": (at,), "value": offsets[at]}
    with raises(kgen.InvariantError, "csr_spmv", "partitions", **where) as caught:
        target(csr_spmv, indptr, indices(0, 1, 2, 3), ones, ones)
    assert rule in str(caught.value)
    assert indptr.tolist() == offsets


def test_order_assumed(target):
    with raises(kgen.InvariantError, "segment_reduce", "sorted", array="ids", position=(2,), value=0):
        target(segment_reduce, np.ones((4, 1), np.float32), indices(0, 1, 0, 1), 2)


def test_one_inversion_at_the_edge_of_a_chunk_warp_or_block(target):
    count = 1 << 17
    values = np.ones((count, 1), np.float32)
    edges = {1 << power for power in range(17)} | {count * part // 8 for part in range(1, 8)} | {5 * 256, count - 1}
    for at in sorted(edges):
        ids = (np.arange(count) < at).astype(np.int64)
        with raises(kgen.InvariantError, "segment_reduce", "sorted", array="ids", position=(at,), value=0):
            target(segment_reduce, values, ids, 2)


def test_both_arms_are_not_evaluated(target, kernels):
    assert target(kernels["starts_of"].compiled, indices(2, 5, 9)).tolist() == [0, 2, 5]


def test_a_clamp_does_not_remove_nan(target, kernels):
    lookup, x = kernels["clamped_lookup"].compiled, floats(10, 11, 12, 13)
    with pytest.raises(kgen.NumericError) as caught:
        target(lookup, x, floats(1, np.nan))
    assert caught.value.position == (1,) and np.isnan(caught.value.value)
    assert target(lookup, x, floats(-np.inf, 1.5, np.inf)).tolist() == [10, 11, 13]


@pytest.mark.parametrize(("scores", "row"), [([[1, 2], [-1, -2]], 1), ([[], []], 0)])
def test_an_empty_argmax_as_an_index(target, kernels, scores, row):
    labels = np.arange(len(scores[0]))
    where = {"array": "labels", "axis": 0, "position": (row,), "value": -1, "bounds": (0, len(labels))}
    with raises(kgen.BoundsError, "best_label", "argmax", **where):
        target(kernels["best_label"].compiled, floats(*scores), labels)


def test_a_guard_that_the_first_iteration_does_not_need(target, kernels):
    every_fourth = kernels["every_fourth"].compiled
    with raises(kgen.BoundsError, "every_fourth", "x[p]", array="x", axis=0, position=(1,), value=4, bounds=(0, 4)):
        target(every_fourth, np.arange(4, dtype=np.float32))
    assert target(every_fourth, np.arange(9, dtype=np.float32)) == 12
