"""Transposes tiles of short rows that each iteration reads many times, so that the outer loop can be vectorised.

    parallel n in 0..N:                     for first in 0..N step 64:
        for k in 0..K:                          tile[d, n - first] = points[n, d], for these 64 n and each d
            for d in 0..D:                      parallel n in first..first + 64:
                ... points[n, d] ...                for k in 0..K:
                                                        for d in 0..D:
                                                            ... tile[d, n - first] ...

Neighbouring iterations then read neighbouring elements. The loop over `k` pays for the copy.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.analysis.affine import constant_gap
from kgen.ir import build
from kgen.ir.build import ZERO, arithmetic, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_written, blocks_of, header_of, reads_in, rewrite

_TILE, _LONGEST_ROW, _FEWEST_ROWS = (ir.Const(size, ir.I64) for size in (64, 32, 8))


def transpose_rows(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body
    match block:
        case (ir.Loop() as loop,) if len(kernel.nest) == 1 and not verdicts.has_guard(op, kernel, loop):
            (axis,), row, span = kernel.nest, loop.variable, loop.span
        case _:
            return block
    rows = [
        array
        for array in dict.fromkeys(_reread(loop.body, row, ()))
        if array not in arrays_written(loop) | effects.allocated_in(loop) | signature.optional_arrays(op)
        and (axis.start, constant_gap(axis.stop, array.shape[0])) == (ZERO, 0)
    ]
    if not rows or effects.outer_assigned(loop):
        return block

    first, stop, column = (ir.Var(f"{row.name}@tile_{part}") for part in ("first", "stop", "column"))
    tiles = {
        array: ir.Array(f"{array.name}@transposed", array.element, (_LONGEST_ROW, _TILE), "scratch") for array in rows
    }

    def change(node: Any) -> Any:
        if isinstance(node, ir.Load) and node.array in tiles and node.indices[0] == row:
            return ir.Load(
                tiles[node.array], (node.indices[1], arithmetic("-", row, first)), (node.checks[1], ir.IN_RANGE)
            )
        return _as_assignments(node) if isinstance(node, ir.ArgReduce) else node

    def copying(array: ir.Array) -> ir.Statement:
        element = build.element(array, row, column)
        columns = ir.Loop("for", column, ZERO, array.shape[1], (ir.Store(change(element), element, span),), span)
        return ir.Loop("for", row, first, stop, (columns,), span)

    tile = (
        ir.Declare(stop, intrinsic("advance", first, _TILE, loop.stop), span),
        *(ir.Allocate(array, None, span, zeroed=build.FALSE) for array in tiles.values()),
        *map(copying, rows),
        dataclasses.replace(loop, start=first, stop=stop, body=rewrite(loop.body, change)),
    )
    suits = build.both(
        *(ir.Compare("<=", array.shape[1], _LONGEST_ROW) for array in rows), ir.Compare(">=", axis.stop, _FEWEST_ROWS)
    )
    tiled = ir.Loop("for", first, loop.start, loop.stop, tile, span, _TILE)
    return (ir.If(suits, (tiled,), block, span),)


def _reread(block: ir.Block, row: ir.Var, around: tuple[ir.Var, ...]) -> Iterator[ir.Array]:
    """The matrices whose row `row` is walked inside two loops or more. `around` has the variables of the loops."""
    for statement in block:
        for load in reads_in(header_of(statement)) if len(around) > 1 else ():
            if len(load.indices) == 2 and load.indices[0] == row and load.indices[1] in around:
                yield load.array
        inner = (*around, statement.variable) if isinstance(statement, ir.Loop) else around
        for nested in blocks_of(statement):
            yield from _reread(nested, row, inner)


def _as_assignments(step: ir.ArgReduce) -> ir.Block:
    """An arg-reduction's step with no branch, so that it vectorises. A tie goes to the earlier candidate."""
    span, value, wins = (
        step.span,
        ir.Var(f"{step.best.name}@candidate", step.best.type),
        ir.Var(f"{step.best.name}@wins", ir.BOOL),
    )
    beats = intrinsic(f"Arg{step.operator.title()}::beats", value, step.best, type_=ir.BOOL)
    return (
        ir.Declare(value, step.value, span),
        ir.Declare(wins, ir.Binary("|", build.negation(step.found), beats, ir.BOOL), span),
        ir.Assign(step.best, intrinsic("choose", wins, value, step.best), span),
        ir.Assign(step.winner, intrinsic("choose", wins, step.candidate, step.winner), span),
        ir.Assign(step.found, build.TRUE, span),
    )
