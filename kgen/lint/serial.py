"""Finds the spec's parallel loops that a CPU runs on one thread, however large the call."""

from __future__ import annotations

from collections.abc import Iterator

from kgen import ir
from kgen.analysis import contention, effects, sums
from kgen.analysis.affine import constant_gap
from kgen.diagnostics import Diagnostic
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan, steps_in
from kgen.ir.walk import find

_SHORT_LOOP = 1024
"""Threads would gain a loop of no more iterations nothing."""


def serial_loops(op: ir.Op, plan: Plan) -> Iterator[Diagnostic]:
    written = {loop.span: loop for loop in reversed(find(op.as_written().body, ir.Loop)) if loop.is_parallel}
    for kernel in steps_in(plan.steps or ()):
        if not (isinstance(kernel, Kernel) and kernel.nest and kernel.cpu and (loop := written.get(kernel.span))):
            continue
        if all(sums.most_trips(one, {}) <= _SHORT_LOOP for one in find(loop, ir.Loop)):
            continue
        sharing = kernel.cpu.privatization
        if sharing and not (sharing.copied or sharing.free_axes or sharing.may_own != build.FALSE):
            yield _contended(loop, sharing.targets)
        elif loop.kind == "parallel" and all(constant_gap(axis.stop, axis.start) == 1 for axis in kernel.nest):
            inner = (one for one in find(loop.body, ir.Loop) if one.is_parallel)
            if long := next((one for one in inner if sums.most_trips(one, {}) > _SHORT_LOOP), None):
                message = f"this loop runs on one CPU thread, since the one on line {loop.span.line} has one iteration"
                hint = "only outermost loops are shared among threads, so take the outer one away"
                yield Diagnostic(long.span, message, hint, warning="serial")


def _contended(loop: ir.Loop, targets: tuple[ir.Array, ...]) -> Diagnostic:
    names = {ir.spelled(array.name).partition("@")[0] for array in targets}
    steps = [(array, step) for array, step in effects.accumulations(loop) if ir.spelled(array.name) in names]
    mergeable = contention.privatizable(loop.body)
    array, step = next(((array, step) for array, step in steps if array not in mergeable), (targets[0], None))
    name = ir.spelled(array.name).partition("@")[0]
    if step and step.operator == "last":
        cause = f"its `last=` stores into `{name}` must keep their order"
        hint = "if no two of them meet, store with `=`, under a `unique` invariant"
    else:
        cause = f"its iterations may meet in `{name}`, with which it does more than one kind of update"
        hint = f"move the other loads, stores or operators on `{name}` to a loop of their own"
    return Diagnostic(loop.span, f"this loop runs on one CPU thread: {cause}", hint, warning="serial")
