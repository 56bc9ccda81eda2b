"""An update of a `mut` argument costs what it touches, and a call that raises undoes it."""

import numpy as np
import pytest

import kgen
from generated import index_add
from tests.guarantees.failures.test_memory import GAP, view_like

SPECS = """
op push(log: mut f32[V], cursor: mut i64[1], x: f32[K]):
    for k in 0..K:
        log[cursor[0]] = x[k]
        cursor[0] += 1

op double_rows(table: mut i16[V, D], ids: unique i64[K] in 0..V, times: i64):
    for _ in 0..times:
        parallel k in 0..K, d in 0..D:
            table[ids[k], D - 1 - d] = table[ids[k], D - 1 - d] * 2

op bags(table: mut f16[V, D], starts: i64[B + 1] partitions 0..K, ids: i64[K], x: f16[B, D]):
    parallel b in 0..B:
        for k in starts[b]..starts[b + 1]:
            if ids[k] != -1:
                parallel d in 0..D:
                    table[ids[k], d] += x[b, d]

op transfer(table: mut f32[V, D], giver: i64[K] in 0..V, taker: i64[K] in 0..V):
    parallel k in 0..K, d in 0..D:
        table[giver[k], d] -= 1
        table[taker[k], d] += 1
    require table[0, 0] >= 0

op step(table: mut f16[V, D], ids: unique i64[K] in 0..V, x: f32[K, D]):
    parallel k in 0..K, d in 0..D:
        table[ids[k], d] -= 0.5 * x[k, d]
"""


@pytest.fixture(scope="module")
def ops(compiler):
    return kgen.compile(SPECS)


def scratch_of(op, *arguments):
    """The bytes of a call's large allocations, which the pool keeps."""
    kgen.empty_pool()
    op(*arguments)
    return kgen.empty_pool()


def test_a_few_writes_to_a_huge_array_take_no_scratch_of_its_size(ops):
    log, cursor = np.zeros(10**7, np.float32), np.array([5 * 10**6])
    assert scratch_of(ops.push, log, cursor, np.float32([1, 2, 3])) < 1 << 17
    assert log[5 * 10**6 - 1 :][:5].tolist() == [0, 1, 2, 3, 0]
    table = np.zeros((10**6, 16), np.float16)
    assert scratch_of(index_add, table, np.array([7, -1, 7]), np.ones((3, 16), np.float16)) == 0
    assert scratch_of(ops.step, table, np.array([7]), np.ones((1, 16), np.float32)) == 0
    assert table[[6, 7, -1], 0].tolist() == [0, 1.5, 1]


def test_a_sequence_of_writes_is_undone(target, ops):
    log, cursor = np.arange(1000, dtype=np.float32), np.array([700])
    with pytest.raises(kgen.BoundsError) as caught:
        target(ops.push, log, cursor, np.ones(400, np.float32))
    assert caught.value.position == (300,)
    assert (log.tolist(), cursor.tolist()) == (list(range(1000)), [700])


def test_updates_of_two_rows_in_one_iteration_are_undone(ops):
    table = np.zeros((1000, 64), np.float32)
    with pytest.raises(kgen.InvariantError):
        ops.transfer(table, np.array([0, 300]), np.array([600, 900]))
    assert not table.any()


@pytest.mark.parametrize("layout", [None, "stepped", "transposed", "reversed"])
@pytest.mark.parametrize(("rows", "width", "count"), [(5000, 3, 40), (900, 300, 900)])
def test_rows_that_are_written_many_times_are_undone(ops, three_threads, layout, rows, width, count):
    random = np.random.default_rng(0)
    before, ids = random.integers(1, 4, (rows, width)).astype(np.int16), random.permutation(rows)[:count]
    before[ids[-1], 0] = 100
    table, room = view_like(before, layout) if layout else (before.copy(),) * 2
    with pytest.raises(kgen.NumericError):
        ops.double_rows(table, ids, 9)
    assert np.array_equal(table, before)
    assert scratch_of(ops.double_rows, table, ids, 8) <= 1.5 * before.nbytes + (1 << 16)
    before[ids] *= 256
    assert np.array_equal(table, before)
    assert np.count_nonzero(room != GAP) == table.size


@pytest.mark.parametrize("rows", [20, 5000])
def test_halves_are_rounded_once(target, ops, rows):
    """Beside 2048, an f16 has no room for 1."""
    table, x = np.full((rows, 16), 2048, np.float16), np.ones((3, 16), np.float16)
    target(ops.bags, table, np.array([0, 3, 3, 8]), np.array([9, -1, 4, 9, 9, 0, 9, 4]), x)
    wanted = np.full(rows, 2048)
    wanted[[9, 4]] += (4, 2)
    assert np.array_equal(table, np.repeat(wanted[:, None], 16, 1))
    with pytest.raises(kgen.BoundsError) as caught:
        target(ops.bags, table, np.array([0, 2, 2, 4]), np.array([9, 9, 4, rows]), x)
    assert caught.value.position == (2, 3, 0)
    assert np.array_equal(table[:, 0], wanted)


def test_a_gpu_moves_only_the_rows_that_it_updates():
    ids, x = np.arange(64) % 48 * 21, np.ones((64, 64), np.float16)
    costs = []
    for rows in (2048, 16384):
        table = np.zeros((rows, 64), np.float16)
        with kgen.simulate(0, metered=True) as gpu:
            index_add(table, ids, x)
        assert np.array_equal(table[:, 0], np.bincount(ids, minlength=rows))
        costs.append((gpu.sectors, gpu.waits))
    assert costs[0] == costs[1]
    assert 32 * costs[0][0] < 30 * x.nbytes
