"""Holds totals wide: those of a whole signed array in 128 bits, and long float sums into one in f64.

    parallel k in 0..K:             if the sums may be long:
        out[idx[k]] += x[k]             wide = zeros(f64, N)
                                        parallel k in 0..K:
                                            wide[idx[k]] += x[k]
                                        parallel i in 0..N:
                                            out[i] = f32(wide[i])
                                    else:
                                        ...as it was

What is left of the `Settle`s are those of whole f16 and bf16 arrays, outside kernels. Long float sums into variables,
and into a thread's own rows, keep their type: see kgen/passes/carries.py.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce

from kgen import ir
from kgen.analysis import effects, signature, sums, verdicts
from kgen.analysis.affine import intervals_of
from kgen.analysis.coverage import partitioned_nest, whole_store
from kgen.analysis.placement import is_computable, is_host_control, place_scalars
from kgen.ir import build, types
from kgen.ir.build import FALSE, TRUE, intrinsic
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    find,
    kept,
    regions,
    substitute,
    walk,
    with_blocks,
)
from kgen.passes.headroom import headroom_test
from kgen.passes.touched_rows import touched_rows, updates_each_once
from kgen.passes.widen import hold, holding_type

SMALL_ARRAY = 1 << 16
"""In elements. Whatever is scattered into such an array is summed accurately, however unevenly it falls."""
_MOST_BY_ROWS = 4
"""How many arrays of one statement are held by rows. Each gives it one more version."""


def widen_totals(op: ir.Op, can_read_back: bool) -> ir.Op:
    """`can_read_back` is whether the host may ask the data if signed totals need it, which makes a GPU wait."""
    return dataclasses.replace(op, body=kept(op.body, _Widener(op, can_read_back).on_host(op.body, set())))


def _constant(value: float) -> ir.Expr:
    return ir.Const(int(value), ir.I64)


def _is_zero(value: ir.Expr) -> bool:
    return isinstance(value, ir.Const) and value.value == 0 and math.copysign(1, value.value) > 0


class _Widener:
    def __init__(self, op: ir.Op, can_read_back: bool) -> None:
        self.op, self.can_read_back, self.numbers = op, can_read_back, itertools.count(1)
        self.scalars = place_scalars(op, op.body)
        self.mutable = [p.array for p in op.parameters if isinstance(p, ir.ArrayParameter) and p.mutable]
        self.ordered = {verify.subject for verify in find(op.body, ir.Verify) if verify.check.kind == "sorted"}

    def on_host(self, block: ir.Block, fresh: set[ir.Array]) -> ir.Block:
        """`fresh` are the arrays that still hold their zeros."""
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            result += self.versions(statement, settles, fresh)
            fresh = fresh - arrays_written(statement)
            if isinstance(statement, ir.Allocate) and statement.fill is None:
                fresh = fresh | {statement.array}
            elif (fill := whole_store(self.op, statement)) and _is_zero(fill.value):
                fresh = fresh | {fill.target.array}
        return tuple(result)

    def inside(self, statement: ir.Statement, fresh: set[ir.Array]) -> ir.Statement:
        if not is_host_control(statement, self.scalars.host):
            return statement
        fresh = fresh if isinstance(statement, ir.If) else fresh - arrays_written(statement)
        return with_blocks(statement, lambda inner: self.on_host(inner, fresh))

    def versions(
        self, statement: ir.Statement, settles: Sequence[ir.Settle], fresh: set[ir.Array], depth: int = 0
    ) -> ir.Block:
        """A choice between holding a few rows of a `mut` argument wide, and `with_whole_arrays`."""
        settles = [settle for settle in settles if not self.rounds_at_once(statement, settle)]
        whole = self.with_whole_arrays(statement, settles, fresh)
        long = self.long_sums(statement)
        for array in self.mutable:
            is_settled = any(settle.subject == array for settle in settles)
            is_due = build.either(
                long.get(array, FALSE), build.is_among(array.element, types.HALVES) if is_settled else FALSE
            )
            if (
                is_due != FALSE
                and depth < _MOST_BY_ROWS
                and (rows := touched_rows(self.op, statement, array, self.scalars.host))
            ):
                element = holding_type(array, array in long, is_checked=False)
                opening, moved, closing = rows.held_as(element, next(self.numbers), on_cpu=self.can_read_back)
                by_rows = self.versions(moved, [one for one in settles if one.subject != array], fresh, depth + 1)
                return _choice(
                    build.both(is_due, rows.are_few(self.can_read_back)), (*opening, *by_rows, *closing), whole
                )
        return whole

    def rounds_at_once(self, statement: ir.Statement, settle: ir.Settle) -> bool:
        is_unchecked = not verdicts.total_check(self.op, settle)
        return (
            is_unchecked
            and isinstance(settle.subject, ir.Array)
            and updates_each_once(self.op, statement, settle.subject)
        )

    def with_whole_arrays(
        self, statement: ir.Statement, settles: Sequence[ir.Settle], fresh: set[ir.Array]
    ) -> ir.Block:
        """The statement as it is, or with its arrays held wide, or a choice between the two."""
        settled = {settle.subject: settle for settle in settles if isinstance(settle.subject, ir.Array)}
        checks = {array: check for array in settled if (check := verdicts.total_check(self.op, settled[array]))}
        long = self.long_sums(statement)
        may_overflow = build.either(*(self.may_overflow(statement, array, array in fresh) for array in checks))
        is_wide = build.either(may_overflow, *long.values())
        halves = {
            array: dataclasses.replace(settle, check=None)
            for array, settle in settled.items()
            if types.possible(array.element) & set(types.HALVES)
        }

        plain = (self.inside(statement, fresh), *halves.values())
        if is_wide == FALSE:
            return plain
        kept_halves = (settle for array, settle in halves.items() if array not in checks and array not in long)
        wide = self.held_wide(statement, checks, long, tuple(kept_halves), fresh)
        may_test = self.can_read_back and may_overflow != FALSE and not is_host_control(statement, self.scalars.host)
        test = headroom_test(self.op, statement, list(checks), fresh, next(self.numbers)) if may_test else None
        if test is None:
            return _choice(is_wide, wide, plain)
        tested = (*test.block, *_choice(build.either(test.is_tight, *long.values()), wide, plain))
        return _choice(may_overflow, tested, _choice(build.either(*long.values()), wide, plain))

    def held_wide(
        self,
        statement: ir.Statement,
        checks: Mapping[ir.Array, ir.Check],
        long: Mapping[ir.Array, ir.Expr],
        settles: ir.Block,
        fresh: set[ir.Array],
    ) -> ir.Block:
        span = statement.span
        opening: list[ir.Statement] = []
        closing: list[ir.Statement] = []
        for array in dict.fromkeys((*checks, *long)):
            name, check = f"{array.name}@wide{next(self.numbers)}", checks.get(array)
            held = ir.Array(name, holding_type(array, array in long, bool(check)), array.shape, "scratch")
            (statement,) = hold((statement,), array, held, check)
            passed = ir.Present(array.name) if array in signature.optional_arrays(self.op) else TRUE
            widen = () if array in fresh else build.copying(array, held, span, "widen")
            opening += [ir.Allocate(held, None, span), *_choice(passed, widen, ())]
            closing += _choice(passed, build.copying(held, array, span, "narrow", check), ())
        return (*opening, self.inside(statement, set()), *settles, *closing)

    def long_sums(self, statement: ir.Statement) -> dict[ir.Array, ir.Expr]:
        """The arrays that may get too many terms in the statement, each with a condition for the host."""
        if is_host_control(statement, self.scalars.host):
            loops = [] if isinstance(statement, ir.If) else [statement]
        else:
            loops = [node for node in walk(statement) if isinstance(node, sums.Repeating)]
        long = {subject for loop in loops for subject in sums.long_sums(self.op, loop)}
        found = sums.narrow_sums(statement).items() if long else ()
        return {
            s: self.is_long(statement, s, additions) for s, additions in found if s in long and isinstance(s, ir.Array)
        }

    def is_long(self, statement: ir.Statement, array: ir.Array, additions: list[sums.Addition]) -> ir.Expr:
        chain = self.trips(statement, [sums.repeating_loops(self.op, addition) for addition in additions])
        conditions = [build.is_among(array.element, sums.NARROW_FLOATS)]
        if chain is not None:
            conditions.append(ir.Compare(">", chain, _constant(sums.LONGEST_CHAIN)))
        definitions = effects.definitions_in(statement)
        subscripts = tuple(index for a in additions if isinstance(a.target, ir.Load) for index in a.target.indices)
        is_by_segment = arrays_read(substitute(subscripts, definitions)) & self.ordered
        if all(map(sums.is_scattered, additions)) and not is_by_segment:
            # A wide copy of a large array would cost more than the terms do, unless each element gets many.
            elements = intrinsic("count", *array.shape)
            updates = self.trips(statement, [addition.loops for addition in additions])
            many = intrinsic("count", _constant(sums.LONGEST_CHAIN), *array.shape)
            is_dense = FALSE if updates is None else ir.Compare(">", updates, many)
            conditions.append(build.either(ir.Compare("<=", elements, _constant(SMALL_ARRAY)), is_dense))
        return build.both(*conditions)

    def trips(self, statement: ir.Statement, nests: Sequence[Sequence[sums.Repeating]]) -> ir.Expr | None:
        """At least the iterations of all these nests, if the host can tell ahead of the statement."""
        counts = []
        for nest in nests:
            extents = tuple(build.extent_of(build.axis_of(loop)) for loop in nest if isinstance(loop, ir.Loop))
            if len(extents) < len(nest):
                return None
            is_known = is_computable(extents, self.scalars.host) and sums.is_invariant(extents, statement)
            if not is_known or verdicts.live_checks(self.op, extents):
                return None
            counts.append(extents[0] if len(extents) == 1 else intrinsic("count", *extents))
        longest = reduce(partial(build.arithmetic, "max"), dict.fromkeys(counts))
        return longest if len(nests) == 1 else intrinsic("count", _constant(len(nests)), longest)

    def may_overflow(self, statement: ir.Statement, array: ir.Array, is_fresh: bool) -> ir.Expr:
        """Counts that start from 0 can overflow only if there are enough of them."""
        is_signed = build.is_among(array.element, types.SIGNED)
        steps = list(effects.accumulations_under_loops((statement,), array))
        amounts = [step.value for step, _ in steps if isinstance(step.value, ir.Const) and step.operator in ("+", "-")]
        is_stored = any(store.target.array == array for store in find(statement, ir.Store))
        if not is_fresh or is_stored or len(amounts) < len(steps) or not steps:
            return is_signed
        nests = [partitioned_nest(self.op, loops) for _, loops in steps]
        if (updates := self.trips(statement, nests)) is None:
            return is_signed
        least_room = min(element.bounds[1] - 1 for element in types.possible(array.element) if element.kind == "signed")
        most = min(least_room // max(1, *(abs(int(amount.value)) for amount in amounts)), ir.SIZE_LIMIT)
        if (most_updates := sum(math.prod(map(self.most_trips, nest)) for nest in nests)) <= most:
            updates = _constant(most_updates)  # so that the wide version costs the C++ compiler no time
        return build.both(is_signed, ir.Compare(">", updates, _constant(most)))

    def most_trips(self, loop: sums.Repeating) -> int:
        assert isinstance(loop, ir.Loop)
        intervals = intervals_of(self.op)
        return max(intervals.interval(loop.stop)[1] - intervals.interval(loop.start)[0], 0)


def _choice(condition: ir.Expr, then: ir.Block, otherwise: ir.Block) -> ir.Block:
    if condition == FALSE or not then:
        return otherwise
    return then if condition == TRUE else (ir.If(condition, then, otherwise, then[0].span),)
