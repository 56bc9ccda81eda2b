"""Divides by a value that a loop doesn't change with a multiplication and a shift: see templates/kgen/cpu_division.h.

    for k in 0..K:                      inverse = reciprocal(N)
        out[k] = x[k] % N               for k in 0..K:
                                            out[k] = remainder(x[k], N, inverse)

Loops in vector lanes divide in floats instead.
"""

from __future__ import annotations

import itertools
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import Speculation
from kgen.ir import build, types
from kgen.ir.intrinsics import DIVIDING
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import find, map_children


def divide_by_invariants(plan: Plan, kernel: Kernel) -> ir.Block:
    if not any(map(_is_division, find(kernel.body, ir.Binary))):
        return kernel.body
    return map_children(kernel.body, _Divider(plan, kernel).statement)


def _is_division(node: Any) -> bool:
    """The C++ compiler sees to constants."""
    is_integers = isinstance(node, ir.Binary) and types.kinds(node.type) <= {"signed", "unsigned"}
    return is_integers and node.operator in DIVIDING and bool(find(node.right, ir.Var))


def _is_in_lanes(node: Any) -> bool:
    return isinstance(node, ir.Loop) and bool(node.form.lanes)


class _Divider:
    def __init__(self, plan: Plan, kernel: Kernel) -> None:
        self.ranges, self.static, self.numbers = Ranges.in_kernel(plan, kernel), plan.scalars.static, itertools.count(1)

    def statement(self, node: Any) -> Any:
        """Outer loops come first, so a reciprocal is made as seldom as it can be."""
        if isinstance(node, ir.Expr) or _is_in_lanes(node):
            return node
        if not isinstance(node, ir.Loop | ir.While):
            return map_children(node, self.statement)
        moving = dependence.made_in((node,)) | dependence.changed_in((node,))
        inverses: dict[ir.Expr, ir.Var] = {}

        def change(part: Any) -> Any:
            if _is_in_lanes(part):
                return part
            new = map_children(part, change)
            is_repeated = _is_division(part) and moving & dependence.sources_of(part.left)
            if not (is_repeated and (divisor := self.ahead(part.right, moving))):
                return new
            inverse = inverses.setdefault(divisor, ir.Var(f"inverse#{next(self.numbers)}@", types.U64))
            return build.intrinsic(DIVIDING[part.operator], new.left, part.right, inverse, type_=part.type)

        loop = map_children(change(node), self.statement)
        made = (ir.Declare(name, build.intrinsic("reciprocal", value), node.span) for value, name in inverses.items())
        return (*made, loop)

    def ahead(self, divisor: ir.Expr, moving: set[dependence.Subject]) -> ir.Expr | None:
        """The divisor, as it can be evaluated before the loop."""
        if moving & dependence.sources_of(divisor) or effects.holds(divisor, ir.Load):
            return None
        if effects.depends_only_on(divisor, self.static):
            return None
        if isinstance(divisor, ir.Cast) and "float" not in types.kinds(divisor.operand.type):
            operand = self.ahead(divisor.operand, moving)
            return operand and ir.Cast(operand, divisor.type)
        return Speculation(self.ranges, set(), frozenset()).value(divisor)
