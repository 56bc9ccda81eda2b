"""The library's specs and their references were written apart, so each tests the other, and the interpreter."""

import functools
from pathlib import Path

import numpy as np
import pytest

from kgen.interpret import Fault, evaluate_exact
from kgen.prove import prove
from tests.support.interpreted import call, checked_ops
from tests.support.op_cases import CASES, Draw, assert_matches_reference

SPECS = Path(__file__).parents[2] / "specs"


@functools.cache
def ops_in(file, old="", new=""):
    text = (SPECS / f"{file}.kg").read_text(encoding="utf-8").replace(old, new)
    # Tiles of 4 x 4: one of 128 x 128 would take minutes.
    return checked_ops(text.replace("SIDE = 16", "SIDE = 2").replace("PER_THREAD = 8", "PER_THREAD = 2"), SPECS)


def check(name, arguments, **named):
    assert_matches_reference(name, functools.partial(call, ops_in(CASES[name].file)[name]), arguments, **named)


@pytest.mark.parametrize("name", [name for name in CASES if name != "matmul_exact_tiles"])
def test_op_matches_its_reference(name):
    case = CASES[name]
    for choices in ({}, *case.variants):
        for n in (0, 1, 37):
            check(name, case.arguments(Draw(), n), **choices)
    for dtype in case.dtypes:
        check(name, case.arguments(Draw(dtype, np.int32, seed=1), 11))


def test_matmuls_over_several_tiles():
    draw = Draw()
    check("matmul_exact_tiles", (draw.small(8, 4), draw.small(4, 12)))
    check("matmul", (draw.small(5, 9), draw.small(9, 6), 3))


@pytest.mark.parametrize(("size", "m", "n", "k"), [("M", 5, 4, 4), ("N", 4, 5, 4), ("K", 4, 4, 5)])
def test_exact_tiles_with_a_weaker_require_gets_the_missing_rule_as_a_host_test(size, m, n, k):
    weakened = prove(ops_in("matmul", f"{size} % TILE == 0", f"{size} >= 0")["matmul_exact_tiles"])
    tests = [verdict.test for verdict in weakened.findings.verdicts.values() if verdict.place == "host"]
    assert all(evaluate_exact(test, {"M": 4, "N": 8, "K": 4}) for test in tests)
    assert not all(evaluate_exact(test, {"M": m, "N": n, "K": k}) for test in tests)
    with pytest.raises(Fault, match="subscript"):
        call(weakened, Draw().small(m, k), Draw().small(k, n))


def test_the_map_that_tensorflows_gpu_kernel_let_through():
    with pytest.raises(Fault) as caught:
        call(ops_in("sparse_fill")["sparse_fill_empty_rows_grad"], [20, 21], [3, 4, 5])
    fault = caught.value
    assert (fault.check.subject, fault.check.span.line) == ("reverse_index_map", 2)
    assert (fault.position, fault.value, fault.bounds) == ((0,), 20, (0, 3))
