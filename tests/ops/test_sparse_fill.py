import pickle

import numpy as np
import pytest

import kgen
from generated import sparse_fill_empty_rows, sparse_fill_empty_rows_grad
from tests.support.errors import raises


def fill(target, indices, dense_shape):
    """Entry i has the value i, and the default is -1."""
    indices = np.array(indices, np.int64).reshape(len(indices), len(dense_shape))
    values = np.arange(len(indices), dtype=np.float32)
    return target(sparse_fill_empty_rows, indices, values, np.array(dense_shape, np.int64), -1)


def test_entries_are_sorted_stably_by_row_alone(target):
    filled = fill(target, [[3, 9], [0, 3], [3, -7], [0, 1]], [5, 4])
    assert filled.output_indices.tolist() == [[0, 3], [0, 1], [1, 0], [2, 0], [3, 9], [3, -7], [4, 0]]
    assert filled.output_values.tolist() == [1, 3, -1, -1, 0, 2, -1]
    assert filled.empty_row_indicator.tolist() == [False, True, True, False, True]
    assert filled.reverse_index_map.tolist() == [4, 0, 5, 1]


def test_rows_already_in_order(target):
    assert fill(target, [[0, 1], [0, 0], [2, 0]], [3, 2]).reverse_index_map.tolist() == [0, 1, 3]


def test_no_entries(target):
    assert [part.tolist() for part in fill(target, [], [2, 2])] == [[[0, 0], [1, 0]], [-1, -1], [True, True], []]


def test_rank_one(target):
    assert fill(target, [[1]], [3]).output_indices.tolist() == [[0], [1], [2]]


def test_rank_zero_is_refused(target):
    with raises(kgen.InvariantError, "sparse_fill_empty_rows", "RANK >= 1", position=()):
        fill(target, [[]], [])


def test_a_negative_row_count_is_refused(target):
    with raises(kgen.InvariantError, "sparse_fill_empty_rows", "dense_shape[0] >= 0", position=()):
        fill(target, [], [-1, 2])


@pytest.mark.parametrize(("row", "rows", "at"), [(3, 3, 1), (-1, 3, 1), (0, 0, 0)])
def test_a_row_outside_the_shape_is_refused(target, row, rows, at):
    with raises(kgen.InvariantError, "sparse_fill_empty_rows", "require all", position=(at,)):
        fill(target, [[0, 0], [row, 0], [row, 0]], [rows, 2])


def test_a_row_count_too_large_to_allocate(target):
    with pytest.raises(MemoryError):
        fill(target, [], [2**62, 1])


def test_the_gradient_undoes_the_fill(target):
    filled = fill(target, [[3, 0], [0, 0], [3, 1]], [5, 2])
    gradients = target(sparse_fill_empty_rows_grad, filled.reverse_index_map, filled.output_values)
    assert gradients.d_values.tolist() == [0, 1, 2]
    assert gradients.d_default_value.tolist() == -3


def test_the_map_that_tensorflows_gpu_kernel_let_through(target):
    name = "sparse_fill_empty_rows_grad"
    where = {"array": "reverse_index_map", "position": (0,), "file": "specs/sparse_fill.kg", "line": 2}
    with raises(kgen.BoundsError, name, "in 0..M", value=20, bounds=(0, 3), **where) as caught:
        target(sparse_fill_empty_rows_grad, np.array([20, 21]), np.array([3, 4, 5], np.float32))
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines() == [
        "sparse_fill_empty_rows_grad: reverse_index_map[0] = 20 is outside 0..3",
        "  specs/sparse_fill.kg:2 |     reverse_index_map: I[N] in 0..M,",
        "  where M = 3 is grad_values.shape[0]",
    ]


def test_the_same_map_as_lists(target):
    with pytest.raises(IndexError, match=r"reverse_index_map\[0\] = 20"):
        target(sparse_fill_empty_rows_grad, [20, 21], [3, 4, 5])
