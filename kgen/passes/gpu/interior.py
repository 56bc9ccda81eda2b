"""Gives a block a second way through its padded loads, with no tests, for tiles that lie wholly inside.

The tests of neighbouring `threads` loops are made once, at the ends of their ranges, so that the loads of all those
loops can be in flight together.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, TypeGuard

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import assigned_in, moved, reads_in, rewrite, variables_in, with_blocks


def version_interiors(plan: Plan, kernel: Kernel) -> ir.Block:
    return with_interiors(plan.op, kernel.body) if kernel.is_blocks else kernel.body


def with_interiors(op: ir.Op, block: ir.Block) -> ir.Block:
    result: list[ir.Statement] = []
    loops: list[tuple[ir.Loop, dict[ir.Expr, ir.Expr]]] = []

    def flush() -> None:
        if loops:
            is_inside = build.both(*(test for _, tests in loops for test in tests.values()))
            plain, padded = (
                tuple(_without(moved(loop, op), tests) for loop, tests in loops),
                tuple(loop for loop, _ in loops),
            )
            result.append(ir.If(is_inside, plain, padded, padded[0].span))
            loops.clear()

    for statement in block:
        if isinstance(statement, ir.Loop) and statement.kind == "threads":
            if tests := dict(_Ends(op, statement).tests((statement,))):
                if variables_in(tuple(tests.values())) & assigned_in(tuple(loop for loop, _ in loops)):
                    flush()
                loops.append((statement, tests))
                continue
        elif not isinstance(statement, ir.Loop) or not statement.is_parallel:
            statement = with_blocks(statement, lambda inner: with_interiors(op, inner))
        waiting = tuple(loop for loop, _ in loops)
        if not (isinstance(statement, ir.Declare) and _is_plain(op, statement.value, assigned_in(waiting))):
            flush()
        result.append(statement)
    flush()
    return tuple(result)


def _is_plain(op: ir.Op, expr: ir.Expr, changing: set[ir.Var]) -> bool:
    return not reads_in(expr) and not verdicts.live_checks(op, expr) and not variables_in(expr) & changing


def _is_padded(expr: object) -> TypeGuard[ir.Select]:
    """The padding loads nothing, so both ways need the same barriers."""
    return isinstance(expr, ir.Select) and bool(reads_in(expr.then)) and not reads_in(expr.otherwise)


def _without(loop: ir.Loop, tests: dict[ir.Expr, ir.Expr]) -> ir.Loop:
    def change(node: Any) -> Any:
        return node.then if _is_padded(node) and node.condition in tests else node

    return rewrite(loop, change)


class _Ends:
    def __init__(self, op: ir.Op, loop: ir.Loop) -> None:
        self.op, self.definitions = op, effects.definitions_in(loop)
        self.inner = effects.declared_in(loop) | assigned_in(loop)
        self.ranges: dict[ir.Expr, tuple[int, int]] = {}

    def tests(self, block: ir.Block) -> Iterator[tuple[ir.Expr, ir.Expr]]:
        """Conditions that each iteration evaluates, each with a test that it then always holds."""
        for statement in block:
            if effects.holds(statement, ir.Break, ir.Continue) or verdicts.live_checks(self.op, statement):
                return
            match statement:
                case ir.Loop(start=ir.Const(value=start), stop=ir.Const(value=stop), step=None) if start < stop:
                    self.ranges[statement.variable] = int(start), int(stop) - 1
                    yield from self.tests(statement.body)
                case ir.Store(value=value) | ir.Declare(value=value):
                    while isinstance(value, ir.Cast):
                        value = value.operand
                    if _is_padded(value) and (test := self.always(value.condition)):
                        yield value.condition, test

    def always(self, condition: ir.Expr) -> ir.Expr | None:
        match condition:
            case ir.Logic(operator="and"):
                left, right = self.always(condition.left), self.always(condition.right)
                return left and right and build.both(left, right)
            case ir.Compare(operator="<" | "<=") if condition.left.type == ir.I64:
                seen: list[ir.Expr] = []
                left, right = self.end(condition.left, True, seen), self.end(condition.right, False, seen)
                # With each variable once, these ends are values that some iteration computes, and can't overflow.
                if left and right and len(seen) == len(set(seen)):
                    return dataclasses.replace(condition, left=left, right=right)
        return None

    def end(self, expr: ir.Expr, highest: bool, seen: list[ir.Expr]) -> ir.Expr | None:
        match expr:
            case ir.Var() if expr in self.ranges:
                seen.append(expr)
                return ir.Const(self.ranges[expr][highest], ir.I64)
            case ir.Var() if expr in self.definitions:
                return self.end(self.definitions[expr], highest, seen)
            case _ if _is_plain(self.op, expr, self.inner):
                return expr
            case ir.Binary(operator="+" | "-" | "*" as operator, left=left, right=right):
                if operator == "*" and not any(
                    isinstance(side, ir.Const) and side.value >= 0 for side in (left, right)
                ):
                    return None
                first, second = self.end(left, highest, seen), self.end(right, highest != (operator == "-"), seen)
                if isinstance(first, ir.Const) and isinstance(second, ir.Const):
                    a, b = first.value, second.value
                    return ir.Const({"+": a + b, "-": a - b, "*": a * b}[operator], ir.I64)
                return first and second and build.arithmetic(operator, first, second)
        return None
