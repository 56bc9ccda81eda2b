"""A CUDA kernel, over templates/kgen/cuda.h: its nest, its arrays and its atomics."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from kgen import ir
from kgen.ir import build
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.types import U64
from kgen.ir.walk import assigned_in, find, variables_in
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.kernel import KernelLowerer, reductions_in
from kgen.lower.statements import functor

TASK = code.Name("task")
OPENING: code.Block = (
    code.Let("task", code.Braces((code.Name("args.launch"),), "kg::Task"), changes=True),
    code.If(call("task.halted"), (code.Jump("return"),)),
)
CHOSEN = code.Name("@chosen")
"""Stands for an argument that the launch itself supplies."""
TEAM = code.Name("team")
FAILED = code.Name("task.failed")
NEXT = code.Jump("continue")
UNROLL = "#pragma unroll"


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
        self.team = TEAM
        """The team that does, or the group."""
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
        if mapping.only_if:
            self.emit(code.If(code.negated(self.expr(mapping.only_if)), (code.Jump("return"),)))
        self.outside_nest(self.kernel.opening)
        self.form_teams()
        if mapping.cut:
            listed = self.choice("pieces", "kg::PieceList")
            self.emit(code.Let(self.pieces, code.Braces((listed,), "kg::Pieces"), changes=True))
        if mapping.grouped:
            self.emit(code.Let("group", call("team.group", self.choice("group_lanes"))))
        if mapping.shared or mapping.copied:
            self.take_shared_memory()
        if not self.kernel.nest:
            self.whole_kernel(self.alone)
        elif reductions_in(self.kernel.body) or mapping.copied:
            self.whole_kernel(self.all_to_the_end)
        else:
            self.grid_stride_loop()
        bounds = code.Literal(mapping.block_size), self.resident_blocks()
        return dataclasses.replace(self.finish(name, OPENING), launch_bounds=bounds)

    def form_teams(self) -> None:
        pass

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        match intrinsic.name:
            case "is_flat":
                return call("kg::is_flat", self.context.fixed_extent(build.ZERO, *intrinsic.arguments) or -1)
            case "this_round":
                return code.Name(self.names["round@"])
            case "in_flight":
                return code.Name("kg::in_flight")
            case "is_leader":
                return code.Infix("==", code.Name(f"{self.team.text}.rank"), code.Literal(0))
            case "is_overtaken":
                return call("task.is_overtaken", *[self.team] * self.is_uniform)
            case "clamp":
                return call("task.clamp", *map(self.expr, intrinsic.arguments))
        return super().intrinsic(intrinsic)

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Barrier):
            self.emit(code.Do(call(f"{self.team.text}.sync")))
        elif isinstance(statement, ir.Atomic):
            self.emit(self.atomic(statement, self.expr(build.added_term(statement))))
        else:
            super().statement(statement)

    def resident_blocks(self) -> code.Expr:
        """Left to choose for itself, the compiler would spill registers to fit more blocks."""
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
            own = [TEAM] * (self.mapping.team == "lanes")
            self.local_view(array, call(f"{memory.text}.take", self.elements(array), *own, types=(array.element,)))
        for array, operator in self.mapping.copied.items():
            copy = self.copies[array] = self.names.fresh(f"{self.array(array).text}_copy")
            made = call("kg::block_copy", functor(operator), self.array(array), memory, self.choice("has_copies"))
            self.emit(code.Let(copy, made))

    def alone(self) -> None:
        self.sweep(code.Literal(1), code.Literal(1), lambda *_: self.iteration())
        self.report_strays()

    def iteration(self) -> None:
        self.emit(*self.block(self.kernel.body))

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
            self.locate(nest, starts, extents, flat)
            self.iteration()

        def lower_loop(start: code.Expr, stop: code.Expr, width: code.Expr | None = None) -> None:
            if self.mapping.cut:
                turn, each = code.Name(self.names.fresh("turn")), width or code.Literal(1)
                with self.collecting() as body:
                    self.emit(code.Let(flat.text, call(f"{self.pieces}.iteration", turn, start, each)))
                    is_other = code.Infix("||", code.Infix("<", flat, start), code.Infix(">=", flat, stop))
                    self.emit(code.If(is_other, (NEXT,)))
                    # Pieces come in no order, so one that follows a fault may hold an earlier one.
                    self.emit(code.Set(FAILED, code.Literal(False)))
                    self.with_exit("iteration_ended", lower_iteration)
                self.emit(
                    code.For(turn.text, index, call(f"{self.pieces}.turns", start, stop, each), tuple(body), teams)
                )
                self.emit(code.Set(FAILED, code.Literal(False)))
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
