"""Predictive commoning: what an iteration stores and the next one loads stays in a variable.

    for i in 1..N:                          previous = y[0]
        y[i] = a * y[i - 1] + x[i]          for i in 1..N:
                                                latest = a * previous + x[i]
                                                y[i] = latest
                                                previous = latest

The recurrence then doesn't wait for memory, and in vector lanes its elements needn't be loaded one by one.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, sums, verdicts
from kgen.analysis.affine import as_sum, combined, slope
from kgen.analysis.ranges import Ranges
from kgen.ir import build, types
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import find, kept, reads_in, rewrite, substitute, unchecked, writes_in


def forward_recurrences(plan: Plan, kernel: Kernel) -> ir.Block:
    return _Forwarder(plan.op, kernel).block(kernel.body, Ranges.in_kernel(plan, kernel))


class _Forwarder:
    def __init__(self, op: ir.Op, kernel: Kernel) -> None:
        self.op, self.kernel, self.numbers = op, kernel, itertools.count(1)

    def block(self, block: ir.Block, ranges: Ranges) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, here in ranges.along(block):
            statement = here.with_blocks(statement, self.block)
            if isinstance(statement, ir.Loop) and self.is_plain(statement):
                for target in writes_in(statement):
                    *before, statement = self.forwarded(statement, target.array, here)  # type: ignore[arg-type]
                    result += before
            result.append(statement)
        return kept(block, tuple(result))

    def is_plain(self, loop: ir.Loop) -> bool:
        """Whether each iteration reaches its end before the next, and the bounds can be evaluated twice."""
        if loop.is_parallel or loop.step or verdicts.has_guard(self.op, self.kernel, (loop.start, loop.stop)):
            return False
        return not any(isinstance(jump, ir.Continue) for jump in effects.jumps_out_of(loop.body))

    def only_store(self, loop: ir.Loop, array: ir.Array) -> ir.Store | None:
        """The one write to the array, if every iteration makes it."""
        stores = [one for one in loop.body if isinstance(one, ir.Store) and one.target.array == array]
        if not stores or sum(target.array == array for target in writes_in(loop)) > 1:
            return None
        if array in effects.allocated_in(loop) or any(one.array == array for one in find(loop, ir.ArrayRef)):
            return None
        # A long sum in a kernel's own array gets a carry later, by the form of its statement.
        is_sum = sums.term_of(stores[0]) is not None and types.possible(array.element) & set(sums.NARROW_FLOATS)
        return None if is_sum and array in effects.allocated_in(self.kernel.body) else stores[0]

    def forwarded(self, loop: ir.Loop, array: ir.Array, ranges: Ranges) -> ir.Block:
        store, span = self.only_store(loop, array), loop.span
        if store is None:
            return (loop,)
        candidates = (load for load in reads_in(loop.body) if load.array == array)
        stale = [load for load in candidates if _trails(loop, load, store.target)]
        if not stale or verdicts.live_checks(self.op, tuple(stale)):
            return (loop,)
        start, stop = unchecked((loop.start, loop.stop))
        first: ir.Expr = build.element(array, *substitute(unchecked(stale[0].indices), {loop.variable: start}))
        if not ranges.is_inside(first):  # type: ignore[arg-type]
            is_entered = ir.Compare("<", start, stop)
            if not ranges.assuming(is_entered).is_inside(first):  # type: ignore[arg-type]
                return (loop,)
            first = ir.Select(is_entered, first, ir.Const(0, array.element), array.element)
        name, number = ir.spelled(array.name).partition("@")[0], next(self.numbers)
        previous, latest = (ir.Var(f"{name}@{role}#forwarded{number}", first.type) for role in ("previous", "latest"))
        known: dict[ir.Expr, ir.Var] = dict.fromkeys(stale, previous)

        def recall(node: Any) -> Any:
            is_known = isinstance(node, ir.Load) and node in known and not verdicts.live_checks(self.op, node)
            return known[node] if is_known else node

        body: list[ir.Statement] = []
        for statement in loop.body:
            if statement is store:
                body += ir.Declare(latest, rewrite(store.value, recall), store.span), replace(store, value=latest)
                known[store.target] = latest
            else:
                body.append(rewrite(statement, recall))
        return ir.Declare(previous, first, span), replace(loop, body=(*body, ir.Assign(previous, latest, span)))


def _trails(loop: ir.Loop, load: ir.Load, target: ir.Load) -> bool:
    """Whether the load is of the element that was the target one iteration earlier, and is no longer."""
    indices = (*load.indices, *target.indices)
    moving = dependence.changed_in(loop.body) | dependence.made_in(loop.body)
    if effects.holds(indices, ir.Load) or moving & dependence.sources_of(indices):
        return False
    slopes = [slope(index, loop.variable) if index.type == ir.I64 else None for index in target.indices]
    return any(slopes) and all(
        step is not None and not combined((as_sum(stored), 1), (as_sum(loaded), -1), ({build.ONE: step}, -1))
        for stored, loaded, step in zip(target.indices, load.indices, slopes, strict=True)
    )
