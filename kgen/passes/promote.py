"""Accumulator promotion: a loop that accumulates into one element does so in a variable.

    for k in first..stop:               total = -0.0
        out[r] += x[k]                  for k in first..stop:
                                            total += x[k]
                                        if total isn't still -0.0:
                                            out[r] += total

The test is left out where the element is there even if the loop is empty.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, signature, sums, verdicts
from kgen.analysis.affine import intervals_of
from kgen.ir import build, types
from kgen.ir.walk import arrays_read, find, header_of, kept, regions, rewrite, unchecked, with_blocks


def promote_accumulators(op: ir.Op) -> ir.Op:
    body = kept(op.body, _Promoter(op).block(op.body))
    return op if body is op.body else dataclasses.replace(op, body=body)


class _Promoter:
    def __init__(self, op: ir.Op) -> None:
        self.op, self.numbers = op, itertools.count(1)
        self.checked = {s.subject for s in find(op.body, ir.Settle) if s.check and verdicts.is_live(op, s.check)}
        self.around: list[ir.Loop] = []

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            before: list[ir.Statement] = []
            after: list[ir.Statement] = []
            left = list(settles)
            if isinstance(statement, sums.Repeating) and not self.is_in_grid(statement):
                for target in self.promotable(statement, settles):
                    settle = next((one for one in left if one.subject == target.array and not one.whole), None)
                    left = [one for one in left if one is not settle]
                    opening, statement, closing = self.promoted(statement, target, settle)
                    before.append(opening)
                    after += closing
            result += [*before, self.inside(statement)]
            # A region ends at its `Settle`, so those that must cover the promoted totals share one with them.
            if after and left:
                result[-1 - len(before) :] = [
                    ir.If(build.TRUE, (*result[-1 - len(before) :], *after), (), statement.span)
                ]
                after = []
            result += [*after, *left]
        return tuple(result)

    def inside(self, statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Offsets | ir.Argsort):
            return dataclasses.replace(statement, body=self.block(statement.body)) if statement.body else statement
        loops = [statement] if isinstance(statement, ir.Loop) and statement.is_parallel else []
        self.around += loops
        changed = with_blocks(statement, self.block)
        del self.around[len(self.around) - len(loops) :]
        return changed

    def is_in_grid(self, loop: sums.Repeating) -> bool:
        """Nothing may come between the loops of one `blocks` or `threads` nest."""
        kind = getattr(loop, "kind", None)
        return kind in ("blocks", "threads") and bool(self.around) and self.around[-1].kind == kind

    def promotable(self, loop: sums.Repeating, settles: tuple[ir.Settle, ...]) -> list[ir.Load]:
        """The elements whose totals are settled after the loop, and the others that it doesn't move from."""
        due = {settle.subject for settle in settles if not settle.whole}
        steps = effects.accumulations(loop)
        changing = dependence.changed_in(loop.body) | dependence.made_in((loop,)) if steps else set()
        fixed = [
            (a, step)
            for a, step in steps
            if a in due or changing.isdisjoint(dependence.sources_of(header_of(step.target)))
        ]
        if not fixed:
            return []
        used = arrays_read(loop) | effects.allocated_in(loop) | {store.target.array for store in find(loop, ir.Store)}
        used |= {settle.subject for settle in find(loop, ir.Settle) if isinstance(settle.subject, ir.Array)}
        if any(other.kind == "threads" for other in find(loop, ir.Loop)):
            used |= {array for array, _ in steps if array.space == "private"}
        used |= {array for array, step in steps if verdicts.live_checks(self.op, step.target)}
        operators = Counter(array for array, _ in {(array, step.operator.replace("-", "+")) for array, step in steps})
        long = sums.long_sums(self.op, loop)
        found: dict[ir.Load, None] = {}
        for array, step in fixed:
            assert isinstance(step.target, ir.Load)
            is_plain = array not in used and operators[array] == 1
            if array in due or (is_plain and (array in long or self.has_no_order(step.operator, array))):
                found[step.target] = None
        return list(found)

    def has_no_order(self, operator: str, array: ir.Array) -> bool:
        """Any other total is settled or rounded further out, or depends on the order of its terms."""
        if operator in ("+", "-"):
            return types.possible(array.element) <= {types.F32, types.F64, types.U64}
        return operator in ("min", "max", "|", "&") and array not in self.checked

    def is_own(self, target: ir.Load) -> bool:
        """Whether the element can be updated though the loop added nothing: it exists, and no other thread has it."""
        if not self.around:
            return not target.indices
        is_alone = all(
            loop.variable in target.indices and not dependence.is_contended(self.op, loop.variable, target.array)
            for loop in self.around
        )
        return is_alone and intervals_of(self.op).is_inside(target)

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
        add: ir.Block = (ir.Accumulate(unchecked(target), operator, total, span), *filter(None, [settle]))
        is_harmless = operator == "+" or types.same(type_, array.element)  # `start` itself must fit the element
        if array in signature.optional_arrays(self.op) or not (is_harmless and self.is_own(target)):
            # The subscripts are known to be valid only if the loop has used them.
            add = (ir.If(build.negation(build.intrinsic("same_bits", total, start)), add, (), span),)
        return ir.Declare(total, start, span), rewrite(loop, change), add
