import functools

import numpy as np
import pytest

import generated
import kgen
from generated import block_down, block_offset, block_rotate, block_up
from tests.support.errors import raises
from tests.support.op_cases import Draw, assert_matches_reference

ROW = np.array([[0, 1, 2, 3]], np.float32)
BLOCK = np.arange(6, dtype=np.float32).reshape(1, 2, 3)


def test_offset_keeps_what_has_no_source(target):
    assert target(block_offset, ROW).tolist() == [[1, 2, 3, 3]]
    assert target(block_offset, ROW, -2).tolist() == [[0, 1, 0, 1]]


def test_rotate_wraps(target):
    assert target(block_rotate, ROW).tolist() == [[1, 2, 3, 0]]
    assert target(block_rotate, ROW, -5).tolist() == [[3, 0, 1, 2]]


def test_up_moves_later_and_down_moves_earlier(target):
    up, down = target(block_up, BLOCK), target(block_down, BLOCK)
    assert (up.out.tolist(), up.suffix.tolist()) == ([[[0, 0, 1], [2, 3, 4]]], [5])
    assert (down.out.tolist(), down.prefix.tolist()) == ([[[1, 2, 3], [4, 5, 5]]], [0])


@pytest.mark.parametrize("threads", [0, 1, 32, 33, 1024, 1500])
@pytest.mark.parametrize("name", ["block_offset", "block_rotate"])
def test_any_distance_with_any_number_of_threads(target, name, threads):
    call = functools.partial(target, getattr(generated, name))
    for distance in (0, 1, -1, threads - 1, threads, -threads, threads + 1, 2**63 - 1, -(2**63)):
        assert_matches_reference(name, call, (Draw().anything(2, threads), distance))


@pytest.mark.parametrize("items", [1, 3])
@pytest.mark.parametrize("name", ["block_up", "block_down"])
def test_shifts_with_any_number_of_threads(target, name, items):
    call = functools.partial(target, getattr(generated, name))
    for threads in (1, 32, 33, 1024, 1500):
        assert_matches_reference(name, call, (Draw().anything(2, threads, items),))


@pytest.mark.parametrize("shape", [(1, 0, 3), (1, 2, 0)])
def test_an_empty_block_has_no_suffix(target, shape):
    with raises(kgen.InvariantError, "block_up", "B > 0", position=()):
        target(block_up, np.zeros(shape, np.float32))
