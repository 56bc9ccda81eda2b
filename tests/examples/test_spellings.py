"""Every spelling of the language, from text to result, on each target."""

import math
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kgen
from kgen.testing import find_ops


@pytest.fixture(scope="module")
def ops():
    return {name: subject.compiled for name, subject in find_ops(Path(__file__).with_name("spellings")).items()}


def test_an_op_and_its_error(ops, target):
    op, gradients = ops["sparse_fill_empty_rows_grad"], np.array([1.0, 2.0, 4.0, 8.0])
    result = target(op, np.array([2, 0]), grad_values=gradients)
    assert (result.d_values.tolist(), result.d_default_value.shape, result.d_default_value) == ([4, 1], (), 10)

    with pytest.raises(kgen.BoundsError) as caught:
        target(op, np.array([2, 7]), gradients)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, kgen.KernelError) and isinstance(error, IndexError)
    assert (error.array, error.position, error.value, error.bounds) == ("reverse_index_map", (1,), 7, (0, 4))
    assert str(error).splitlines() == [
        f"{error.op}: reverse_index_map[1] = 7 is outside 0..4",
        f"  {error.file}:{error.line} |     reverse_index_map: I[N] in 0..M,",
        "  where M = 4 is grad_values.shape[0]",
    ]


def test_signatures(ops, target):
    op = ops["signatures"]
    x, v, y = np.arange(4.0).reshape(2, 2), np.ones((2, 3), np.float32), np.arange(6.0)
    cache = np.zeros((3, 2))
    given = (x, np.zeros(5, np.int32), v, y, cache, 2, 3)
    out, total, sizes = target(op, *given)
    assert (out.tolist(), total, sizes.tolist()) == ([3, 5, 7], 15, [4, 128, 0])
    assert cache.tolist() == [[0, 0], [1, 3], [5, 7]]

    other = {"mode": "max", "weights": np.ones(2)}
    assert target(op, *given, **other).out.tolist() == [3, 4, 5]
    with pytest.raises(kgen.BoundsError):
        target(op, -x, *given[1:], shift=2)
    assert cache.tolist() == [[0, 0], [1, 3], [5, 7]]

    assert kgen.supports(op, *given) and not kgen.supports(op, *given, 2)
    for wrong in ({"mode": "min"}, {"weights": np.ones(3)}, {"weights": cache[0]}, {"shift": 2**63}):
        with pytest.raises(kgen.ArgumentError):
            target(op, *given, **wrong)


@pytest.mark.parametrize(
    ("element", "integer", "half", "kinds"),
    [
        (np.bool_, np.int32, np.float16, [0, 0, 1, 1, 1, 1, 0]),
        (np.uint64, np.int16, ml_dtypes.bfloat16, [0, 1, 0, 0, 0, 0, 1]),
    ],
)
def test_types_and_groups(ops, target, element, integer, half, kinds):
    x = (np.arange(24).reshape(2, 3, 2, 2) % 3).astype(element)
    # Added one at a time in 16 bits, the ones would be lost.
    big = 2 ** (ml_dtypes.finfo(half).nmant + 1)
    halves = np.array([big, 1, 1], half)
    last, held, found, *casts = target(ops["types"], x, np.array([-2], integer), halves, axis=-2)
    assert_array_equal(last, x[:, :, -1], strict=True)
    assert (held.dtype, float(held), found.tolist()) == (half, big + 2, kinds)
    names = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "bfloat16", "f4", "f8"]
    assert [(cast.dtype, cast.item()) for cast in casts] == [(n, np.array(-2).astype(n).item()) for n in names]


def invariants_arguments(**changes):
    valid = {
        "idx": [3, 0, 3],
        "k": 2,
        "repeats": [5, 0, 7, 1],
        "ids": [1, 1, 4],
        "perm": [2, 0, 3, 1],
        "slot": [-1, 2, -1, 0],
        "indptr": [0, 2, 2, 3],
        "cache": [9, 9, 9],
        "data": [1, 2, 4],
        "coo": [[1, 0], [0, 0], [-77, 0]],
        "live": 2,
        "rows": 2,
    }
    return {name: np.array(value) if isinstance(value, list) else value for name, value in (valid | changes).items()}


def test_invariants_that_hold(ops, target):
    given = invariants_arguments()
    moved, sums, found = target(ops["invariants"], **given)
    assert (moved.tolist(), sums.tolist(), found, given["cache"].tolist()) == ([0, 1, 5, 7], [3, 0, 4], 2, [3, 9, 1])


@pytest.mark.parametrize(
    ("changes", "kind", "array", "position"),
    [
        ({"idx": [0, -1, 4], "ids": [2, 1, 0]}, kgen.BoundsError, "idx", (1,)),
        ({"k": -5}, kgen.BoundsError, "k", None),
        ({"repeats": [0, 0, -1, 0]}, kgen.BoundsError, "repeats", (2,)),
        ({"ids": [1, 4, 1]}, kgen.InvariantError, "ids", (2,)),
        ({"perm": [1, 0, 1, 2]}, kgen.InvariantError, "perm", (2,)),
        ({"slot": [2, 2, -2, 0]}, kgen.BoundsError, "slot", (2,)),
        ({"slot": [2, -1, -1, 2]}, kgen.InvariantError, "slot", (3,)),
        ({"indptr": [0, 2, 2, 2]}, kgen.InvariantError, "indptr", (3,)),
        ({"live": 3}, kgen.InvariantError, None, (2,)),
        ({"data": [1, 2, 13]}, kgen.InvariantError, None, (2, 2)),
    ],
)
def test_invariants_that_fail(ops, target, changes, kind, array, position):
    given = invariants_arguments(**changes)
    with pytest.raises(kind) as caught:
        target(ops["invariants"], **given)
    assert (caught.value.array, caught.value.position or None) == (array, position)
    assert given["cache"].tolist() == [9, 9, 9]


def test_a_require_gives_its_message(ops, target):
    with pytest.raises(kgen.InvariantError, match="message"):
        target(ops["invariants"], **invariants_arguments(idx=[0, 0, 0], k=0, repeats=[0], perm=[0], slot=[0]))


def test_statements(ops, target):
    x, idx = np.array([3, 5, 6, 12, 7, 2, 11, 14]), np.array([0, 1, 1, 0, 0, 1, 0, 1])
    folded, control, padded = target(ops["statements"], x, idx, 2)
    for j, column in enumerate(folded.T):
        mine = x[idx == j]
        bits = np.bitwise_or.reduce(mine), np.bitwise_and.reduce(mine)
        assert column.tolist() == [mine.sum(), -mine.sum(), mine.prod(), mine.min(), mine.max(), *bits, mine[-1]]
    assert control.tolist() == [x[3] + x[5], -1, 14]
    assert padded.tolist() == [[10, 10, 10]] + [[11, 11, 10]] * 7


def test_reductions_scans_and_calls(ops, target):
    x = np.array([3, 1, 4, 1, 4, 9], np.float32)
    floats, others, kept, ordered = target(ops["reductions"], x, 5)
    assert (floats.tolist(), others.tolist()) == ([24, 48, 1, 4, 1, 9], [1, 0, 1, 2])
    assert (kept.tolist(), ordered.tolist()) == ([3, 4, 4, 9], sorted(x))
    floats, others, *_ = target(ops["reductions"], x, 0)
    assert (floats[:4].tolist(), others.tolist()) == ([0, 1, math.inf, -math.inf], [0, 1, -1, -1])


@pytest.mark.parametrize(("a", "b", "c"), [(-7, 2, 3), (7, -2, 0)])
def test_expressions(ops, target, a, b, c):
    h, x = 0xFFFF_FFF1, 2.5
    ints, tests, floats = target(ops["expressions"], a, b, c, h, x)
    assert ints[:12].tolist() == [a + b, a - b, a * b, a // b, a % b, a**2, a << c, a >> 1, a & 0xFF, a | b, a ^ b, ~a]
    assert ints[12:].tolist() == [a + b + abs(a), math.ceil(a / b), a // c if c else 0, h * h % 2**32 + a, 2]
    assert tests.tolist() == [a <= b < c, a <= b, True, True, True]
    expected = [a / b, 2, 3, math.sqrt(x), math.exp(x), math.log(x), math.tanh(x), x // -2, x % -2, x**2, x * 1e-40]
    assert_allclose(floats, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "changes", [{"a": 2**62}, {"b": 0}, {"c": 64}, {"c": -1}, {"x": math.nan}, {"x": 128.0}], ids=str
)
def test_numeric_errors(ops, target, changes):
    with pytest.raises(kgen.NumericError):
        target(ops["expressions"], **{"a": 7, "b": 2, "c": 3, "h": 1, "x": 2.5} | changes)


def test_blocks(ops, target):
    x = np.arange(2 * 3 * 5 * 7, dtype=np.uint32).reshape(2, 3, 5, 7)
    assert_array_equal(target(ops["block_rotate"], x[0, 0], -9), np.roll(x[0, 0], 9, axis=1))
    out, shifted = target(ops["tiles"], x)
    assert_array_equal(out, 3 * x[..., ::-1, ::-1])
    assert (shifted == [0, 0, 1, 2, 3, 4, 5]).all()


@pytest.mark.parametrize(
    ("decorator", "statement", "words"),
    [
        ("", "out[i] = x[i + 1]", "fails in every call"),
        ("", "out[idx[i]] = x[i]", "collide"),
        ("", "require N < 0", "no input|every call|never"),
        ("@proved", "out[i] = x[idx[i]]", "@proved"),
    ],
)
def test_builds_that_fail(decorator, statement, words):
    place = statement if statement.startswith("require") else f"parallel i in 0..N: {statement}"
    with pytest.raises(kgen.SpecError, match=words):
        kgen.compile(f"{decorator}\nop f(x: f32[N], idx: i64[N]) -> (out: f32[N]):\n    {place}")
