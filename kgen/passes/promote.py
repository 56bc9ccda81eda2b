"""Accumulator promotion: a loop that accumulates into one element does so in a variable.

    for k in first..stop:               total = -0.0
        out[r] += x[k]                  for k in first..stop:
                                            total += x[k]
                                        if total isn't still -0.0:
                                            out[r] += total

A loop over a row's elements inside such a loop is first moved outside it, so that a row of sums is promoted too.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature, sums, verdicts
from kgen.ir import build, types
from kgen.ir.walk import arrays_read, find, kept, reads_in, regions, rewrite, unchecked, with_blocks

_SHORT_ROW = 8


def promote_accumulators(op: ir.Op) -> ir.Op:
    promoter = _Promoter(op)
    body = promoter.block(op.body, is_in_kernel=False)
    return dataclasses.replace(op, body=kept(op.body, body), findings=promoter.op.findings)


class _Promoter:
    def __init__(self, op: ir.Op) -> None:
        self.op, self.numbers = op, itertools.count(1)
        self.checked = {s.subject for s in find(op.body, ir.Settle) if s.check and verdicts.is_live(op, s.check)}
        self.accumulated = {array for array, _ in effects.accumulations(op.body)}
        self.around: list[ir.Loop] = []

    def note_uncontended(self, loops: list[ir.Loop], array: ir.Array) -> None:
        pairs = self.op.findings.uncontended | {(loop.variable.name, array.name) for loop in loops}
        self.op = dataclasses.replace(self.op, findings=dataclasses.replace(self.op.findings, uncontended=pairs))

    def block(self, block: ir.Block, is_in_kernel: bool) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            before: list[ir.Statement] = []
            after: list[ir.Statement] = []
            left = list(settles)
            if isinstance(statement, sums.Repeating) and not self.is_in_grid(statement):
                statement = self.interchanged(self.with_accumulations(statement), is_in_kernel)
                for target in self.promotable(statement, settles):
                    settle = next((one for one in left if one.subject == target.array and not one.whole), None)
                    left = [one for one in left if one is not settle]
                    opening, statement, closing = self.promoted(statement, target, settle)
                    before.append(opening)
                    after += closing
            result += [*before, self.inside(statement, is_in_kernel)]
            # A region ends at its `Settle`, so those that must cover the promoted totals share one with them.
            if after and left:
                result[-1 - len(before) :] = [
                    ir.If(build.TRUE, (*result[-1 - len(before) :], *after), (), statement.span)
                ]
                after = []
            result += [*after, *left]
        return tuple(result)

    def inside(self, statement: ir.Statement, is_in_kernel: bool) -> ir.Statement:
        if isinstance(statement, ir.Offsets | ir.Argsort):
            return dataclasses.replace(statement, body=self.block(statement.body, True))
        loops = [statement] if isinstance(statement, ir.Loop) and statement.is_parallel else []
        self.around += loops
        changed = with_blocks(statement, lambda inner: self.block(inner, is_in_kernel or bool(loops)))
        del self.around[len(self.around) - len(loops) :]
        return changed

    def is_in_grid(self, loop: sums.Repeating) -> bool:
        """Nothing may come between the loops of one `blocks` or `threads` nest."""
        kind = getattr(loop, "kind", None)
        return kind in ("blocks", "threads") and bool(self.around) and self.around[-1].kind == kind

    def with_accumulations(self, loop: sums.Repeating) -> sums.Repeating:
        """`a[i] = a[i] + v` becomes `a[i] += v` where that is a long sum of f32, and nothing in it can fail."""
        changed: dict[int, ir.Statement] = {}
        for array, additions in sums.long_sums(self.op, loop).items():
            if not isinstance(array, ir.Array) or not types.possible(array.element) <= {types.F32, types.F64}:
                continue
            for store, target, term, loops in additions:
                if isinstance(store, ir.Store) and not verdicts.live_checks(self.op, store):
                    changed[id(store)] = ir.Accumulate(target, "+", build.converted(term, array.element), store.span)
                    if array not in self.accumulated:  # stores were proved not to meet
                        self.note_uncontended(
                            [*self.around, *(one for one in loops if isinstance(one, ir.Loop))], array
                        )

        def visit(block: ir.Block) -> ir.Block:
            return tuple(changed.get(id(one)) or with_blocks(one, visit) for one in block)

        return dataclasses.replace(loop, body=visit(loop.body)) if changed else loop

    def interchanged(self, loop: sums.Repeating, is_in_kernel: bool) -> sums.Repeating:
        if not isinstance(loop, ir.Loop) or loop.kind not in ("for", "parallel") or not loop.body:
            return loop
        *opening, inner = loop.body
        if not isinstance(inner, ir.Loop) or inner.kind not in ("for", "parallel") or inner.step:
            return loop
        if loop.is_parallel and not is_in_kernel:  # which must stay the loop that threads share
            return loop
        steps = [one for one in inner.body if not isinstance(one, ir.Declare)]
        targets = {one.target for one in steps if isinstance(one, ir.Accumulate) and isinstance(one.target, ir.Load)}
        arrays, bounds = {target.array for target in targets}, (inner.start, inner.stop)
        swapped = dataclasses.replace(loop, body=(*opening, *inner.body))
        can_swap = (
            len(steps) == len(targets) == len(arrays) > 0
            and all(isinstance(one, ir.Declare) for one in opening)
            and all(
                inner.variable in target.indices and sums.is_invariant(target.indices, swapped) for target in targets
            )
            and not arrays & arrays_read(loop)
            and not verdicts.live_checks(self.op, loop)
            and not reads_in(bounds)
            and sums.is_invariant(bounds, loop)
        )
        if not can_swap or sums.most_trips(inner, {}) < _SHORT_ROW or not sums.long_sums(self.op, loop):
            return loop
        for array in arrays:
            self.note_uncontended([inner], array)
        return dataclasses.replace(inner, kind="parallel", body=(swapped,))

    def promotable(self, loop: sums.Repeating, settles: tuple[ir.Settle, ...]) -> list[ir.Load]:
        """The elements whose totals are settled after the loop, and those of long sums."""
        due = {settle.subject for settle in settles if not settle.whole}
        wanted = due | sums.long_sums(self.op, loop).keys()
        steps = [(array, step) for array, step in effects.accumulations(loop) if array in wanted]
        if not steps:
            return []
        used = arrays_read(loop) | {store.target.array for store in find(loop, ir.Store)}
        used |= {settle.subject for settle in find(loop, ir.Settle) if isinstance(settle.subject, ir.Array)}
        if any(other.kind == "threads" for other in find(loop, ir.Loop)):
            used |= {array for array, _ in steps if array.space == "private"}
        used |= {array for array, step in steps if verdicts.live_checks(self.op, step.target)}
        operators = Counter(array for array, _ in {(array, step.operator.replace("-", "+")) for array, step in steps})
        found: dict[ir.Load, None] = {}
        for array, step in steps:
            assert isinstance(step.target, ir.Load)
            is_plain = array not in used and operators[array] == 1
            if array in due or (is_plain and sums.is_invariant(step.target.indices, loop)):
                found[step.target] = None
        return list(found)

    def promoted(
        self, loop: sums.Repeating, target: ir.Load, settle: ir.Settle | None
    ) -> tuple[ir.Statement, sums.Repeating, ir.Block]:
        """The variable's declaration, the loop that accumulates into it, and what follows."""
        array, span = target.array, loop.span
        type_ = types.derive("exact", array.element) if array in self.checked else types.wide(array.element)
        total = ir.Var(f"{ir.spelled(array.name)}_total#promoted{next(self.numbers)}", type_)
        operator = next(step.operator for _, step in effects.accumulations(loop) if step.target == target)
        operator = "+" if operator == "-" else operator

        def change(node: Any) -> Any:
            if not isinstance(node, ir.Accumulate) or node.target != target:
                return node
            step = dataclasses.replace(node, target=total)
            if not verdicts.live_checks(self.op, node.target):
                return step
            return ir.Evaluate(node.target, node.span), step

        start = build.identity(operator, type_)
        add: ir.Block = (ir.Accumulate(unchecked(target), operator, total, span), *filter(None, [settle]))  # type: ignore[arg-type]
        if target.indices or array in signature.optional_arrays(self.op):
            # The subscripts are known to be valid only if the loop has used them.
            add = (ir.If(build.negation(build.intrinsic("same_bits", total, start)), add, (), span),)
        return ir.Declare(total, start, span), rewrite(loop, change), add
