"""Does integer arithmetic on bytes in lanes of 16 bits, where intervals show that the values fit.

    total = u64(0)                      total = u16(0)
    for d in 0..3:                      for d in 0..3:
        total += u64(x[i + d])              total += u16(x[i + d])
    y[i] = u8(total // 4)               y[i] = u8(total // 4)

A narrow value is the wide one modulo 2^16, which sums and products preserve. Where order matters, operands that may be
negative first get a *bias*. What a subscript depends on stays as it is, for the verifier to follow.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from operator import add, mul, sub
from typing import Any

from kgen import ir
from kgen.analysis import sums
from kgen.analysis.divergence import Divergence
from kgen.ir import build
from kgen.ir.types import U16, U32, U64, kinds, possible
from kgen.ir.walk import blocks_of, find, header_of, map_children, walk

Interval = tuple[int, int]
"""The lowest value and the highest."""
_WIDE, _MODULUS = (ir.I64, U64, U32), 1 << 16
_MONOTONIC = {"+": add, "-": sub, "*": mul, "min": min, "max": max}
_FEWEST_OPERATIONS = 3


def narrowed(shape: Divergence) -> ir.Loop:
    loop = shape.loop
    if not any(_bounds(load.type) and shape.varies(load) for load in find(loop, ir.Load)):
        return loop
    narrowing = _Narrowing(shape)
    body = map_children(loop.body, narrowing.visit)
    return replace(loop, body=body) if narrowing.operations >= _FEWEST_OPERATIONS else loop


def _bounds(type_: ir.Type) -> Interval | None:
    """Of a narrow type."""
    if "float" in kinds(type_) or any(element.bits > 16 for element in possible(type_)):
        return None
    ends = [(0, 2) if element == ir.BOOL else element.bounds for element in possible(type_)]
    return min(low for low, _ in ends), max(end for _, end in ends) - 1


def _hull(*intervals: Interval | None) -> Interval | None:
    ends = [end for one in intervals if one for end in one]
    return None if None in intervals else (min(ends), max(ends))


def _bias(interval: Interval | None) -> int | None:
    """What puts the interval inside a u16's, if anything does."""
    return max(-interval[0], 0) if interval and interval[1] - min(interval[0], 0) < _MODULUS else None


def _plus(value: ir.Expr, constant: int) -> ir.Expr:
    return build.arithmetic("+", value, ir.Const(constant % _MODULUS, U16)) if constant else value


def _in_16_bits(variable: ir.Var) -> ir.Var:
    return ir.Var(f"{variable.name}#narrow", U16)


def _operands(expr: ir.Expr) -> Iterator[ir.Expr]:
    """The variables and loads that it is made of."""
    if isinstance(expr, ir.Var | ir.Load):
        yield expr
    else:
        for part in header_of(expr):
            yield from _operands(part)


def _pinned(loop: ir.Loop) -> set[ir.Expr]:
    """What subscripts, bounds and the parts that go lane by lane depend on, or are compared with."""
    roots = [index for load in find(loop, ir.Load) for index in load.indices]
    roots += (part for one in walk(loop) if isinstance(one, ir.Loop | ir.ArgReduce) for part in header_of(one))
    roots += find(tuple(find(loop, ir.ForEachSlot)), ir.Var)
    pinned = {operand for root in roots for operand in _operands(root)}
    links = [(set(_operands(test)), test) for test in walk(loop) if isinstance(test, ir.Compare)]
    links += (({one.variable}, one.value) for one in find(loop, ir.Declare))  # type: ignore[misc]
    while more := {one for heads, value in links if heads & pinned for one in _operands(value)} - pinned:
        pinned |= more
    return pinned


class _Narrowing:
    def __init__(self, shape: Divergence) -> None:
        self.shape, self.operations = shape, 0
        self.known: dict[ir.Expr, Interval | None] = dict.fromkeys(_pinned(shape.loop))
        self.changes: defaultdict[ir.Expr, list[tuple[Any, float]]] = defaultdict(list)
        """What gives each variable a value, and how often at most in an iteration."""
        self.note_changes(shape.loop.body, 1)
        for variable in self.changes:
            self.interval(variable)  # in order, so that a long chain of them is no deep recursion

    def note_changes(self, block: ir.Block, times: float) -> None:
        for one in block:
            if isinstance(one, ir.Declare | ir.Assign | ir.Accumulate) and type(sums.target_of(one)) is ir.Var:
                self.changes[sums.target_of(one)].append((one, times))
            trips = max(sums.most_trips(one, {}), 1) if isinstance(one, ir.Loop | ir.While) else 1
            for inner in blocks_of(one):
                self.note_changes(inner, times * trips)

    def interval(self, expr: ir.Expr) -> Interval | None:
        """Of an unsigned value, before it wraps."""
        if expr not in self.known:
            self.known[expr] = None  # for a variable that depends on itself
            self.known[expr] = self.of_wide(expr) if expr.type in _WIDE else _bounds(expr.type)
        return self.known[expr]

    def exact(self, *exprs: ir.Expr) -> Interval | None:
        """Of all these values, if none wraps."""
        found = _hull(*map(self.interval, exprs))
        return found if _bias(found) == 0 or (_bias(found) and "signed" in kinds(exprs[0].type)) else None

    def of_wide(self, expr: ir.Expr) -> Interval | None:
        match expr:
            case ir.Const(value):
                return int(value), int(value)
            case ir.Var():
                return self.of_variable(expr)
            case ir.Cast(operand):
                return self.exact(operand)
            case ir.Select(_, then, otherwise):
                return _hull(self.interval(then), self.interval(otherwise))
            case ir.Unary("-" | "abs" as operator, operand) if found := self.exact(operand):
                if operator == "-":
                    return -found[1], -found[0]
                return (0, largest) if 2 * (largest := max(map(abs, found))) < _MODULUS else None
            case ir.Binary("//" | ">>" as operator, left, ir.Const(value)) if 0 < value < 16 << 12 * (operator == "//"):
                found, divisor = self.exact(left), int(value) if operator == "//" else 1 << int(value)
                is_shift = found and found[0] >= 0 and divisor.bit_count() == 1
                return (0, found[1] // divisor) if found and is_shift else None
            case ir.Binary(operator, left, right) if operator in _MONOTONIC:
                lefts, rights = self.interval(left), self.interval(right)
                if lefts and rights and (operator in ("+", "-", "*") or self.exact(left, right)):
                    corners = [_MONOTONIC[operator](*pair) for pair in itertools.product(lefts, rights)]  # type: ignore[operator]
                    return (min(corners), max(corners)) if max(map(abs, corners)) < 1 << 31 else None
        return None

    def of_variable(self, variable: ir.Var) -> Interval | None:
        values, low, high = [], 0, 0
        for change, times in self.changes.get(variable, ()):
            operator, value = _as_step(change)
            if operator is None:
                values.append(self.interval(value))
            elif operator in ("+", "-") and times < math.inf and (term := self.interval(value)):
                least, most = term if operator == "+" else (-term[1], -term[0])
                low, high = low + int(times) * min(least, 0), high + int(times) * max(most, 0)
            else:
                return None
        is_own = any(isinstance(change, ir.Declare) for change, _ in self.changes.get(variable, ()))
        found = _hull(*values) if is_own else None
        return found and (found[0] + low, found[1] + high)

    def fits(self, expr: ir.Expr) -> bool:
        return expr.type in _WIDE and self.shape.varies(expr) and _bias(self.interval(expr)) is not None

    def narrow(self, expr: ir.Expr) -> ir.Expr:
        """Modulo 2^16."""
        if isinstance(expr, ir.Const):
            return ir.Const(int(expr.value) % _MODULUS, U16)
        if isinstance(expr, ir.Var) and self.fits(expr):
            return _in_16_bits(expr)
        if isinstance(expr, ir.Var) or expr.type not in _WIDE or not self.shape.varies(expr):
            return build.converted(self.visit(expr), U16)
        self.operations += not isinstance(expr, ir.Cast)
        match expr:
            case ir.Cast(operand):
                return self.narrow(operand)
            case ir.Select(condition, then, otherwise):
                arms = {"then": self.narrow(then), "otherwise": self.narrow(otherwise)}
                return replace(expr, condition=self.visit(condition), type=U16, **arms)  # type: ignore[arg-type]
            case ir.Unary("-", operand):
                return build.arithmetic("-", ir.Const(0, U16), self.narrow(operand))
            case ir.Unary(_, operand):
                value, bias = self.narrow(operand), _MODULUS // 2
                opposite = build.arithmetic("-", ir.Const(bias, U16), value)
                return _plus(build.arithmetic("max", _plus(value, bias), opposite), -bias)
            case ir.Binary("min" | "max" as operator, left, right):
                bias = _bias(self.exact(left, right)) or 0
                return _plus(build.arithmetic(operator, *self.biased(bias, left, right)), -bias)
            case ir.Binary(operator, left, right):
                return build.arithmetic(operator, self.narrow(left), self.narrow(right))
        raise AssertionError(f"{expr} has no interval")

    def biased(self, bias: int, *exprs: ir.Expr) -> list[ir.Expr]:
        return [_plus(self.narrow(expr), bias) for expr in exprs]

    def visit(self, node: Any) -> Any:
        """With the same type and value."""
        match node:
            case ir.Load() | ir.ForEachSlot():
                return node
            case ir.Declare(variable, value) | ir.Assign(variable, value) if self.fits(variable):
                return replace(node, variable=_in_16_bits(variable), value=self.narrow(value))
            case ir.Accumulate(ir.Var() as variable) if self.fits(variable):
                self.operations += _FEWEST_OPERATIONS
                return replace(node, target=_in_16_bits(variable), value=self.narrow(node.value))
            case ir.Compare(operator, left, right) if self.fits(left) or self.fits(right):
                is_equality = operator in ("==", "!=")
                bias = _bias(
                    _hull(self.interval(left), self.interval(right)) if is_equality else self.exact(left, right)
                )
                if bias is not None:
                    return ir.Compare(operator, *self.biased(0 if is_equality else bias, left, right))  # type: ignore[arg-type]
            case ir.Cast(operand, type_) if type_ not in _WIDE and self.fits(operand):
                if _bias(self.interval(operand)) == 0 or (kinds(type_) == {"unsigned"} and _bounds(type_)):
                    return build.converted(self.narrow(operand), type_)
            case ir.Var() | ir.Unary() | ir.Binary() | ir.Select() if self.fits(node):
                bias = _bias(self.interval(node)) or 0
                value = ir.Cast(_plus(self.narrow(node), bias), node.type)
                return build.arithmetic("-", value, ir.Const(bias, node.type)) if bias else value
        return map_children(node, self.visit)


def _as_step(change: ir.Declare | ir.Assign | ir.Accumulate) -> tuple[str | None, ir.Expr]:
    """The operator by which it accumulates, if it does, and the value."""
    match change:
        case ir.Accumulate():
            return change.operator, change.value
        case ir.Assign(variable, ir.Binary("+" | "-" as operator, left, right)) if left == variable:
            return operator, right
        case ir.Assign(variable, ir.Binary("+", left, right)) if right == variable:
            return "+", left
    return None, change.value
