"""What each operator computes and when its checks pass, for one element type.

A value need only be right when the operator's checks pass. None stands for a value that the prover doesn't model and
that may differ between two evaluations. Of float arithmetic, it knows only that equal operands give equal results.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from kgen.ir import BOOL, Element
from kgen.prove.terms import (
    TRUE,
    Term,
    as_number,
    bitwise,
    cdiv,
    equal,
    extreme,
    lift,
    linear,
    product,
    select,
    within,
)
from kgen.prove.values import fits, function, limits

_HIGHEST_POWER = 4
_MOST_MASK_RUNS = 2
_COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "<": Term.__lt__,
    "<=": Term.__le__,
    ">": Term.__gt__,
    ">=": Term.__ge__,
    "==": equal,
    "!=": lambda left, right: ~equal(left, right),
}


def constant(value: bool | int | float, element: Element) -> Term:
    return function(repr(value), element, not value < 0)() if element.kind == "float" else lift(int(value))


def limit(highest: bool, element: Element) -> Term:
    if element.kind == "float":
        return constant(float("inf" if highest else "-inf"), element)
    return lift(limits(element)[highest])


def compare(operator: str, left: Term, right: Term, element: Element) -> Term:
    if element.kind != "float":
        return _COMPARISONS[operator](left, right)
    if operator in (">", ">="):
        return compare(operator.replace(">", "<"), right, left, element)
    if operator == "!=":
        return ~compare("==", left, right, element)
    holds = function(operator, BOOL)
    # Either order of `==` gives one formula, and still does once a law has put other terms in.
    return (holds(left, right) > 0) & (holds(right, left) > 0) if operator == "==" else holds(left, right) > 0


def _wrapped(exact: Term, element: Element) -> Term:
    return exact % (1 << element.bits) if element.kind == "unsigned" else exact


def unary(operator: str, operand: Term, element: Element) -> Term:
    if element.kind == "float":
        return function(f"unary {operator}", element, operator == "abs")(operand)
    match operator:
        case "not":
            return as_number(operand <= 0)
        case "~":
            return lift(sum(limits(element))) - operand
        case "abs":
            return extreme("max", operand, -operand)
    return _wrapped(-operand, element)


def _by_count(count: Term, rule: Callable[[int], Term]) -> Term:
    """`rule` for each count that a shift admits, so that no power is left for the solver."""
    *lower, highest = range(min(max(count.low, 0), 63), max(min(count.high, 63), 0) + 1)
    result = rule(highest)
    for value in reversed(lower):
        result = select(count <= value, rule(value), result)
    return result


def _masked(value: Term, mask: int) -> Term | None:
    """`value & mask` in arithmetic, if the mask is simple."""
    if mask < 0:
        cleared = _masked(value, ~mask)
        return None if cleared is None else value - cleared
    runs = [(run.start(), len(run[0])) for run in re.finditer("1+", f"{mask:b}"[::-1])]
    if len(runs) > _MOST_MASK_RUNS:
        return None
    return linear((value // (1 << first) % (1 << length), 1 << first) for first, length in runs)


def _bits(operator: str, left: Term, right: Term) -> Term:
    if all(side.low >= 0 and side.high <= 1 for side in (left, right)):
        a, b = left > 0, right > 0
        return as_number({"&": a & b, "|": a | b, "^": (a & ~b) | (~a & b)}[operator])
    both = _masked(left, right.low) if right.is_constant else _masked(right, left.low) if left.is_constant else None
    if both is None:
        return bitwise(operator, left, right)
    return both if operator == "&" else left + right - both * (1 if operator == "|" else 2)


def _exact(operator: str, left: Term, right: Term) -> Term | None:
    match operator:
        case "+":
            return left + right
        case "-":
            return left - right
        case "*":
            return left * right
        case "//":
            return left // right
        case "%":
            return left % right
        case "cdiv":
            return cdiv(left, right)
        case "min" | "max":
            return extreme(operator, left, right)
        case "&" | "|" | "^":
            return _bits(operator, left, right)
        case "<<":
            return _by_count(right, lambda count: left * (1 << count))
        case ">>":
            return _by_count(right, lambda count: left // (1 << count))
        case "**" if right.is_constant and right.low <= _HIGHEST_POWER:
            return product([left] * right.low)
        case "**" if left is lift(2):
            # From 64 on, any multiple of 2**64 overflows and wraps as the true power does.
            return select(right < 64, _by_count(right, lambda count: lift(1 << count)), lift(1 << 64))
    return None


def _head(term: Term) -> str:
    """Orders the operands of a commutative operator by what stays the same when their subscripts are replaced."""
    return term.symbol.name if term.op == "apply" else ""


def binary(operator: str, left: Term, right: Term, element: Element) -> Term | None:
    if element.kind == "float":
        if operator == "**":  # a constant power is computed otherwise than one that only turns out the same
            return None
        pick = {"min": min, "max": max}.get(operator)
        operands = sorted((left, right), key=_head) if pick or operator in ("+", "*") else (left, right)
        return function(operator, element, bool(pick and pick(left.low, right.low) >= 0))(*operands)
    if element.kind == "bool" and operator not in ("&", "|", "^", "min", "max"):
        return None
    exact = _exact(operator, left, right)
    return _wrapped(exact, element) if exact is not None and operator in ("+", "-", "*", "<<", "**") else exact


def binary_passes(kind: str, operator: str, left: Term, right: Term, element: Element) -> Term | None:
    """When the check of that kind passes."""
    if not element.is_integer:
        return TRUE
    match kind:
        case "division":
            return ~equal(right, 0)
        case "shift":
            return within(right, 0, element.bits)
        case "exponent":
            return right >= 0
    if element.kind == "unsigned":
        return TRUE
    if operator in ("//", "cdiv"):
        return (left > limits(element)[0]) | ~equal(right, -1)
    exact = _exact(operator, left, right)
    return None if exact is None else fits(exact, element)


def unary_passes(operand: Term, element: Element) -> Term:
    return operand > limits(element)[0] if element.kind == "signed" else TRUE


def _contains(outer: Element, inner: Element) -> bool:
    if "float" in (outer.kind, inner.kind):
        return outer.kind == inner.kind and (outer == inner or outer.bits > inner.bits)
    return limits(outer)[0] <= limits(inner)[0] and limits(inner)[1] <= limits(outer)[1]


def cast(operand: Term, source: Element, target: Element) -> Term:
    if _contains(target, source):
        return operand
    if "float" in (source.kind, target.kind):
        return function(f"from {source.name}", target, operand.low >= 0)(operand)
    return as_number(~equal(operand, 0)) if target.kind == "bool" else _wrapped(operand, target)


def cast_passes(operand: Term, source: Element, target: Element) -> Term:
    if source.kind == "float" and target.is_integer:
        return function(f"fits {target.name}", BOOL)(operand) > 0
    return fits(operand, target) if target.kind == "signed" and not _contains(target, source) else TRUE
