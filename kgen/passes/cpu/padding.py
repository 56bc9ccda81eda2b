"""Tests once, ahead of a loop, whether its padded loads all lie inside their arrays, as they mostly do.

It takes the parts of their conditions that don't change in the loop, and keeps a copy of the loop without them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import assigned_in, find, moved, reads_in, rewrite, substitute, variables_in
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches

_WORTH_A_COPY = 6


def hoist_padding_tests(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body

    def change(node: Any) -> Any:
        is_innermost = isinstance(node, ir.Loop) and not effects.holds(node.body, ir.Loop, ir.While)
        return _versioned(op, kernel, node) if is_innermost else node

    return rewrite(block, change)


class _Wrapping(IfConverter):
    def guard(self, expr: ir.Expr, path: ir.Expr) -> None:
        """The loop still meets it before the value is used."""


def _versioned(op: ir.Op, kernel: Kernel, loop: ir.Loop) -> ir.Statement:
    definitions, inner = effects.definitions_in(loop), effects.declared_in(loop) | assigned_in(loop)
    tests: dict[ir.Expr, ir.Expr] = {}
    for select in find(loop.body, ir.Select):
        for test in _conjuncts(select.condition) if isinstance(select.then, ir.Load) else ():
            spelled_out = substitute(test, definitions)
            if isinstance(test, ir.Compare) and not reads_in(spelled_out) and not variables_in(spelled_out) & inner:
                tests[test] = spelled_out
    distinct, ahead = dict.fromkeys(tests.values()), _Wrapping(op, kernel)
    if len(distinct) < _WORTH_A_COPY:
        return loop
    try:
        inside = build.both(*map(ahead.value, _merged(op, list(distinct))))
    except NeedsBranches:
        return loop

    def assume(node: Any) -> Any:
        is_known = isinstance(node, ir.Compare) and node in tests and not verdicts.live_checks(op, node)
        return build.TRUE if is_known else build.folded(node)

    unpadded = dataclasses.replace(loop, body=rewrite(moved(loop.body, op), assume))
    return ir.If(build.TRUE, (*ahead.statements, ir.If(inside, (unpadded,), (loop,), loop.span)), (), loop.span)


def _merged(op: ir.Op, tests: list[ir.Expr]) -> Iterator[ir.Expr]:
    """`0 <= i` and `i < size` are one unsigned comparison."""
    sizes = signature.size_variables(op)
    bounded = {t.left: t.right for t in tests if isinstance(t, ir.Compare) and t.operator == "<" and t.right in sizes}
    for test in tests:
        match test:
            case ir.Compare("<=", build.ZERO, index) if index in bounded:
                yield build.negation(build.intrinsic("outside", index, bounded[index]))
            case ir.Compare("<", index, size) if (
                bounded.get(index) == size and ir.Compare("<=", build.ZERO, index) in tests
            ):
                pass
            case _:
                yield test


def _conjuncts(condition: ir.Expr) -> list[ir.Expr]:
    if isinstance(condition, ir.Logic) and condition.operator == "and":
        return _conjuncts(condition.left) + _conjuncts(condition.right)
    return [condition]
