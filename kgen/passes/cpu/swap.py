"""Swaps the memory of two arrays where a time loop copies one into the other, and then overwrites the first.

    for _ in 0..steps:                      for _ in 0..steps:
        parallel i in 0..N:                     parallel i in 0..N:
            after[i] = f(out, i)                    after[i] = f(out, i)
        parallel i in 0..N:                     swap(out, after)
            out[i] = after[i]               if they were swapped an odd number of times:
                                                copy out to after, and swap them back

Where only the sizes of a step tell whether it overwrites every element, a step that doesn't first gets its copy back.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial

from kgen import ir
from kgen.analysis import coverage, effects
from kgen.analysis.placement import is_computable
from kgen.ir import build, types
from kgen.ir.build import FALSE, TRUE
from kgen.ir.listing import kernel_as_block, plan_as_block
from kgen.ir.plan import Branch, Compute, Count, Kernel, Plan, Repeat, Reserve, Step, Steps, steps_in, with_steps
from kgen.ir.walk import arrays_written, find, kept, walk


def swap_arrays(plan: Plan) -> Plan:
    assert plan.steps is not None
    if not any(isinstance(step, Count | Repeat) for step in steps_in(plan.steps)):
        return plan
    swapper = _Swapper(plan)
    steps = swapper.sequence(plan.steps, ())
    scalars = replace(plan.scalars, host=plan.scalars.host | swapper.flags)
    return plan if steps is plan.steps else replace(plan, steps=steps, scalars=scalars)


class _Swapper:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.numbers = plan, itertools.count(1)
        self.flags: set[ir.Var] = set()
        held = {one.alias for one in find(plan_as_block(plan), ir.Allocate)}
        self.own = {step.array for step in steps_in(plan.steps or ()) if isinstance(step, Reserve)} - held

    def sequence(self, steps: Steps, later: Steps) -> Steps:
        result: Steps = ()
        for at, step in enumerate(steps):
            rest = (*steps[at + 1 :], *later)
            if isinstance(step, Count | Repeat):
                result += self.loop(step, rest)
            else:
                result += (with_steps(step, partial(self.sequence, later=rest)),)
        return kept(steps, result)

    def block(self, steps: Steps) -> ir.Block:
        return plan_as_block(replace(self.plan, steps=steps))

    def mentions(self, steps: Steps, array: ir.Array) -> bool:
        return any(
            array in (getattr(one, "array", None), getattr(one, "subject", None)) for one in walk(self.block(steps))
        )

    def copied(self, step: Step) -> tuple[ir.Array, ir.Array] | None:
        """From which array to which, if they could trade places."""
        store = coverage.whole_store(self.plan.op, kernel_as_block(step)[-1]) if isinstance(step, Kernel) else None
        if not (store and isinstance(store.value, ir.Load) and store.value.indices == store.target.indices):
            return None
        source, target = store.value.array, store.target.array
        is_alike = source.shape == target.shape and types.same(source.element, target.element)
        is_free = source.space == "scratch" and source != target and {source, target} <= self.own
        return (source, target) if is_alike and is_free and source.shape else None

    def loop(self, loop: Count | Repeat, later: Steps) -> Steps:
        before: Steps = ()
        after: Steps = ()
        swapped: set[ir.Array] = set()
        for copy in loop.body:
            arrays = self.copied(copy)
            if not arrays or swapped & set(arrays) or self.mentions(later, arrays[0]):
                continue
            if made := self.with_swap(loop, copy, *arrays):
                opening, loop, closing = made
                before, after, swapped = (*before, *opening), (*after, *closing), swapped | set(arrays)
        return (*before, loop, *after)

    def with_swap(
        self, loop: Count | Repeat, copy: Step, source: ir.Array, target: ir.Array
    ) -> tuple[Steps, Count | Repeat, Steps] | None:
        assert isinstance(copy, Kernel)
        body, span = loop.body, copy.span
        at = next(at for at, step in enumerate(body) if step is copy)
        first = next(at for at, step in enumerate(body) if self.mentions((step,), source))
        between, use = (*body[at + 1 :], *body[:first]), body[first]
        skips = any(isinstance(jump, ir.Continue) for jump in effects.jumps_out_of(self.block(body)))
        if first == at or skips or self.mentions(between, source) or not isinstance(use, Kernel):
            return None
        is_overwritten = self.overwrites(use, source)
        if is_overwritten == FALSE or (is_overwritten != TRUE and target in arrays_written(self.block(between))):
            return None

        number = next(self.numbers)
        is_odd, is_stale = (ir.Var(f"{name}#swap{number}", ir.BOOL) for name in ("is_swapped", "is_stale"))
        self.flags |= {is_odd, is_stale}
        swap = Compute(ir.Evaluate(build.intrinsic("swap", ir.ArrayRef(source), ir.ArrayRef(target)), span))
        nest, indices = build.whole(source, f"i{number}")
        store = ir.Store(build.element(source, *indices), build.element(target, *indices), span)
        back = Kernel(f"copy_{ir.spelled(target.name)}", span, tuple(nest), (store,), role="copy")
        opening: Steps = (Compute(ir.Declare(is_odd, FALSE, span)),)
        swapping: Steps = (swap, Compute(ir.Assign(is_odd, build.negation(is_odd), span)))
        restoring: Steps = ()
        if is_overwritten != TRUE:
            opening += (Compute(ir.Declare(is_stale, FALSE, span)),)
            swapping += (Compute(ir.Assign(is_stale, TRUE, span)),)
            restoring = (Branch(build.both(is_stale, build.negation(is_overwritten)), (back,)),)
        body = (*body[:first], *restoring, *body[first:at], *swapping, *body[at + 1 :])
        return opening, replace(loop, body=body), (Branch(is_odd, (replace(back), swap)),)

    def overwrites(self, kernel: Kernel, array: ir.Array) -> ir.Expr:
        """A condition that the host can test just before the kernel."""
        op, loops = self.plan.op, build.nested(kernel.nest, kernel.body, kernel.span)
        condition = coverage.overwrites(op, loops[0], array) if kernel.nest else FALSE
        if condition == FALSE:
            condition = coverage.overwrites_by_count(op, kernel.nest, kernel.body, array)
        return condition if is_computable(condition, self.plan.scalars.host) else FALSE
