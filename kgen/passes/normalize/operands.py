"""Puts operands in one order: what an outer loop fixes comes first, and a constant last.

    parallel i in 0..N:                                 parallel i in 0..N:
        if i - 1 >= 0 and not N <= i - 1:                   if 0 < i:
            out[i] = 2 * x[(1 + i + s) % N]                     out[i] = x[(s + i + 1) % N] * 2

Comparisons use `<` and `<=`, and go where the loops' bounds decide them. Integers are regrouped where they can't
overflow, and floats never. Two operands that may both fail keep their order.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis.affine import Sum, as_expr, as_sum, combined, intervals_of
from kgen.analysis.dependence import statements_in
from kgen.analysis.signature import signature_variables
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, TRUE
from kgen.ir.types import kinds
from kgen.ir.walk import checks_in, children, find, map_children
from kgen.passes.normalize.rewriting import fails_itself, opposite, with_body

_COMMUTATIVE = ("+", "*", "min", "max", "&", "|", "^")
_MIRRORED = {">": "<", ">=": "<=", "==": "==", "!=": "!="}
_Key = tuple[int, str, tuple[Any, ...]]


def order_operands(op: ir.Op) -> ir.Op:
    return with_body(op, _Ordering(op).ordered(op.body))


def _is_affine(node: Any) -> bool:
    if not isinstance(node, ir.Binary) or node.type != ir.I64:
        return False
    is_scaled = node.operator == "*" and ir.Const in (type(node.left), type(node.right))
    return is_scaled or node.operator in ("+", "-")


class _Ordering:
    def __init__(self, op: ir.Op) -> None:
        self.op, self.intervals = op, intervals_of(op)
        statements = list(statements_in(op.body))
        declared = (
            one.variable for one in statements if isinstance(one, ir.Declare | ir.Loop | ir.Offsets | ir.Argsort)
        )
        self.ages = dict.fromkeys(signature_variables(op), 0) | {variable: n for n, variable in enumerate(declared, 1)}
        self.facts: dict[int, tuple[ir.Expr, _Key, bool]] = {}
        arrays = [
            one.array for one in (*op.parameters, *statements) if isinstance(one, ir.ArrayParameter | ir.Allocate)
        ]
        extents = [extent for array in arrays for extent in array.shape]
        extents += [one.count for one in statements if isinstance(one, ir.Offsets | ir.Argsort)]
        self.extents: dict[ir.Expr, ir.Expr] = {}
        """Shapes stay as written, so an expression that equals an extent takes its spelling."""
        simple = (one for one in extents if len(find(one, ir.Binary)) == 1)
        self.extents = {self.ordered(extent): extent for extent in reversed(list(simple))}

    def about(self, expr: Any) -> tuple[ir.Expr, _Key, bool]:
        """The expression, its place in the order, and whether it may fail."""
        if id(expr) not in self.facts:
            parts = [self.about(child) for child in children(expr)]
            keys = tuple(key for _, key, _ in parts)
            age = self.ages.get(expr, 0) if isinstance(expr, ir.Var) else max((key[0] for key in keys), default=-1)
            label = expr.array.name if isinstance(expr, ir.Load) else _label(expr)
            fails = fails_itself(self.op, expr) or any(fails for _, _, fails in parts)
            self.facts[id(expr)] = expr, (age, label, keys), fails
        return self.facts[id(expr)]

    def key(self, expr: ir.Expr) -> tuple[bool, _Key]:
        return isinstance(expr, ir.Const), self.about(expr)[1]

    def may_fail(self, expr: ir.Expr) -> bool:
        return self.about(expr)[2]

    def can_swap(self, first: ir.Expr, second: ir.Expr) -> bool:
        """A proof in the second may rest on a guard in the first."""
        return not (self.may_fail(first) and checks_in(second))

    def ordered(self, node: Any) -> Any:
        if isinstance(node, ir.Var | ir.Const | ir.Require | ir.Verify):
            return node
        if isinstance(node, ir.Offsets | ir.Argsort):
            return replace(node, body=self.ordered(node.body), term=self.ordered(node.term))
        node = map_children(node, self.ordered)
        match node:
            case ir.Binary():
                node = self.binary(node)
                return self.extents.get(node, node) if self.extents and not self.may_fail(node) else node
            case ir.Unary("not", operand) if not isinstance(negated := opposite(operand), ir.Unary):
                return self.ordered(negated)
            case ir.Compare():
                return self.comparison(node)
            case ir.Logic():
                return self.logic(node)
            case ir.Select():
                return self.select(node)
        return node

    def spelled(self, total: Sum) -> ir.Expr:
        expr = as_expr(dict(sorted(total.items(), key=lambda item: self.key(item[0]))))
        return self.extents.get(expr, expr)

    def binary(self, node: ir.Binary) -> ir.Expr:
        if _is_affine(node) and not self.may_fail(node):
            total = as_sum(node)
            # One operation gives the value itself, which is known to fit.
            is_one_step = len(total) <= 2 and all(
                abs(factor) == 1 or (term == ONE and abs(factor) <= ir.SIZE_LIMIT) for term, factor in total.items()
            )
            if (is_one_step and max(total.values(), default=1) > 0) or self.intervals.cannot_overflow(total):
                return self.spelled(total)
        left, right = node.left, node.right
        if node.operator in _COMMUTATIVE and self.key(right) < self.key(left) and self.can_swap(left, right):
            return replace(node, left=right, right=left)
        return node

    def comparison(self, node: ir.Compare) -> ir.Expr:
        operator, left, right = node.operator, node.left, node.right
        is_reversed = self.key(right) < self.key(left) if operator in ("==", "!=") else operator in _MIRRORED
        if is_reversed and self.can_swap(left, right):
            node = ir.Compare(_MIRRORED[operator], right, left)  # type: ignore[arg-type]
        if (margin := self.margin(node)) is None:
            return node
        if self.intervals.least(margin) > 0:
            return TRUE
        if self.intervals.least(combined((margin, -1))) >= 0:
            return FALSE
        if not self.intervals.cannot_overflow(margin):
            return node
        constant = margin.pop(ONE, 0)
        lower = {term: -factor for term, factor in margin.items() if factor < 0}
        upper = {term: factor for term, factor in margin.items() if factor > 0}
        if constant > 0:
            return ir.Compare("<=", self.spelled(lower), self.spelled(combined((upper, 1), ({ONE: constant - 1}, 1))))
        return ir.Compare("<", self.spelled(combined((lower, 1), ({ONE: constant}, -1))), self.spelled(upper))

    def margin(self, condition: ir.Expr) -> Sum | None:
        """A sum that is positive just where the condition holds."""
        match condition:
            case ir.Compare("<" | "<=" as operator, left, right) if left.type == ir.I64 and not self.may_fail(
                condition
            ):
                return combined((as_sum(right), 1), (as_sum(left), -1), ({ONE: 1}, operator == "<="))
        return None

    def logic(self, node: ir.Logic) -> ir.Expr:
        operator, neutral = node.operator, TRUE if node.operator == "and" else FALSE
        operands: list[ir.Expr] = []
        origins: list[int] = []
        """They keep their places, so that an operand that has moved forward is seen to have lost one."""
        for origin, operand in _chain(node, operator, node.origin):
            if operand == neutral:
                continue
            origins.append(origin)
            # Only an operand with no checks at all can do without the ones before it.
            place, is_free = len(operands), not checks_in(operand)
            while is_free and place and not self.may_fail(last := operands[place - 1]) and not find(last, ir.Present):
                if not checks_in(last) and self.key(last) <= self.key(operand):
                    break
                place -= 1
            operands.insert(place, operand)
        if any(isinstance(one, ir.Const) for one in operands) and not self.may_fail(node):
            return build.negation(neutral)
        chain, *rest = operands or [neutral]
        for origin, operand in zip(origins[1:], rest, strict=True):
            chain = ir.Logic(operator, chain, operand, origin=origin)
        return chain

    def select(self, node: ir.Select) -> ir.Expr:
        condition, then, otherwise, origin = node.condition, node.then, node.otherwise, node.origin
        if isinstance(condition, ir.Const):
            taken, skipped = (then, otherwise) if condition.value else (otherwise, then)
            return node if self.may_fail(skipped) else taken
        if "float" not in kinds(node.type) and {then, otherwise} == {ir.Const(1, node.type), ir.Const(0, node.type)}:
            counted = condition if then == ir.Const(1, node.type) else self.ordered(opposite(condition))
            return build.converted(counted, node.type)
        is_padding_first = isinstance(then, ir.Const) and not isinstance(otherwise, ir.Const | ir.Select)
        is_negated = isinstance(condition, ir.Unary) and not isinstance(condition.operand, ir.Present)
        if is_negated or (is_padding_first and not isinstance(opposite(condition), ir.Unary)):
            condition, then, otherwise, origin = self.ordered(opposite(condition)), otherwise, then, ~origin
        if node.type == ir.I64 and not self.may_fail(node) and (clamp := self.clamp(condition, then, otherwise)):
            return clamp
        return ir.Select(condition, then, otherwise, node.type, origin=origin)

    def clamp(self, condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr | None:
        """`min` or `max`, if the condition compares the arms. Both are then evaluated, which must be safe."""
        if (margin := self.margin(condition)) is None:
            return None
        gap = combined((as_sum(then), 1), (as_sum(otherwise), -1))
        for arm in (as_sum(then), as_sum(otherwise)):
            is_compared = all(term in margin or not checks_in(term) for term in arm)
            if not is_compared or not (list(arm.values()) in ([], [1]) or self.intervals.cannot_overflow(arm)):
                return None
        for operator, sign in (("max", 1), ("min", -1)):
            if combined((margin, 1), (gap, -sign)) in ({}, {ONE: 1}):
                return self.binary(ir.Binary(operator, then, otherwise, ir.I64))  # type: ignore[arg-type]
        return None


def _label(expr: Any) -> str:
    names = ("operator", "function", "name", "argument", "value")
    label = next((str(getattr(expr, name)) for name in names if hasattr(expr, name)), "")
    return "<>" if label == "<" else label  # after `<=`, so that a lower bound comes before an upper one


def _chain(expr: ir.Expr, operator: str, origin: int) -> list[tuple[int, ir.Expr]]:
    """The operands, each with the origin of the operator before it."""
    if isinstance(expr, ir.Logic) and expr.operator == operator:
        return _chain(expr.left, operator, origin) + _chain(expr.right, operator, expr.origin)
    return [(origin, expr)]
