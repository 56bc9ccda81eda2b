"""Keeps running totals of a condition as its bits, on a GPU: a quarter of a byte for each, made in one launch.

A *group* holds 32 conditions, and how many held before them in its *tile*. `starts[i]` is then a tile's total, plus a
group's, plus a count of bits. A loop over the same range that tests the same condition takes its bit instead.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import Counting, Plan
from kgen.ir.types import U64
from kgen.ir.walk import arrays_read, arrays_written, assigned_in, find, reads_in, rewrite, substitute, variables_in

# As in templates/kgen/cuda_primitives.h.
_GROUP_BITS, _TILE_BITS = ir.Const(5, ir.I64), ir.Const(13, ir.I64)


def count_in_bits(plan: Plan) -> Plan:
    """The body keeps each `Offsets`, but no longer reads its array."""
    body = plan.op.body
    steps = {}
    for array in [one.array for one in body if isinstance(one, ir.Offsets)]:
        index = [getattr(one, "array", None) for one in body].index(array)
        offsets, following = body[index], body[index + 1 :]
        if isinstance(offsets, ir.Offsets) and (step := _step_for(plan, offsets, following)):
            steps[offsets.array] = step
            tables = [ir.Allocate(table, None, offsets.span, zeroed=build.FALSE) for table in (step.groups, step.tiles)]
            total = ir.Declare(step.total, build.element(offsets.array, offsets.count), offsets.span)
            body = (
                *body[:index],
                *tables,
                offsets,
                total,
                *(_using(step, statement, following) for statement in following),
            )
    return dataclasses.replace(plan.with_body(body), countings=steps)


def _step_for(plan: Plan, offsets: ir.Offsets, following: ir.Block) -> Counting | None:
    op, array, term = plan.op, offsets.array, offsets.term
    if offsets.body or not isinstance(term, ir.Cast) or term.operand.type != ir.BOOL or array.space != "scratch":
        return None
    if verdicts.live_checks(op, term) or arrays_read(term) & {verify.subject for verify in plan.fused}:
        return None
    if array in arrays_written(following) or any(verify.subject == array for verify in find(following, ir.Verify)):
        return None
    for load in reads_in(following):
        if load.array == array and (verdicts.live_checks(op, load) or load.indices[0].type != ir.I64):
            return None

    def table(role: str, element: ir.Type, bits: ir.Expr) -> ir.Array:
        length = arithmetic("+", arithmetic(">>", offsets.count, bits), ONE)
        return ir.Array(f"{array.name}@{role}", element, (length,), "scratch")

    groups, tiles = table("groups", U64, _GROUP_BITS), table("tiles", ir.I64, _TILE_BITS)
    return Counting(offsets, term.operand, groups, tiles, ir.Var(f"{array.name}@total"))


def _using(step: Counting, statement: ir.Statement, following: ir.Block) -> ir.Statement:
    offsets = step.offsets

    def group_of(position: ir.Expr) -> ir.Expr:
        return ir.Load(step.groups, (arithmetic(">>", position, _GROUP_BITS),), (ir.Implied(offsets.check),))

    def total(node: Any) -> Any:
        if not isinstance(node, ir.Load) or node.array != offsets.array:
            return node
        (position,) = node.indices
        if position == offsets.count:
            return step.total
        tile = ir.Load(step.tiles, (arithmetic(">>", position, _TILE_BITS),), (ir.Implied(offsets.check),))
        return arithmetic("+", tile, intrinsic("counted_before", group_of(position), position))

    is_stable = not (
        arrays_read(step.condition) & arrays_written(following) or variables_in(step.condition) & assigned_in(following)
    )
    match statement:
        case ir.Loop(is_parallel=True, variable=position) if (statement.start, statement.stop) == (ZERO, offsets.count):
            same = substitute(step.condition, {offsets.variable: position})
            bit = intrinsic("is_counted", group_of(position), position)

            def test(node: Any) -> Any:
                is_same = is_stable and isinstance(node, ir.If) and node.condition == same
                return dataclasses.replace(node, condition=bit) if is_same else node

            statement = rewrite(statement, test)
    return rewrite(statement, total)
