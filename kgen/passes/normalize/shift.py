"""Shifts a loop's range so that its variable is the subscript.

    parallel t in 0..p[r + 1] - p[r]:           parallel k in p[r]..p[r + 1]:
        total += x[p[r] + t]                        total += x[k]

A fault still reports `t`.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis.affine import Sum, as_expr, as_sum, combined, intervals_of
from kgen.analysis.dependence import changed_in, made_in, sources_of
from kgen.ir.build import ONE, arithmetic
from kgen.ir.walk import find, substitute, writes_in
from kgen.passes.normalize.operands import order_operands
from kgen.passes.normalize.rewriting import Loops, may_fail, reported_in, rewrite_blocks, with_uncontended


def shift_ranges(op: ir.Op) -> ir.Op:
    uncontended = set(op.findings.uncontended)

    def shifted(loop: ir.Statement) -> ir.Statement:
        if not isinstance(loop, ir.Loop) or not (shift := _shift(op, loop)):
            return loop
        old, new = loop.variable, ir.Var(f"{loop.variable.name}#shifted")
        value = arithmetic("-", new, as_expr(shift))
        body = substitute(loop.body, {old: value})
        if old in reported_in(op, body):
            body = (ir.Declare(old, value, loop.span), *body)
        uncontended.update([(new.name, array) for name, array in uncontended if name == old.name])
        start, stop = map(as_expr, _bounds(loop, shift))
        return replace(loop, variable=new, start=start, stop=stop, body=body)

    def change(block: ir.Block, _: Loops) -> ir.Block:
        return tuple(map(shifted, block))

    changed = rewrite_blocks(op, change)
    return op if changed is op else order_operands(with_uncontended(changed, uncontended))


def _bounds(loop: ir.Loop, shift: Sum) -> list[Sum]:
    return [combined((as_sum(bound), 1), (shift, 1)) for bound in (loop.start, loop.stop)]


def _shift(op: ir.Op, loop: ir.Loop) -> Sum | None:
    """What the loop adds to its variable: the start of a segment, or the constant in a stored subscript."""
    if loop.kind not in ("for", "parallel") or loop.step or not isinstance(loop.stop, ir.Binary):
        return None
    if may_fail(op, (loop.start, loop.stop)) or any(s.candidate == loop.variable for s in find(loop, ir.ArgReduce)):
        return None

    def shifts(loads: list[ir.Load]) -> list[Sum]:
        subscripts = (as_sum(index) for load in loads for index in load.indices)
        return [total for total in subscripts if total.pop(loop.variable, 0) == 1]

    origin = {term: -factor for term, factor in as_sum(loop.stop).items() if factor < 0 and term != ONE}
    stored, used = shifts(writes_in(loop)), shifts(find(loop.body, ir.Load))
    if (
        origin
        and any(origin.items() <= one.items() for one in used)
        and not all(one == {} for one in stored or [origin])
    ):
        shift = origin
    elif stored and stored[0].keys() == {ONE} and {} not in stored:
        shift = stored[0]
    else:
        return None
    if not sources_of(tuple(shift)).isdisjoint(changed_in(loop.body) | made_in((loop,))):
        return None
    intervals = intervals_of(op)
    totals = (shift, *_bounds(loop, shift))
    return shift if all(list(one.values()) == [1] or intervals.cannot_overflow(one) for one in totals) else None
