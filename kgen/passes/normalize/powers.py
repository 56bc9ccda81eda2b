"""Computes small constant powers by multiplying, and halves by a square root.

    parallel i in 0..N:                 parallel i in 0..N:
        out[i] = x[i] ** 3                  out[i] = x[i] * x[i] * x[i]

Zeros, infinities and NaN give what `pow` does. A negative power is that of the reciprocal, which neither overflows nor
underflows before the result does. Each multiplication of integers makes the power's own overflow check.
"""

from __future__ import annotations

from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir.types import kinds
from kgen.ir.walk import map_children
from kgen.passes.normalize.rewriting import size_of, with_body

_HIGHEST_POWER = 8
_LARGEST_BASE = 256
"""In nodes. Each power repeats its base, so nested ones would otherwise grow exponentially."""


def expand_powers(op: ir.Op) -> ir.Op:
    def change(node: Any) -> Any:
        if isinstance(node, ir.Require | ir.Verify):
            return node
        node = map_children(node, change)
        match node:
            case ir.Binary("**", base, ir.Const(exponent) | ir.Cast(ir.Const(int(exponent), ir.I64))):
                is_small = 0 < abs(exponent) <= _HIGHEST_POWER and size_of(base) <= _LARGEST_BASE
                return (is_small and _expanded(op, node, exponent)) or node
        return node

    return with_body(op, change(op.body))


def _expanded(op: ir.Op, power: ir.Binary, exponent: float) -> ir.Expr | None:
    base, type_ = power.left, power.type
    if any(check.kind == "exponent" and verdicts.is_live(op, check) for check in power.checks):
        return None
    checks = tuple(check for check in power.checks if check.kind == "overflow")

    def raised(value: ir.Expr, count: int) -> ir.Expr:
        if count == 1:
            return value
        left = raised(value, count - 1 if count % 2 else count // 2)
        return ir.Binary("*", left, value if count % 2 else left, type_, checks)

    def reciprocal(value: ir.Expr) -> ir.Expr:
        return ir.Binary("/", ir.Const(1.0, type_), value, type_)

    if exponent > 0 and exponent % 1 == 0:
        return raised(base, int(exponent))
    if kinds(type_) != {"float"} or exponent % 0.5:
        return None
    if exponent % 1 == 0:
        return raised(reciprocal(base), int(-exponent))
    # Unlike `sqrt`, `pow` gives inf for -inf, and 0.0 for -0.0.
    root: ir.Expr = ir.Binary("+", ir.Math("sqrt", (base,), type_), ir.Const(0.0, type_), type_)
    root = ir.Select(ir.Compare("==", base, ir.Limit(False, type_)), ir.Limit(True, type_), root, type_)
    magnitude: ir.Expr = ir.Unary("abs", base, type_)
    if exponent < 0:
        root = reciprocal(root)
        magnitude = ir.Binary("*", root, root, type_)
    whole = int(abs(exponent))
    return ir.Binary("*", raised(magnitude, whole), root, type_) if whole else root
