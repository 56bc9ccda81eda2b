"""Scans, `starts = offsets(term for i in 0..N)`, and how the statements after them use the running totals.

A scan *counts* a condition if its term is 1 where that holds and 0 elsewhere. `starts[i]` is then the *rank* of `i`:
how many times the condition held before. A loop is *aligned* with the scan if it runs over the same range.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kgen import ir
from kgen.analysis import verdicts
from kgen.analysis.affine import as_sum, constant_gap
from kgen.ir import build
from kgen.ir.build import ONE, ZERO
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    assigned_in,
    find,
    once_per_op,
    reads_in,
    substitute,
    variables_in,
)


@dataclass(frozen=True, eq=False)
class Scan:
    op: ir.Op
    offsets: ir.Offsets
    following: ir.Block
    """The rest of the scan's block, which is the scope of its array."""

    @cached_property
    def condition(self) -> ir.Expr | None:
        """What it counts, at its own variable."""
        match self.offsets:
            case ir.Offsets(body=(), term=ir.Cast(condition)) if condition.type == ir.BOOL:
                return condition
        return None

    @cached_property
    def is_repeatable(self) -> bool:
        """Whether the array, and the term at each position, keep their values in the statements that follow."""
        offsets, following = self.offsets, self.following
        return not (
            offsets.body
            or {offsets.array, *arrays_read(offsets.term)} & arrays_written(following)
            or variables_in(offsets.term) & assigned_in(following)
        )

    @cached_property
    def is_replaceable(self) -> bool:
        """Whether the array may be left unbuilt: it is only loaded, and neither a load nor the scan can fail."""
        op, array, following = self.op, self.offsets.array, self.following
        return not (
            array.space != "scratch"
            or array in arrays_written(following)
            or any(verify.subject == array for verify in find(following, ir.Verify))
            or verdicts.live_checks(op, (self.offsets, *self.loads))
            or any(load.indices[0].type != ir.I64 for load in self.loads)
        )

    @cached_property
    def loads(self) -> list[ir.Load]:
        return [load for load in reads_in(self.following) if load.array == self.offsets.array]

    def is_aligned(self, loop: ir.Loop) -> bool:
        is_same = (loop.start, loop.step, constant_gap(loop.stop, self.offsets.count)) == (ZERO, None, 0)
        return is_same and not verdicts.live_checks(self.op, (loop.start, loop.stop))

    def distance(self, expr: object, position: ir.Expr) -> int | None:
        """`n`, if `expr` is `starts[position + n]`."""
        is_total = isinstance(expr, ir.Load) and expr.array == self.offsets.array
        return constant_gap(expr.indices[0], position) if is_total else None  # type: ignore[attr-defined]

    def is_grand_total(self, expr: object) -> bool:
        return self.distance(expr, self.offsets.count) == 0

    def is_rank(self, index: ir.Expr, position: ir.Var) -> bool:
        """Whether `index` equals `starts[position]` wherever the condition holds at `position`."""
        form = self._in_totals(index, position)
        return form is not None and (form[0] + form[1], form[1] + form[2]) == (1, 0)

    def is_condition(self, test: ir.Expr, position: ir.Var) -> bool:
        """Whether `test` holds just where the scan counts `position`, as `starts[i] < starts[i + 1]` does too."""
        if self.condition is None or not self.is_repeatable:
            return False
        if set(conjuncts(test)) == set(conjuncts(substitute(self.condition, {self.offsets.variable: position}))):
            return True
        if not isinstance(test, ir.Compare) or test.left.type != ir.I64:
            return False
        form = self._in_totals(ir.Binary("-", test.left, test.right, ir.I64), position)
        if form is None or form[0] + form[1]:
            return False
        (_, after, constant), compare = form, build.COMPARISONS[test.operator]
        return bool(compare(after + constant, 0) and not compare(constant, 0))

    def _in_totals(self, expr: ir.Expr, position: ir.Var) -> tuple[int, int, int] | None:
        """`a, b, c`, if `expr` is `a * starts[position] + b * starts[position + 1] + c`."""
        total, factors = as_sum(expr), [0, 0]
        constant = total.pop(ONE, 0)
        for term, factor in total.items():
            if (distance := self.distance(term, position)) is None or distance not in (0, 1):
                return None
            factors[distance] += factor
        return factors[0], factors[1], constant


def conjuncts(condition: ir.Expr) -> list[ir.Expr]:
    if isinstance(condition, ir.Logic) and condition.operator == "and":
        return conjuncts(condition.left) + conjuncts(condition.right)
    return [condition]


@once_per_op
def scans_of(op: ir.Op) -> dict[ir.Array, Scan]:
    def visit(block: ir.Block) -> Iterator[Scan]:
        for place, statement in enumerate(block):
            if isinstance(statement, ir.Offsets) and statement.array not in _repeated(op):
                yield Scan(op, statement, block[place + 1 :])
            elif isinstance(statement, ir.If):
                yield from (*visit(statement.then), *visit(statement.otherwise))

    return {scan.offsets.array: scan for scan in visit(op.body)}


@once_per_op
def _repeated(op: ir.Op) -> set[ir.Array]:
    """The arrays of scans that a pass has put in several places."""
    return {array for array, count in Counter(one.array for one in find(op.body, ir.Offsets)).items() if count > 1}
