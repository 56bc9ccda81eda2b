"""Keeps running totals in a register instead of an array, on the CPU.

This applies when `starts = offsets(term for i in 0..N)` is read only as `starts[N]`, and as `starts[i]` or
`starts[i + 1]` by parallel loops over the same range. The range is cut into stretches, only their totals are stored,
and each loop adds the terms up again as it goes through a stretch.

If the term counts a condition, and the loop does nothing where it is false, `sparse_walk` takes it from there.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic
from kgen.ir.plan import Plan
from kgen.ir.walk import arrays_read, arrays_written, assigned_in, find, moved, rewrite, substitute, variables_in
from kgen.passes.cpu.compress import with_compaction
from kgen.passes.cpu.walk_bits import GROUP, over_set_bits

_MOST_STRETCHES = 256


def fuse_scans(plan: Plan) -> Plan:
    op, body = plan.op, plan.op.body
    origins: dict[ir.Var, ir.Loop] = {}
    for offsets in [statement for statement in body if isinstance(statement, ir.Offsets)]:
        index = [getattr(statement, "array", None) for statement in body].index(offsets.array)
        scan = _Scan(op, body[index], body[index + 1 :])  # type: ignore[arg-type]
        if (rest := scan.rest()) is not None:
            body = (*body[:index], *scan.opening(), *rest)
            origins |= scan.origins
    return dataclasses.replace(plan.with_body(body), like=origins)


class _Scan:
    def __init__(self, op: ir.Op, offsets: ir.Offsets, following: ir.Block) -> None:
        self.op, self.offsets, self.following, self.span = op, offsets, following, offsets.span
        name, count = offsets.array.name, offsets.count
        self.length, self.stretches = ir.Var(f"{name}@length"), ir.Var(f"{name}@stretches")
        self.totals = ir.Array(f"{name}@totals", ir.I64, (arithmetic("+", self.stretches, ONE),), "scratch")
        self.plain = ir.Loop("parallel", offsets.variable, ZERO, count, (), self.span)
        self.origins: dict[ir.Var, ir.Loop] = {}

    def opening(self) -> ir.Block:
        offsets, span = self.offsets, self.span
        groups = arithmetic("cdiv", offsets.count, ir.Const(GROUP.value * _MOST_STRETCHES, ir.I64))
        stretch, first, stop = self.stretch_of(self.plain)
        total = ir.Var(f"{offsets.array.name}@sum")
        add_up = ir.Loop(
            "parallel",
            offsets.variable,
            first,
            stop,
            (ir.Accumulate(total, "+", moved(offsets.term, self.op), span),),
            span,
        )
        return (
            ir.Declare(self.length, arithmetic("*", arithmetic("max", groups, ONE), GROUP), span),
            ir.Declare(self.stretches, arithmetic("cdiv", offsets.count, self.length), span),
            ir.Offsets(
                self.totals,
                stretch,
                self.stretches,
                (ir.Declare(total, ZERO, span), add_up),
                total,
                offsets.check,
                span,
            ),
        )

    def stretch_of(self, loop: ir.Loop) -> tuple[ir.Var, ir.Expr, ir.Expr]:
        stretch = ir.Var(f"{loop.variable.name}@stretch")
        self.origins[stretch] = loop
        first = arithmetic("*", stretch, self.length)
        return stretch, first, arithmetic("min", arithmetic("+", first, self.length), self.offsets.count)

    def rest(self) -> ir.Block | None:
        offsets, following = self.offsets, self.following
        is_repeatable = not (
            offsets.body
            or verdicts.live_checks(self.op, offsets)
            or arrays_read(offsets.term) & arrays_written(following)
            or variables_in(offsets.term) & assigned_in(following)
        )
        if not is_repeatable or offsets.array.space != "scratch" or offsets.array in arrays_written(following):
            return None
        last = build.element(offsets.array, offsets.count)
        following = rewrite(
            following,
            lambda node: (
                ir.Load(self.totals, (self.stretches,), (ir.Implied(offsets.check),)) if node == last else node
            ),
        )
        rest = tuple(self.consumer(statement) if self.is_consumer(statement) else statement for statement in following)
        is_verified = any(verify.subject == offsets.array for verify in find(rest, ir.Verify))
        return None if offsets.array in arrays_read(rest) or is_verified else rest

    def is_consumer(self, statement: Any) -> bool:
        match statement:
            case ir.Loop(kind="parallel", start=start, stop=stop) if (start, stop) == (ZERO, self.offsets.count):
                return self.offsets.array in arrays_read(statement)
        return False

    def consumer(self, loop: Any) -> ir.Loop:
        span, position, name = loop.span, loop.variable, self.offsets.array.name
        stretch, first, stop = self.stretch_of(loop)
        running, before = ir.Var(f"{name}@running"), ir.Var(f"{name}@here")
        values = {
            build.element(self.offsets.array, position): before,
            build.element(self.offsets.array, arithmetic("+", position, ONE)): running,
        }
        body = rewrite(
            moved(loop.body, self.op), lambda node: values.get(node, node) if isinstance(node, ir.Load) else node
        )
        term = substitute(moved(self.offsets.term, self.op), {self.offsets.variable: position})

        def step(amount: ir.Expr) -> ir.Block:
            return ir.Declare(before, running, span), ir.Assign(running, arithmetic("+", running, amount), span)

        counted = term.operand if isinstance(term, ir.Cast) and term.operand.type == ir.BOOL else None
        if counted is not None and (selected := self.only_if(counted, body)):
            walk = over_set_bits(
                dataclasses.replace(loop, start=first, stop=stop, body=(*step(ONE), *selected)), (), counted
            )
            walk = with_compaction(self.op, walk, selected, position, before, running)
        else:
            walk = ir.Loop("for", position, first, stop, (*step(term), *body), span)
        start = ir.Declare(running, build.element(self.totals, stretch), span)
        return ir.Loop("parallel", stretch, ZERO, self.stretches, (start, walk), span)

    def only_if(self, condition: ir.Expr, body: ir.Block) -> ir.Block | None:
        """What `body` does where the condition holds, if it does nothing elsewhere."""
        match body:
            case (ir.If(otherwise=()) as branch,) if branch.condition == condition:
                return branch.then
            case (ir.Loop(kind="parallel") as inner,) if not verdicts.live_checks(self.op, (inner.start, inner.stop)):
                selected = self.only_if(condition, inner.body)
                return selected and (dataclasses.replace(inner, body=selected),)
        return None
