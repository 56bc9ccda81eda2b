"""Scan fusion, for the CPU: each loop that reads a scan adds up the terms again, in a register.

    starts = offsets(n[i] for i in 0..N)        totals = offsets(the sum of n over chunk c, for each c)
    parallel i in 0..N:                         parallel c in 0..chunks:
        out[starts[i]] = x[i]                       running = totals[c]
                                                    for i in chunk c:
                                                        here = running
                                                        running += n[i]
                                                        out[here] = x[i]

The array must be read only as `starts[N]`, and as `starts[i]` or `starts[i + 1]` in aligned parallel loops. A loop that
does nothing where a counted condition is false visits only the set bits of the condition, 64 at a time.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.analysis.ranges import Ranges
from kgen.analysis.scans import Scan, conjuncts
from kgen.ir import build
from kgen.ir.build import ONE, TRUE, ZERO, arithmetic
from kgen.ir.plan import Plan
from kgen.ir.walk import Tree, arrays_read, find, map_children, moved, rewrite, substitute, with_blocks
from kgen.passes.cpu.walk_bits import GROUP, over_set_bits
from kgen.passes.scans.compress import with_compress

_MOST_CHUNKS = 256


def fuse_into_loops(plan: Plan, scan: Scan) -> tuple[Plan, ir.Block] | None:
    if not scan.is_repeatable:
        return None
    fusion = _Fusion(plan, scan)
    opening, rest = fusion.opening(), fusion.block(scan.following)
    ranges = Ranges.around(plan.op, plan.op.body, find((*plan.op.body, *opening), ir.Declare))
    if scan.offsets.array in arrays_read(rest) or not ranges.proves(ir.Compare("<=", ZERO, fusion.chunks)):
        return None
    return replace(plan, like={**plan.like, **fusion.like}), (*opening, *rest)


class _Fusion:
    def __init__(self, plan: Plan, scan: Scan) -> None:
        self.op, self.scan, self.offsets = plan.op, scan, scan.offsets
        self.fused = {verify.subject for verify in plan.fused}
        name = scan.offsets.array.name
        self.length, self.chunks = ir.Var(f"{name}@length"), ir.Var(f"{name}@chunks")
        self.running, self.here = ir.Var(f"{name}@running"), ir.Var(f"{name}@here")
        self.totals = ir.Array(f"{name}@totals", ir.I64, (arithmetic("+", self.chunks, ONE),), "scratch")
        self.like: dict[ir.Var, ir.Loop] = {}

    def opening(self) -> ir.Block:
        offsets, span = self.offsets, self.offsets.span
        groups = arithmetic("cdiv", offsets.count, ir.Const(GROUP.value * _MOST_CHUNKS, ir.I64))
        terms = ir.Loop("parallel", offsets.variable, ZERO, offsets.count, (), span, origin=offsets.origin)
        chunk, first, stop = self.chunk_of(terms)
        total = ir.Var(f"{offsets.array.name}@sum")
        add_up = replace(terms, start=first, stop=stop, body=(ir.Accumulate(total, "+", offsets.term, span),))
        body = (ir.Declare(total, ZERO, span), add_up)
        return (
            ir.Declare(self.length, arithmetic("*", arithmetic("max", groups, ONE), GROUP), span),
            ir.Declare(self.chunks, arithmetic("max", arithmetic("cdiv", offsets.count, self.length), ZERO), span),
            ir.Offsets(self.totals, chunk, self.chunks, body, total, offsets.check, span),
        )

    def chunk_of(self, loop: ir.Loop) -> tuple[ir.Var, ir.Expr, ir.Expr]:
        """The variable of a loop over the chunks of `loop`, and the ends of that chunk."""
        chunk = ir.Var(f"{loop.variable.name}@chunk")
        self.like[chunk] = loop
        first = arithmetic("*", chunk, self.length)
        return chunk, first, arithmetic("min", arithmetic("+", first, self.length), self.offsets.count)

    def block(self, block: ir.Block) -> ir.Block:
        grand_total = build.element(self.totals, self.chunks)
        return self.with_consumers(rewrite(block, lambda node: grand_total if self.scan.is_grand_total(node) else node))

    def with_consumers(self, block: ir.Block) -> ir.Block:
        def visit(statement: ir.Statement) -> ir.Statement:
            if self.offsets.array not in arrays_read(statement):
                return statement
            if not isinstance(statement, ir.Loop) or not statement.is_parallel:
                return with_blocks(statement, self.with_consumers)
            is_consumer = statement.kind == "parallel" and self.scan.is_aligned(statement)
            return self.consumer(statement) if is_consumer else statement

        return map_children(block, visit)

    def consumer(self, loop: ir.Loop) -> ir.Loop:
        span, position, running, here = loop.span, loop.variable, self.running, self.here
        chunk, first, stop = self.chunk_of(loop)

        def with_totals(amount: ir.Expr, body: ir.Block) -> ir.Loop:
            def change(node: Any) -> Any:
                return {0: here, 1: running}.get(self.scan.distance(node, position), node)  # type: ignore[arg-type]

            step = ir.Declare(here, running, span), ir.Assign(running, arithmetic("+", running, amount), span)
            return replace(loop, kind="for", start=first, stop=stop, body=(*step, *rewrite(body, change)))

        def again(term: ir.Expr) -> ir.Expr:
            return substitute(moved(term, self.op), {self.offsets.variable: position})

        if self.scan.condition and (selected := self.where_counted(loop.body, position)):
            walk = over_set_bits(with_totals(ONE, moved(selected, self.op)), (), again(self.scan.condition))
            if not self.may_fail(selected):
                walk = with_compress(self.scan, walk, selected, position, running)
        else:
            walk = with_totals(again(self.offsets.term), loop.body)
        start = ir.Declare(running, build.element(self.totals, chunk), span)
        return ir.Loop("parallel", chunk, ZERO, self.chunks, (start, walk), span)

    def where_counted(self, body: ir.Block, position: ir.Var) -> ir.Block | None:
        """What `body` does where the counted condition holds, if elsewhere it does nothing and can't fail."""
        match body:
            case (ir.If(otherwise=()) as branch,):
                tests = conjuncts(branch.condition)
                for count in range(1, len(tests) + 1):
                    counted, rest = build.both(*tests[:count]), build.both(*tests[count:])
                    if self.scan.is_condition(counted, position) and self.is_redundant(counted):
                        return branch.then if rest == TRUE else (replace(branch, condition=rest),)
            case (ir.Loop() as inner,) if not inner.step and not self.may_fail((inner.start, inner.stop)):
                selected = self.where_counted(inner.body, position)
                return selected and (replace(inner, body=selected),)
        return None

    def is_redundant(self, test: ir.Expr) -> bool:
        """Whether a loop's copy of the counted condition tests no invariant that the scan's own copy might skip."""
        return not verdicts.live_checks(self.op, test) and (len(conjuncts(test)) == 1 or not self.may_fail(test))

    def may_fail(self, tree: Tree) -> bool:
        return bool(verdicts.live_checks(self.op, tree) or arrays_read(tree) & self.fused)
