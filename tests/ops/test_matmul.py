import itertools

import numpy as np
import pytest

import kgen
from generated import matmul, matmul_exact_tiles
from tests.support.errors import raises
from tests.support.op_cases import Draw, assert_same


def operands(m, n, k):
    draw = Draw()
    return draw.small(m, k), draw.small(k, n)


@pytest.mark.parametrize(
    "shape", [(0, 3, 3), (3, 0, 3), (3, 3, 0), (127, 129, 15), (129, 127, 17), (128, 128, 16), (1, 257, 300)], ids=str
)
def test_edges_of_tiles(target, shape):
    a, b = operands(*shape)
    assert_same(target(matmul, a, b), a @ b)


@pytest.mark.parametrize(("a_order", "b_order"), list(itertools.product("CF", repeat=2)))
def test_row_major_and_column_major(target, a_order, b_order):
    a, b = operands(131, 67, 35)
    assert_same(target(matmul, a.copy(a_order), b.copy(b_order)), a @ b)


@pytest.mark.parametrize("split_k", [2, 3, 7, 100, 2**63 - 1])
def test_any_split(target, split_k):
    a, b = operands(130, 9, 101)
    assert_same(target(matmul, a, b, split_k), a @ b)


def test_a_split_below_one_is_refused(target):
    with raises(kgen.BoundsError, "matmul", "split_k", array="split_k", position=(), value=0, bounds=(1, None)):
        target(matmul, *operands(1, 1, 1), split_k=0)


def test_nothing_past_an_edge_is_read(target):
    a, b = operands(5, 7, 9)
    framed = [np.pad(matrix, 1, constant_values=np.nan)[1:-1, 1:-1] for matrix in (a, b)]
    assert_same(target(matmul, *framed), a @ b)


@pytest.mark.parametrize("split_k", [1, 3])
def test_f16_sums_round_once(target, split_k):
    ones = np.ones((1, 4100), np.float16)
    assert target(matmul, ones, ones.reshape(-1, 1), split_k).tolist() == [[4100]]


@pytest.mark.parametrize("shape", list(itertools.product([0, 64, 128, 129], [128, 144], [16, 256])), ids=str)
def test_supports_says_which_shapes_exact_tiles_takes(target, shape):
    a, b = operands(*shape)
    whole_tiles = all(extent % 128 == 0 for extent in shape)
    assert target(kgen.supports, matmul, a, b)
    assert target(kgen.supports, matmul_exact_tiles, a, b) == whole_tiles
    if whole_tiles:
        assert_same(target(matmul_exact_tiles, a, b), a @ b)
    else:
        with raises(kgen.InvariantError, "matmul_exact_tiles", "multiples of 128", position=()):
            target(matmul_exact_tiles, a, b)


def test_supports_refuses_other_dtypes_and_unrelated_shapes(target):
    a, b = operands(128, 256, 128)
    assert not target(kgen.supports, matmul_exact_tiles, a.astype(np.int32), b.astype(np.int32))
    assert not target(kgen.supports, matmul_exact_tiles, b, a)
