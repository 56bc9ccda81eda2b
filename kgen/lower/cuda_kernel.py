"""A CUDA kernel, over templates/kgen/cuda.h.

A guard that fails in a team loop leaves that loop, and the team then leaves together at its barrier. Elsewhere all
members fail alike. So no thread is ever missing from a barrier.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.ir import build
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.types import U64
from kgen.ir.walk import arrays_written, assigned_in, find, variables_in
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.kernel import KernelLowerer, Reduction, reductions_in
from kgen.lower.statements import functor

TASK = code.Name("task")
OPENING: code.Block = (
    code.Let("task", code.Braces((code.Name("args.launch"),), "kg::Task"), changes=True),
    code.If(call("task.halted"), (code.Jump("return"),)),
)
CHOSEN = code.Name("@chosen")
"""Stands for an argument that the launch itself supplies."""
_TEAM = code.Name("team")
_FAILED = code.Name("task.failed")
_NEXT = code.Jump("continue")
UNROLL = "#pragma unroll"


def _makes_room(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Evaluate) and getattr(statement.value, "name", None) == "make_room"


class CudaKernel(KernelLowerer):
    def __init__(self, context: Context, plan: Plan, kernel: Kernel) -> None:
        super().__init__(context, plan, kernel)
        assert kernel.gpu
        mapping = self.mapping = kernel.gpu
        self.clamps = any(
            one.name == "clamp" for one in find((*kernel.opening, *kernel.body, *kernel.closing), ir.Intrinsic)
        )
        self.copies: dict[ir.Array, str] = {}
        self.own_arrays: dict[ir.Array, None] = {}
        self.pieces = self.names["pieces@"]
        self.local_variables |= {axis.variable for axis in self.kernel.nest}
        self.local_arrays |= set(mapping.shared)
        self.written |= set(mapping.stamps.values())
        self.is_uniform = mapping.team != "thread"
        """Whether every member of a team runs the statements being lowered."""
        self.exit: str | None = None
        self.exits_taken: set[str | None] = set()

    def leave(self) -> code.Statement:
        self.exits_taken.add(self.exit)
        return code.Jump(f"goto {self.exit}" if self.exit else "return")

    def with_exit(self, label: str, lower: Callable[[], None]) -> None:
        """Guards in what `lower` writes jump to just after it."""
        outer, self.exit = self.exit, self.names.fresh(label)
        with self.collecting() as statements:
            lower()
        is_taken = self.exit in self.exits_taken
        self.emit(*((code.Scope(tuple(statements)), code.Label(self.exit)) if is_taken else statements))
        self.exit = outer

    def lower(self, name: str) -> code.Function:
        """What the launch chooses comes first among the arguments."""
        mapping = self.mapping
        self.outside_nest(self.kernel.opening)
        if mapping.team == "block":
            self.emit(code.Let("team", call("kg::Block")))
        elif mapping.team == "lanes":
            self.emit(code.Let("team", call("kg::Lanes", self.choice("lanes"))))
        if mapping.cut:
            listed = self.choice("pieces", "kg::PieceList")
            self.emit(code.Let(self.pieces, code.Braces((listed,), "kg::Pieces"), changes=True))
        if mapping.shared or mapping.copied:
            self.take_shared_memory()
        if not self.kernel.nest:
            self.whole_kernel(self.alone)
        elif reductions_in(self.kernel.body) or mapping.copied:
            self.whole_kernel(self.all_to_the_end)
        else:
            self.grid_stride_loop()
        unused = (code.If(code.negated(self.expr(mapping.only_if)), (code.Jump("return"),)),) if mapping.only_if else ()
        return dataclasses.replace(self.finish(name, (*unused, *OPENING)), resident_blocks=self.resident_blocks())

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        match intrinsic.name:
            case "is_flat":
                return call("kg::is_flat", self.context.fixed_extent(build.ZERO, *intrinsic.arguments) or -1)
            case "this_round":
                return code.Name(self.names["round@"])
            case "in_flight":
                return code.Name("kg::in_flight")
            case "is_leader":
                return code.Infix("==", code.Name("team.rank"), code.Literal(0))
            case "is_overtaken":
                return call("task.is_overtaken", *[_TEAM] * self.is_uniform)
            case "clamp":
                return call("task.clamp", *map(self.expr, intrinsic.arguments))
        return super().intrinsic(intrinsic)

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Barrier):
            self.emit(code.Do(call("team.sync")))
        elif isinstance(statement, ir.Atomic):
            self.emit(self.atomic(statement, self.expr(build.added_term(statement))))
        else:
            super().statement(statement)

    def resident_blocks(self) -> code.Expr:
        private = [a.array for a in find(self.kernel.body, ir.Allocate) if a.array.space == "private"]
        if not private or any(variables_in(array.shape) for array in private):
            return code.Literal(1)
        carries = [array for array in private if any(one.subject == array for one in self.carried)]
        return call("kg::resident_blocks", *map(self.bytes_of, private + carries))

    def choice(self, wish: str, type_: str = "i64") -> code.Name:
        return self.argument(code.Field(self.names[f"{wish}@"], type_), CHOSEN)

    def take_shared_memory(self) -> None:
        memory = code.Name(self.names["shared_memory@"])
        self.emit(code.Let(memory.text, call("kg::SharedMemory"), changes=True))
        for array in self.mapping.shared:
            self.local_view(array, call(f"{memory.text}.take", self.elements(array), types=(array.element,)))
        for array, operator in self.mapping.copied.items():
            copy = self.copies[array] = self.names.fresh(f"{self.array(array).text}_copy")
            made = call("kg::block_copy", functor(operator), self.array(array), memory, self.choice("has_copies"))
            self.emit(code.Let(copy, made))

    def alone(self) -> None:
        self.emit(*self.block(self.kernel.body))
        self.report_strays()

    def outside_nest(self, block: ir.Block) -> None:
        was_uniform, self.is_uniform = self.is_uniform, False
        self.emit(*self.block(block))
        self.is_uniform = was_uniform

    def close(self) -> None:
        if closing := self.kernel.closing:
            self.emit(code.If(call("task.some_have_failed"), (code.Jump("return"),)))
            self.outside_nest(closing)
            self.write_back(assigned_in(closing))
            self.report_strays()

    def all_to_the_end(self) -> None:
        self.with_exit("finished", self.grid_stride_loop)
        self.emit(*(code.Do(call(f"{copy}.hand_in")) for copy in self.copies.values()))

    def report_strays(self) -> None:
        if self.clamps:
            self.emit(code.Do(call("task.report_strays")))

    def grid_stride_loop(self) -> None:
        nest, flat = self.kernel.nest, code.Name(self.names.fresh("iteration"))
        starts, extents, count = self.measure(nest)
        team = ("team.index", "team.count") if self.is_uniform else ("kg::thread_index", "kg::thread_count")
        index: code.Expr = call(team[0])
        teams: code.Expr = call(team[1])
        if self.mapping.meeting_axes:
            meeting = (extent for axis, extent in zip(nest, extents, strict=True) if axis in self.mapping.meeting_axes)
            columns = extents[-1] if self.mapping.has_columns else 1
            teams = self.named(call("kg::teams_in_order", teams, call("kg::count", *meeting), columns), "teams")
            index = call("kg::first_in_order", index, teams)

        def lower_iteration() -> None:
            self.emit(code.Set(code.Name("task.iteration"), flat))
            if self.is_uniform:
                self.emit(code.Let(self.names["parts_done@"], code.Literal(0), ir.I64, changes=True))
                self.emit(code.Set(code.Name("task.part"), code.Literal(0)))
            self.locate(nest, starts, extents, flat)
            self.emit(*self.block(self.kernel.body))

        def lower_loop(start: code.Expr, stop: code.Expr, width: code.Expr | None = None) -> None:
            if self.mapping.cut:
                turn, each = code.Name(self.names.fresh("turn")), width or code.Literal(1)
                with self.collecting() as body:
                    self.emit(code.Let(flat.text, call(f"{self.pieces}.iteration", turn, start, each)))
                    is_other = code.Infix("||", code.Infix("<", flat, start), code.Infix(">=", flat, stop))
                    self.emit(code.If(is_other, (_NEXT,)))
                    # Pieces come in no order, so one that follows a fault may hold an earlier one.
                    self.emit(code.Set(_FAILED, code.Literal(False)))
                    self.with_exit("iteration_ended", lower_iteration)
                self.emit(
                    code.For(turn.text, index, call(f"{self.pieces}.turns", start, stop, each), tuple(body), teams)
                )
                self.emit(code.Set(_FAILED, code.Literal(False)))
                return
            with self.collecting() as body:
                lower_iteration()
            first = code.Infix("+", start, code.Infix("*", index, width)) if width else index
            step = code.Infix("*", teams, width) if width else teams
            if self.mapping.polls:
                stays = code.Name("kg::deterministic") if self.mapping.meeting_axes else code.Literal(False)
                own = self.names.fresh("own")
                self.emit(code.Let(own, call("kg::in_order_of_blocks", start, first, stop, step, stays)))
                first, stop, step = (code.Name(f"{own}.{field}") for field in ("first", "stop", "step"))
            self.emit(code.For(flat.text, first, stop, tuple(body), step))

        with self.carrying(self.kernel.carries):
            self.sweep(count, extents[-1], lower_loop)
        self.report_strays()

    def sweep(self, count: code.Expr, row: code.Expr, lower_loop: Callable[..., None]) -> None:
        lower_loop(code.Literal(0), count)

    def measure(self, nest: Sequence[Axis]) -> tuple[list[code.Expr], list[code.Expr], code.Expr]:
        starts, extents = [], []
        for axis in nest:
            name = self.variable(axis.variable).text
            starts.append(self.evaluated_once(axis.start, f"{name}_start"))
            stop = self.expr(axis.stop)
            is_size = (
                axis.start == build.ZERO
                and self.context.fixed_extent(axis.start, axis.stop)
                and isinstance(stop, code.Name)
            )
            extents.append(
                stop if is_size else self.named(call("kg::extent", bare(starts[-1]), bare(stop)), f"{name}_extent")
            )
        return starts, extents, extents[0] if len(nest) == 1 else self.named(call("kg::count", *extents), "count")

    def locate(self, nest: Sequence[Axis], starts: list[code.Expr], extents: list[code.Expr], flat: code.Expr) -> None:
        offsets = [flat]
        if len(nest) > 1:
            at = self.names.fresh("at")
            self.emit(code.Let(at, call("kg::unravel", flat, *extents)))
            offsets = [code.Name(f"{at}[{axis}]") for axis in range(len(nest))]
        for axis, start, offset in zip(nest, starts, offsets, strict=True):
            value = offset if axis.start == build.ZERO else code.Infix("+", bare(start), offset)
            self.emit(code.Let(self.variable(axis.variable).text, value, ir.I64))

    def loop(self, loop: ir.Loop) -> None:
        if not (self.is_uniform and loop.variable in self.mapping.team_loops):
            super().loop(loop)
            return
        nest, body = dependence.rectangle(self.op, loop)
        starts, extents, count = self.measure(nest)
        room = tuple(itertools.takewhile(_makes_room, body)) if loop.variable in self.mapping.batched else ()
        body = body[len(room) :]
        parts_done, part = code.Name(self.names["parts_done@"]), code.Name(self.names.fresh("part"))

        def lower_iteration() -> None:
            self.is_uniform = False
            self.emit(code.Set(code.Name("task.part"), code.Infix("+", parts_done, part)))
            self.locate(nest, starts, extents, part)
            self.emit(*self.block(body))
            self.is_uniform = True

        def lower_loop() -> None:
            if self.mapping.team == "block":
                self.in_rounds(loop, part, count, lower_iteration)
                return
            with self.collecting() as inner:
                lower_iteration()
            if loop.variable in self.mapping.batched:
                self.in_batches(part, first, stop, partials, tuple(inner), self.block(room))
            else:
                self.emit(code.For(part.text, first, stop, tuple(inner), code.Name("team.size")))

        first: code.Expr = code.Name("team.rank")
        stop, is_cut = count, loop.variable in self.mapping.cut
        if is_cut:
            share = self.names.fresh("share")
            self.emit(
                code.Let(share, call(f"{self.pieces}.share", _TEAM, code.Name("task.iteration"), count)),
                code.If(code.Name(f"{share}.is_put_off"), (_NEXT,)),
            )
            first, stop = code.Infix("+", code.Name(f"{share}.start"), first), code.Name(f"{share}.stop")
        reductions = self.team_reductions(body)
        with self.partial_results(reductions) as partials, self.carrying(loop.carries):
            self.with_exit("loop_ended", lower_loop)
        if effects.holds(loop, ir.Guard):
            self.emit(code.Set(_FAILED, call("team.sync_any", _FAILED)), code.If(_FAILED, (self.leave(),)))
        self.emit(code.Set(parts_done, count, "+="), code.Set(code.Name("task.part"), parts_done))
        results = [(r.operator, partial) for r, partial in zip(reductions, partials, strict=True)]
        self.emit(*(code.Set(partial, call("team.reduce", operator, partial)) for operator, partial in results))
        if is_cut:
            has_ended = call(f"{self.pieces}.finish", _TEAM, *(results[0] if results else ()))
            self.emit(code.If(code.negated(has_ended), (_NEXT,)))
        for reduction, partial in zip(reductions, partials, strict=True):
            self.commit(reduction, partial)

    def team_reductions(self, body: ir.Block) -> list[Reduction]:
        return [r for r in reductions_in(body) if r.variable in self.local_variables]

    def in_batches(
        self,
        part: code.Name,
        first: code.Expr,
        stop: code.Expr,
        partials: list[code.Name],
        body: code.Block,
        room: code.Block,
    ) -> None:
        """A trip past the end repeats the last and is undone, so that no branch comes between the trips' loads."""
        batch, trip, wanted = (code.Name(self.names.fresh(wish)) for wish in ("batch", "trip", "wanted"))
        size, in_flight = code.Name("team.size"), code.Name("kg::in_flight")
        before = {partial: code.Name(self.names.fresh(f"{partial.text}_before")) for partial in partials}
        body = (
            code.Let(wanted.text, code.Infix("+", batch, code.Infix("*", trip, size))),
            code.Let(part.text, call("kg::min", wanted, code.Infix("-", stop, code.Literal(1)), types=(ir.I64,))),
            *(code.Let(kept.text, partial) for partial, kept in before.items()),
            *body,
            code.If(code.Infix(">=", wanted, stop), tuple(code.Set(*pair) for pair in before.items())),
        )
        trips = code.For(trip.text, code.Literal(0), in_flight, body, directive=UNROLL)
        self.emit(
            code.For(batch.text, first, stop, (*room, trips), code.Infix("*", in_flight, size), directive=f"{UNROLL} 1")
        )

    def in_rounds(self, loop: ir.Loop, part: code.Name, count: code.Expr, lower_iteration: Callable[[], None]) -> None:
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
            wait = code.If(call("team.waits_for_turn", TASK, turn), (_NEXT,))
            mine = code.For(turn.text, code.Literal(0), call("team.turns"), (wait, mine))
        this_round = code.Name(self.names["round@"])
        body = (code.Let(part.text, call("team.part", this_round)), mine)
        is_private = any(load.array.space == "private" for load in find(loop, ir.Load))
        directive = None
        if is_private:
            copies = self.names.fresh("copies")
            self.emit(code.Let(copies, call("kg::round_copies", count)))
            directive = f"{UNROLL} {copies}"
        self.emit(code.For(this_round.text, code.Literal(0), call("kg::rounds", count), body, directive=directive))

    def atomic(self, step: ir.Atomic, value: code.Expr) -> code.Statement:
        assert isinstance(step.target, ir.Load)
        array, place = step.target.array, self.element(step.target)
        assert isinstance(place, code.Call)
        if step.way == "privatized":
            return code.Do(call(f"{self.copies[array]}.update", value, *place.arguments))
        if step.way == "stamped":
            stamp = call(self.array(self.mapping.stamps[array]).text, *place.arguments, 0)
            return code.Do(call("kg::store_if_latest", TASK, stamp, place, value))
        function = "kg::update_contended" if step.way == "merged" else "kg::update_atomically"
        return code.Do(call(function, functor(step.operator), place, value))

    def local_view(self, array: ir.Array, data: code.Expr) -> code.Name:
        view = self.array(array)
        self.emit(
            code.Let(view.text, call("kg::near_view", call("kg::dense_view", data, *map(self.expr, array.shape))))
        )
        return view

    def allocate(self, allocation: ir.Allocate) -> None:
        array, value = allocation.array, self.fill_value(allocation)
        if array not in self.mapping.shared:
            self.own_arrays[array] = None
            storage = self.names.fresh(f"{self.array(array).text}_storage")
            self.emit(code.Let(storage, call("kg::Local", types=(array.element, self.elements(array))), changes=True))
            self.emit(code.Do(call(f"{storage}.fill", value)))
            self.local_view(array, code.Name(f"{storage}.data"))
            return
        if allocation.zeroed != build.FALSE:
            self.emit(code.Do(call("team.fill", self.array(array), self.named(value))))
        if stamps := self.mapping.stamps.get(array):
            self.emit(code.Do(call("team.fill", self.array(stamps), code.Literal(0, U64))))

    def directive(self, form: ir.LoopForm) -> str | None:
        return None if not form.unroll else UNROLL if form.unroll == "fully" else f"{UNROLL} kg::{form.unroll}"
