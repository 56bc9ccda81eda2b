"""Makes a loop over a row part of a GPU kernel's nest, though some statements stand before it, so that it gets packs.

parallel k in 0..K:                     parallel k in 0..K, d in 0..D:
    j = idx[k]                              j = idx[k]
    parallel d in 0..D:                     out[k, d] = x[j, d]
        out[k, d] = x[j, d]
"""

from __future__ import annotations

import dataclasses
from collections.abc import Set

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.placement import is_computable
from kgen.ir import build, plan
from kgen.ir.plan import Stage, Step
from kgen.ir.walk import arrays_read, arrays_written
from kgen.passes.gpu.coarsen import pack


def with_row_in_nest(op: ir.Op, stage: Stage, host: Set[ir.Var]) -> Step:
    loop = None if stage.is_blocks else _last_loop(stage.body)
    if loop is None:
        return stage
    bounds = (loop.start, loop.stop)
    before, body = _replaced(stage.body, ()), _replaced(stage.body, loop.body)
    if not is_computable(bounds, host - effects.declared_in(stage.body) - {axis.variable for axis in stage.nest}):
        return stage
    is_repeatable = not arrays_read(before) & arrays_written(loop) and not effects.outer_assigned(loop)
    sunk = dataclasses.replace(stage, nest=(*stage.nest, build.axis_of(loop)), body=body)
    if not is_repeatable or verdicts.live_checks(op, bounds) or not pack(op, sunk, None, _is_parallel):
        return stage
    if not verdicts.has_guard(op, stage, before):
        return sunk
    # The statements before an empty row may still fail.
    guards = dataclasses.replace(stage, label=f"guards_{stage.span.line}", body=before)
    return plan.Branch(ir.Compare("<", *bounds), (sunk,), (guards,))


def _is_parallel(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Loop) and statement.is_parallel


def _last_loop(block: ir.Block) -> ir.Loop | None:
    """The parallel loop that ends a block of declarations and tests, perhaps under an `if`."""
    if not block or not all(isinstance(statement, ir.Declare | ir.Require) for statement in block[:-1]):
        return None
    match block[-1]:
        case ir.Loop(kind="parallel") as loop:
            return loop
        case ir.If(then=then, otherwise=()):
            return _last_loop(then)
    return None


def _replaced(block: ir.Block, body: ir.Block) -> ir.Block:
    *before, last = block
    if isinstance(last, ir.If):
        return (*before, dataclasses.replace(last, then=_replaced(last.then, body)))
    return (*before, *body)
