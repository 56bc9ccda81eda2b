"""Lets a GPU give up what the sequential reading never reaches, since it has raised before.

    while parent[j] != j:               while parent[j] != j:
        j = parent[j]                       guard not is_overtaken()
                                            j = parent[j]

In a loop that may be endless, a thread now and then looks at the record, and leaves if that holds an earlier fault.
The host, which doesn't wait for its launches, does the same in its own loops.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import dependence, verdicts
from kgen.analysis.termination import endless_loops
from kgen.ir import build
from kgen.ir.plan import CAREFUL, Kernel, Plan
from kgen.ir.walk import with_blocks


def poll_for_faults(plan: Plan, kernel: Kernel) -> Kernel:
    op, checks = plan.op, verdicts.live_checks(plan.op, kernel.body)
    if not kernel.gpu or not (kernel.nest or kernel.gpu.team_loops) or not checks:
        return kernel
    endless = {loop.origin for loop in endless_loops(op, build.nested(kernel.nest, kernel.body, kernel.span))}
    if not endless:
        return kernel
    is_armed = build.TRUE if any(verdicts.fails_in_kernel(op, check) for check in checks) else CAREFUL
    poll = ir.Guard(None, build.both(is_armed, build.intrinsic("is_overtaken")), kernel.span)

    def visit(block: ir.Block, is_due: bool) -> ir.Block:
        """A nest of parallel loops is flattened into one, and polls in its innermost body."""
        return (*[poll] * is_due, *map(polling, block))

    def polling(statement: ir.Statement, is_due: bool = False) -> ir.Statement:
        is_due |= isinstance(statement, ir.Loop | ir.While) and statement.origin in endless
        if isinstance(statement, ir.Loop) and statement.is_parallel and len(dependence.rectangle(op, statement)[0]) > 1:
            return dataclasses.replace(statement, body=(polling(statement.body[0], is_due),))
        return with_blocks(statement, lambda inner: visit(inner, is_due))

    body = visit(kernel.body, any(axis.origin in endless for axis in kernel.nest))
    # A piece that is put off might hold the fault, and its launch never come.
    return dataclasses.replace(kernel, body=body, gpu=dataclasses.replace(kernel.gpu, polls=True, cut={}))
