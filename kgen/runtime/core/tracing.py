"""Runs ordinary Python on numbers that write down what is done with them, as lines of Python.

Arithmetic becomes assignments. Whatever needs a plain value, as an `if`, a hash or a `range` does, gets that of the
call at hand and leaves a guard. So the lines hold for every call that passes their guards.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])
_LONGEST = 1000
"""The most lines in a trace. Only a loop on the host reaches it."""


class TooLong(Exception):
    pass


class Line(NamedTuple):
    text: str
    is_guard: bool = False
    defines: str | None = None
    """Set if the line only assigns this name, so that it can be dropped when nothing reads the name."""


class Trace:
    def __init__(self, constants: dict[int, Any]) -> None:
        """`constants` gets the objects that the lines mention, by `id`."""
        self.constants = constants
        self.lines: list[Line] = []
        self._names: dict[str, str] = {}
        self._guards: set[str] = set()

    def spelled(self, value: Any) -> str:
        if isinstance(value, Traced):
            return value.text
        if isinstance(value, tuple):
            return f"({''.join(f'{self.spelled(item)}, ' for item in value)})"
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return ascii(value)
        self.constants[id(value)] = value
        return f"c{id(value)}"

    def format(self, template: str, *values: Any) -> str:
        return template.format(*map(self.spelled, values))

    def add(self, line: Line) -> None:
        if len(self.lines) == _LONGEST:
            raise TooLong
        self.lines.append(line)

    def define(self, value: Any, template: str, *operands: Any, is_natural: bool = False) -> Any:
        """The result of an expression without effects, which has `value` in the call at hand."""
        text = self.format(template, *operands)
        if text not in self._names:
            name = self._names[text] = f"t{len(self._names)}"
            self.add(Line(f"{name} = {text}", defines=name))
        return Traced(self, self._names[text], value, is_natural)

    def guard(self, template: str, *operands: Any) -> None:
        if (text := self.format(template, *operands)) not in self._guards:
            self._guards.add(text)
            self.add(Line(text, is_guard=True))


class Traced:
    """A value in a trace. It is no subclass of `int`, so that no function can read it without leaving a guard."""

    def __init__(self, trace: Trace, text: str, value: Any, is_natural: bool = False) -> None:
        self.trace, self.text, self.value = trace, text, value
        self.is_natural = is_natural
        """Whether it is sure to be an integer, and not negative."""

    def pinned(self) -> Any:
        self.trace.guard("{} == {}", self, self.value)
        return self.value

    def __bool__(self) -> bool:
        self.trace.guard("{}" if self.value else "not {}", self)
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __neg__(self) -> Any:
        return self.trace.define(-self.value, "-{}", self)

    def bit_length(self) -> Any:
        return self.trace.define(self.value.bit_length(), "{}.bit_length()", self, is_natural=True)


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Traced) else operand


def _is_natural(operand: Any) -> bool:
    return operand.is_natural if isinstance(operand, Traced) else type(operand) is int and operand >= 0


def _is(operand: Any, constant: int | None) -> bool:
    return type(operand) is int and operand == constant


def _add_unary(function: Callable[[Any], Any]) -> None:
    def apply(operand: Traced) -> Any:
        return operand.trace.define(function(operand.value), "{}({})", function, operand)

    setattr(Traced, f"__{function.__name__}__", apply)


def _add_arithmetic(name: str, symbol: str, neutral: int | None = None) -> None:
    function = getattr(operator, f"__{name}__")

    def apply(left: Any, right: Any) -> Any:
        if _is(right, neutral):
            return left
        if _is(left, neutral) and symbol in ("+", "*"):
            return right
        trace = (left if isinstance(left, Traced) else right).trace
        value = function(_value(left), _value(right))
        is_natural = symbol not in ("-", "/") and _is_natural(left) and _is_natural(right)
        return trace.define(value, f"({{}}) {symbol} {{}}", left, right, is_natural=is_natural)

    setattr(Traced, f"__{name}__", apply)
    setattr(Traced, f"__r{name}__", lambda right, left: apply(left, right))


def _add_comparison(name: str, symbol: str) -> None:
    function = getattr(operator, name)

    def compare(left: Traced, right: Any) -> Any:
        value = function(left.value, _value(right))
        if left.is_natural and _is(right, 0) and symbol in ("<", ">="):
            return value
        return Traced(left.trace, left.trace.format(f"({{}} {symbol} {{}})", left, right), value)

    setattr(Traced, f"__{name}__", compare)


for _unary in (operator.invert, abs, math.ceil, math.floor, math.trunc):
    _add_unary(_unary)
for _arithmetic in (
    *(("add", "+", 0), ("sub", "-", 0), ("mul", "*", 1), ("truediv", "/"), ("floordiv", "//"), ("mod", "%")),
    *(("pow", "**"), ("lshift", "<<"), ("rshift", ">>"), ("and", "&"), ("or", "|"), ("xor", "^")),
):
    _add_arithmetic(*_arithmetic)
for _comparison in (("lt", "<"), ("le", "<="), ("eq", "=="), ("ne", "!="), ("ge", ">="), ("gt", ">")):
    _add_comparison(*_comparison)


def opaque(function: _F) -> _F:
    """A trace calls this pure function as a whole, so that neither its branches nor its operands leave guards."""

    @wraps(function)
    def call(*operands: Any) -> Any:
        trace = next((operand.trace for operand in operands if isinstance(operand, Traced)), None)
        if trace is None:
            return function(*operands)
        template = f"{{}}({', '.join(['{}'] * len(operands))})"
        return trace.define(function(*map(_value, operands)), template, function, *operands)

    return cast(_F, call)


def _without_guards(extreme: Callable[..., Any], symbol: str) -> Callable[..., Any]:
    def of_two(left: Any, right: Any) -> Any:
        traced, other = (left, right) if isinstance(left, Traced) else (right, left)
        if not isinstance(traced, Traced):
            return extreme(left, right)
        if left is right or (traced.is_natural and _is(other, 0) and symbol == ">"):
            return traced
        value, naturals = extreme(_value(left), _value(right)), (_is_natural(left), _is_natural(right))
        return traced.trace.define(
            value, f"{{1}} if {{1}} {symbol} {{0}} else {{0}}", left, right, is_natural=all(naturals)
        )

    def choose(*operands: Any, **default: Any) -> Any:
        values = operands if len(operands) > 1 else tuple(operands[0])
        return reduce(of_two, values) if Traced in map(type, values) else extreme(values, **default)

    return choose


if TYPE_CHECKING:
    from builtins import max as max
    from builtins import min as min
else:
    max, min = _without_guards(builtins.max, ">"), _without_guards(builtins.min, "<")
