"""kgen.indexing against NumPy's own indexing."""

import collections
import tracemalloc

import numpy as np
import pytest

import kgen
from kgen.indexing import index, index_backward, index_put
from tests.support.op_cases import assert_same

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def as_key(indices):
    return (*(slice(None) if entry is None else entry for entry in indices), ...)


def random_mix(random):
    """An array in some layout, and indices for it that are sometimes wrong."""
    shape = tuple(random.choice(5, random.integers(5), p=[0.04, 0.16, 0.3, 0.3, 0.2]).tolist())
    x = np.asarray(random.permutation(np.prod(shape, dtype=int)).reshape(shape), np.float32)
    if shape and random.random() < 0.3:
        steps = random.choice([1, 2, -1], len(shape))
        room = np.zeros(shape * abs(steps), np.float32, order=random.choice(["C", "F"]))
        view = room[tuple(slice(None, None, step) for step in steps)]
        view[...], x = x, view
    common = random.choice(4, random.integers(3), p=[0.05, 0.15, 0.4, 0.4])
    indices, axis = [], 0
    while random.random() < (0.85 if axis < len(shape) else 0.05):
        kind = random.choice(["whole", "integers", "mask"], p=[0.3, 0.5, 0.2])
        covered = random.choice(4, p=[0.1, 0.5, 0.3, 0.1]) if kind == "mask" else 1
        wrong = int(random.random() < 0.05)
        if kind == "whole":
            indices.append(None)
        elif kind == "mask":
            extents = [extent + wrong for extent in shape[axis : axis + covered]]
            indices.append(np.asarray(random.random(extents) < 0.6))
        else:
            extents = np.where(random.random(len(common)) < 0.25, 1, common)[random.integers(3) // 2 :]
            reach = max((*shape, 1)[min(axis, len(shape))] + 2 * wrong, 1)
            indices.append(np.asarray(random.integers(-reach, reach, extents)))
        axis += covered
    return x, indices


# Older NumPy only warns of a bad index when the result is empty.
@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("seed", range(4))
def test_random_mixes(target, seed):
    random = np.random.default_rng(seed)
    outcomes = collections.Counter()
    for _ in range(750):
        x, indices = random_mix(random)
        before, key = x.copy(), as_key(indices)
        try:
            expected = x[key]
        except (IndexError, DeprecationWarning):
            with pytest.raises(IndexError) as caught:
                target(index, x, indices)
            with pytest.raises(type(caught.value)):
                target(index_put, x, indices, -1)
            assert_same(x, before)
            outcomes[isinstance(caught.value, kgen.BoundsError)] += 1
            continue
        assert_same(target(index, x, indices), expected)

        values = np.asarray(random.integers(100, size=expected.shape), np.float32)
        total = np.zeros_like(before)
        np.add.at(total, key, values)
        assert_same(target(index_backward, values, x.shape, indices), total)
        if accumulate := random.random() < 0.5:
            before += total
        else:
            # NumPy doesn't promise which duplicate wins, except along one axis.
            before.reshape(-1)[np.arange(x.size).reshape(x.shape)[key].ravel()] = values.ravel()
        target(index_put, x, indices, values, accumulate)
        assert_same(x, before)
        outcomes["valid"] += 1
    assert len(outcomes) == 3 and outcomes["valid"] > 400


def test_separated_indices_go_first(target):
    i = np.zeros(5, np.int64)
    assert target(index, CUBE, [None, i, i]).shape == (2, 5)
    assert target(index, CUBE, [i, None, i]).shape == (5, 3)


def test_lists_and_scalars_are_indices(target):
    assert_same(target(index, CUBE, [1, [0, -1]]), CUBE[1, [0, -1]])
    assert_same(target(index, CUBE, [[]]), CUBE[[]])
    assert_same(target(index, CUBE, [[False, True]]), CUBE[1:])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64])
def test_other_integers_are_positions_not_masks(target, dtype):
    assert_same(target(index, CUBE, [np.array([1, 1], dtype)]), CUBE[[1, 1]])


@pytest.mark.parametrize("function", [index, lambda x, indices: index_put(x, indices, 0)], ids=["index", "index_put"])
def test_a_bad_index_names_its_axis_position_and_value(target, function):
    x = CUBE.copy()
    with pytest.raises(kgen.BoundsError, match=r"indices\[1\]\[2, 0\] = -5 is outside -4..4, on axis 2") as caught:
        target(function, x, [CUBE[:, :, 0] < 8, np.array([[0], [-4], [-5], [4]])])
    error = caught.value
    assert (error.array, error.axis, error.position, error.value, error.bounds) == (
        "indices[1]",
        2,
        (2, 0),
        -5,
        (-4, 4),
    )
    assert (error.argument_index, error.status) == (1, "invalid_value")
    assert_same(x, CUBE)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([None] * 4, "cover 4 axes of 3"),
        ([np.ones((2, 4), bool)], r"has shape \(2, 4\), but covers axes \(2, 3\)"),
        ([np.zeros(2, int), np.zeros(3, int)], "don't broadcast"),
        ([np.zeros(2)], "not float64"),
        ([slice(None)], "not slice"),
        (np.zeros(2, int), "must be a list"),
    ],
)
def test_indices_that_do_not_suit_x(target, indices, message):
    with pytest.raises(kgen.ArgumentError, match=message) as caught:
        target(index, CUBE, indices)
    assert isinstance(caught.value, IndexError)


@pytest.mark.parametrize("values", [7, [1, 2, 3, 4], np.ones((3, 1), np.float32), np.ones((1, 1, 1, 3, 4))], ids=str)
def test_values_broadcast(target, values):
    x, expected = CUBE.copy(), CUBE.copy()
    expected[[1]] = values
    target(index_put, x, [[1]], values)
    assert_same(x, expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [([1, 2, 3], "broadcast"), (1.5, "can't hold"), (256, "can't hold"), (-1, "can't hold"), (None, "None")],
)
def test_values_that_do_not_suit_x(target, values, message):
    x = np.zeros(4, np.uint8)
    with pytest.raises(kgen.ArgumentError, match=message):
        target(index_put, x, [[0, 1]], values)
    assert not x.any()


def test_values_and_indices_may_lie_in_x(target):
    x = np.array([3, 2, 1, 0])
    target(index_put, x, [x], x)
    assert x.tolist() == [0, 1, 2, 3]


def test_the_last_of_many_duplicates_wins_whole(target):
    x, values = np.zeros((2, 3), np.float32), np.arange(3 * 4096, dtype=np.float32).reshape(-1, 3)
    target(index_put, x, [np.zeros(4096, np.int64)], values)
    assert x.tolist() == [values[-1].tolist(), [0, 0, 0]]


def test_backward_refuses_a_gradient_of_another_shape(target):
    with pytest.raises(kgen.ArgumentError, match=r"grad has shape \(1,\), but the indices select \(2,\)"):
        target(index_backward, np.ones(1, np.float32), (4,), [[0, 1]])


def test_a_field_of_packed_records():
    records = np.zeros((2, 3, 2), [("flag", "u1"), ("value", "f4")])
    index_put(records["value"], [[1], None, [0]], [1, 2, 3])
    assert index(records["value"], [[1], [2], [0]]).tolist() == [3]
    assert records["value"].sum() == 6 and not records["flag"].any()


@pytest.mark.parametrize("indices", [[[1]], [None, None, [1]], [[1], None, [2]], [[1], [2], [3]]], ids=str)
def test_a_large_strided_x_is_not_copied(indices):
    x = np.zeros((300, 300, 300), np.float32)[::2, ::-1, :200]
    for _ in range(2):  # the first round compiles
        tracemalloc.start()
        index_put(x, indices, index(x, indices) + 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert (x[as_key(indices)] == 2).all()


class One:
    def __index__(self):
        return 1


def test_an_object_with_index_is_an_integer(target):
    assert_same(target(index, CUBE, [One(), None, [0, 2]]), CUBE[One(), :, [0, 2]])
    assert target(index_backward, np.ones(2), [One()], [[0, 0]]).tolist() == [2]
    with pytest.raises(IndexError, match="must be integers"):
        target(index, CUBE, [[One()]])


@pytest.mark.parametrize("indices", [[[1, 1, 0]], [None, [2, 2], [-1, 3]], [CUBE % 5 < 2], [[]], [True]], ids=str)
def test_bools_add_up_as_in_numpy(target, indices):
    random = np.random.default_rng(0)
    x = (random.random((2, 3, 8)) < 0.3)[:, ::-1, ::2]
    key = as_key([np.array(entry, int) if np.size(entry) == 0 else entry for entry in indices])
    values, total = random.random(x[key].shape) < 0.4, np.zeros_like(x)
    np.add.at(total, key, values)
    assert_same(target(index_backward, values, x.shape, indices), total)
    expected = x | total
    target(index_put, x, indices, values, True)
    assert_same(x, expected)


def test_as_many_axes_as_numpy_has():
    deep = np.zeros((1,) * 64, np.int64)
    assert index(np.ones(2), [deep.astype(np.int8)]).shape == deep.shape
    for x, indices in ((np.ones(1), [True] * 80), (np.ones((1, 1), np.int64), [deep]), (CUBE, [deep, 0])):
        with pytest.raises(kgen.indexing.IndicesError, match="at most 64"):
            index(x, indices)


def test_listed_integers_are_not_rounded(target):
    x = np.zeros(2, np.uint64)
    for values in ([2**63 + 1, 1], [2**53 + 1, 1.0]):
        target(index_put, x, [None], values)
        assert x.tolist() == values
    for values in ([2**64, 1], [np.nan, 1], [2**63, -1]):
        with pytest.raises(kgen.ArgumentError, match="can't hold"):
            target(index_put, x, [None], values)
