"""Keeps running totals of a condition as its bits, on a GPU: a quarter of a byte for each, made in one launch.

A *group* holds 32 conditions, and how many held before them in its *tile*. `starts[i]` is then a tile's total, plus a
group's, plus a count of bits. A loop over the same range that tests the same condition takes its bit instead.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir.build import ONE, ZERO, arithmetic, helper
from kgen.ir.plan import Counting
from kgen.ir.types import U64
from kgen.ir.walk import arrays_read, arrays_written, assigned_in, find, reads_in, rewrite, substitute, variables_in
from kgen.passes.invariants import fusions

# As in templates/kgen/cuda_primitives.h.
_GROUP_BITS, _TILE_BITS = ir.Const(5, ir.I64), ir.Const(13, ir.I64)


def count_in_bits(op: ir.Op, body: ir.Block) -> tuple[ir.Block, dict[ir.Array, Counting]]:
    """The new body, which keeps each `Offsets` but no longer reads its array, and the steps that replace them."""
    steps = {}
    for index in range(len(body)):
        offsets, following = body[index], body[index + 1 :]
        if isinstance(offsets, ir.Offsets) and (step := _step_for(op, offsets, following)):
            steps[offsets.array] = step
            body = (*body[: index + 1], *(_using(step, statement, following) for statement in following))
    return body, steps


def _step_for(op: ir.Op, offsets: ir.Offsets, following: ir.Block) -> Counting | None:
    array, term = offsets.array, offsets.term
    if offsets.body or not isinstance(term, ir.Cast) or term.operand.type != ir.BOOL or array.space != "scratch":
        return None
    if verdicts.live_checks(op, term) or arrays_read(term) & {verify.subject for verify in fusions(op)}:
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
        return ir.Load(step.groups, (arithmetic(">>", position, _GROUP_BITS),))

    def total(node: Any) -> Any:
        if not isinstance(node, ir.Load) or node.array != offsets.array:
            return node
        (position,) = node.indices
        if position == offsets.count:
            return step.total
        tile = ir.Load(step.tiles, (arithmetic(">>", position, _TILE_BITS),))
        return arithmetic("+", tile, helper("counted_before", group_of(position), position))

    is_stable = not (
        arrays_read(step.condition) & arrays_written(following) or variables_in(step.condition) & assigned_in(following)
    )
    match statement:
        case ir.Loop(is_parallel=True, variable=position) if (statement.start, statement.stop) == (ZERO, offsets.count):
            same = substitute(step.condition, {offsets.variable: position})
            bit = helper("is_counted", group_of(position), position, type_=ir.BOOL)

            def test(node: Any) -> Any:
                is_same = is_stable and isinstance(node, ir.If) and node.condition == same
                return dataclasses.replace(node, condition=bit) if is_same else node

            statement = rewrite(statement, test)
    return rewrite(statement, total)
