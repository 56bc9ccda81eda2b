import math

import ml_dtypes
import numpy as np
import pytest

from kgen.interpret.arithmetic import binary, cast, dtype_of, math_function, rounded, unary
from kgen.interpret.faults import Undefined
from kgen.ir import MATH_ARITY
from kgen.ir.types import BF16, BOOL, F16, F32, F64, I8, I64, U8, U32, U64

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize(
    ("left", "symbol", "right", "element", "expected"),
    [
        (-1, "%", 3, I64, 2),
        (-7, "//", 2, I64, -4),
        (-7, "cdiv", 2, I64, -3),
        (LOWEST, "%", -1, I64, 0),
        (-1, "<<", 63, I64, LOWEST),
        (-5, ">>", 1, I64, -3),
        (-2, "**", 63, I64, LOWEST),
        (-1, "**", HIGHEST, I64, -1),
        (1, "/", 3, I64, 1 / 3),
        (1, "-", 2, U32, 2**32 - 1),
        (200, "*", 2, U8, 144),
        (3, "**", 2**40, U8, 1),
        (True, "^", True, BOOL, False),
        (2.0**24, "+", 1.0, F32, 2.0**24),
        (2.0**24, "+", 1.0, F64, 2.0**24 + 1),
        (-1.0, "%", 3.0, F32, 2.0),
        (-1.0, "/", 0.0, F32, -math.inf),
        (1.0, "//", 0.0, F64, math.inf),
        (1.0, "%", 0.0, F64, math.nan),
        (1.0, "min", math.nan, F32, math.nan),
        (math.nan, "max", 1.0, F32, math.nan),
    ],
)
def test_binary(left, symbol, right, element, expected):
    with np.errstate(all="ignore"):
        assert repr(binary(symbol, left, right, element)) == repr(expected)


@pytest.mark.parametrize(
    ("operation", "arguments", "expected"),
    [
        (binary, ("+", HIGHEST, 1, I64), ("overflow", None, None)),
        (binary, ("//", LOWEST, -1, I64), ("overflow", None, None)),
        (binary, ("<<", 1, 63, I64), ("overflow", None, None)),
        (binary, ("**", 2, HIGHEST, I64), ("overflow", None, None)),
        (binary, ("**", 2, -1, I64), ("exponent", -1, None)),
        (binary, ("/", 1, 0, I64), ("division", None, None)),
        (binary, ("%", 1, 0, U8), ("division", None, None)),
        (binary, (">>", 1, 8, U8), ("shift", 8, (0, 8))),
        (binary, ("<<", 1, -1, I64), ("shift", -1, (0, 64))),
        (unary, ("abs", LOWEST, I64), ("overflow", None, None)),
        (cast, (128, I8), ("cast", 128, (-128, 128))),
        (cast, (-1.0, U8), ("cast", -1.0, (0, 256))),
        (cast, (2.0**63, I64), ("cast", 2.0**63, (LOWEST, 2**63))),
        (cast, (math.nan, I8), ("cast", math.nan, (-128, 128))),
    ],
)
def test_operations_without_a_result(operation, arguments, expected):
    with pytest.raises(Undefined) as caught:
        operation(*arguments)
    assert caught.value.args == expected


@pytest.mark.parametrize(
    ("value", "element", "expected"),
    [(-1, U64, 2**64 - 1), (-0.9, U8, 0), (-128.9, I8, -128), (math.nan, BOOL, True), (True, F16, 1.0), (True, U8, 1)],
)
def test_cast(value, element, expected):
    assert repr(cast(value, element)) == repr(expected)


def test_unsigned_negation_wraps():
    assert (unary("-", 1, U8), unary("~", 1, U8), unary("~", 1, I64)) == (255, 254, -2)


@pytest.mark.parametrize("element", [F16, BF16, F32], ids=lambda element: element.name)
def test_rounding_agrees_with_numpy_where_numpy_rounds_once(element):
    random = np.random.default_rng(0)
    limits = ml_dtypes.finfo(dtype_of(element))
    # Two bits more than the type holds make ties common; the exponents reach denormals and overflow.
    values = np.ldexp(
        random.integers(-(8 << limits.nmant), 8 << limits.nmant, 3000).astype(np.float64),
        random.integers(limits.minexp - limits.nmant - 8, limits.maxexp, 3000),
    )
    with np.errstate(over="ignore"):
        expected = values.astype(dtype_of(element)).astype(np.float64)
    assert np.array([rounded(value, element) for value in values.tolist()]).tobytes() == expected.tobytes()


def test_nothing_rounds_twice():
    assert rounded(1 + 2**-8 + 2**-40, BF16) == 1 + 2**-7
    assert rounded(2**60 + 2**36 + 1, F32) == 2**60 + 2**37


@pytest.mark.parametrize("name", MATH_ARITY)
def test_math_functions(name):
    arguments = [0.5, -2.0][: MATH_ARITY[name]]
    expected = {"round": round, "rsqrt": lambda x: x**-0.5}.get(name) or getattr(math, name)
    result = math_function(name, arguments, F32)
    assert result == pytest.approx(expected(*arguments), rel=1e-6)
    assert result == float(np.float32(result))
