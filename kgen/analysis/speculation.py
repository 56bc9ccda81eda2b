"""Evaluates an expression where the spec might not: ahead of a loop, or outside the branch that guards it.

What was proved about the expression holds only in its own place. So a load must be in range here, and arithmetic that
might overflow here wraps.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Set

from kgen import ir
from kgen.analysis import signature
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.plan import Kernel
from kgen.ir.types import kinds, possible
from kgen.ir.walk import arrays_written, header_of, map_children

SMALL = 1 << 50
"""Larger than any size, and far from overflowing."""
_TOTAL = ("min", "max", "//", "%", "cdiv", "&", "|", "^")
"""The operators that the support headers define for any operands."""


def unreadable_arrays(op: ir.Op, kernel: Kernel) -> set[ir.Array]:
    """Those that may change, may be absent, or are tested as they are loaded."""
    tested = {verify.subject for verify in kernel.fused if isinstance(verify.subject, ir.Array)}
    return tested | arrays_written(kernel.body) | signature.optional_arrays(op)


class Speculation:
    """At the place that `ranges` describes, where the `varying` variables have other values or none."""

    def __init__(self, ranges: Ranges, varying: set[ir.Var], unreadable: Set[ir.Array]) -> None:
        self.ranges, self.varying, self.unreadable = ranges, varying, unreadable
        self._bounded: dict[tuple[ir.Expr, int], bool] = {}

    def is_bounded(self, term: ir.Expr, limit: int = SMALL) -> bool:
        if (term, limit) not in self._bounded:
            self._bounded[term, limit] = self.ranges.is_bounded(term, limit)
        return self._bounded[term, limit]

    def loaded(self, load: ir.Load) -> ir.Expr | None:
        """What may stand for a load whose subscripts are safe to evaluate."""
        return load if self.ranges.is_inside(load) else None

    def value(self, expr: ir.Expr) -> ir.Expr | None:
        """Equal to `expr` wherever the spec evaluates that without a fault, and harmless elsewhere."""
        match expr:
            case ir.Const() | ir.Var() if expr not in self.varying:
                return expr
            case ir.Cast(type=ir.I64) if "float" not in kinds(expr.operand.type):
                operand = self.value(expr.operand)
                return operand and ir.Cast(operand, ir.I64)
            case ir.Load() if expr.array not in self.unreadable:
                indices = [index for index in map(self.value, expr.indices) if index]
                return self.loaded(build.element(expr.array, *indices)) if len(indices) == len(expr.indices) else None
            case ir.Binary(type=ir.I64) if expr.operator in (*WRAPPING, *_TOTAL):
                left, right = self.value(expr.left), self.value(expr.right)
                if not (left and right):
                    return None
                if expr.operator in _TOTAL or (expr.operator != "*" and all(map(self.is_bounded, (left, right)))):
                    return dataclasses.replace(expr, left=left, right=right, checks=())
                return build.intrinsic(WRAPPING[expr.operator], left, right)
        return None


class Foresight(Speculation):
    """For subscripts that are worked out well ahead of their place. Subclasses say how to load."""

    def value(self, expr: ir.Expr) -> ir.Expr | None:
        if not _is_defined_anywhere(expr):
            return super().value(expr)
        operands = {operand: self.value(operand) for operand in header_of(expr)}
        if not all(operands.values()):
            return None
        made = map_children(expr, operands.__getitem__)
        return dataclasses.replace(made, checks=()) if isinstance(made, ir.Cast | ir.Binary) else made


def _is_defined_anywhere(expr: ir.Expr) -> bool:
    """Of the nodes that `Speculation` leaves out."""
    match expr:
        case ir.Select() | ir.Compare() | ir.Logic() | ir.Unary(operator="not") | ir.Chosen() | ir.IsType():
            return True
        case ir.Intrinsic():
            return expr.name in ("extent", "count")
        case ir.Cast():
            return "float" not in kinds(expr.type) | kinds(expr.operand.type)
        case ir.Binary(operator="<<" | ">>", right=ir.Const(value=bits)):
            return kinds(expr.type) == {"unsigned"} and 0 <= bits < min(one.bits for one in possible(expr.type))
        case ir.Binary():
            return kinds(expr.type) == {"unsigned"} and expr.operator in (*WRAPPING, *_TOTAL)
    return False
