"""Integer expressions as sums of terms, so that rules can compare subscripts and solve them for a loop's variable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from kgen import ir
from kgen.ir.build import ONE, ZERO, arithmetic
from kgen.ir.walk import variables_in

Sum = dict[ir.Expr, int]
"""Each term with its factor, which isn't 0. The constant is the factor of `ONE`."""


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
            case ir.Var() if definitions and node in definitions:
                pending.append((definitions[node], sign))
            case _:
                factors[node] += sign
    return {term: factor for term, factor in factors.items() if factor}


def as_expr(total: Sum) -> ir.Expr:
    result: ir.Expr = ZERO
    for term, factor in sorted(total.items(), key=lambda item: (item[1] < 0, item[0] == ONE)):
        size = ir.Const(abs(factor), ir.I64)
        part = size if term == ONE else term if size == ONE else arithmetic("*", size, term)
        result = part if result == ZERO and factor > 0 else arithmetic("+" if factor > 0 else "-", result, part)
    return result


def constant_gap(left: ir.Expr, right: ir.Expr, definitions: Mapping[ir.Var, ir.Expr] | None = None) -> int | None:
    """`left - right`, if that is a small constant."""
    gap = as_sum(ir.Binary("-", left, right, ir.I64), definitions)
    return gap.get(ONE, 0) if gap.keys() <= {ONE} and abs(gap.get(ONE, 0)) <= ir.SIZE_LIMIT else None


def slope(expr: ir.Expr, variable: ir.Var) -> int | None:
    """By how much the value grows with each step of `variable`, if that is constant."""
    total = as_sum(expr)
    return None if any(variable in variables_in(term) for term in total if term != variable) else total.get(variable, 0)
