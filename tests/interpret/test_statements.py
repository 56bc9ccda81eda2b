import textwrap

import numpy as np
import pytest

from kgen import ir
from kgen.interpret import Fault, OutOfSteps, evaluate_exact
from tests.support.interpreted import call, checked_ops


def run(signature, body, *arguments, **named):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return call(checked_ops(f"op f{signature}:\n{body}\n")["f"], *arguments, **named)


def fault_of(*arguments):
    with pytest.raises(Fault) as caught:
        run(*arguments)
    fault = caught.value
    return fault.check.kind, fault.check.subject, fault.position, fault.value, fault.bounds


def test_sequential_control_flow():
    body = """
        for k in 1..N step 2:
            if k == 3:
                continue
            if k > 6:
                break
            left = k
            while true:
                out[k] += left
                left -= 1
                if left == 0:
                    break
    """
    assert run("(N: size) -> (out: i64[N])", body, 9).tolist() == [0, 1, 0, 0, 0, 15, 0, 0, 0]


def test_a_subscript_is_checked_against_its_own_axis():
    body = "parallel r in 0..2, k in 0..K:\n    out[r, k] = x[r, idx[k]]"
    signature = "(x: f64[2, 2], idx: i64[K]) -> (out: f64[2, K])"
    assert fault_of(signature, body, np.eye(2), [1, 2]) == ("subscript", "x", (0, 1), 2, (0, 2))


@pytest.mark.parametrize(("operator", "first"), [("=", "x"), ("+=", "out")])
def test_a_store_evaluates_its_value_first_and_an_accumulation_its_target(operator, first):
    assert fault_of("(x: i64[N], k: i64) -> (out: i64[N])", f"out[k] {operator} x[k]", [0], 1)[1] == first


def test_only_the_arm_taken_is_evaluated():
    body = """
        parallel i in 0..N:
            out[i] = (0 if i == 0 else x[i - 1]) + (x[i + 1] ?? 100) + i64(i > 0 and x[i - 1] == 1)
    """
    assert run("(x: i64[N]) -> (out: i64[N])", body, [1, 2]).tolist() == [2, 102]


@pytest.mark.parametrize(
    ("parameter", "argument", "expected"),
    [
        ("i64[N] in 0..3", [0, 3, -1], ("range", "x", (1,), 3, (0, 3))),
        ("i64[N, M] in 0..", [[0, 9], [-1, 0]], ("range", "x", (1, 0), -1, (0, None))),
        ("i64 in -2..2", 2, ("range", "x", (), 2, (-2, 2))),
        ("sorted f64[N]", [1.0, np.nan, np.nan, 2.0], ("sorted", "x", (3,), 2, None)),
        ("sorted i64[N] in 0..3", [1, 0, 5], ("range", "x", (2,), 5, (0, 3))),
        ("unique i64[N] in 0..9 or -1", [-1, 4, 2, -1, 2, 4], ("unique", "x", (4,), 2, None)),
        ("i64[N + 1] partitions 0..4", [1, 4], ("partitions", "x", (0,), 1, None)),
        ("i64[N + 1] partitions 0..4", [0, 3, 1, 4], ("partitions", "x", (2,), 1, None)),
        ("i64[N + 1] partitions 0..4", [0, 2, 3], ("partitions", "x", (2,), 3, None)),
    ],
)
def test_invariants_fail_at_their_lowest_position(parameter, argument, expected):
    assert fault_of(f"(x: {parameter}) -> (out: i64)", "out = 1", argument) == expected


def test_require_all_reports_its_own_variable():
    kind, _, position, _, _ = fault_of("(x: i64[N])", "require all(x[i] > 0 for i in 0..N)", [1, 0, 0])
    assert (kind, position) == ("require", (1,))


def test_mut_arguments_change_only_on_success():
    signature, body = "(x: mut i64[N], idx: i64[K])", "for k in 0..K:\n    x[idx[k]] = 7"
    x = np.zeros(2, np.int64)
    assert fault_of(signature, body, x, [0, 2])[0] == "subscript"
    assert x.tolist() == [0, 0]
    run(signature, body, x, [1])
    assert x.tolist() == [0, 7]


@pytest.mark.parametrize("loop", ["parallel", "for"])
def test_f16_is_held_in_f32_while_a_loop_accumulates(loop):
    body = f"out[0] = 2048\n{loop} i in 0..4:\n    out[0] += 1"
    assert run("() -> (out: f16[1])", body).tolist() == [2052]


def test_f16_rounds_where_a_sequential_loop_reads_it():
    body = "out[0] = 2048\nfor k in 0..4:\n    parallel i in 0..1:\n        out[0] += 1\n    out[1] = out[0]"
    assert run("() -> (out: f16[2])", body).tolist() == [2048, 2048]


def test_a_total_that_does_not_fit_raises():
    signature, x = "(x: i8[N]) -> (out: i8[1])", np.array([100, 100], np.int8)
    assert fault_of(signature, "parallel i in 0..N:\n    out[0] += x[i]", x) == ("total", None, (), None, (-128, 128))
    assert fault_of(signature, "out[0] = sum(x[i] for i in 0..N)", x) == ("cast", None, (), 200, (-128, 128))


@pytest.mark.parametrize(
    ("reduction", "x", "expected"),
    [
        ("argmin", [2, 1, 1], 1),
        ("argmax", [-np.inf, -np.inf], 0),
        ("argmax", [1, np.nan, np.inf, np.nan], 1),
        ("argmin", [], -1),
        ("min", [], np.inf),
        ("max", [1, np.nan, 2], np.nan),
        ("prod", [], 1),
    ],
)
def test_reductions(reduction, x, expected):
    result = run("(x: f64[N]) -> (out: f64)", f"out = {reduction}(x[i] for i in 0..N)", np.array(x, np.float64))
    np.testing.assert_equal(result, expected)


def test_argsort_is_stable_with_nan_last():
    body = "order = argsort(x[i] for i in 0..N)\nparallel i in 0..N:\n    out[i] = order[i]"
    assert run("(x: f64[N]) -> (out: i64[N])", body, [np.nan, 0.0, -1, np.nan, -0.0]).tolist() == [2, 1, 4, 0, 3]


def test_offsets_evaluates_every_term_before_it_adds():
    signature, body = "(x: i64[N], y: i64[N]) -> (out: i64)", "t = offsets(x[i] // y[i] for i in 0..N)\nout = t[N]"
    x = [2**62] * 3
    assert run(signature, body, x, [2, 2, 2]) == 3 * 2**61
    assert fault_of(signature, body, x, [1, 1, 1])[:3] == ("overflow", None, (1,))
    assert fault_of(signature, body, x, [1, 1, 0])[:3] == ("division", None, (2,))


def test_each_block_and_thread_starts_with_its_own_zeros():
    body = """
        blocks g in 0..2:
            total = shared(i64, 1)
            mine = private(i64, 1)
            threads y in 0..2, x in 0..2:
                mine[0] += 2 * y + x
                total[0] += 10
            threads y in 0..2, x in 0..2:
                out[g, 2 * y + x] = mine[0] + total[0]
    """
    assert run("() -> (out: i64[2, 4])", body).tolist() == [[40, 41, 42, 43]] * 2


def test_a_scalar_argument_rounds_to_its_type():
    assert run("(alpha: f16) -> (out: f64)", "out = alpha", 0.1) == float(np.float16(0.1))


def test_an_endless_loop_runs_out_of_steps():
    with pytest.raises(OutOfSteps):
        run("(n: i64) -> (out: i64)", "while n > 0:\n    out = 1", 1, max_steps=100)


def test_an_array_past_the_size_limit():
    with pytest.raises(MemoryError):
        run("(n: size) -> (out: u8[n, n])", "out[0, 0] = 1", 2**30)


def test_an_argument_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"y must have shape \(2,\)"):
        run("(x: i64[N], y: i64[N]) -> (out: i64)", "out = 1", [1, 2], [1])


def test_exact_expressions_neither_overflow_nor_fail():
    n, extent = ir.Var("n"), ir.Extent("x", 1)
    values = {"n": np.int64(2**62), "x": None}
    assert evaluate_exact(ir.Binary("*", n, n, ir.I64), values) == 2**124
    assert evaluate_exact(ir.Binary("%", n, extent, ir.I64), values) == 0
    either = ir.Select(ir.Present("x"), ir.Unary("-", extent, ir.I64), n, ir.I64)
    assert evaluate_exact(either, values | {"x": np.zeros((1, 3))}) == -3
    with pytest.raises(ValueError, match="not an exact expression"):
        evaluate_exact(ir.Binary("<<", n, n, ir.I64), values)
