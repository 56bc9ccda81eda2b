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


def is_short(loop: Axis | ir.Loop) -> bool:
    """Whether its bounds are constants, and it is best unrolled."""
    return (
        isinstance(loop.start, ir.Const) and isinstance(loop.stop, ir.Const) and loop.stop.value - loop.start.value <= 4
    )


def split_into_tasks(_: Plan, kernel: Kernel) -> Kernel:
    box = [task_axis(axis) for axis in kernel.nest]
    ends = tuple(
        ir.Declare(end, build.intrinsic(name, ir.Const(number, ir.I64), axis.start, axis.stop), kernel.span)  # type: ignore[arg-type]
        for number, (axis, part) in enumerate(zip(kernel.nest, box, strict=True))
        for end, name in ((part.start, "task_start"), (part.stop, "task_stop"))
    )
    # No inner axis of a short constant length is ever cut, and later passes should see its bounds.
    box[1:] = [axis if is_short(axis) else part for axis, part in zip(kernel.nest[1:], box[1:], strict=True)]
    body = build.nested(box, kernel.body, kernel.span)
    return dataclasses.replace(kernel, opening=(*ends, *kernel.opening), body=body, holds_nest=True)
