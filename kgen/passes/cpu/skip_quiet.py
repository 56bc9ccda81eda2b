"""Skips the stretches of a `for` in which a rare branch isn't taken, such as one for a new best or a first match.

    for v in 0..V:                      for first in 0..V step 32:
        if x[v] > least:                    is_taken = false
            ... changes `least`             parallel v in these 32: is_taken |= x[v] > least
                                            if is_taken:
                                                the loop, over these 32

Until the branch is taken nothing changes, so the condition can be tried for a whole stretch in vector lanes. A branch
is taken to be rare if it leaves the loop, or changes what its own comparison reads.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.dependence import changed_in, sources_of
from kgen.analysis.divergence import divergence_of
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import unreadable_arrays
from kgen.analysis.sums import most_trips
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, TRUE, ZERO, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_written, find, map_children, reads_in, with_blocks
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches

_STRETCH = 32


def skip_quiet_stretches(plan: Plan, kernel: Kernel) -> ir.Block:
    def visit(block: ir.Block, ranges: Ranges) -> ir.Block:
        return tuple(change(statement, here) for statement, here in ranges.along(block))

    def change(statement: ir.Statement, ranges: Ranges) -> ir.Statement:
        if isinstance(statement, ir.Loop) and _has_rare_branch(statement):
            try:
                return _Screen(plan.op, kernel, statement, ranges).result()
            except NeedsBranches:
                pass
        return ranges.with_blocks(statement, visit)

    return visit(kernel.body, Ranges.in_kernel(plan, kernel))


def _has_rare_branch(loop: ir.Loop) -> bool:
    if loop.is_parallel or loop.step or not loop.body or reads_in((loop.start, loop.stop)):
        return False
    *opening, branch = loop.body
    if not isinstance(branch, ir.If) or branch.otherwise or not all(isinstance(one, ir.Declare) for one in opening):
        return False
    if not branch.then or most_trips(loop, {}) < 2 * _STRETCH or effects.holds((loop.start, loop.stop), ir.ArrayRef):
        return False
    orderings = (one for one in find(branch.condition, ir.Compare) if one.operator not in ("==", "!="))
    return isinstance(branch.then[-1], ir.Break) or bool(sources_of(tuple(orderings)) & changed_in(branch.then))


class _Screen(IfConverter):
    def __init__(self, op: ir.Op, kernel: Kernel, loop: ir.Loop, ahead: Ranges) -> None:
        super().__init__(op, kernel)
        self.loop, self.span, self.shape = loop, loop.span, divergence_of(loop)
        self.ranges = ahead.over(loop.variable, loop.start, loop.stop)
        self.tested = unreadable_arrays(op, kernel) - arrays_written(kernel.body)
        self.walks = False

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        """What doesn't move is loaded by the stretch's first iteration anyway. What does must be in range for all."""
        if load.array in self.tested or verdicts.live_checks(self.op, load):
            raise NeedsBranches
        mentioned = sources_of(load.indices) & (effects.declared_in(self.loop) - {self.loop.variable})
        if not mentioned and not self.shape.varies(load) and path == TRUE:
            return load
        slopes = [self.shape.slope(index) for index in load.indices]
        if mentioned or slopes[-1:] != [ONE] or set(slopes[:-1]) - {ZERO} or reads_in(load.indices):
            raise NeedsBranches
        if not self.ranges.is_inside(load):
            raise NeedsBranches
        self.walks = True
        return build.element(load.array, *load.indices)

    def result(self) -> ir.Statement:
        loop, span = self.loop, self.loop.span
        *opening, branch = loop.body
        assert isinstance(branch, ir.If)
        self.block(tuple(opening))
        condition = self.value(branch.condition)
        if not self.walks or verdicts.live_checks(self.op, (loop.start, loop.stop)):
            raise NeedsBranches
        start, stop, first, last = (
            ir.Var(f"{loop.variable.name}@{role}") for role in ("lowest", "end", "stretch", "stretch_end")
        )
        is_taken, has_left = (ir.Var(f"{loop.variable.name}@{role}", ir.BOOL) for role in ("is_taken", "has_left"))
        trial = (*self.statements, ir.Accumulate(is_taken, "|", condition, span))
        stretch = replace(loop, start=first, stop=last, body=_noting_breaks(loop.body, has_left))
        leaving = ir.If(has_left, (ir.Break(span),), (), span)
        closer = (stretch,) if stretch.body == loop.body else (ir.Declare(has_left, FALSE, span), stretch, leaving)
        length = ir.Const(_STRETCH, ir.I64)
        body = (
            ir.Declare(last, intrinsic("advance", first, length, stop), span),
            ir.Declare(is_taken, FALSE, span),
            replace(stretch, kind="parallel", body=trial),
            ir.If(is_taken, closer, (), span),
        )
        ends = ir.Declare(start, loop.start, span), ir.Declare(stop, loop.stop, span)
        return ir.If(TRUE, (*ends, ir.Loop("for", first, start, stop, body, span, length)), (), span)


def _noting_breaks(block: ir.Block, has_left: ir.Var) -> ir.Block:
    def change(statement: Any) -> Any:
        if isinstance(statement, ir.Break):
            return ir.Assign(has_left, TRUE, statement.span), statement
        is_branch = isinstance(statement, ir.If)
        return with_blocks(statement, lambda inner: _noting_breaks(inner, has_left)) if is_branch else statement

    return map_children(block, change)
