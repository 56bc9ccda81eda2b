"""Grids, tiles, barriers and shared memory."""

import numpy as np
import pytest

import kgen
from generated import gather
from tests.support.errors import raises

TWO_ARRAYS_IN_ONE = """
op both(a: f32[G, 32], b: f32[G, 32]) -> (out: f32[G, 32]):
    blocks g in 0..G:
        stage = shared(f32, 32)
        threads t in 0..32:
            stage[t] = a[g, t]
            stage[32 + t] = b[g, t]
        threads t in 0..32:
            out[g, t] = stage[t]
"""


def long_on(axis, rank):
    """CUDA allows 65,535 blocks along y and z, and 1,024 threads in a block."""
    return [70_000 if one == axis else 1 + (one == (axis + 1) % rank) for one in range(rank)]


@pytest.mark.parametrize("axis", range(3))
def test_a_long_axis_of_a_parallel_loop(target, axis):
    before, count, after = long_on(axis, 3)
    x, idx = np.arange(before * 3 * after, dtype=np.float32).reshape(before, 3, after), np.arange(count) % 3
    assert np.array_equal(target(gather, x, idx, 1), x[:, idx])


@pytest.mark.parametrize("axis", range(4))
def test_a_long_axis_of_blocks_or_threads(target, kernels, axis):
    x = np.arange(140_000).reshape(long_on(axis, 4))
    assert np.array_equal(target(kernels["copy_by_blocks"].compiled, x), x)


def test_a_tail_tile_that_tests_the_wrong_index(target, kernels):
    tail_tile = kernels["tail_tile"].compiled
    with raises(kgen.BoundsError, "tail_tile", "x[4 *", array="x", axis=0, position=(1, 2), value=6, bounds=(0, 6)):
        target(tail_tile, np.ones(6, np.float32))
    assert target(tail_tile, np.ones(8, np.float32)).tolist() == [1] * 8


@pytest.mark.parametrize("bad", [slice(32, None), slice(1, None, 2), slice(0, 32)], ids=["late", "odd", "early"])
def test_half_a_block_faults_before_a_barrier(target, kernels, bad):
    staged_gather, x = kernels["staged_gather"].compiled, np.arange(64, dtype=np.float32)
    good = np.tile(np.arange(64), (3, 1))
    idx = good.copy()
    idx[1, bad] = 64
    where = {"array": "x", "axis": 0, "position": (1, bad.start), "value": 64, "bounds": (0, 64)}
    with raises(kgen.BoundsError, "staged_gather", "x[idx[g, t]]", **where):
        target(staged_gather, x, idx)
    assert np.array_equal(target(staged_gather, x, good), good[:, ::-1])


def test_a_certain_shared_overrun_does_not_build(compiler):
    with pytest.raises(kgen.SpecError, match=r"stage\[32 \+ t\]"):
        kgen.compile(TWO_ARRAYS_IN_ONE)


def test_a_shared_overrun_never_reaches_the_next_array(target, kernels):
    staged_rows, where = kernels["staged_rows"].compiled, {"position": (0, 1, 0), "value": 32, "bounds": (0, 32)}
    with raises(kgen.BoundsError, "staged_rows", "stage[r * B + t]", array="stage", axis=0, **where):
        target(staged_rows, np.ones((2, 2, 32), np.float32))
    assert target(staged_rows, np.ones((2, 1, 32), np.float32)).tolist() == [[1] * 32] * 2
