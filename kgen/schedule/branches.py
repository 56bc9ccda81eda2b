"""Turns branches on data into arithmetic, for loops in which they can't be predicted.

Both sides are then evaluated, so they may hold only what is cheap and can't fail: no load, guard or division.
"""

from __future__ import annotations

import itertools
from typing import Any

from kgen import ir
from kgen.ir.types import kinds
from kgen.ir.walk import map_children, rewrite, walk
from kgen.schedule import terms
from kgen.schedule.terms import helper

_WRAPPING = {"+": "add", "-": "subtract", "*": "multiply"}
_HARMLESS = (ir.Var, ir.Const, ir.Chosen, ir.Present, ir.IsType, ir.Compare, ir.Logic)


def without_branches(op: ir.Op, block: ir.Block) -> ir.Block:
    numbers = itertools.count()

    def is_cheap(expr: ir.Expr) -> bool:
        return not terms.live_checks(op, expr) and all(map(_is_harmless, walk(expr)))

    def change(node: Any) -> Any:
        match node:
            case ir.Logic() if is_cheap(node.right):
                return ir.Binary("&" if node.operator == "and" else "|", node.left, _wrapping(node.right), ir.BOOL)
            case ir.If() if terms.holds(node.condition, ir.Var, ir.Load):
                updates = [(s, True) for s in node.then] + [(s, False) for s in node.otherwise]
                if all(
                    isinstance(s, ir.Assign) and s.variable.type == ir.I64 and is_cheap(s.value) for s, _ in updates
                ):
                    return _selected(node, updates, ir.Var(f"taken#{node.span.line}_{next(numbers)}", ir.BOOL))
        return node

    return rewrite(block, change)


def _is_harmless(node: object) -> bool:
    match node:
        case ir.Binary():
            return node.operator in (*_WRAPPING, "&", "|", "min", "max")
        case ir.Math():
            return node.function in ("isnan", *_WRAPPING.values())
        case ir.Unary():
            return node.operator == "not"
        case ir.Cast():
            return not node.checks and "float" in kinds(node.type)
    return isinstance(node, _HARMLESS)


def _wrapping(expr: ir.Expr) -> ir.Expr:
    """An overflow was proved absent only where the value is wanted."""
    expr = map_children(expr, _wrapping)
    if isinstance(expr, ir.Binary) and expr.operator in _WRAPPING:
        return helper(_WRAPPING[expr.operator], expr.left, expr.right, type_=expr.type)
    return expr


def _selected(branch: ir.If, updates: list[tuple[Any, bool]], taken: ir.Var) -> ir.Block:
    """An assignment of the arm that isn't taken changes nothing, so the other arm still sees what it would have."""
    assignments = (
        ir.Assign(
            s.variable,
            helper("choose", taken if wanted else terms.negation(taken), _wrapping(s.value), s.variable),
            s.span,
        )
        for s, wanted in updates
    )
    return (ir.Declare(taken, branch.condition, branch.span), *assignments)
