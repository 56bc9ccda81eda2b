"""Exact expressions, as `Verdict` defines them: unbounded integers, and nothing that can fail."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kgen import ir
from kgen.interpret.arithmetic import COMPARISONS, DIVISIONS, INTEGER_OPERATORS


def evaluate_exact(expr: ir.Expr, values: Mapping[str, Any]) -> int:
    """The value of a `Verdict.test` or a `Size.value`. `values` holds arguments and sizes by name, None if absent."""

    def value(expr: ir.Expr) -> int:
        match expr:
            case ir.Const(value=int() as constant):
                return constant
            case ir.Var():
                return bool(values[expr.name]) if expr.type == ir.BOOL else int(values[expr.name])
            case ir.Extent():
                array = values[expr.argument]
                return 0 if array is None else int(array.shape[expr.axis])
            case ir.Chosen():
                return bool(values[expr.argument] == expr.option)
            case ir.Present():
                return values[expr.argument] is not None
            case ir.Compare():
                return COMPARISONS[expr.operator](value(expr.left), value(expr.right))
            case ir.Logic(operator="and"):
                return value(expr.left) and value(expr.right)
            case ir.Logic(operator="or"):
                return value(expr.left) or value(expr.right)
            case ir.Select():
                return value(expr.then if value(expr.condition) else expr.otherwise)
            case ir.Unary(operator="not"):
                return not value(expr.operand)
            case ir.Unary(operator="-"):
                return -value(expr.operand)
            case ir.Unary(operator="abs"):
                return abs(value(expr.operand))
            case ir.Binary(operator="+" | "-" | "*" | "//" | "%" | "cdiv" | "min" | "max"):
                left, right = value(expr.left), value(expr.right)
                if expr.operator in DIVISIONS and right == 0:
                    return 0
                return int(INTEGER_OPERATORS[expr.operator](left, right))
        raise ValueError(f"not an exact expression: {expr}")

    return value(expr)
