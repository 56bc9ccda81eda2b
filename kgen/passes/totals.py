"""Holds totals in wider types: signed ones in 128 bits until they are settled, and long float sums into arrays in f64.

    parallel k in 0..K:             if the sums may be long:
        out[idx[k]] += x[k]             wide = zeros(f64, N)
                                        parallel k in 0..K:
                                            wide[idx[k]] += x[k]
                                        parallel i in 0..N:
                                            out[i] = f32(wide[i])
                                    else:
                                        ...as it was

What is left of the `Settle`s are those of whole f16 and bf16 arrays, outside kernels. Long float sums into variables,
and into a thread's own rows, keep their type: see kgen/lower/carries.py.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature, sums, verdicts
from kgen.analysis.placement import is_computable, is_host_control, place_scalars
from kgen.ir import build, types
from kgen.ir.build import FALSE, TRUE, intrinsic
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    blocks_of,
    find,
    kept,
    regions,
    rewrite,
    substitute,
    unchecked,
    variables_in,
    walk,
    with_blocks,
)
from kgen.passes.widen import hold

SMALL_ARRAY = 1 << 16
"""In elements. Whatever is scattered into such an array is summed accurately, however unevenly it falls."""


def widen_totals(op: ir.Op) -> ir.Op:
    widener = _Widener(op)
    return dataclasses.replace(op, body=kept(op.body, widener.on_host(widener.scalar_totals(op.body), set())))


def _constant(value: float) -> ir.Expr:
    return ir.Const(int(value), ir.I64)


class _Widener:
    def __init__(self, op: ir.Op) -> None:
        self.op, self.numbers = op, itertools.count(1)
        self.scalars = place_scalars(op, op.body)
        self.ordered = {verify.subject for verify in find(op.body, ir.Verify) if verify.check.kind == "sorted"}

    def live_check(self, settle: ir.Settle) -> ir.Check | None:
        return settle.check if settle.check and verdicts.is_live(self.op, settle.check) else None

    def scalar_totals(self, block: ir.Block) -> ir.Block:
        """Settles the totals of variables and of single elements."""
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.Offsets | ir.Argsort):
                statement = dataclasses.replace(statement, body=self.scalar_totals(statement.body))
            statements: ir.Block = (with_blocks(statement, self.scalar_totals),)
            closing: list[ir.Statement] = []
            for settle in settles:
                if not (check := self.live_check(settle)) or settle.whole:
                    continue
                if isinstance(statement, ir.Accumulate):
                    statements = self.checked_step(statement, check)
                    continue
                variable = settle.subject
                assert isinstance(variable, ir.Var)
                exact = ir.Var(f"{variable.name}@exact{next(self.numbers)}", types.derive("exact", variable.type))
                last = result[-1] if result else None
                is_new = isinstance(last, ir.Declare) and last.variable == variable
                start = result.pop().value if is_new else variable  # type: ignore[union-attr]
                result.append(ir.Declare(exact, ir.Cast(start, exact.type), settle.span))
                statements = rewrite(statements, partial(_retargeted, variable, exact))
                ending = ir.Declare if is_new else ir.Assign
                closing.append(ending(variable, ir.Cast(exact, variable.type, (check,)), settle.span))
            wholes = [settle for settle in settles if settle.whole]
            result += [*statements, *wholes, *closing]
        return tuple(result)

    def checked_step(self, step: ir.Accumulate, check: ir.Check) -> ir.Block:
        """Tests the new total ahead of the accumulation, which no other iteration can then disturb."""
        target, span = step.target, step.span
        assert isinstance(target, ir.Load)
        named: list[ir.Statement] = []

        def name(value: ir.Expr, wish: str) -> ir.Expr:
            if isinstance(value, ir.Var | ir.Const):
                return value
            named.append(ir.Declare(ir.Var(f"{wish}#total{next(self.numbers)}", value.type), value, span))
            return named[-1].variable  # type: ignore[union-attr]

        target = dataclasses.replace(target, indices=tuple(name(index, "index") for index in target.indices))
        exact = types.derive("exact", target.type)
        old, value = name(target, "old"), name(step.value, "term")
        new = intrinsic(
            {"+": "add", "-": "subtract", "*": "multiply"}[step.operator],
            ir.Cast(old, exact),
            ir.Cast(value, exact),
            type_=exact,
        )
        named.append(ir.Evaluate(ir.Cast(new, target.type, (check,)), span))
        return (*named, dataclasses.replace(step, target=unchecked(target), value=value))

    def on_host(self, block: ir.Block, fresh: set[ir.Array]) -> ir.Block:
        """`fresh` are the arrays that still hold their zeros."""
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            result += self.versions(statement, settles, fresh)
            fresh = fresh - arrays_written(statement)
            if isinstance(statement, ir.Allocate) and statement.fill is None:
                fresh = fresh | {statement.array}
        return tuple(result)

    def inside(self, statement: ir.Statement, fresh: set[ir.Array]) -> ir.Statement:
        if not is_host_control(statement, self.scalars.host):
            return self.with_locals_held(statement)
        fresh = fresh if isinstance(statement, ir.If) else fresh - arrays_written(statement)
        return with_blocks(statement, lambda inner: self.on_host(inner, fresh))

    def versions(self, statement: ir.Statement, settles: Sequence[ir.Settle], fresh: set[ir.Array]) -> ir.Block:
        """The statement as it is, or with its arrays held wide, or a choice between the two."""
        checks = {
            s.subject: check for s in settles if isinstance(s.subject, ir.Array) and (check := self.live_check(s))
        }
        long = self.long_sums(statement)
        conditions = [self.may_overflow(statement, array, array in fresh) for array in checks]
        is_wide = build.either(*conditions, *long.values())

        def halves(but: Mapping[Any, object]) -> ir.Block:
            left = (s for s in settles if isinstance(s.subject, ir.Array) and s.subject not in but)
            return tuple(
                dataclasses.replace(s, check=None)
                for s in left
                if types.possible(s.subject.element) & set(types.HALVES)
            )  # type: ignore[union-attr]

        plain = () if is_wide == TRUE else (self.inside(statement, fresh), *halves({}))
        if is_wide == FALSE:
            return plain
        span, arrays = statement.span, {**checks, **long}
        opening: list[ir.Statement] = []
        closing: list[ir.Statement] = []
        for array in arrays:
            assert isinstance(array, ir.Array)
            name, check = f"{array.name}@wide{next(self.numbers)}", checks.get(array)
            held = ir.Array(name, _holding_type(array, array in long, bool(check)), array.shape, "scratch")
            (statement,) = hold((statement,), array, held, check)
            passed = ir.Present(array.name) if array in signature.optional_arrays(self.op) else TRUE
            widen = () if array in fresh else build.copying(array, held, span, "widen")
            opening += [ir.Allocate(held, None, span), *_under(passed, widen)]
            closing += _under(passed, build.copying(held, array, span, "narrow", check))
        wide = (*opening, self.inside(statement, set()), *halves(arrays), *closing)
        return wide if is_wide == TRUE else (ir.If(is_wide, wide, plain, span),)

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
        is_by_segment = any(arrays_read(substitute(a.target.indices, definitions)) & self.ordered for a in additions)  # type: ignore[union-attr]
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
            if not all(isinstance(loop, ir.Loop) for loop in nest):
                return None
            extents = tuple(build.extent_of(build.axis_of(loop)) for loop in nest)  # type: ignore[arg-type]
            is_known = is_computable(extents, self.scalars.host) and sums.is_invariant(extents, statement)
            if not is_known or verdicts.live_checks(self.op, extents):
                return None
            counts.append(extents[0] if len(extents) == 1 else intrinsic("count", *extents))
        longest = reduce(partial(build.arithmetic, "max"), dict.fromkeys(counts))
        return longest if len(nests) == 1 else intrinsic("count", _constant(len(nests)), longest)

    def may_overflow(self, statement: ir.Statement, array: ir.Array, is_fresh: bool) -> ir.Expr:
        """Counts that start from 0 can overflow only if there are enough of them."""
        is_signed = build.is_among(array.element, types.SIGNED)
        steps = list(_steps_in((statement,), array))
        amounts = [step.value for step, _ in steps if isinstance(step.value, ir.Const) and step.operator in ("+", "-")]
        is_stored = any(store.target.array == array for store in find(statement, ir.Store))
        if not is_fresh or is_stored or len(amounts) < len(steps) or not steps:
            return is_signed
        if (updates := self.trips(statement, [loops for _, loops in steps])) is None:
            return is_signed
        least_room = min(element.bounds[1] - 1 for element in types.possible(array.element) if element.kind == "signed")
        most = min(least_room // max(1, *(abs(int(amount.value)) for amount in amounts)), ir.SIZE_LIMIT)
        return build.both(is_signed, ir.Compare(">", updates, _constant(most)))

    def with_locals_held(self, kernel: ir.Statement) -> ir.Statement:
        """A kernel's own arrays are held wide for all their life."""
        checked = {settle.subject for settle in find(kernel, ir.Settle) if self.live_check(settle)}
        accumulated = {array for array, step in effects.accumulations(kernel) if step.operator in ("+", "-", "*")}
        held: dict[sums.Subject, ir.Array] = {}
        for array in (allocation.array for allocation in find(kernel, ir.Allocate) if allocation is not kernel):
            is_long = self.needs_f64(kernel, array)
            element = _holding_type(array, is_long, array in checked)
            if (is_long or array in accumulated) and not types.same(element, array.element):
                held[array] = build.stand_in(array, f"held#{next(self.numbers)}", element)
        block = self.settled((kernel,), held)
        for array, wide in held.items():
            block = hold(block, array, wide)  # type: ignore[arg-type]
        return block[0]

    def settled(self, block: ir.Block, held: Mapping[sums.Subject, ir.Array]) -> ir.Block:
        """Each region tests its own loads, and after it every element."""
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.Offsets | ir.Argsort):
                statement = dataclasses.replace(statement, body=self.settled(statement.body, held))
            statement, span = with_blocks(statement, partial(self.settled, held=held)), statement.span
            tests: list[ir.Statement] = []
            for settle in settles:
                if (check := self.live_check(settle)) and isinstance(array := settle.subject, ir.Array):
                    (statement,) = hold((statement,), array, held[array], check)
                    nest, at = build.whole(array, "i")
                    fits = ir.Cast(
                        build.element(held[array], *at), array.element, (dataclasses.replace(check, position=at),)
                    )
                    tests += build.nested(nest, (ir.Evaluate(fits, span),), span)
            result += [statement, *tests]
        return tuple(result)

    def needs_f64(self, kernel: ir.Statement, array: ir.Array) -> bool:
        """Whether the array has long sums, and isn't a row that one thread passes over for each term."""
        loops = [node for node in walk(kernel) if isinstance(node, sums.Repeating)]
        additions = [addition for loop in loops for addition in sums.long_sums(self.op, loop).get(array, ())]
        grid = tuple(end for loop in find(kernel, ir.Loop) if loop.kind == "threads" for end in (loop.start, loop.stop))
        is_own = array.space == "scratch" or (array.space == "private" and variables_in(grid) <= self.scalars.static)
        return bool(additions) and (not is_own or any(map(sums.is_scattered, additions)))


def _holding_type(array: ir.Array, is_long: bool, is_checked: bool) -> ir.Type:
    element = types.derive("extended" if is_long else "held", array.element)
    return types.derive("exact", element) if is_checked else element


def _retargeted(old: ir.Var, new: ir.Var, node: Any) -> Any:
    return dataclasses.replace(node, target=new) if isinstance(node, ir.Accumulate) and node.target == old else node


def _under(condition: ir.Expr, block: ir.Block) -> ir.Block:
    return block if condition == TRUE or not block else (ir.If(condition, block, (), block[0].span),)


def _steps_in(
    block: ir.Block, array: ir.Array, loops: tuple[sums.Repeating, ...] = ()
) -> Iterator[tuple[ir.Accumulate, tuple[sums.Repeating, ...]]]:
    """The accumulations into `array`, each with the loops around it."""
    for statement in block:
        if isinstance(statement, ir.Accumulate) and sums.subject_of(statement.target) == array:
            yield statement, loops
        for inner in blocks_of(statement):
            yield from _steps_in(inner, array, (*loops, statement) if isinstance(statement, sums.Repeating) else loops)
