from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import kgen
from benchmarks.cases import BENCHMARKS, select
from benchmarks.cases.exchange import View, fetch, store
from benchmarks.cases.model import KERNELS, Case, on_copies
from benchmarks.harness.compare import difference
from benchmarks.runtimes.compiled import unchecked
from tests.support.op_cases import CASES


def test_every_library_op_is_timed():
    behind_indexing = {
        op for op in kgen.ops.__all__ if op.startswith("index_") or op in ("mask_positions", "mask_store")
    }
    behind_torch = {op for op, case in CASES.items() if case.file == "gradients"}
    assert set(kgen.ops.__all__) - behind_indexing - behind_torch <= set(BENCHMARKS)


def test_every_variant_is_drawn_as_its_name_says():
    assert all(case.workload().arguments for case in select([], [], ["tiny"]))
    with pytest.raises(ValueError, match="skewd means nothing"):
        Case(BENCHMARKS["gather"], "f32-skewd", "tiny").workload()


def test_every_users_kernel_has_a_spec_and_one_case_for_each_variant():
    specs = {(path.parent.name, path.stem) for path in Path(__file__).parents[2].glob("benchmarks/specs/*/*.kg")}
    assert specs == {(entry.group, op) for op, entry in BENCHMARKS.items() if entry.group in KERNELS}
    chosen = select(["lu", "paged_decode"], [], ["tiny", "medium", "large"])
    assert list(map(str, chosen)) == ["lu large", "paged_decode f32 large", "paged_decode bf16 large"]


def test_an_op_on_copies_leaves_its_arguments_alone():
    def double(x):
        x *= 2
        return x.sum()

    x = np.ones(2)
    doubled, total = on_copies(1)(double, x)
    assert (x.tolist(), doubled.tolist(), total) == ([1, 1], [2, 2], 4)


def test_bf16_reaches_the_worker_as_bf16(tmp_path):
    (fetched,) = fetch(store([np.array([1.5], ml_dtypes.bfloat16)], tmp_path, "argument"), lambda array: array)
    assert fetched.dtype == ml_dtypes.bfloat16 and fetched.tolist() == [1.5]


def test_variants_are_chosen_by_position_or_by_words():
    chosen = select(["gather"], ["1", "i32-skewed"], ["tiny"])
    assert [case.variant for case in chosen] == ["f32-i64-uniform", "f64-i32-skewed"]


def test_a_view_is_still_strided_in_the_worker(tmp_path):
    base = np.arange(12.0).reshape(6, 2)
    view, [listed], size = fetch(store([View(base, step=2), [base], 7], tmp_path, "argument"), lambda array: array)
    assert view.tolist() == base[::2].tolist() and view.strides == (32, 8)
    assert listed.tolist() == base.tolist() and size == 7


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (np.float32([1, 2.000001]), None),
        (np.float32([1, 2.01]), "at [1]"),
        (np.float32([np.nan, 2]), "is nan at [0]"),
        (np.float64([1, 2]), "is float64"),
        (np.float32([[1, 2]]), "has shape (1, 2)"),
    ],
)
def test_floats_may_differ_only_by_rounding(found, message):
    told = difference([found], [np.float32([1, 2])])
    assert told is None if message is None else message in told


@pytest.mark.parametrize(
    ("dtype", "found", "agrees"),
    [
        (np.float32, [0.009, 100, np.inf], True),
        (np.float32, [0.011, 100, np.inf], False),
        (np.float32, [0, 100, 1e30], False),
        (ml_dtypes.bfloat16, [1.5, 100, np.inf], True),
        (ml_dtypes.bfloat16, [2.5, 100, np.inf], False),
    ],
)
def test_a_tolerance_is_a_fraction_of_the_largest_finite_result(dtype, found, agrees):
    assert (difference([np.array(found, dtype)], [np.array([0, 100, np.inf], dtype)], 1e-4) is None) == agrees


def test_integers_may_differ_only_in_width():
    assert difference([np.int32([10**6])], [np.int64([10**6])]) is None
    assert "is 1000001" in difference([np.int32([10**6 + 1])], [np.int64([10**6])])


def test_the_unchecked_op_has_no_checks():
    front = np.arange(8.0)[:4]  # so that position 6 is in memory that exists
    with pytest.raises(kgen.BoundsError):
        kgen.ops.gather(front, np.array([6]))
    assert unchecked("gather")(front, np.array([6])).tolist() == [6]
