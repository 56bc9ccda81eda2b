"""Cuts a kernel's nest into tasks for the thread pool. Each runs a box of it, as plain loops for later passes.

kernel over i in 0..N, d in 0..D:       parallel i in task_start(0, 0, N)..task_stop(0, 0, N):
    out[i, d] = x[i, d]                     parallel d in task_start(1, 0, D)..task_stop(1, 0, D):
                                                out[i, d] = x[i, d]
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis.cost import Estimator
from kgen.analysis.placement import known_ahead
from kgen.ir import build
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.schedules import CpuSchedule


def estimate_work(plan: Plan, kernel: Kernel) -> Kernel:
    estimator = Estimator(plan.op, kernel.like or kernel, known_ahead(kernel.body, plan.scalars.host))
    work = estimator.on_cpu()
    return dataclasses.replace(kernel, cpu=CpuSchedule(work, estimator.is_uneven, estimator.is_guess))


def task_axis(axis: Axis) -> Axis:
    """A task's part of an axis of the nest."""
    name = axis.variable.name
    return dataclasses.replace(axis, start=ir.Var(f"{name}@start"), stop=ir.Var(f"{name}@stop"))


def split_into_tasks(_: Plan, kernel: Kernel) -> Kernel:
    box = [task_axis(axis) for axis in kernel.nest]
    ends = (
        ir.Declare(end, build.intrinsic(name, ir.Const(number, ir.I64), axis.start, axis.stop), kernel.span)  # type: ignore[arg-type]
        for number, (axis, part) in enumerate(zip(kernel.nest, box, strict=True))
        for end, name in ((part.start, "task_start"), (part.stop, "task_stop"))
    )
    body = build.nested(box, kernel.body, kernel.span)
    return dataclasses.replace(kernel, opening=(*ends, *kernel.opening), body=body, holds_nest=True)
