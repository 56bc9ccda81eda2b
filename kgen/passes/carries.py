"""Keeps a thread's long f32 sums accurate, by giving each a *carry*: see templates/kgen/sums.h.

    for k in 0..N:                  first = 0
        total += x[k]               while true:  # carries total
                                        last = chunk_stop(first, N)
                                        for k in first..last:
                                            total += x[k]
                                        if last == N: break
                                        take(total_carry)
                                        first = last

The outermost loop of a long sum has its carry. Inside, each loop that adds to it makes room for the terms of one
iteration, or of a chunk of iterations, and a loop that is always short is counted by the one around it.
On the CPU a loop that fits one chunk takes a plain version of itself, since a carry costs registers even when unused.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import dependence, effects, sums
from kgen.analysis.sums import LONGEST_CHAIN, Repeating, Subject
from kgen.diagnostics import Span
from kgen.ir import build
from kgen.ir.build import ONE, TRUE, ZERO, intrinsic
from kgen.ir.intrinsics import OBJECT
from kgen.ir.plan import Kernel, Plan
from kgen.ir.types import F32
from kgen.ir.walk import assigned_in, kept, map_children, unchecked, variables_in, walk, with_blocks

Terms = Mapping[Subject, int]
"""How many terms each sum gets."""


class _Place(NamedTuple):
    carries: Mapping[Subject, ir.Var]
    is_uniform: bool = False
    """Whether every thread of a GPU's team runs what stands here."""
    is_for_pack: bool = False
    """Whether what stands here is run once for all the slots of a pack."""
    is_in_lanes: bool = False
    """Whether it is run for all the lanes of a vector, whose loops may differ in length."""
    reduced: Set[ir.Var] = frozenset()
    """The sums that a loop in lanes looks after."""

    def having(self, carries: tuple[ir.Carry, ...]) -> _Place:
        return self._replace(carries={**self.carries, **{one.subject: one.variable for one in carries}})


def carry_long_sums(plan: Plan, kernel: Kernel) -> Kernel:
    if not any(sums.additions_in((*kernel.opening, *kernel.body, *kernel.closing))):
        return kernel
    carrier, outside = _Carrier(plan.op, kernel), _Place({})
    opening, closing = carrier.block(kernel.opening, outside), carrier.block(kernel.closing, outside)
    inside = _Place({}, kernel.gpu.team != "thread", bool(kernel.gpu.coarsening)) if kernel.gpu else outside
    if not (kernel.gpu and kernel.nest):
        return replace(kernel, opening=opening, body=carrier.block(kernel.body, inside), closing=closing)
    carries, body = carrier.shared_out(_as_one_loop(kernel.body, kernel.span), inside)
    return replace(kernel, opening=opening, body=body, closing=closing, carries=carries)


def _as_one_loop(body: ir.Block, span: Span) -> ir.Loop:
    """A nest that is shared out, as one thread meets it: any of the iterations, and any number of them."""
    return ir.Loop("parallel", ir.Var("iteration@"), ZERO, ir.Var("count@"), body, span)


def _inner_loops(loop: ir.Loop) -> list[Repeating]:
    return [node for node in walk(loop.body) if isinstance(node, Repeating)]


def _step(name: str, *operands: ir.Expr, span: Span) -> ir.Statement:
    return ir.Evaluate(intrinsic(name, *operands), span)


class _Carrier:
    def __init__(self, op: ir.Op, kernel: Kernel) -> None:
        whole = (*kernel.opening, *kernel.body, *kernel.closing)
        self.op, self.gpu, self.numbers = op, kernel.gpu, itertools.count(1)
        self.local_arrays, self.changing = effects.allocated_in(whole), assigned_in(whole)
        self.team_variables = effects.declared_in(whole) | (set() if kernel.nest else self.changing)
        self.packed = kernel.gpu.coarsening.packed if kernel.gpu and kernel.gpu.coarsening else frozenset()

    def fresh(self, name: str, role: str, type_: ir.Type = ir.I64) -> ir.Var:
        return ir.Var(f"{name}@{role}#{next(self.numbers)}", type_)

    def block(self, block: ir.Block, place: _Place) -> ir.Block:
        return kept(block, tuple(new for statement in block for new in self.statement(statement, place)))

    def statement(self, statement: ir.Statement, place: _Place) -> ir.Block:
        match statement:
            case ir.Loop() if self.gpu and place.is_uniform and statement.variable in self.gpu.team_loops:
                return self.team_loop(statement, place)
            case ir.Loop() if statement.form.lanes:
                return self.in_lanes(statement, place)
            case ir.Loop():
                return self.loop(statement, place)
            case ir.While():
                carries = self.new_carries(statement, place)
                return (self.counted(statement, carries, place.having(carries)),)
            case ir.ForEachSlot():
                return (self.inside(statement, place._replace(is_for_pack=False, is_in_lanes=False)),)
            case ir.Assign() | ir.Store() | ir.Accumulate() if place.carries:
                return self.write(statement, place)
        return (self.inside(statement, place),)

    def inside(self, statement: Any, place: _Place) -> Any:
        return with_blocks(self.reading(statement, place), lambda block: self.block(block, place))

    def reading(self, node: Any, place: _Place, but: ir.Expr | None = None) -> Any:
        """With the total so far in the place of each sum that the node reads, outside its blocks."""

        def read(part: Any) -> Any:
            if not isinstance(part, ir.Expr):
                return part
            carry = place.carries.get(sums.subject_of(part)) if isinstance(part, ir.Load | ir.Var) else None
            value = map_children(part, read)
            return intrinsic("total", carry, value) if carry and part != but else value

        return map_children(node, read) if place.carries else node

    def write(self, write: ir.Assign | ir.Store | ir.Accumulate, place: _Place) -> ir.Block:
        target, is_addition = sums.target_of(write), sums.term_of(write) is not None
        (value,) = self.reading((write.value,), place, target if is_addition else None)
        target = self.reading(target, place)
        if value is not write.value or target is not sums.target_of(write):
            write = replace(write, value=value, **{"variable" if isinstance(write, ir.Assign) else "target": target})
        carry = None if is_addition else place.carries.get(sums.subject_of(target))
        return (write, _step("forget", carry, target, span=write.span)) if carry else (write,)

    def new_carries(self, loop: Repeating, place: _Place) -> tuple[ir.Carry, ...]:
        return tuple(
            ir.Carry(self.fresh(ir.spelled(subject.name), "carry", OBJECT), subject)
            for subject in sums.long_sums(self.op, loop)
            if subject not in {*place.carries, *place.reduced}
            and (isinstance(subject, ir.Var) or subject in self.local_arrays)
        )

    def own_terms(self, loop: Repeating, place: _Place) -> Terms:
        """Of one iteration, less those that inner loops count. None, of a sum that the loop around it counts."""
        found = {}
        for subject, additions in sums.narrow_sums(loop).items() if place.carries else ():
            if subject in place.carries and sums.longest_chain(self.op, additions) > LONGEST_CHAIN:
                by_inner_loop: dict[int, list[sums.Addition]] = {}
                for addition in additions:
                    inside = addition._replace(loops=addition.loops[1:])
                    by_inner_loop.setdefault(id((*inside.loops, addition.statement)[0]), []).append(inside)
                chains = (sums.longest_chain(self.op, each) for each in by_inner_loop.values())
                found[subject] = int(sum(chain for chain in chains if chain <= LONGEST_CHAIN))
        return {subject: count for subject, count in found.items() if count}

    def terms(self, subject: Subject, count: int, place: _Place, *times: ir.Expr) -> ir.Expr:
        slots = [intrinsic("slots")] * (place.is_for_pack and subject not in self.packed)
        factors = [*[ir.Const(count, ir.I64)] * (count != 1), *times, *slots]
        return functools.reduce(functools.partial(build.arithmetic, "*"), factors or [ONE])

    def room(self, counts: Terms, place: _Place, span: Span, *times: ir.Expr) -> ir.Block:
        return tuple(
            _step("make_room", place.carries[subject], self.terms(subject, count, place, *times), span=span)
            for subject, count in counts.items()
            if subject in place.carries
        )

    def counted(self, loop: Repeating, carries: tuple[ir.Carry, ...], place: _Place) -> Repeating:
        """Each iteration begins by making room for its terms."""
        room, new = self.room(self.own_terms(loop, place), place, loop.span), self.inside(loop, place)
        if room and isinstance(new, ir.Loop):
            new = replace(new, form=ir.LoopForm(is_scalar=new.form.is_scalar))
        return replace(new, body=(*room, *new.body), carries=carries) if room or carries else new  # type: ignore[no-any-return]

    def shared_out(self, loop: ir.Loop, place: _Place, *times: ir.Expr) -> tuple[tuple[ir.Carry, ...], ir.Block]:
        """The carries and the body of a loop of which a GPU's thread runs some iterations."""
        carries = self.new_carries(loop, place)
        place = place.having(carries)
        room = self.room(self.own_terms(loop, place), place, loop.span, *times)
        return carries, kept(loop.body, (*room, *self.block(loop.body, place)))

    def team_loop(self, loop: ir.Loop, place: _Place) -> ir.Block:
        """Each thread has its own part of the team's sums, and the team's total is then one term."""
        assert self.gpu
        nest, body = dependence.rectangle(self.op, loop)
        reduced = [one for one in place.carries if one in effects.outer_assigned(body) & self.team_variables]
        others = {subject: carry for subject, carry in place.carries.items() if subject not in reduced}
        # In a block each thread has its own element of a private array, and gets a term at most.
        flat = loop if len(nest) == 1 else replace(_as_one_loop(body, loop.span), kind=loop.kind)
        times = [intrinsic("in_flight")] * (loop.variable in self.gpu.batched)
        inside = place._replace(carries=others, is_uniform=loop.variable in self.gpu.grouped)
        carries, new_body = self.shared_out(flat, inside, *times)

        def rebuilt(level: Any, depth: int) -> Any:
            inner = new_body if depth == len(nest) else (rebuilt(level.body[0], depth + 1),)
            return with_blocks(self.reading(level, place), lambda _: inner)

        new = rebuilt(loop, 1)
        return (
            *self.room(dict.fromkeys(reduced, 1), place, loop.span),
            replace(new, carries=carries) if carries else new,
        )

    def in_lanes(self, loop: ir.Loop, place: _Place) -> ir.Block:
        """The lanes keep their own sums accurate, and each total is then one term."""
        reduced = effects.outer_assigned(loop)
        others = {subject: carry for subject, carry in place.carries.items() if subject not in reduced}
        inside = place._replace(carries=others, is_in_lanes=True, reduced=reduced)
        once: Terms = {subject: 1 for subject in place.carries if subject in reduced}
        return (*self.room(once, place, loop.span), self.inside(loop, inside))

    def loop(self, loop: ir.Loop, outer: _Place) -> ir.Block:
        carries = self.new_carries(loop, outer)
        place = outer.having(carries)
        counts = self.own_terms(loop, place)
        leaves = any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body))
        is_whole = leaves or loop.step or outer.is_in_lanes
        if not counts or is_whole or any(self.own_terms(one, place) for one in _inner_loops(loop)):
            counted = self.counted(loop, carries, place)
            return (self.unless_short(loop, counted, outer) if outer.is_in_lanes else counted,)
        chunks = self.in_chunks(loop, counts, carries, outer)
        if self.gpu or set(counts) != {one.subject for one in carries} or not self.is_worth_versioning(loop):
            return chunks
        plain = self.inside(loop, outer)
        is_long = intrinsic("is_long", plain.start, plain.stop, *self.chunk_size(counts, place))
        return (ir.If(is_long, chunks, (plain,), loop.span),)

    def unless_short(self, loop: ir.Loop, counted: Repeating, outer: _Place) -> ir.Statement:
        """A nest that does nothing but add, as over a window, is counted at once in the calls where it is short."""
        nest, body = dependence.rectangle(self.op, loop)
        steps = [one for one in body if isinstance(one, ir.Accumulate) and isinstance(one.target, ir.Var)]
        if counted is loop or len(nest) < 2 or not all(isinstance(one, ir.Declare) or one in steps for one in body):
            return counted
        counts: Terms = Counter(step.target for step in steps)  # type: ignore[misc]
        iterations = build.iterations(nest)
        values = tuple(one.value for one in body if isinstance(one, ir.Declare | ir.Accumulate))
        is_read = dependence.sources_of(values) & {*counts, *outer.carries}
        if is_read or not counts or not effects.depends_only_on(iterations, variables_in(loop) - self.team_variables):
            return counted
        is_short = ir.Compare("<=", unchecked(iterations), ir.Const(LONGEST_CHAIN // max(counts.values()), ir.I64))
        return ir.If(is_short, (*self.room(counts, outer, loop.span, is_short.left), loop), (counted,), loop.span)

    def is_worth_versioning(self, loop: ir.Loop) -> bool:
        return not (effects.allocated_in(loop.body) or any(sums.long_sums(self.op, one) for one in _inner_loops(loop)))

    def chunk_size(self, counts: Terms, place: _Place) -> tuple[ir.Expr, ir.Expr]:
        """The most terms that one iteration gives a sum, and whether the instance holds one of the sums in f32."""
        terms = dict.fromkeys(self.terms(subject, count, place) for subject, count in counts.items())
        types = (subject.element if isinstance(subject, ir.Array) else subject.type for subject in counts)
        most = functools.reduce(functools.partial(build.arithmetic, "max"), terms)
        return most, build.either(*(build.is_among(type_, (F32,)) for type_ in types))

    def in_chunks(self, loop: ir.Loop, counts: Terms, carries: tuple[ir.Carry, ...], outer: _Place) -> ir.Block:
        """Leaves the loop's own body without a test. The sums whose `carries` it has need no counting."""
        name, span, place = loop.variable.name, loop.span, outer.having(carries)
        before: list[ir.Statement] = []

        def evaluated_once(bound: ir.Expr, role: str) -> ir.Expr:
            if isinstance(bound, ir.Const | ir.Var) and bound not in self.changing:
                return bound
            (value,) = self.reading((bound,), outer)
            before.append(ir.Declare(variable := self.fresh(name, role), value, span))
            return variable

        start, stop = evaluated_once(loop.start, "start"), evaluated_once(loop.stop, "stop")
        first, last = self.fresh(name, "chunk_start"), self.fresh(name, "chunk_stop")
        own = {one.subject: one.variable for one in carries}
        others = {subject: count for subject, count in counts.items() if subject not in own}
        # The `max` changes nothing, but shows the verifier that the chunk lies inside the loop's range.
        body = (
            ir.Declare(last, intrinsic("chunk_stop", first, stop, *self.chunk_size(counts, place)), span),
            *self.room(others, place, span, intrinsic("extent", first, last)),
            self.inside(replace(loop, start=build.arithmetic("max", first, start), stop=last), place),
            ir.If(ir.Compare("==", last, stop), (ir.Break(span),), (), span),
            *(_step("take", own[subject], span=span) for subject in counts if subject in own),
            ir.Assign(first, last, span),
        )
        return (*before, ir.Declare(first, start, span), ir.While(TRUE, body, span, carries=carries))
