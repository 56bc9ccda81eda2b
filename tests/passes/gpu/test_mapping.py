"""How iterations meet a GPU's threads: the results, the first fault, and what the simulator counts."""

from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import kgen
from kgen.runtime.simulator.device import Simulator

on_cuda = pytest.mark.parametrize("target", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)


@cache
def ops():
    return kgen.compile(Path(__file__).with_name("mapping.kg").read_text(encoding="utf-8"))


def whole_numbers(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def grids_of(op, *arguments):
    watching = mock.patch.object(Simulator, "launch", autospec=True, side_effect=Simulator.launch)
    with watching as launch, kgen.simulate(metered=True):
        op(*arguments)
    return [call.args[3] for call in launch.call_args_list]


@on_cuda
@pytest.mark.parametrize(("shape", "dtype"), [((3, 4, 37), "f4"), ((40, 4, 264), "f4"), ((64, 4, 128), "f2")])
def test_an_iterations_array_is_spread_over_its_lanes(target, shape, dtype):
    x = whole_numbers(*shape, dtype=dtype)
    rows = np.einsum("rkd,k->rd", x.astype(np.float32), np.float32([8, 4, 2, 1]))
    out, norms = target(ops().running_rows, x, 2)
    assert np.array_equal(out, rows) and np.array_equal(norms, np.abs(rows).sum(1))


def test_few_iterations_each_get_a_block():
    assert grids_of(ops().running_rows, whole_numbers(64, 4, 128, dtype="f2"), 2) == [(64, 32, 0)]


@on_cuda
@pytest.mark.parametrize("shape", [(300, 20), (2, 2100)], ids=["in shared memory", "too large for it"])
def test_an_array_that_any_lane_may_reach(target, shape):
    scores = np.random.default_rng(0).permuted(np.indices(shape)[1], axis=1).astype(np.float32)
    assert np.array_equal(target(ops().two_best, scores), np.argsort(-scores)[:, :2])


@on_cuda
@pytest.mark.parametrize("shape", [(3, 700), (20, 2048), (17, 2050)])
def test_a_long_row_gets_a_block(target, shape):
    x, at = whole_numbers(*shape), np.arange(shape[0])
    totals = x.sum(1, keepdims=True)
    wanted = x - totals
    picked, columns = target(ops().centred, x, at)
    assert np.array_equal(x, wanted) and np.array_equal(picked, wanted.diagonal()) and set(columns) == {totals.sum()}
    at[1:] = shape[1]
    with pytest.raises(kgen.BoundsError) as caught:
        target(ops().centred, x, at)
    assert caught.value.position == (1,) and np.array_equal(x, wanted)


@on_cuda
@pytest.mark.parametrize("sizes", [(5, 9, 3), (3, 70, 37), (2, 260, 128)])
def test_groups_of_lanes_walk_the_rows_of_a_team_loop(target, sizes):
    rows, keys, width = sizes
    q, keys = whole_numbers(rows, width), whole_numbers(keys, width)[::-1].copy()
    scores, best, total = target(ops().scores, q, keys)
    assert np.array_equal(scores, q @ keys.T) and np.array_equal(best, scores.argmax(1)) and total == scores.sum()


@on_cuda
@pytest.mark.parametrize("width", [128, 132], ids=["in packs", "out of line"])
def test_a_row_that_is_shifted_by_a_size(target, width):
    x, lengths = whole_numbers(256, width), whole_numbers(256, dtype=np.int64)
    left, right = np.hsplit(x, 2)
    assert np.array_equal(
        target(ops().turned_halves, x, lengths), np.c_[np.where(lengths[:, None] > 0, right, 7), -left]
    )


@on_cuda
def test_lanes_share_a_row_around_its_one_dependence(target):
    paths = whole_numbers(40, 40, dtype=np.int32)
    paths[7, 7] = -1
    wanted = paths.copy()
    for i, j in ((i, j) for i in range(40) if i != 7 for j in range(40)):
        wanted[i, j] = min(wanted[i, j], wanted[i, 7] + wanted[7, j])
    target(ops().relaxed, paths, 7)
    assert np.array_equal(paths, wanted)


def test_rows_are_read_in_whole_sectors():
    with kgen.simulate(metered=True) as gpu:
        ops().turned_halves(whole_numbers(256, 128), np.ones(256, np.int64))
        ops().relaxed(whole_numbers(128, 128, dtype=np.int32), 64)
    assert gpu.requested_sectors < 1.3 * gpu.least_requested_sectors


@on_cuda
def test_small_steps_run_in_one_launch(target):
    numbers = np.arange(2, 200)
    struck, primes, last = target(ops().sieve, numbers)
    assert (primes, last, numbers[~struck][-3:].tolist()) == (46, 197, [193, 197, 199])
    numbers[0] = 0
    with pytest.raises(kgen.NumericError) as caught:
        target(ops().sieve, numbers)
    assert caught.value.position == (0, 1)


def test_only_small_steps_share_a_launch():
    assert len(grids_of(ops().sieve, np.arange(2, 200))) <= 3
    assert len(grids_of(ops().halvings, np.zeros(1 << 13, np.float32))) > 10


@on_cuda
@pytest.mark.parametrize(("length", "added", "left"), [(100, 50 + 25 + 12 + 6 + 3, 3), (2, 0, 2)])
def test_the_host_learns_what_one_launch_did_to_its_variables(target, length, added, left):
    out, rest = target(ops().halvings, np.zeros(length, np.float32))
    assert set(out) == {added} and len(rest) == left


@on_cuda
@pytest.mark.parametrize("rows", [7, 20_000], ids=["many stores for each row", "few"])
def test_the_last_store_wins(target, rows):
    table, values = np.ones((rows, 8), np.float32), np.arange(512, dtype=np.float32).reshape(64, 8)
    idx, wanted = np.random.default_rng(0).integers(0, 7, 64) * (rows // 7), table.copy()
    for k in (k for k in range(64) if k % 5 != 1):
        wanted[idx[k]] = values[k]
    target(ops().overwrite, table, idx, values)
    assert np.array_equal(table, wanted)


def test_the_last_store_costs_what_it_touches():
    def sectors(rows):
        with kgen.simulate(metered=True) as gpu:
            ops().overwrite(np.ones((rows, 8), np.float32), np.arange(64) * 300, np.ones((64, 8), np.float32))
        return gpu.sectors

    assert sectors(20_000) == sectors(200_000)


@on_cuda
def test_an_author_sets_the_size_of_a_block(target):
    x = whole_numbers(5, 300)
    sums, twice, turned = target(ops().in_threes, x)
    assert np.array_equal(sums, x.sum(1)) and np.array_equal(twice, 2 * x)
    assert np.array_equal(turned, np.broadcast_to(np.arange(5)[:, None] + 199, (5, 200)))


def test_every_launch_has_the_authors_size():
    assert {grid[1] for grid in grids_of(ops().in_threes, whole_numbers(5, 300))} == {96}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("@threads(100)", "a block can't have this many threads"),
        ("@threads(2048)", "up to 1024"),
        ("@threads", "takes the number of threads"),
        ("@threads(64)\n@threads(64)", "already has"),
        ("@proved(1)", "takes no arguments"),
        ("@thread(64)", "did you mean `threads`"),
    ],
)
def test_a_bad_decorator_is_refused(line, message):
    with pytest.raises(kgen.SpecError, match=message):
        kgen.compile(f"{line}\nop f(x: f32[N]) -> (out: f32[N]):\n    out = x\n")
