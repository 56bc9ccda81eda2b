"""Runs ordinary Python on numbers that write down what is done with them, as lines of Python.

Arithmetic becomes assignments. Whatever needs a plain value, as an `if`, a hash or a `range` does, gets that of the
call at hand and leaves a guard. So the lines hold for every call that passes their guards. An integer's known
bounds decide some comparisons with no guard.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])
_MONOTONIC: dict[str, Any] = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv}
_LONGEST = 1000
"""The most lines in a trace. Only a loop on the host reaches it."""


Bounds = tuple[float, float]
"""An integer's lowest and highest values."""
NATURAL: Bounds = (0, math.inf)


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
        self.bounds: dict[str, Bounds] = {}
        """By name, for those that are sure to be integers."""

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

    def define(self, value: Any, template: str, *operands: Any, bounds: Bounds | None = None) -> Any:
        """The result of an expression without effects, which has `value` in the call at hand."""
        text = self.format(template, *operands)
        if text not in self._names:
            name = self._names[text] = f"t{len(self._names)}"
            self.add(Line(f"{name} = {text}", defines=name))
            if bounds:
                self.bounds[name] = bounds
        return Traced(self, self._names[text], value)

    def guard(self, template: str, *operands: Any) -> None:
        if (text := self.format(template, *operands)) not in self._guards:
            self._guards.add(text)
            self.add(Line(text, is_guard=True))


class Traced:
    """A value in a trace. It is no subclass of `int`, so that no function can read it without leaving a guard."""

    def __init__(self, trace: Trace, text: str, value: Any) -> None:
        self.trace, self.text, self.value = trace, text, value

    def pinned(self) -> Any:
        self.trace.guard("{} == {}", self, self.value)
        return self.value

    def __bool__(self) -> bool:
        if not (bounds := _bounds(self)) or bounds[0] <= 0 <= bounds[1]:
            self.trace.guard("{}" if self.value else "not {}", self)
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __neg__(self) -> Any:
        return self.trace.define(-self.value, "-{}", self, bounds=_bounds_of("-", 0, self))

    def bit_length(self) -> Any:
        return self.trace.define(self.value.bit_length(), "{}.bit_length()", self, bounds=NATURAL)


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Traced) else operand


def _bounds(operand: Any) -> Bounds | None:
    if isinstance(operand, Traced):
        return operand.trace.bounds.get(operand.text)
    return (operand, operand) if type(operand) is int else None


def _bounds_of(symbol: str, left: Any, right: Any) -> Bounds | None:
    first, second = _bounds(left), _bounds(right)
    if not first or not second or symbol == "/":
        return None
    if symbol in _MONOTONIC and math.inf not in map(abs, (*first, *second)) and (symbol != "//" or second[0] > 0):
        corners = [_MONOTONIC[symbol](one, other) for one in first for other in second]
        return builtins.min(corners), builtins.max(corners)
    return NATURAL if symbol != "-" and first[0] >= 0 and second[0] >= 0 else None


def _is_decided(holds: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    """Whether a comparison comes out the same for all values within the bounds."""
    first, second = _bounds(left), _bounds(right)
    if not first or not second:
        return False
    if holds in (operator.eq, operator.ne):
        return first[1] < second[0] or second[1] < first[0]
    return holds(first[0], second[1]) == holds(first[1], second[0])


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
        return trace.define(value, f"({{}}) {symbol} {{}}", left, right, bounds=_bounds_of(symbol, left, right))

    setattr(Traced, f"__{name}__", apply)
    setattr(Traced, f"__r{name}__", lambda right, left: apply(left, right))


def _add_comparison(name: str, symbol: str) -> None:
    function = getattr(operator, name)

    def compare(left: Traced, right: Any) -> Any:
        value = function(left.value, _value(right))
        if _is_decided(function, left, right):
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
        traced = left if isinstance(left, Traced) else right
        if not isinstance(traced, Traced):
            return extreme(left, right)
        wins = operator.ge if symbol == ">" else operator.le
        for one, another in ((left, right), (right, left)):
            if one is another or (_is_decided(wins, one, another) and wins(_value(one), _value(another))):
                return one
        first, second = _bounds(left), _bounds(right)
        bounds = (extreme(first[0], second[0]), extreme(first[1], second[1])) if first and second else None
        template = f"{{1}} if {{1}} {symbol} {{0}} else {{0}}"
        return traced.trace.define(extreme(_value(left), _value(right)), template, left, right, bounds=bounds)

    def choose(*operands: Any, **default: Any) -> Any:
        values = operands if len(operands) > 1 else tuple(operands[0])
        return reduce(of_two, values) if Traced in map(type, values) else extreme(values, **default)

    return choose


if TYPE_CHECKING:
    from builtins import max as max
    from builtins import min as min
else:
    max, min = _without_guards(builtins.max, ">"), _without_guards(builtins.min, "<")
