"""Makes an accumulation atomic where the prover found that iterations contend, and nowhere else.

kernel over k in 0..K:              kernel over k in 0..K:
    out[idx[k]] += x[k]                 out[idx[k]] += x[k], as a merged atomic
    total[k] += x[k]                    total[k] += x[k]
"""

from __future__ import annotations

from typing import Any, Literal

from kgen import ir
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import rewrite


def select_atomics(_: Plan, kernel: Kernel) -> ir.Block:
    gpu = kernel.gpu
    if not gpu or not gpu.contended:
        return kernel.body

    def change(node: Any) -> Any:
        if not isinstance(node, ir.Accumulate) or not isinstance(node.target, ir.Load):
            return node
        if (array := node.target.array) not in gpu.contended:
            return node
        way: Literal["plain", "merged", "privatized", "stamped"] = "plain" if gpu.team == "block" else "merged"
        way = "stamped" if node.operator == "last" else "privatized" if array in gpu.copied else way
        return ir.Atomic(node.target, node.operator, node.value, node.span, way=way)

    return rewrite(kernel.body, change)
