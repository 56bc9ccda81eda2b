"""Speculative pre-check, for a loop that looks for something rare: a broken invariant, or a first position.

    parallel i in 0..N:                         suspects = 0
        if i > 0:                               parallel i in 1..N:
            require x[i - 1] <= x[i]                suspects |= (i > 0) & (x[i - 1] > x[i])
                                                the loop, over 0..1 if suspects == 0, and otherwise over 0..N

The pre-check has no branches, so it vectorises. It covers the iterations in which every load is in range whatever the
branches say. The loop itself always runs the others.
"""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from functools import reduce

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.affine import Sum, as_sum
from kgen.analysis.constraints import Constraints, as_test, value_of, variable_part
from kgen.analysis.ranges import Ranges, difference
from kgen.analysis.speculation import SMALL, Speculation, unreadable_arrays
from kgen.ir import build
from kgen.ir.build import FALSE, TRUE, arithmetic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.types import U32
from kgen.ir.walk import assigned_in, map_children, reads_in, unchecked, variables_in, writes_in
from kgen.passes import invariants
from kgen.passes.cpu.if_conversion import IfConverter, NeedsBranches, all_of, any_of

_SUSPECTS, _NONE = ir.Var("suspects@", U32), ir.Const(0, U32)
_HEAVIEST = 1024
"""The sum of a subscript's factors."""
_MOST_EFFECTS = 32
"""Each makes the pre-check's expression one level deeper, and later stages recurse over it."""


def precheck(plan: Plan, kernel: Kernel) -> ir.Block:
    def visit(block: ir.Block, ranges: Ranges) -> ir.Block:
        return tuple(change(statement, here) for statement, here in ranges.along(block))

    def change(statement: ir.Statement, ranges: Ranges) -> ir.Statement:
        if isinstance(statement, ir.Loop) and statement.is_parallel and not writes_in(statement):
            with suppress(NeedsBranches):
                return ir.If(TRUE, _Precheck(plan.op, kernel, statement, ranges).result(), (), statement.span)
        return ranges.with_blocks(statement, visit)

    return visit(kernel.body, Ranges.in_kernel(plan, kernel))


class _Precheck(IfConverter):
    def __init__(self, op: ir.Op, kernel: Kernel, loop: ir.Loop, ahead: Ranges) -> None:
        super().__init__(op, kernel)
        self.loop, inside = loop, ahead
        self.nest, self.body = dependence.rectangle(op, loop)
        for axis in self.nest:
            inside = inside.over(axis.variable, axis.start, axis.stop)
        varying = effects.declared_in(self.body) | assigned_in(loop)
        unreadable = unreadable_arrays(op, kernel)
        self.in_loop = Speculation(inside, varying, unreadable)
        self.constraints = Constraints(ahead, loop.variable, varying | {loop.variable}, unreadable)
        """They keep the `constrained` loads in range."""
        self.constrained: list[ir.Load] = []
        self.definitions = effects.definitions_in(loop)
        self.happens: ir.Expr = FALSE
        """Whether the iteration has had an effect so far."""
        self.effects = 0

    def result(self) -> ir.Block:
        loop, span = self.loop, self.loop.span
        self.block(self.body)
        if self.happens in (TRUE, FALSE):
            raise NeedsBranches
        test = (*self.statements, ir.Accumulate(_SUSPECTS, "|", ir.Cast(self.happens, U32), span))
        opening, is_clear = ir.Declare(_SUSPECTS, _NONE, span), ir.Compare("==", _SUSPECTS, _NONE)
        if not self.constrained:
            return (opening, *build.nested(self.nest, test, span), ir.If(build.negation(is_clear), (loop,), (), span))

        parts = ("outer_first", "outer_stop", "inner_first", "inner_stop")
        start, stop, first, last = (ir.Var(f"{loop.variable.name}@{part}") for part in parts)
        low, high = self.constraints.bounds()
        ends = (
            ir.Declare(start, loop.start, span),
            ir.Declare(stop, loop.stop, span),
            ir.Declare(first, arithmetic("max", start, low) if low else start, span),
            ir.Declare(last, arithmetic("min", stop, high) if high else stop, span),
        )
        is_tested = build.both(ir.Compare("<", first, last), self.constraints.test())
        ranges = reduce(Ranges.after, ends, self.constraints.ahead.ranges).assuming(is_tested)
        if not all(map(ranges.over(loop.variable, first, last).is_inside, self.constrained)):
            raise NeedsBranches
        skipped = ir.Var(f"{loop.variable.name}@is_skipped", ir.BOOL)
        return (
            opening,
            *ends,
            ir.If(is_tested, (dataclasses.replace(loop, start=first, stop=last, body=test),), (), span),
            ir.Declare(skipped, build.both(is_clear, is_tested), span),
            dataclasses.replace(loop, start=start, stop=ir.Select(skipped, first, stop, ir.I64)),
            dataclasses.replace(loop, start=ir.Select(skipped, last, stop, ir.I64), stop=stop),
        )

    def load(self, load: ir.Load, path: ir.Expr) -> ir.Expr:
        is_tested = any(verify.subject == load.array for verify in self.kernel.fused)
        if is_tested or verdicts.has_guard(self.op, self.kernel, load.indices):
            raise NeedsBranches
        # A proof may rest on an earlier `require`, which the pre-check doesn't stop at.
        is_reached = path == TRUE and self.happens == FALSE
        if load.array in self.optional and not is_reached:
            raise NeedsBranches
        forms = [as_sum(index, self.definitions) for index in load.indices]
        indices = [index for form in forms if (index := self.subscript(form))]
        # Its range is proved here and now, since a later pass may put the loop's bounds in an array, out of sight.
        early = dataclasses.replace(unchecked(load), indices=tuple(indices))
        if len(indices) == len(forms) and self.in_loop.ranges.is_inside(early):
            return early
        if is_reached and not verdicts.live_checks(self.op, load):
            return map_children(load, self.value)
        if len(indices) < len(forms) or len(self.nest) > 1:
            raise NeedsBranches
        for index, extent in zip(indices, load.array.shape, strict=True):
            self.constrain(as_sum(index))
            self.constrain(difference(extent, index, -1))
        self.constrained.append(early)
        return early

    def subscript(self, form: Sum) -> ir.Expr | None:
        """One that can't overflow if its value is in range. It loads nothing: the loop may be testing those indices."""
        terms = [term for term in form if term != build.ONE]
        if any(term.type != ir.I64 or reads_in(term) or self.in_loop.value(term) != term for term in terms):
            return None
        unbounded = [term for term in terms if not self.in_loop.is_bounded(term)]
        is_light = sum(abs(form[term]) for term in terms) <= _HEAVIEST and abs(form.get(build.ONE, 0)) <= SMALL
        return unchecked(value_of(form)) if len(unbounded) <= 1 and is_light else None

    def constrain(self, form: Sum) -> None:
        if not self.in_loop.ranges.proves(as_test(form)):
            early = self.constraints.hoisted(form)
            if early is None or not variable_part(early) or self.constraints.limits_to_test(early) != []:
                raise NeedsBranches
            self.constraints.forms.append(early)

    def effect(self, statement: ir.Statement, path: ir.Expr) -> None:
        match statement:
            case ir.Require() if self.op.findings.verdict(statement.check).place == "kernel":
                happens = build.negation(self.value(statement.condition, path))
            case ir.Verify(subject=ir.Var() as subject):
                happens = self.value(invariants.violation(self.op, statement, subject), path)
            case ir.Accumulate(ir.Var(), "min" | "max") if self.is_position(statement.value):
                happens = TRUE
            case _:
                raise NeedsBranches
        self.effects += 1
        if self.effects > _MOST_EFFECTS:
            raise NeedsBranches
        self.happens = any_of(self.happens, all_of(path, happens))

    def is_position(self, value: ir.Expr) -> bool:
        """As in `min(i for i in 0..N if ...)`, whose condition seldom holds."""
        is_plain = not reads_in(value) and not verdicts.live_checks(self.op, value)
        return is_plain and self.loop.variable in variables_in(value)
