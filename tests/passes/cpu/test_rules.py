"""Each rule changes the code as the golden file shows, and keeps the interpreter's results on any instruction set."""

import platform
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from kgen.driver.in_memory import load, prove_text
from kgen.emit.files import render_op
from kgen.testing.outcomes.oracle import interpreted

HERE = Path(__file__).parent
SIGNS = {
    "fused_range": r"kg::prefetch\(x,(?s:.*)kg::outside\(idx_value, N\)",
    "screening": r"kg::update\(kg::Or\(\), suspects",
    "screened_rows": r"k_inner_first = kg::max\(.*, i64\(1\)\)(?s:.*)simd::fails_in_lanes",
    "ragged": r"simd::Partial<kg::Max",
    "compaction": r"kg::compress\(kept, half(?s:.*)kg::expand\(spread, x",
    "padding": r"if \(.*index_3 < N\) \{\s+const i64 d_lanes = ",
    "short_ring": r"t_ring0_place \+ t - 8",
    "edges": r"out\(i\) = x\(i \+ 1\) - x\(i - 1\);",
    "forwarding": r"out\(g, t\) = x\(g, 7 - t\)",
    "packing": r"simd::store_own\((?s:.*)x_row(?s:.*)simd::challenge",
    "lanes": r"kg::prefetch\(x, /\*is_row=\*/true(?s:.*)simd::update\(\s*simd::every",
    "halves": r"kg::prefetch\(x, /\*is_row=\*/true(?s:.*)simd::cast<f32>\(",
    "chasing": r"kg::address_if(?s:.*)kg::fetch(?s:.*)kg::choose",
    "owners": r"owned_first <= row",
    "copies": r"kg::own_copy\(task, kg::Min\(\)",
    "marks": r"kg::own_copy\(task, kg::Or\(\)",
    "running": r"before_running = before_running \+",
    "sparse_walk": r"kg::as_bits",
    "wrapping": r"kg::until_wrap",
    "interchange": r"for \(i64 m = 0(?s:.*)for \(i64 k = (?s:.*)sums\(m, 7\), sum_8\)",
    "staggered": r"kg::staggered",
}
SMALL_IS_LARGE = "-DKG_TASK_WORK=2 -DKG_ALWAYS_PREFETCH=1"


@cache
def ops():
    return {op.name: op for op in prove_text((HERE / "rules.kg").read_text())}


def kernels(name):
    return "\n".join(re.findall(rf"^static void {name}_.*?^}}\n", render_op(ops()[name])[f"{name}.cpp"], re.M | re.S))


@pytest.mark.parametrize("name", SIGNS)
def test_the_rule_applies(name):
    assert re.search(SIGNS[name], kernels(name))


def test_golden_kernels(golden):
    golden(HERE / "rules.golden.cpp", "\n".join(map(kernels, ops())))


def assert_agrees(name):
    """On whole numbers, whose sums are exact in any order."""
    op = ops()[name]
    function = load(op)
    random = np.random.default_rng(0)
    for count, width in ((1, 8), (67, 9), (150, 139)):
        shapes = {"N": count, "K": count, "D": width, "3": 3, "8": 8}
        arguments = []
        for argument in function.kgen_op.signature.arguments:
            if not hasattr(argument, "axes"):
                arguments.append(count if argument.name == "N" else -17)
                continue
            dtype = {"f32": np.float32, "f16": np.float16, "i32": np.int32}[argument.element]
            low, high = (0, count) if dtype is np.int32 else (-8, 8)
            arguments.append(random.integers(low, high, [shapes[axis] for axis in argument.axes]).astype(dtype))
        np.testing.assert_equal(function(*arguments), interpreted(op, function)(*arguments))


@pytest.mark.parametrize("name", SIGNS)
def test_results_on_many_threads(name, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", SMALL_IS_LARGE)
    assert_agrees(name)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="switches x86 instructions off")
@pytest.mark.parametrize("without", ["-mno-avx512f", "-march=x86-64"])
@pytest.mark.parametrize("name", ["compaction", "halves", "ragged"])
def test_results_with_fewer_instructions(name, without, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", f"{SMALL_IS_LARGE} {without}")
    assert_agrees(name)
