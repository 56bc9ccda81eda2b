"""Integer expressions as sums of terms, so that passes can compare subscripts and solve them, and their ranges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import product
from math import prod
from operator import add, mul, sub

from kgen import ir
from kgen.analysis.dependence import changed_by, sources_of, statements_in
from kgen.analysis.signature import size_variables
from kgen.ir.build import ONE, ZERO, arithmetic
from kgen.ir.types import kinds, possible
from kgen.ir.walk import checks_in, find, once_per_op, variables_in

Sum = dict[ir.Expr, int]
"""Each term with its factor, which isn't 0. The constant is the factor of `ONE`."""
_I64_INTERVAL = ir.I64.bounds[0], ir.I64.bounds[1] - 1
_MONOTONIC: dict[str, Callable[[int, int], int]] = {"+": add, "-": sub, "*": mul, "min": min, "max": max}
"""The operators that take their extremes where their operands do."""


def as_sum(expr: ir.Expr, definitions: Mapping[ir.Var, ir.Expr] | None = None) -> Sum:
    factors: Counter[ir.Expr] = Counter()
    pending = [(expr, 1)]
    while pending:
        node, sign = pending.pop()
        match node:
            case ir.Const(type=ir.I64):
                factors[ONE] += sign * int(node.value)
            case ir.Binary(operator="+" | "-", type=ir.I64):
                pending += (node.right, sign if node.operator == "+" else -sign), (node.left, sign)
            case ir.Binary("*", ir.Const() as factor, other, ir.I64) | ir.Binary(
                "*", other, ir.Const() as factor, ir.I64
            ):
                pending.append((other, sign * int(factor.value)))
            case ir.Unary(operator="-", type=ir.I64):
                pending.append((node.operand, -sign))
            case ir.Var() if definitions and node in definitions:
                pending.append((definitions[node], sign))
            case _:
                factors[node] += sign
    return {term: factor for term, factor in factors.items() if factor}


def as_expr(total: Sum) -> ir.Expr:
    result: ir.Expr = ZERO
    for term, factor in sorted(total.items(), key=lambda item: (item[1] < 0, item[0] == ONE)):
        size = ir.Const(abs(factor), ir.I64)
        part = size if term == ONE else term if size == ONE else arithmetic("*", term, size)
        result = part if result == ZERO and factor > 0 else arithmetic("+" if factor > 0 else "-", result, part)
    return result


def constant_gap(left: ir.Expr, right: ir.Expr, definitions: Mapping[ir.Var, ir.Expr] | None = None) -> int | None:
    """`left - right`, if that is a small constant."""
    gap = as_sum(ir.Binary("-", left, right, ir.I64), definitions)
    return gap.get(ONE, 0) if gap.keys() <= {ONE} and abs(gap.get(ONE, 0)) <= ir.SIZE_LIMIT else None


def slope(expr: ir.Expr, variable: ir.Var, definitions: Mapping[ir.Var, ir.Expr] | None = None) -> int | None:
    """By how much the value grows with each step of `variable`, if that is constant."""
    total = as_sum(expr, definitions)
    return None if any(variable in variables_in(term) for term in total if term != variable) else total.get(variable, 0)


def combined(*parts: tuple[Sum, int]) -> Sum:
    """The sum of each part times its factor."""
    factors: Counter[ir.Expr] = Counter()
    for total, scale in parts:
        for term, factor in total.items():
            factors[term] += scale * factor
    return {term: factor for term, factor in factors.items() if factor}


def factors_of(expr: ir.Expr) -> list[ir.Expr]:
    """The operands of a product of i64s, however it is bracketed."""
    if isinstance(expr, ir.Binary) and expr.operator == "*" and expr.type == ir.I64:
        return factors_of(expr.left) + factors_of(expr.right)
    return [expr]


Monomial = frozenset[tuple[ir.Expr, int]]
"""Each factor with its power."""


def as_polynomial(expr: ir.Expr, definitions: Mapping[ir.Var, ir.Expr]) -> dict[Monomial, int]:
    """Like a sum, with short products multiplied out."""
    total: Counter[Monomial] = Counter()
    for term, scale in as_sum(expr, definitions).items():
        factors = [as_sum(factor, definitions) for factor in factors_of(term)]
        for parts in product(*(one.items() for one in (factors if len(factors) <= 4 else [{term: 1}]))):
            powers = Counter(part for part, _ in parts if part != ONE)
            total[frozenset(powers.items())] += scale * prod(factor for _, factor in parts)
    return {term: factor for term, factor in total.items() if factor}


class Intervals:
    """What an op's i64 expressions can be wherever they are evaluated, from types, sizes and loops' bounds alone."""

    def __init__(self, op: ir.Op) -> None:
        self._intervals = dict.fromkeys(size_variables(op), (0, ir.SIZE_LIMIT))
        self._loops: dict[ir.Expr, tuple[int, ir.Expr, ir.Expr]] = {}
        """The variables whose bounds keep their value throughout the loop. Inner loops have higher numbers."""
        statements = list(statements_in(op.body))
        changing = {subject for statement in statements for subject in changed_by(statement)}
        for number, statement in enumerate(statements):
            match statement:
                case ir.Declare(variable, value) if variable.type == ir.I64 and variable not in changing:
                    self._intervals[variable] = self.interval(value)
                case ir.Loop(variable=variable) | ir.Offsets(variable=variable) | ir.Argsort(variable=variable):
                    is_loop = isinstance(statement, ir.Loop)
                    start, stop = (statement.start, statement.stop) if is_loop else (ZERO, statement.count)  # type: ignore[union-attr]
                    low = self.interval(start)[0]
                    self._intervals[variable] = low, max(low, self.interval(stop)[1] - 1)
                    if changing.isdisjoint(sources_of((start, stop))):
                        self._loops[variable] = number, start, stop

    def interval(self, expr: ir.Expr) -> tuple[int, int]:
        """The lowest and the highest value."""
        low, high = _I64_INTERVAL
        match expr:
            case ir.Const(value):
                low = high = int(value)
            case ir.Var():
                low, high = self._intervals.get(expr, _I64_INTERVAL)
            case ir.Cast(operand) if "float" not in kinds(operand.type):
                ends = [(0, 2) if element == ir.BOOL else element.bounds for element in possible(operand.type)]
                low, high = min(low for low, _ in ends), max(end for _, end in ends) - 1
            case ir.Binary(operator) if operator in _MONOTONIC:
                corners = [
                    _MONOTONIC[operator](a, b) for a, b in product(self.interval(expr.left), self.interval(expr.right))
                ]
                low, high = min(corners), max(corners)
            case ir.Binary("%" | "//" | "cdiv" as operator) if (divisor := self.interval(expr.right))[0] >= 0:
                low, high = (0, max(divisor[1] - 1, 0)) if operator == "%" else self.interval(expr.left)
                low, high = min(low, 0), max(high, 0)
        return max(low, _I64_INTERVAL[0]), min(high, _I64_INTERVAL[1])

    def cannot_overflow(self, total: Sum) -> bool:
        """Whether its terms can be added up in any order."""
        magnitudes = (abs(factor) * max(1, *map(abs, self.interval(term))) for term, factor in total.items())
        return sum(magnitudes) <= _I64_INTERVAL[1]

    def least(self, total: Sum) -> int:
        """A lower bound. Loops' variables give way to their bounds, so that `N - 1 - i` is at least 0 in `0..N`."""
        bound = sum(factor * self.interval(term)[factor < 0] for term, factor in total.items())
        counters = [term for term in total if isinstance(term, ir.Var) and term in self._loops]
        if not counters:
            return bound
        counter = max(counters, key=lambda term: self._loops[term][0])
        (_, start, stop), factor = self._loops[counter], total[counter]
        end = as_sum(start) if factor > 0 else combined((as_sum(stop), 1), ({ONE: 1}, -1))
        return max(bound, self.least(combined((total, 1), ({counter: 1}, -factor), (end, factor))))

    def is_inside(self, load: ir.Load) -> bool:
        """Whether the subscripts are valid whatever condition the load stands under."""
        return all(
            index.type == ir.I64
            and not find(index, ir.Load)
            and all(check.kind == "overflow" for check in checks_in(index))
            and self.cannot_overflow(position := as_sum(index))
            and self.least(position) >= 0
            and self.least(combined((as_sum(extent), 1), (position, -1))) > 0
            for index, extent in zip(load.indices, load.array.shape, strict=True)
        )


intervals_of = once_per_op(Intervals)
