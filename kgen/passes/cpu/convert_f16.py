"""Converts rows of f16 with the processor's own vector instruction, which C++ compilers don't pick by themselves.

    for d in first..stop:                   row = x[k, first..stop], converted into a buffer
        total[d] += f32(x[k, d])            for d in first..stop:
                                                total[d] += row[d - first]

It applies to the loops over one tile of a vectorised loop. In an instance with another type, the row is read in place.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.ranges import WIDEST_TILE
from kgen.ir import build, types
from kgen.ir.build import arithmetic, intrinsic
from kgen.ir.intrinsics import OBJECT
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_read, arrays_written, find, map_children, reads_in, variables_in, with_blocks


def convert_f16_rows(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body
    widths = {one.variable for one in find(kernel.opening, ir.Declare) if getattr(one.value, "name", None) == "tile"}
    fused = {verify.subject for verify in kernel.fused}
    buffers: list[ir.Array] = []

    def visit(statements: ir.Block, first: ir.Var | None) -> ir.Block:
        """Only a loop that starts at a tile's `first` lane is sure to fit a buffer."""
        result: list[ir.Statement] = []
        for statement in statements:
            if isinstance(statement, ir.Loop) and statement.start == first and not fused & arrays_read(statement):
                result += _staged(op, statement, buffers)
                continue
            is_tiles = isinstance(statement, ir.Loop) and statement.step in widths
            result.append(with_blocks(statement, partial(visit, first=statement.variable if is_tiles else first)))  # type: ignore[union-attr]
        return tuple(result)

    block = visit(block, None)
    # Outside the loops, where their lifetimes don't keep the compiler from moving other stores.
    return (*(ir.Allocate(buffer, None, kernel.span, zeroed=build.FALSE) for buffer in buffers), *block)


def _staged(op: ir.Op, loop: ir.Loop, buffers: list[ir.Array]) -> ir.Block:
    """The loop after the conversions of its rows, whose subscripts must be safe without anything that it tests."""
    lane, inner, rows = loop.variable, effects.declared_in(loop), dict[ir.Load, ir.Var]()
    if not all(isinstance(statement, ir.Declare | ir.Store | ir.Accumulate) for statement in loop.body):
        return (loop,)
    if any(check.kind == "subscript" for check in verdicts.live_checks(op, loop)):
        return (loop,)

    def is_row(load: ir.Load) -> bool:
        leading = load.indices[:-1]
        is_fixed = not variables_in(leading) & inner and not reads_in(leading) and not verdicts.live_checks(op, leading)
        is_half = types.F16 in types.possible(load.type) and load.array not in arrays_written(loop)
        return load.indices[-1:] == (lane,) and is_fixed and is_half

    def visit(node: Any) -> Any:
        if isinstance(node, ir.Select | ir.Logic):
            return node
        if isinstance(node, ir.Cast) and isinstance(load := node.operand, ir.Load) and is_row(load) and not node.checks:
            row = rows.setdefault(
                load, ir.Var(f"{ir.spelled(load.array.name)}_row#f16_{len(buffers) + len(rows)}", OBJECT)
            )
            return build.converted(
                intrinsic("at", row, arithmetic("-", lane, loop.start), type_=types.derive("held", load.type)),
                node.type,
            )
        return map_children(node, visit)

    body = map_children(loop.body, visit)
    width = arithmetic("-", loop.stop, loop.start)
    fetches = []
    for load, row in rows.items():
        buffers.append(ir.Array(f"converted#row{len(buffers)}", types.F32, (ir.Const(WIDEST_TILE, ir.I64),), "scratch"))
        arrays = map(ir.ArrayRef, (load.array, buffers[-1]))
        fetches.append(ir.Declare(row, intrinsic("row", *arrays, width, *load.indices[:-1], loop.start), loop.span))
    return (*fetches, dataclasses.replace(loop, body=body)) if rows else (loop,)
