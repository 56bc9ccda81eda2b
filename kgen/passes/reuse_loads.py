"""Redundant load elimination: a load that a block repeats is named, and so made and checked once.

    parallel k in 0..K:                         parallel k in 0..K:
        if idx[k] >= 0:                             idx_value = idx[k]
            out[k] = x[idx[k]]                      if idx_value >= 0:
                                                        out[k] = x[idx_value]

Naming a value evaluates it ahead of its statement. That is safe only if the statement was sure to evaluate it, and
no guard came first: the guard may be what makes the load safe, and its fault is the earlier one.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import (
    Node,
    Tree,
    arrays_written,
    assigned_in,
    find,
    map_children,
    own_checks,
    reads_in,
    variables_in,
    walk,
    with_blocks,
)


class Extractor:
    def __init__(self, op: ir.Op, kernel: Kernel, role: str) -> None:
        self.op, self.kernel, self.role = op, kernel, role
        self.numbers = itertools.count()

    def has_guard(self, tree: Tree) -> bool:
        return verdicts.has_guard(self.op, self.kernel, tree)

    def can_replace(self, declare: ir.Declare, expr: ir.Expr) -> bool:
        """Whether a named value, equal to `expr`, has all its guards. Equal loads may have other verdicts."""

        def guards(tree: Tree) -> set[tuple[Node, str]]:
            checks = ((node, check) for node in walk(tree) for check in own_checks(node))
            return {(node, check.kind) for node, check in checks if verdicts.is_live(self.op, check)}

        return guards(expr) <= guards(declare.value)

    def extract(
        self, statement: ir.Statement, wanted: Callable[[ir.Expr], bool]
    ) -> tuple[list[ir.Declare], ir.Statement]:
        """Declarations for the outermost wanted parts of the statement's header, and the statement using them."""
        named: dict[ir.Expr, ir.Declare] = {}
        blocked = False

        def visit(expr: Any) -> Any:
            nonlocal blocked
            if not isinstance(expr, ir.Expr):
                return expr
            if expr not in named and not blocked and wanted(expr):
                origin = next((load.array.name for load in find(expr, ir.Load)), "common")
                variable = ir.Var(f"{ir.spelled(origin)}_value#{self.role}{next(self.numbers)}", expr.type)
                named[expr] = ir.Declare(variable, expr, statement.span)
            if expr in named and self.can_replace(named[expr], expr):
                return named[expr].variable
            if isinstance(expr, ir.Select):
                expr = dataclasses.replace(expr, condition=visit(expr.condition))
            elif isinstance(expr, ir.Logic):
                expr = dataclasses.replace(expr, left=visit(expr.left))
            else:
                expr = map_children(expr, visit)
            blocked = blocked or self.has_guard(expr)
            return expr

        def visit_target(target: ir.Load | ir.Var) -> ir.Load | ir.Var:
            nonlocal blocked
            target = map_children(target, visit)
            blocked = blocked or any(verdicts.is_live(self.op, check) for check in own_checks(target))
            return target

        changed: ir.Statement = statement
        match statement:
            case ir.Store():
                value = visit(statement.value)
                changed = dataclasses.replace(statement, value=value, target=visit_target(statement.target))  # type: ignore[arg-type]
            case ir.Accumulate():
                target = visit_target(statement.target)
                changed = dataclasses.replace(statement, target=target, value=visit(statement.value))
            case ir.Declare() | ir.Assign() | ir.ArgReduce():
                changed = dataclasses.replace(statement, value=visit(statement.value))
            case ir.If() | ir.Require():
                changed = dataclasses.replace(statement, condition=visit(statement.condition))
        return list(named.values()), changed


def reuse_loads(plan: Plan, kernel: Kernel) -> ir.Block:
    """Names each load that is repeated later in its block, of an array that the kernel doesn't write."""
    extractor = Extractor(plan.op, kernel, "reused")
    written, changing = arrays_written(kernel.body) | effects.allocated_in(kernel.body), assigned_in(kernel.body)

    def is_stable(load: ir.Load) -> bool:
        return not {inner.array for inner in find(load, ir.Load)} & written and not variables_in(load) & changing

    def block(statements: ir.Block, known: dict[ir.Expr, ir.Declare]) -> ir.Block:
        known, uses = dict(known), Counter(reads_in(statements))

        def recall(node: Any) -> Any:
            node = map_children(node, recall)
            declare = known.get(node) if isinstance(node, ir.Load) else None
            return declare.variable if declare and extractor.can_replace(declare, node) else node

        result: list[ir.Statement] = []
        for statement in statements:
            declarations, statement = extractor.extract(
                recall(statement), lambda expr: isinstance(expr, ir.Load) and uses[expr] > 1 and is_stable(expr)
            )
            known.update({declare.value: declare for declare in declarations})
            result += [*declarations, with_blocks(recall(statement), lambda inner: block(inner, known))]
        return tuple(result)

    body = block(kernel.body, {}) if kernel.nest else kernel.body
    return kernel.body if body == kernel.body else body
