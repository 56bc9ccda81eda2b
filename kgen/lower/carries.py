"""Keeps a thread's long f32 sums accurate: see templates/kgen/sums.h.

The outermost loop of a long sum gives it a *carry*. Inside, each loop that adds to it makes room for the terms of one
iteration, or of a chunk of iterations, and a loop that is always short is counted by the one around it.
On the CPU a loop that fits one chunk takes a plain version of itself, since a carry costs registers even when unused.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from kgen import ir
from kgen.analysis import effects, sums
from kgen.analysis.sums import LONGEST_CHAIN, Subject
from kgen.ir import types
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import unchecked, walk
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.context import Context
from kgen.lower.statements import StatementLowerer

Terms = Mapping[Subject, int]
"""How many terms each sum gets."""


class CarryLowerer(StatementLowerer):
    versions_short_sums = False
    """Whether a loop in chunks is written a second time, without its carries, for when it fits one chunk."""

    def __init__(self, context: Context, plan: Plan, kernel: Kernel, body: ir.Block) -> None:
        super().__init__(context, body)
        self.op = plan.op
        self.local_arrays = effects.allocated_in(body)
        self.carries: dict[Subject, tuple[str, code.Expr]] = {}
        """Each with the place of its sum."""
        self.carried: set[Subject] = set()
        """All that have had one."""
        self.adding_to: ir.Load | ir.Var | None = None

    def whole_place(self, subject: Subject) -> code.Expr:
        return self.array(subject) if isinstance(subject, ir.Array) else self.place(subject)

    def terms_at_once(self, subject: Subject, count: code.Expr) -> code.Expr:
        return count

    @contextmanager
    def carrying(self, loop: ir.Statement) -> Iterator[list[Subject]]:
        opened = [
            subject
            for subject in sums.long_sums(self.op, loop)
            if subject not in self.carries and (isinstance(subject, ir.Var) or subject in self.local_arrays)
        ]
        for subject in opened:
            name, place = self.names.fresh(f"{ir.spelled(subject.name)}_carry"), self.whole_place(subject)
            length = (call("kg::count", *map(self.expr, subject.shape)),) if isinstance(subject, ir.Array) else ()
            self.emit(code.Let(name, call("kg::carry", place, types=length), changes=True))
            self.carries[subject] = name, place
        self.carried.update(opened)
        yield opened
        for subject in opened:
            name, place = self.carries.pop(subject)
            self.emit(code.Do(call(f"{name}.finish", place)))

    def own_terms(self, loop: ir.Statement) -> Terms:
        """Of one iteration, less those that inner loops count. None, of a sum that the loop around it counts."""
        found = {}
        for subject, additions in sums.narrow_sums(loop).items() if self.carries else ():
            if subject in self.carries and sums.longest_chain(self.op, additions) > LONGEST_CHAIN:
                by_inner_loop: dict[int, list[sums.Addition]] = {}
                for addition in additions:
                    inside = addition._replace(loops=addition.loops[1:])
                    by_inner_loop.setdefault(id((*inside.loops, addition.statement)[0]), []).append(inside)
                chains = (sums.longest_chain(self.op, each) for each in by_inner_loop.values())
                found[subject] = int(sum(chain for chain in chains if chain <= LONGEST_CHAIN))
        return {subject: count for subject, count in found.items() if count}

    def make_room(self, counts: Terms, times: code.Expr | None = None) -> None:
        for subject, count in counts.items():
            name, place = self.carries[subject]
            each: code.Expr = code.Literal(count)
            total = each if times is None else times if count == 1 else code.Infix("*", each, times)
            self.emit(code.Do(call(f"{name}.make_room", place, self.terms_at_once(subject, total))))

    def while_loop(self, loop: ir.While, opening: Callable[[], None] = lambda: None) -> None:
        with self.carrying(loop):
            super().while_loop(loop, lambda: self.make_room(self.own_terms(loop)))

    def loop(self, loop: ir.Loop) -> None:
        with self.collecting() as carried, self.carrying(loop) as opened:
            counts = self.own_terms(loop)
            leaves = any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body))
            inner = (node for node in walk(loop.body) if isinstance(node, sums.Repeating))
            is_chunked = bool(counts) and not (leaves or loop.step or any(map(self.own_terms, inner)))
            if is_chunked:
                self.in_chunks(loop, counts, opened)
            else:
                self.part_of_loop(loop, loop, lambda: self.make_room(counts))
        if is_chunked and set(counts) == set(opened) and self.is_worth_versioning(loop):
            is_long = self.about_chunks("kg::is_long", self.expr(loop.start), self.expr(loop.stop), counts)
            with self.collecting() as plain:
                self.part_of_loop(loop, loop)
            self.emit(code.If(is_long, tuple(carried), tuple(plain)))
        else:
            self.emit(*carried)

    def is_worth_versioning(self, loop: ir.Loop) -> bool:
        inner = (node for node in walk(loop.body) if isinstance(node, sums.Repeating))
        return (
            self.versions_short_sums
            and not effects.allocated_in(loop.body)
            and not any(sums.long_sums(self.op, one) for one in inner)
        )

    def about_chunks(self, function: str, start: code.Expr, stop: code.Expr, counts: Terms) -> code.Expr:
        elements = (subject.element if isinstance(subject, ir.Array) else subject.type for subject in counts)
        terms = (self.terms_at_once(subject, code.Literal(count)) for subject, count in counts.items())
        return call(function, code.bare(start), code.bare(stop), *terms, types=tuple(dict.fromkeys(elements)))

    def in_chunks(self, loop: ir.Loop, counts: Terms, opened: list[Subject]) -> None:
        """Leaves the loop's own body without a test. The sums whose carries it has `opened` need no counting."""
        first, last = (ir.Var(f"{loop.variable.name}@chunk_{end}") for end in ("start", "stop"))
        start, end = self.variable(first), self.variable(last)
        self.emit(code.Let(start.text, code.bare(self.expr(loop.start)), types.I64, changes=True))
        stop = self.evaluated_once(loop.stop, f"{self.variable(loop.variable).text}_stop")
        with self.collecting() as body:
            self.emit(code.Let(end.text, self.about_chunks("kg::chunk_stop", start, stop, counts), types.I64))
            self.make_room({s: n for s, n in counts.items() if s not in opened}, call("kg::extent", start, end))
            self.part_of_loop(loop, dataclasses.replace(loop, start=first, stop=last))
            self.emit(code.If(code.Infix("==", end, stop), (code.Jump("break"),)))
            for name, place in (self.carries[subject] for subject in counts if subject in opened):
                self.emit(code.Do(call(f"{name}.take", place)))
            self.emit(code.Set(start, end))
        self.emit(code.While(code.Literal(True), tuple(body)))

    def statement(self, statement: ir.Statement) -> None:
        is_write = isinstance(statement, ir.Assign | ir.Store | ir.Accumulate)
        target = sums.target_of(statement) if is_write else None  # type: ignore[arg-type]
        if target is None or sums.subject_of(target) not in self.carries:
            super().statement(statement)
            return
        is_addition = sums.term_of(statement) is not None
        self.adding_to = target if is_addition else None
        super().statement(statement)
        self.adding_to = None
        if not is_addition:
            name, place = self.carries[sums.subject_of(target)]
            self.emit(code.Do(call(f"{name}.forget", place, self.place(unchecked(target)))))

    def expr(self, expr: ir.Expr) -> code.Expr:
        value = super().expr(expr)
        carry = self.carries.get(sums.subject_of(expr)) if isinstance(expr, ir.Load | ir.Var) else None
        return call(f"{carry[0]}.total", carry[1], value) if carry and expr != self.adding_to else value
