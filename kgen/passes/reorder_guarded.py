"""Runs a nest that may fail in the order of memory too. A call that does fail is repeated thoroughly, as written.

kernel over d in 0..D, k in 0..K:       if thorough:
    out[k, d] = x[idx[k], d]                kernel over d in 0..D, k in 0..K: ...
                                        else:
                                            kernel over k in 0..K, d in 0..D: ...
"""

from __future__ import annotations

from dataclasses import replace

from kgen.analysis import dependence, effects, termination
from kgen.ir.plan import THOROUGH, Branch, Kernel, Plan, Step, with_kernels
from kgen.passes.normalize.interchange import has_no_order, memory_order
from kgen.passes.normalize.rewriting import may_fail


def reorder_guarded_nests(plan: Plan) -> Plan:
    op = plan.op
    assert plan.steps is not None

    def versioned(kernel: Kernel) -> Step:
        nest, body = list(kernel.nest), kernel.body
        if len(nest) < 2 or kernel.is_blocks or kernel.role != "loop" or not may_fail(op, body):
            return kernel
        order = memory_order(nest, body)
        if order == nest or not has_no_order(body) or termination.endless_loops(op, body):
            return kernel
        for array in dict(effects.accumulations(body)):
            # A finding about an inner loop holds only while the loops around it stand still.
            apart = [axis.variable for axis in nest if not dependence.is_contended(op, axis.variable, array)]
            if len(apart) < len(nest) and not all(dependence.has_own_row(one, array, body) for one in apart):
                return kernel
        return Branch(THOROUGH, (kernel,), (replace(kernel, nest=tuple(order)),))

    steps = with_kernels(plan.steps, versioned)
    return plan if steps is plan.steps else replace(plan, steps=steps, tests_late=True)
