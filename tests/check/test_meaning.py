"""Hoisting, inlining and `return` keep the meaning: specs are interpreted, and compared with Python's reading."""

import random
import re

import numpy as np
import pytest

from kgen.folders import LIBRARY_SPECS
from kgen.interpret import Fault
from tests.support.interpreted import call, checked_ops
from tests.support.well_formed import assert_well_formed

# `note` records its argument, and changes what `log[0]` reads.
NOTE = """
def note(log, v):
    log[0] += 1
    log[1] = (log[1] * 31 + v) % 1000003
    return v
"""


def only_op(text, folder=None):
    op = checked_ops(text, folder)["f"]
    assert_well_formed(op)
    return op


def random_number(rng, names, depth):
    if depth == 0:
        return rng.choice([*names, "log[0]", "log[0]", "1", "2"])

    def number(names=names):
        return random_number(rng, names, rng.randrange(depth))

    return rng.choice(
        [
            lambda: f"note(log, {number()})",
            lambda: f"note(log, {number()})",
            lambda: f"({number()} {rng.choice('+-')} {number()} - {number()})",
            lambda: f"max({number()}, {number()})",
            lambda: f"table[{number()} % 2, {number()} % 3]",
            lambda: f"({number()} if {random_test(rng, names, depth - 1)} else {number()})",
            lambda: f"sum({number([*names, 'k'])} for k in 0..2 if {random_test(rng, [*names, 'k'], 0)})",
        ]
    )()


def random_test(rng, names, depth):
    if depth and rng.random() < 0.5:
        left, right = (random_test(rng, names, depth - 1) for _ in range(2))
        return f"({rng.choice(['', 'not '])}{left} {rng.choice(['and', 'or'])} {right})"
    return rng.choice([" < ", " <= ", " != "]).join(random_number(rng, names, depth) for _ in range(rng.randint(2, 3)))


def random_block(rng, names, depth, in_loop=False):
    lines = []
    for _ in range(rng.randint(1, 3)):
        number, test = random_number(rng, names, 2), random_test(rng, names, 1)
        kind = rng.randrange(8 if depth else 4)
        if kind == 0:
            lines.append(f"a, b = b, {number} % 7")
        elif kind == 1:
            lines.append(f"table[{random_number(rng, names, 1)} % 2, log[0] % 3] = {number}")
        elif kind == 2:
            lines.append(f"note(log, {number})")
        elif kind == 3:
            return [*lines, rng.choice([f"return {number}", *(["break", "continue"] if in_loop else [])])]
        else:
            counter = f"i{depth}"
            heads = [
                [f"if {test}:"],
                [f"if {test}:", f"elif {random_test(rng, names, 1)}:", "else:"],
                [f"for {counter} in 0..3:"],
                [f"while note(log, a) + log[0] < 40 + a and {test}:"],
            ][kind - 4]
            for head in heads:
                inner = random_block(rng, [*names, counter] if kind == 6 else names, depth - 1, in_loop or kind > 5)
                lines += [head, *(f"    {line}" for line in inner)]
    return lines


@pytest.mark.parametrize("seed", range(10))
def test_a_def_does_what_the_same_python_does(seed):
    rng = random.Random(seed)
    for _ in range(8):
        body = "".join(f"    {line}\n" for line in [*random_block(rng, ["a", "b"], 2), "return a - b"])
        helpers = f"{NOTE}def g(log, table, a, b):\n{body}"
        python = {}
        exec(re.sub(r"0\.\.(\d)", r"range(\1)", helpers), python)
        op = only_op(
            f"{helpers}op f(log: mut i64[2], table: mut i64[2, 3], a: i64, b: i64) -> (out: i64):\n"
            "    out = log[0] - g(log, table, a, b)"
        )
        for a, b in [(0, 1), (3, 2), (2, 5)]:
            expected, actual = ([np.zeros(2, np.int64), np.arange(6).reshape(2, 3)] for _ in range(2))
            assert call(op, *actual, a, b) == -python["g"](*expected, a, b), helpers
            assert [array.tolist() for array in actual] == [array.tolist() for array in expected], helpers


def test_an_earlier_operand_fails_before_a_later_reduction():
    op = only_op("op f(x: i64[N], k: i64) -> (out: i64):\n    out = x[k] + sum(1 // i for i in 0..N)")
    with pytest.raises(Fault) as caught:
        call(op, np.arange(3), 5)
    assert caught.value.check.kind == "subscript"


def test_a_choice_between_literals_tests_no_more_than_it_must():
    op = only_op(
        "op f(x: i64[N], k: i64) -> (out: i64):\n"
        "    out = (1 if k >= N else 2 if x[k] > 0 else 3) + sum(x[i] for i in 0..N)"
    )
    assert [call(op, np.array([0, 10]), k) for k in range(3)] == [13, 12, 11]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64])
def test_a_padded_load_takes_any_integer_subscript(dtype):
    op = only_op(
        "op f[I: int](x: i64[N], at: I[K]) -> (out: i64[K]):\n    parallel k in 0..K:\n        out[k] = x[at[k]] ?? -1"
    )
    at = np.array([0, 127, -1]).astype(dtype)
    assert call(op, np.arange(300), at).tolist() == [0, 127, 255 if dtype == np.uint8 else -1]


def test_steps_and_scans_count_from_zero():
    op = only_op("""
op f(x: i64[N], first: i64) -> (starts: i64[S], order: i32[K], odd: i64):
    starts = offsets(x[i] for i in first..N if x[i] != 3)
    order = argsort(x[i] for i in first..N)
    odd = sum(x[i] for i in 1..N step 2)
""")
    x = np.array([9, 5, 3, 4])
    assert [result.tolist() for result in call(op, x, 1)] == [[0, 5, 5, 9], [1, 2, 0], 9]
    assert [result.tolist() for result in call(op, x, 7)] == [[0], [], 9]


def test_a_result_is_read_as_it_was_last_written():
    op = only_op("""
op f(x: i64[N]) -> (starts: i64[N + 1], first: i64):
    starts = offsets(x[i] for i in 0..N)
    starts[0] = 7
    first = starts[0]
""")
    starts, first = call(op, np.array([1, 2]))
    assert starts.tolist() == [7, 1, 3] and first == 7


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_a_called_op_sees_the_callers_axes_as_groups(axis):
    shape = ["A", "B", "C"]
    shape[axis] = "K, L"
    op = only_op(
        "from indexing import gather\n"
        f"op f(x: f32[A, B, C], idx: i64[K, L]) -> (out: f32[{', '.join(shape)}]):\n"
        f"    out = gather(x, idx, axis={axis})",
        LIBRARY_SPECS,
    )
    x, idx = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.array([[1, 0, 1], [0, 0, 1]])
    np.testing.assert_array_equal(call(op, x, idx), np.take(x, idx, axis))
    with pytest.raises(Fault) as caught:
        call(op, x, idx + 4)
    assert (caught.value.check.kind, caught.value.check.subject) == ("range", "idx")


CALLEE = """
op add(x: i64[N], y: i64[N] = none, rows: i64[R + 1] = none, flat: i64[N * K] = none, mode: "a" | "b" | "c" = "a"
) -> (out: i64[N], sizes: i64):
    sizes = R * 10 + K + (100 if mode == "b" else 0) + (1000 if mode == "c" else 0)
    parallel i in 0..N:
        out[i] += x[i] + (0 if y is none else y[i])
"""


def test_a_called_op_starts_from_zeros_and_leaves_its_arguments_alone():
    op = only_op(f"{CALLEE}op f(x: i64[N]) -> (out: i64[N]):\n    out, a = add(x)\n    out, b = add(out, y=out)")
    assert call(op, np.array([1, 2])).tolist() == [2, 4]


def test_optional_arguments_and_choices_are_passed_on():
    op = only_op(f"""{CALLEE}
op f(x: i64[N], y: i64[M] = none, rows: i64[P] = none, flat: i64[Q] = none, mode: "a" | "b" = "a"
) -> (out: i64[N], sizes: i64):
    out, sizes = add(x, y, rows, flat, mode)
""")
    x = np.array([1, 2])
    assert [result.tolist() for result in call(op, x)] == [[1, 2], 0]
    assert [result.tolist() for result in call(op, x, x, np.arange(4), np.arange(6), "b")] == [[2, 4], 133]
    assert call(op, x[:0], flat=x[:0])[1] == 0
    for wrong, kind in [({"y": x[:1]}, "shape"), ({"flat": np.arange(5)}, "shape"), ({"rows": x[:0]}, "size")]:
        with pytest.raises(Fault) as caught:
            call(op, x, **wrong)
        assert caught.value.check.kind == kind
