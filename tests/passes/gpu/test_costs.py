"""What a call costs a GPU, as the simulator counts it. docs/gpu-schedules.md states the figures and the method."""

import numpy as np
import pytest

import kgen
from kgen import ops
from tests.support.op_cases import CASES, Draw

SECTOR = 32
ROWS, WIDTH, RUN = 2048, 64, 16

# Launches and waits, for the small case of each op in tests/support/op_cases.py.
COSTS = {
    "gather": (1, 1),
    "scatter_add": (1, 1),
    "bincount": (1, 1),
    "mask_select": (2, 1),
    "kv_cache_write": (2, 1),
    "searchsorted": (2, 1),
    "segment_reduce": (3, 1),
    "embedding_bag": (2, 1),
    "csr_spmv": (2, 1),
    "csr_spmm": (2, 1),
    "sparse_fill_empty_rows_grad": (2, 1),
    "block_rotate": (1, 0),
    "matmul": (1, 0),
}
IN_PIECES = {"segment_reduce", "embedding_bag"}


@pytest.mark.parametrize("name", COSTS)
def test_launches_and_waits(name):
    with kgen.simulate(0) as simulator:
        getattr(ops, name)(*CASES[name].arguments(Draw(), 37))
    assert (simulator.launches, simulator.waits) == COSTS[name]


def calls_and_least_bytes():
    """Each list is read once and each result written once. A row is read for each time that it is named.

    An accumulation also reads and writes its target each time, since nothing says which updates share one.
    """
    random = np.random.default_rng(0)
    rows = np.ones((ROWS, WIDTH), np.float32)
    idx, mask = random.integers(0, ROWS, ROWS, np.int32), random.random(ROWS) < 0.5
    slots = random.permutation(ROWS).astype(np.int32)
    groups = ROWS // RUN
    ids = np.sort(idx // RUN)
    starts = np.searchsorted(ids, np.arange(groups + 1)).astype(np.int32)
    reduced = rows[:groups].nbytes
    flat, flat_mask = rows.ravel(), random.random(rows.size) < 0.5
    flat_ids = np.sort(random.integers(0, flat.size // RUN, flat.size, np.int32))
    return {
        "row gather": ((ops.gather, rows, idx), idx.nbytes + 2 * rows.nbytes),
        "row scatter": ((ops.kv_cache_write, rows.copy(), rows, slots), slots.nbytes + 2 * rows.nbytes),
        "row scatter_add": ((ops.scatter_add, rows, idx, ROWS), idx.nbytes + 4 * rows.nbytes),
        "embedding_bag": ((ops.embedding_bag, rows, idx, starts), idx.nbytes + starts.nbytes + rows.nbytes + reduced),
        "segment_reduce": ((ops.segment_reduce, rows, ids, groups), ids.nbytes + rows.nbytes + reduced),
        "segment_reduce of scalars": (
            (ops.segment_reduce, flat, flat_ids, flat.size // RUN),
            flat_ids.nbytes + flat.nbytes + flat.nbytes // RUN,
        ),
        "mask_select of rows": ((ops.mask_select, rows, mask), mask.nbytes + 2 * rows[mask].nbytes),
        "mask_select": ((ops.mask_select, flat, flat_mask), flat_mask.nbytes + flat.nbytes + flat[flat_mask].nbytes),
    }


@pytest.mark.parametrize("name", calls_and_least_bytes())
def test_traffic_is_near_the_least(name):
    (op, *arguments), least = calls_and_least_bytes()[name]
    with kgen.simulate(0, metered=True) as simulator:
        op(*arguments)
    ratio = simulator.sectors * SECTOR / least
    print(f"{name}: {ratio:.2f} of the least")
    launches, waits = COSTS[op.__name__]
    assert (simulator.launches, simulator.waits) == (launches + (op.__name__ in IN_PIECES), waits)
    # A block that names a row twice pays once.
    assert 0.95 < ratio <= 1.25


@pytest.mark.parametrize("width", [(), (16,)])
def test_one_huge_row_is_shared_by_many_blocks(width):
    entries, random = 1 << 16, np.random.default_rng(0)
    starts = np.concatenate([np.arange(1000), [entries]]).astype(np.int32)
    columns, x = random.integers(0, 1 << 15, entries, np.int32), np.ones((1 << 15, *width), np.float32)
    with kgen.simulate(0, metered=True) as simulator:
        y = (ops.csr_spmm if width else ops.csr_spmv)(starts, columns, np.ones(entries, np.float32), x)
    assert (np.diff(starts) == y.T).all()
    assert (simulator.launches, simulator.waits) == (3, 1)
    print(f"the busiest block moves {simulator.most_sectors_of_a_block / simulator.sectors:.0%}")
    assert simulator.most_sectors_of_a_block < 0.3 * simulator.sectors
