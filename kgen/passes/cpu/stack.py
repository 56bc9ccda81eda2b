"""Chooses which of a CPU kernel's own arrays lie on its stack, where the C++ compiler sees that nothing aliases them.

    row = zeros(f32, 8)                 row, on the stack
    stage = shared(f32, D)              stage, on the heap

Those of constant size do, and each gets an equal part of the stack. In an instance where one is larger than its part,
it goes to the heap after all: see `Local` in templates/kgen/cpu_memory.h.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import effects
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import find

_USUAL_PARTS = 16  # as in `Local`


def place_on_stack(plan: Plan, kernel: Kernel) -> Kernel:
    allocated = (one.array for one in find((*kernel.opening, *kernel.body), ir.Allocate))
    arrays = [
        array
        for array in allocated
        if array.space == "scratch" or all(effects.depends_only_on(one, plan.scalars.static) for one in array.shape)
    ]
    if not (arrays and kernel.cpu):
        return kernel
    parts = len(arrays) if len(arrays) > _USUAL_PARTS else None
    return replace(kernel, cpu=replace(kernel.cpu, on_stack=frozenset(arrays), stack_parts=parts))
