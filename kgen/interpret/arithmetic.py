"""What each operation gives in each element type.

Values are Python's own: integers are computed exactly and then fitted to their type, and a float always holds a
value of its type. NumPy does the float arithmetic, at the type's width.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from kgen.interpret.faults import Scalar, Undefined
from kgen.ir import Element
from kgen.ir.types import BF16, F64

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

INTEGER_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda left, right: -(-left // right),
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
}
DIVISIONS = frozenset({"/", "//", "%", "cdiv"})


def _ml_dtypes() -> Any:
    """It is slow to import, and most builds never need it."""
    import ml_dtypes

    return ml_dtypes


def _minimum(left: Any, right: Any) -> Any:
    """NaN if either is, and -0.0 is less than 0.0."""
    return left if left == right and np.signbit(left) else right if left == right else np.minimum(left, right)


_FLOAT_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **INTEGER_OPERATORS,
    "/": np.divide,
    "**": lambda base, exponent: base * base if exponent == 2 else np.float_power(base, exponent).astype(base.dtype),
    "min": _minimum,
    "max": lambda left, right: -_minimum(-left, -right),
}

# The other math functions are NumPy's of the same name.
_MATH: dict[str, Callable[..., Any]] = {"round": np.rint, "rsqrt": lambda x: 1 / np.sqrt(x), "erf": math.erf}


@cache
def dtype_of(element: Element) -> np.dtype[Any]:
    code = {"bool": "b", "signed": "i", "unsigned": "u", "float": "f"}[element.kind]
    dtype: np.dtype[Any] = np.dtype(_ml_dtypes().bfloat16 if element == BF16 else f"{code}{element.bits // 8}")
    return dtype


def rounded(value: Scalar, element: Element) -> float:
    """The nearest float of the type, ties to even. A cast through f32 or f64 would round twice."""
    if value == 0 or not math.isfinite(value) or element == F64:
        return float(value)
    limits = (_ml_dtypes() if element == BF16 else np).finfo(dtype_of(element))
    exponent = value.bit_length() if isinstance(value, int) else math.frexp(value)[1]
    spacing = Fraction(2) ** (max(exponent - 1, int(limits.minexp)) - int(limits.nmant))
    magnitude = round(abs(Fraction(value)) / spacing) * spacing
    return math.copysign(magnitude if magnitude <= float(limits.max) else math.inf, value)


def wrapped(value: int, element: Element) -> int:
    lowest, _ = element.bounds
    return (value - lowest) % (1 << element.bits) + lowest


def limit(highest: bool, element: Element) -> Scalar:
    if element.kind == "bool":
        return highest
    if element.kind == "float":
        return math.inf if highest else -math.inf
    return element.bounds[1] - 1 if highest else element.bounds[0]


def cast(value: Scalar, element: Element) -> Scalar:
    if element.kind == "bool":
        return value != 0
    if element.kind == "float":
        return rounded(value, element)
    if element.kind == "unsigned" and isinstance(value, int):
        return wrapped(value, element)
    lowest, end = element.bounds
    if not (math.isfinite(value) and lowest <= int(value) < end):
        raise Undefined("cast", value, element.bounds)
    return int(value)


def _fitted(exact: int, element: Element) -> Scalar:
    if element.kind == "bool":
        return exact != 0
    fitted = wrapped(exact, element)
    if element.kind == "signed" and fitted != exact:
        raise Undefined("overflow")
    return fitted


def unary(symbol: str, operand: Any, element: Element) -> Scalar:
    if symbol == "not":
        return not operand
    exact = -operand if symbol == "-" else abs(operand) if symbol == "abs" else ~operand
    return float(exact) if element.kind == "float" else _fitted(exact, element)


def binary(symbol: str, left: Any, right: Any, element: Element) -> Scalar:
    """`element` is the left operand's type."""
    if element.kind == "float":
        as_float = dtype_of(element).type
        return float(_FLOAT_OPERATORS[symbol](as_float(left), as_float(right)))
    if symbol in DIVISIONS and right == 0:
        raise Undefined("division")
    if symbol in ("<<", ">>") and not 0 <= right < element.bits:
        raise Undefined("shift", right, (0, element.bits))
    if symbol == "/":
        return float(left) / float(right)
    if symbol == "**":
        return _power(left, right, element)
    return _fitted(INTEGER_OPERATORS[symbol](left, right), element)


def _power(base: int, exponent: int, element: Element) -> Scalar:
    if exponent < 0:
        raise Undefined("exponent", exponent)
    if element.kind == "unsigned":
        return pow(base, exponent, 1 << element.bits)
    if abs(base) > 1 and exponent >= element.bits:  # too large to compute first
        raise Undefined("overflow")
    return _fitted(base**exponent, element)


def accumulated(symbol: str, total: Scalar, value: Scalar, element: Element) -> Scalar:
    """`total` after an accumulation, which never fails: a signed one is exact. `element` is neither f16 nor bf16."""
    if symbol == "last":
        return value
    if not element.is_integer:
        return binary(symbol, total, value, element)
    exact: int = INTEGER_OPERATORS[symbol](total, wrapped(int(value), element) if symbol in ("|", "&") else value)
    return wrapped(exact, element) if element.kind == "unsigned" else exact


def fits(total: Scalar, element: Element) -> bool:
    return element.kind != "signed" or total == wrapped(int(total), element)


def math_function(name: str, arguments: list[Scalar], element: Element) -> Scalar:
    """`element` is the arguments' type."""
    as_float = dtype_of(element).type
    result = (_MATH.get(name) or getattr(np, name))(*map(as_float, arguments))
    return bool(result) if isinstance(result, np.bool_) else float(as_float(result))


def sort_key(value: Scalar) -> tuple[bool, Scalar]:
    """Orders numbers as usual, and every NaN as one value after them."""
    return (True, 0) if math.isnan(value) else (False, value)
