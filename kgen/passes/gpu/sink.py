"""Makes a loop over a row part of a GPU kernel's nest, though some statements stand before it, so that it gets packs.

parallel k in 0..K:                     parallel k in 0..K, d in 0..D:
    j = idx[k]                              j = idx[k]
    parallel d in 0..D:                     out[k, d] = x[j, d]
        out[k, d] = x[j, d]
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.placement import is_computable
from kgen.ir import build, plan
from kgen.ir.plan import Kernel, Plan, Step
from kgen.ir.walk import arrays_read, arrays_written
from kgen.passes.gpu.coarsen import pack


def sink_into_row_loop(whole: Plan, kernel: Kernel) -> Step:
    op, host = whole.op, whole.scalars.host
    loop = None if kernel.is_blocks or not kernel.nest else _last_loop(kernel.body)
    if loop is None:
        return kernel
    bounds = (loop.start, loop.stop)
    before, body = _replaced(kernel.body, ()), _replaced(kernel.body, loop.body)
    if not is_computable(bounds, host - effects.declared_in(kernel.body) - {axis.variable for axis in kernel.nest}):
        return kernel
    is_repeatable = not arrays_read(before) & arrays_written(loop) and not effects.outer_assigned(loop)
    sunk = dataclasses.replace(kernel, nest=(*kernel.nest, build.axis_of(loop)), body=body)
    if not is_repeatable or verdicts.live_checks(op, bounds) or not pack(op, sunk, None, _is_parallel):
        return kernel
    if not verdicts.has_guard(op, kernel, before):
        return sunk
    # The statements before an empty row may still fail.
    guards = dataclasses.replace(kernel, label=f"guards_{kernel.span.line}", body=before)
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
