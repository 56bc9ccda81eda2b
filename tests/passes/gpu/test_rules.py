"""Each rule changes the code as the golden file shows, and keeps the results and the first error.

The calls are large, since only those take the rules' paths.
"""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.driver.in_memory import load, prove_text
from kgen.emit.files import render_op
from kgen.ir.plan import Plan
from kgen.passes.gpu import narrow
from kgen.passes.gpu.fuse_order_test import fuse_order_tests
from kgen.runtime.binding.binder import SHORT_OFFSETS
from kgen.runtime.binding.widths import LARGE_CALL
from kgen.runtime.cuda import launch_shapes
from kgen.runtime.op import op_of

HERE = Path(__file__).parent
SIGNS = {
    "packs": r"kg::load_pack<width>\(x\(i64\(task\.clamp\(",
    "packs_in_order": r"kg::pack_width<i32>\(/\*is_allowed=\*/true,",
    "packs_refused": r"kg::pack_width<.*>\(/\*is_allowed=\*/false,",
    "block_copies": r"kg::block_copy\(kg::Min\(\)",
    "pieces": r"kg::in_flight(?s:.*)pieces\.finish\(team, kg::ArgMax\(\)",
    "pieces_that_store": r"pieces\.share\(",
    "counting": r"kg::count_where\((?s:.*)kg::is_counted\(",
    "launches": r"limit > (?s:.*)kg::tally(?s:.*)task\.some_have_failed",
    "interior": r"left\(t\) = x\(\w+\);",
}
COUNT = LARGE_CALL + 3
on_cuda = pytest.mark.parametrize("target", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)


@cache
def proved():
    return {op.name: op for op in prove_text((HERE / "rules.kg").read_text())}


@cache
def rule(name):
    return load(proved()[name])


@cache
def kernels(name):
    text = render_op(proved()[name])[f"{name}.cu"]
    return "\n".join(re.findall(rf'^extern "C" [^\n]* {name}_(?!check_).*?^}}\n', text, re.M | re.S))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def whole_numbers(random, shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return random.integers(-3, 4, shape).astype(dtype)


def lopsided(random, total=COUNT):
    """Row starts: many short rows, some empty, a few long and one huge."""
    lengths = np.concatenate([random.integers(0, 5, 1000), [70, 300, 2049, 5000]])
    lengths = random.permutation(np.append(lengths, total - lengths.sum()))
    return np.concatenate([[0], lengths.cumsum()]).astype(np.int32)


def by_row(starts):
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def added(values, idx, size):
    sums = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(sums, idx, values)
    return sums


def position_of(error, call, *arguments):
    with pytest.raises(error) as caught:
        call(*arguments)
    return caught.value.position


@pytest.mark.parametrize("name", SIGNS)
def test_the_rule_applies(name):
    assert re.search(SIGNS[name], kernels(name))


def test_golden_kernels(golden):
    golden(HERE / "rules.golden.cu", "\n".join(map(kernels, proved())))


@on_cuda
@pytest.mark.parametrize("width", [260, 262, 263])
@pytest.mark.parametrize("shift", [0, 1])
def test_rows_of_any_width_and_alignment(target, random, width, shift):
    x = whole_numbers(random, 50 * width + shift)[shift:].reshape(50, width)
    idx = random.integers(0, 50, 131, np.int32)
    np.testing.assert_equal(target(rule("packs"), x, idx), 2 * x[idx])


@on_cuda
@pytest.mark.parametrize("dtype", [bool, np.float16])
def test_packs_along_a_list_with_a_tail(target, random, dtype):
    x = random.integers(0, 200, 100, np.uint8).view(bool) if dtype is bool else whole_numbers(random, 100, dtype)
    idx = random.integers(0, 100, COUNT, np.int32)
    assert target(ops.gather, x, idx).tobytes() == (x.view(np.uint8) != 0 if dtype is bool else x)[idx].tobytes()


@on_cuda
def test_a_clamped_index_still_raises(target, random):
    idx = random.integers(0, 50, 131, np.int32)
    idx[[130, 17]] = -1, 2**31 - 1
    assert position_of(kgen.BoundsError, target, rule("packs"), np.zeros((50, 260), np.float32), idx) == (17,)
    assert position_of(kgen.BoundsError, target, rule("packs"), np.zeros((0, 260), np.float32), idx * 0) == (0,)


@on_cuda
def test_packs_keep_the_order_of_faults(target):
    x, y = np.ones((2, COUNT), np.int32)
    x[[COUNT - 1, 4003, 4002]] = y[4001] = 0
    assert position_of(kgen.NumericError, target, rule("packs_in_order"), x) == (4002,)
    assert position_of(kgen.NumericError, target, rule("packs_refused"), x, y) == (4001,)


@on_cuda
@pytest.mark.parametrize("size", [1, 100, 9000])
def test_block_copies_carry_between_halves(target, random, size):
    values, idx = random.integers(0, 2**64, COUNT, np.uint64), random.integers(0, size, COUNT, np.int32)
    lows = np.zeros(size, np.int64)
    np.minimum.at(lows, idx, (values >> 1).astype(np.int64) - 2**62)
    np.testing.assert_equal(target(rule("block_copies"), values, idx, size), (added(values, idx, size), lows))


def draw_ids(random, pattern, count):
    size = 64 if pattern == "few" else 20_000
    idx = random.integers(0, size, count, np.int32)
    if pattern == "hot":
        idx[random.random(count) < 0.9] = 7
    return np.sort(idx // 200) if pattern == "sorted" else idx, size


@on_cuda
@pytest.mark.parametrize("row", [(), (8,)])
@pytest.mark.parametrize("pattern", ["few", "hot", "sorted", "spread"])
def test_merged_sums_keep_denormals(target, random, pattern, row):
    idx, size = draw_ids(random, pattern, COUNT // 4 if row else COUNT)
    values = whole_numbers(random, (len(idx), *row))
    values[idx % 2 == 1] *= np.float32(2.0**-149)
    np.testing.assert_equal(target(ops.scatter_add, values, idx, size), added(values, idx, size))


@pytest.mark.parametrize(
    ("pattern", "row", "most"), [("few", (), 0.02), ("hot", (), 0.16), ("sorted", (), 0.06), ("spread", (8,), 0.25)]
)
def test_atomics_for_each_element(random, pattern, row, most):
    idx, size = draw_ids(random, pattern, COUNT // 4 if row else COUNT)
    values = np.ones((len(idx), *row), np.float32)
    with kgen.simulate(0) as simulator:
        ops.scatter_add(values, idx, size)
    assert 0 < simulator.atomics <= most * values.size


@on_cuda
@pytest.mark.parametrize("has_room", [True, False])
def test_long_rows_in_pieces(target, random, has_room, monkeypatch):
    if not has_room:
        plenty = launch_shapes.pieces
        monkeypatch.setattr(launch_shapes, "pieces", lambda *sizes: plenty(*sizes)._replace(capacity=5))
    monkeypatch.setattr(op_of(rule("pieces")).cuda, "dispatch_cache", {})
    starts = lopsided(random, COUNT)
    idx, x = random.integers(0, 5000, starts[-1], np.int32), random.random(5000, np.float32)
    rows = [x[idx[start:stop]] for start, stop in pairwise(starts)]
    best = [start + row.argmax() if row.size else -1 for start, row in zip(starts, rows, strict=False)]
    np.testing.assert_equal(target(rule("pieces"), starts, idx, x), best)


@on_cuda
def test_pieces_keep_the_order_of_faults(target, random):
    starts, x = lopsided(random), np.zeros(9, np.float32)
    huge = int(np.diff(starts).argmax())
    first = int(starts[huge]) + 9000
    for later in (first + 1, first + 9000, COUNT - 1):
        idx = np.zeros(COUNT, np.int32)
        idx[[later, first]] = 9
        assert position_of(kgen.BoundsError, target, rule("pieces"), starts, idx, x) == (huge, first)


@on_cuda
def test_pieces_that_store(target, random):
    starts = np.concatenate([np.zeros(LARGE_CALL, np.int32), lopsided(random)])
    sums = added(np.arange(COUNT), by_row(starts), len(starts) - 1)
    np.testing.assert_equal(target(rule("pieces_that_store"), starts, COUNT), (by_row(starts), sums))


@on_cuda
def test_packs_in_pieces(target, random):
    starts = lopsided(random, 12_000)
    table, ids = whole_numbers(random, (300, 16)), random.integers(0, 300, starts[-1], np.int32)
    expected = added(table[ids], by_row(starts), len(starts) - 1)
    np.testing.assert_equal(target(ops.embedding_bag, table, ids, starts), expected)
    values, rows = table[ids], by_row(starts).astype(np.int32)
    np.testing.assert_equal(target(ops.segment_reduce, values, rows, len(starts) - 1), expected)


@on_cuda
@pytest.mark.parametrize("count", [0, 1, 31, 32, 1025, 8191, 8192, 3 * 8192 + 1])
def test_totals_as_bits(target, random, count):
    x = whole_numbers(random, count)
    np.testing.assert_equal(target(rule("counting"), x), (np.append(0, (x > 0).cumsum()), x[x > 0]))


@on_cuda
def test_more_tiles_than_a_block_has_threads(target):
    mask = np.zeros(257 * 8192 + 5, bool)
    mask[::5003] = True
    np.testing.assert_equal(target(ops.mask_positions, mask), np.flatnonzero(mask))


@on_cuda
@pytest.mark.parametrize("count", [39, 160, 161, 162])
def test_interior_tiles(target, random, count):
    x, y = whole_numbers(random, (2, count))
    slots = -(-count // 40) * 40
    sums = np.pad(x, (1, slots))[:slots] + np.pad(y, (0, slots))[1 : slots + 1]
    np.testing.assert_equal(target(rule("interior"), x, y), sums.reshape(-1, 40)[:, ::-1])


def test_only_the_needed_barriers_and_no_zeros():
    text = kernels("interior")
    assert text.count("team.sync()") == 3, "after each way to load the tiles, and after reading them"
    assert "team.fill" not in text


@on_cuda
@pytest.mark.parametrize("width", [1, 6, 1290])
def test_deterministic_columns_add_in_order(target, random, width):
    values, idx = random.standard_normal((20, width), np.float32), random.integers(0, 3, 20, np.int32)
    with kgen.deterministic():
        np.testing.assert_equal(target(ops.scatter_add, values, idx, 3), added(values, idx, 3))


def test_steps_around_a_reduction_cost_no_launch():
    with kgen.simulate(0) as simulator:
        assert rule("launches")(np.array([50, 25, 25]), 1.0) == 100
    assert simulator.launches == 1


@on_cuda
@pytest.mark.parametrize(
    ("x", "limit", "blamed"),
    [([0], -1.0, "require"), ([], -1.0, "require"), ([200] * 600 + [0], 1.0, "total ="), ([], 1.0, "share =")],
)
def test_steps_around_a_reduction_fail_in_order(target, x, limit, blamed):
    with pytest.raises(kgen.KernelError, match=blamed):
        target(rule("launches"), np.array(x, np.int64), limit)


@on_cuda
@pytest.mark.parametrize("width", [0, 260])
def test_a_row_after_other_statements(target, random, width):
    x, idx = whole_numbers(random, (50, width)), random.integers(1, 20, 131, np.int32)
    expected = np.where((100 // idx < 50)[:, None], x[100 // idx % 50], 0)
    np.testing.assert_equal(target(rule("guarded_row"), x, idx), expected)
    idx[[100, 40]] = 0
    assert position_of(kgen.NumericError, target, rule("guarded_row"), x, idx) == (40,)


@on_cuda
def test_adding_zeros_keeps_signs_and_denormals(target):
    x = np.array([-0.0, -0.0, 0.0, 1e-45, 2.0], np.float32)
    terms = np.array([0.0, -0.0, -0.0, 0.0, 0.0], np.float32)
    expected = (x + terms).tobytes()
    target(ops.index_add, x, np.arange(5), terms)
    assert x.tobytes() == expected


@pytest.mark.parametrize(("rows", "picked", "is_short"), [(9, 9, True), (17, 9, False), (9, 17, False)])
def test_offsets_are_short_only_if_every_array_is(rows, picked, is_short, monkeypatch):
    """The result's size isn't known until the host program runs."""
    monkeypatch.setattr(launch_shapes, "SHORT_SPAN", 50)
    monkeypatch.setattr(op_of(rule("packs")).cuda, "modules", modules := {})
    with kgen.simulate():
        out = rule("packs")(np.ones((rows, 3), np.float32), np.zeros(picked, np.int32))
    assert (out == 2).all()
    assert [bool(instance.settings[0] & SHORT_OFFSETS) for _, instance in modules] == [is_short]


@on_cuda
@pytest.mark.parametrize(
    ("ids", "error", "position"),
    [
        ([0, 2, 1, 2, 1], kgen.InvariantError, 2),
        ([0, 2, 1, 2**31 - 1, 2], kgen.BoundsError, 3),
        ([-1, 0, 0, 1, 2], kgen.BoundsError, 0),
        ([3], kgen.BoundsError, 0),
    ],
)
def test_order_tested_in_the_loop_raises_the_first_fault(target, ids, error, position):
    values = np.ones((len(ids), 3), np.float32)
    assert position_of(error, target, ops.segment_reduce, values, np.array(ids, np.int32), 3) == (position,)


@pytest.mark.parametrize(
    ("loop", "rides"),
    [
        ("1..N:\n        out[k] = ids[k] - ids[k - 1]", True),
        ("0..N:\n        out[k] = ids[k]", True),
        ("2..N:\n        out[k] = ids[k]", True),
        ("0..N - 1:\n        j = 1 + k\n        out[k] = ids[j] - ids[k]", True),
        ("0..N:\n        out[k] = ids[min(k + 1, N - 1)] - ids[max(k - 1, 0)]", True),
        ("2..N:\n        out[k] = ids[k - 2]", False),
        ("1..N + 1:\n        out[k - 1] = ids[k - 1]", False),
        ("0..N:\n        out[k] = ids[k] - ids[0]", False),
        ("0..N:\n        seen[k] = ids[k]", False),
        ("0..N:\n        out[k] = out[k] // 2 + ids[k]", False),
    ],
)
def test_order_is_tested_only_in_a_loop_that_is_safe_without_it(loop, rides):
    (op,) = prove_text(f"op f(ids: sorted i32[N], seen: mut i64[N]) -> (out: i64[N]):\n    parallel k in {loop}\n")
    assert bool(fuse_order_tests(Plan(op)).carried) == rides


@on_cuda
def test_tests_in_one_launch_keep_their_order(target):
    cache, rows, slots = np.zeros((700, 3), np.float32), np.ones((600, 3), np.float32), np.arange(600, dtype=np.int32)
    slots[[1, 599]] = 0, 700
    assert position_of(kgen.BoundsError, target, ops.kv_cache_write, cache, rows, slots) == (599,)
    slots[599] = 5
    assert position_of(kgen.InvariantError, target, ops.kv_cache_write, cache, rows, slots) == (1,)
    assert not cache.any()


@on_cuda
def test_positions_keep_their_high_halves_in_long_calls(target, monkeypatch):
    monkeypatch.setattr(narrow, "LOW_BITS", 3)
    assert "kg::Buffer<u32, 2> ends_planes" in render_op(proved()["narrowing"])["narrowing.cu"]
    op = load(proved()["narrowing"])
    for length in (7, 8, 300):
        np.testing.assert_equal(target(op, length), [length, *range(length - 1, -1, -1)])


@on_cuda
def test_narrowed_values_of_any_form(target, monkeypatch):
    monkeypatch.setattr(narrow, "LOW_BITS", 3)
    (op,) = prove_text((HERE.parent / "cases/narrow_scratch.kg").read_text())
    assert set(re.findall(r"(\w+)_planes;", render_op(op)["invert.cu"])) == {"places", "odd"}
    function = load(op)
    for length in (7, 8, 300):
        order = np.random.default_rng(0).permutation(length)
        places = order.argsort()
        np.testing.assert_equal(target(function, order), 2 * places + places % 2)


@on_cuda
def test_order_tested_with_the_next_element(target):
    (op,) = prove_text((HERE.parent / "cases/fuse_order_tests.kg").read_text())
    assert fuse_order_tests(Plan(op)).carried
    function, ids = load(op), np.array([1, 3, 3, 7], np.int32)
    np.testing.assert_equal(target(function, ids), [2, 0, 4, 0])
    for position in (1, 2, 3):
        assert position_of(kgen.InvariantError, target, function, np.where(np.arange(4) == position, 0, ids)) == (
            position,
        )


@on_cuda
def test_a_teams_next_iteration_counts_its_parts_afresh(target):
    ops = kgen.compile(
        "op overwritten(idx: i32[M] in 0..D, D: size) -> (out: i64[D]):\n"
        "    parallel p in 0..M:\n"
        "        out[idx[p]] last= -1\n"
        "        parallel d in 0..D:\n"
        "            out[d] last= p + 10 * d\n"
    )
    assert target(ops.overwritten, np.zeros(3000, np.int32), 3).tolist() == [2999, 3009, 3019]
