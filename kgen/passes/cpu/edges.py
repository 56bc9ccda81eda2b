"""Peels the ends off a loop whose body tests for them, as in `if 0 < j < W - 1`, so that the rest needs no test."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Set
from typing import Any

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import constant_gap, slope
from kgen.ir import build
from kgen.ir.build import arithmetic
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.walk import find, moved, rewrite, substitute, with_blocks
from kgen.passes.cpu.prefetch import follows_indices

_WIDEST_EDGE = 8


def peel_edges(plan: Plan, kernel: Kernel) -> ir.Block:
    block = kernel.body
    sizes = {size.variable for size in plan.op.sizes} | plan.scalars.static
    whole = {axis.variable: axis for axis in kernel.nest}

    def visit(statements: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in statements:
            pieces: ir.Block = ()
            if isinstance(statement, ir.Loop) and _may_vectorise(plan, kernel, statement):
                pieces = _peeled(plan.op, statement, whole, sizes)
            result += pieces or (with_blocks(statement, visit),)
        return tuple(result)

    return visit(block)


def _may_vectorise(plan: Plan, kernel: Kernel, loop: ir.Loop) -> bool:
    inner = tuple(bound for other in find(loop.body, ir.Loop) for bound in (other.start, other.stop))
    return (
        loop.is_parallel
        and all(effects.depends_only_on(bound, plan.scalars.static) for bound in inner)
        and not effects.holds(loop.body, ir.While, ir.Allocate)
        and not verdicts.has_guard(plan.op, kernel, loop)
        and not effects.outer_assigned(loop)
        and not follows_indices(loop)
    )


def _peeled(op: ir.Op, loop: ir.Loop, whole: Mapping[ir.Var, Axis], sizes: Set[ir.Var]) -> ir.Block:
    """The loop may be a task's part of the axis that `whole` has."""
    axis = whole.get(loop.variable) or build.axis_of(loop)
    if not (_is_size(axis.start, sizes) and _is_size(axis.stop, sizes)):
        return ()
    margins = [0, 0]

    def decide(node: Any) -> Any:
        if not isinstance(node, ir.Compare) or node.left.type != ir.I64:
            return node
        difference = ir.Binary("-", node.left, node.right, ir.I64)
        if (direction := slope(difference, loop.variable)) not in (1, -1):
            return node
        ends = ((axis.start, 1), (arithmetic("-", axis.stop, build.ONE), -1))
        for end, (place, inward) in enumerate(ends):
            gap = constant_gap(substitute(difference, {loop.variable: place}), build.ZERO)
            if gap is not None and abs(gap) < _WIDEST_EDGE:
                compare = build.COMPARISONS[node.operator]
                answers = [compare(gap + direction * inward * n, 0) for n in range(_WIDEST_EDGE + 1)]
                margins[end] = max([margins[end], *(n + 1 for n, one in enumerate(answers) if one != answers[-1])])
                return ir.Const(answers[-1], ir.BOOL)
        return node

    interior = rewrite(moved(loop.body, op), lambda node: build.folded(decide(node)))
    if not any(margins):
        return ()
    low = arithmetic("+", axis.start, ir.Const(margins[0], ir.I64))
    high = arithmetic("-", axis.stop, ir.Const(margins[1], ir.I64))
    first = arithmetic("min", arithmetic("max", low, loop.start), loop.stop) if margins[0] else loop.start
    stop = arithmetic("max", arithmetic("min", high, loop.stop), first) if margins[1] else loop.stop
    pieces = ((loop.start, first, loop.body), (first, stop, interior), (stop, loop.stop, loop.body))
    return tuple(dataclasses.replace(loop, start=a, stop=b, body=body) for a, b, body in pieces if a != b)


def _is_size(bound: ir.Expr, sizes: Set[ir.Expr]) -> bool:
    """Then a margin can't make it overflow."""
    return any(constant_gap(bound, size) is not None for size in {build.ZERO, *sizes})
