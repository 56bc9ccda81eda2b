"""A CUDA kernel whose iterations are run by teams, over templates/kgen/cuda_teams.h.

A guard that fails in a team loop leaves that loop, and the team then leaves together at its barrier. Elsewhere all
members fail alike. So no thread is ever missing from a barrier.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.ir.walk import arrays_written, find
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.cuda_kernel import FAILED, NEXT, TASK, TEAM, UNROLL, CudaKernel
from kgen.lower.kernel import Reduction, reductions_in

_GROUP, _PART, _ONE = code.Name("group"), code.Name("task.part"), code.Literal(1)


def _makes_room(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Evaluate) and getattr(statement.value, "name", None) == "make_room"


def _times(left: code.Expr, right: code.Expr) -> code.Expr:
    return left if right == _ONE else code.Infix("*", left, right)


class TeamKernel(CudaKernel):
    def row_width(self, variable: ir.Var | None = None) -> code.Expr:
        """How many iterations of this team loop a lane runs in step; without one, of any that can."""
        return _ONE

    def widest_row(self) -> code.Expr:
        return _ONE

    def form_teams(self) -> None:
        mapping = self.mapping
        if mapping.team == "block":
            self.emit(code.Let(TEAM.text, call("kg::Block")))
        elif mapping.spread:
            loops = (loop for loop in find(self.kernel.body, ir.Loop) if loop.variable in mapping.team_loops)
            rows = dict.fromkeys(self.static_length(loop) or code.Literal(-1) for loop in loops)
            lanes: code.Expr = call("kg::lanes_for", self.widest_row(), *rows)
            if mapping.unordered:
                lanes = code.Conditional(code.Name("kg::deterministic"), _ONE, lanes)
            self.emit(code.Let(self.names["lanes@"], lanes, ir.I64))
            self.emit(code.Let(TEAM.text, call("kg::Team", code.Name(self.names["lanes@"]))))
        elif mapping.team == "lanes":
            self.emit(code.Let(TEAM.text, call("kg::Team", self.choice("lanes"))))

    def static_length(self, loop: ir.Loop) -> code.Expr | None:
        if len(dependence.rectangle(self.op, loop)[0]) > 1 or not isinstance(loop.start, ir.Const) or loop.start.value:
            return None
        return code.bare(self.expr(loop.stop)) if effects.depends_only_on(loop.stop, self.scalars.static) else None

    def iteration(self) -> None:
        if self.is_uniform:
            self.emit(code.Let(self.names["parts_done@"], code.Literal(0), ir.I64, changes=True))
            self.emit(code.Set(_PART, code.Literal(0)))
        super().iteration()

    def write_back(self, changed: set[ir.Var]) -> None:
        if self.kernel.nest or not self.is_uniform:
            super().write_back(changed)
            return
        with self.collecting() as stores:
            super().write_back(changed)
        if stores:
            self.emit(code.Do(call("team.sync")), code.If(code.negated(code.Name("team.rank")), tuple(stores)))

    def own_extents(self, array: ir.Array) -> list[code.Expr]:
        *rows, row = map(self.expr, array.shape)
        return [*rows, call("kg::lane_share", row, code.Name(self.names["lanes@"]), self.row_width())]

    def elements(self, array: ir.Array) -> code.Expr:
        return call("kg::count", *self.own_extents(array)) if array in self.mapping.spread else super().elements(array)

    def local_view(self, array: ir.Array, data: code.Expr) -> code.Name:
        if array not in self.mapping.spread:
            return super().local_view(array, data)
        view, own = self.array(array), call("kg::dense_view", data, *self.own_extents(array))
        layout = code.Name(self.names["lanes@"]), self.row_width()
        self.emit(code.Let(view.text, call("kg::spread_view", own, types=layout)))
        return view

    def loop(self, loop: ir.Loop) -> None:
        if not (self.is_uniform and loop.variable in self.mapping.team_loops):
            super().loop(loop)
            return
        mapping, team = self.mapping, self.team
        nest, body = dependence.rectangle(self.op, loop)
        starts, extents, count = self.measure(nest)
        is_grouped, is_cut = loop.variable in mapping.grouped, loop.variable in mapping.cut
        is_fixed = bool(mapping.spread and self.static_length(loop))
        is_batched = loop.variable in mapping.batched and not is_fixed
        room = tuple(itertools.takewhile(_makes_room, body)) if is_batched else ()
        parts_done, part = code.Name(self.names["parts_done@"]), code.Name(self.names.fresh("part"))
        width = self.row_width(nest[-1].variable)
        sharers = self.named(call("team.in_groups", _GROUP), "groups") if is_grouped else team
        assert isinstance(sharers, code.Name)
        first, step = (_times(code.Name(f"{sharers.text}.{field}"), width) for field in ("rank", "size"))

        def lower_iteration() -> None:
            self.is_uniform, self.team = is_grouped, _GROUP
            if team == TEAM:
                self.emit(code.Set(_PART, code.Infix("+", parts_done, part)))
            self.locate(nest, starts, extents, part)
            self.emit(*self.block(body[len(room) :]))
            self.is_uniform, self.team = True, team

        def lower_loop() -> None:
            if mapping.team == "block":
                self.in_block_rounds(loop, part, count, lower_iteration)
                return
            with self.collecting() as inner:
                lower_iteration()
            turns = code.For(part.text, first, stop, tuple(inner), step)
            if is_fixed:
                self.in_rounds(turns, _times(code.Name(self.names["lanes@"]), width))
            elif is_batched:
                self.in_batches(turns, width, partials, self.block(room))
            else:
                self.emit(turns)

        stop = count
        if is_cut:
            share = self.names.fresh("share")
            self.emit(
                code.Let(share, call(f"{self.pieces}.share", TEAM, code.Name("task.iteration"), count)),
                code.If(code.Name(f"{share}.is_put_off"), (NEXT,)),
            )
            first, stop = code.Infix("+", code.Name(f"{share}.start"), first), code.Name(f"{share}.stop")
        reductions = self.team_reductions(body)
        with self.partial_results(reductions) as partials, self.carrying(loop.carries):
            self.with_exit("loop_ended", lower_loop)
        if effects.holds(loop, ir.Guard):
            self.emit(code.Set(FAILED, call(f"{team.text}.sync_any", FAILED)), code.If(FAILED, (self.leave(),)))
        if team == TEAM:
            self.emit(code.Set(parts_done, count, "+="), code.Set(_PART, parts_done))
        results = [(r.operator, partial) for r, partial in zip(reductions, partials, strict=True)]
        for operator, partial in results:
            self.emit(code.Set(partial, call(f"{team.text}.reduce", operator, partial, *[_GROUP] * is_grouped)))
        if is_cut:
            has_ended = call(f"{self.pieces}.finish", TEAM, *(results[0] if results else ()))
            self.emit(code.If(code.negated(has_ended), (NEXT,)))
        for reduction, partial in zip(reductions, partials, strict=True):
            self.commit(reduction, partial)

    def team_reductions(self, body: ir.Block) -> list[Reduction]:
        return [r for r in reductions_in(body) if r.variable in self.local_variables or not self.kernel.nest]

    def in_batches(self, turns: code.For, width: code.Expr, partials: list[code.Name], room: code.Block) -> None:
        """A trip past the end repeats the last and is undone, so that no branch comes between the trips' loads."""
        batch, trip, wanted = (code.Name(self.names.fresh(wish)) for wish in ("batch", "trip", "wanted"))
        assert turns.step
        in_flight, last = code.Name("kg::in_flight"), code.Infix("-", turns.stop, width)
        before = {partial: code.Name(self.names.fresh(f"{partial.text}_before")) for partial in partials}
        body = (
            code.Let(wanted.text, code.Infix("+", batch, code.Infix("*", trip, turns.step))),
            code.Let(turns.variable, call("kg::min", wanted, last, types=(ir.I64,))),
            *(code.Let(kept.text, partial) for partial, kept in before.items()),
            *turns.body,
            code.If(code.Infix(">=", wanted, turns.stop), tuple(code.Set(*pair) for pair in before.items())),
        )
        trips = code.For(trip.text, code.Literal(0), in_flight, body, directive=UNROLL)
        step = code.Infix("*", in_flight, turns.step)
        self.emit(code.For(batch.text, turns.start, turns.stop, (*room, trips), step, directive=f"{UNROLL} 1"))

    def in_rounds(self, turns: code.For, step: code.Expr) -> None:
        """Unrolled, so that the subscripts of a spread array are constant."""
        this_round, copies = (code.Name(self.names.fresh(wish)) for wish in ("round", "copies"))
        rounds = self.named(call("kg::cdiv", turns.stop, step, types=(ir.I64,)), "rounds")
        part = code.Let(turns.variable, code.Infix("+", code.Infix("*", this_round, step), turns.start), ir.I64)
        body = (part, code.If(code.Infix("<", code.Name(turns.variable), turns.stop), turns.body))
        self.emit(code.Let(copies.text, call("kg::round_copies", rounds)))
        self.emit(code.For(this_round.text, code.Literal(0), rounds, body, directive=f"{UNROLL} {copies.text}"))

    def in_block_rounds(
        self, loop: ir.Loop, part: code.Name, count: code.Expr, lower_iteration: Callable[[], None]
    ) -> None:
        """A block's loop counts rounds, so that with constant extents a private array's subscripts are constant too."""
        takes_turns = bool(arrays_written(loop) & self.mapping.unordered)
        with self.collecting() as inner:
            if takes_turns:  # a thread that fails must still attend the others' turns
                self.with_exit("turn_ended", lower_iteration)
            else:
                lower_iteration()
        mine: code.Statement = code.If(code.Infix("<", part, count), tuple(inner))
        if takes_turns:
            turn = code.Name(self.names.fresh("turn"))
            wait = code.If(call("team.waits_for_turn", TASK, turn), (NEXT,))
            mine = code.For(turn.text, code.Literal(0), call("team.turns"), (wait, mine))
        this_round, rounds = code.Name(self.names["round@"]), call("kg::rounds", count)
        body = (code.Let(part.text, call("team.part", this_round)), mine)
        directive = None
        if any(load.array.space == "private" for load in find(loop, ir.Load)):
            copies = self.names.fresh("copies")
            self.emit(code.Let(copies, call("kg::round_copies", rounds)))
            directive = f"{UNROLL} {copies}"
        self.emit(code.For(this_round.text, code.Literal(0), rounds, body, directive=directive))
