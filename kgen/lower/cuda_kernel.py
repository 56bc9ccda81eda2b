"""A CUDA kernel, over templates/kgen/cuda.h.

A guard that fails in a team loop leaves that loop, and the team then leaves together at its barrier. Elsewhere all
members fail alike. So no thread is ever missing from a barrier.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kgen import ir
from kgen.ir.types import U64
from kgen.ir.walk import arrays_written, find
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.kernel import KernelLowerer, reductions_in
from kgen.lower.statements import functor
from kgen.schedule import terms
from kgen.schedule.cuda import ROUND, CudaMapping
from kgen.schedule.plan import Axis, Plan

TASK = code.Name("task")
OPENING: code.Block = (
    code.Let("task", code.Braces((code.Name("args.launch"),), "kg::Task"), changes=True),
    code.If(call("task.halted"), (code.Jump("return"),)),
)
_SYNC = code.Do(call("team.sync"))
_IS_LEADER = code.Infix("==", code.Name("team.rank"), code.Literal(0))
_UNROLLED_TRIPS = 32


class CudaKernel(KernelLowerer):
    def __init__(self, context: Context, plan: Plan, mapping: CudaMapping, lanes: code.Expr | None) -> None:
        super().__init__(context, plan, mapping.stage, mapping.body)
        self.mapping, self.lanes = mapping, lanes
        self.local_variables |= {axis.variable for axis in self.stage.nest}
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

    def lower(self, name: str) -> code.Kernel:
        if self.mapping.team == "block":
            self.emit(code.Let("team", call("kg::Block")))
        elif self.lanes:
            self.emit(code.Let("team", call("kg::Lanes", self.argument(code.Field(self.names["lanes@"]), self.lanes))))
        if self.mapping.shared:
            memory = self.names["shared_memory@"]
            self.emit(code.Let(memory, call("kg::SharedMemory"), changes=True))
            for array in self.mapping.shared:
                self.local_view(array, call(f"{memory}.take", self.elements(array), types=(array.element,)))
        if not self.stage.nest:
            self.whole_stage(lambda: self.emit(*self.block(self.mapping.body)))
        elif reductions_in(self.stage.body):
            self.whole_stage(lambda: self.with_exit("finished", self.grid_stride_loop))
        else:
            self.grid_stride_loop()
        return self.finish(name, OPENING)

    def grid_stride_loop(self) -> None:
        nest, flat = self.stage.nest, code.Name(self.names.fresh("iteration"))
        starts, extents, count = self.measure(nest)
        with self.collecting() as body:
            self.emit(code.Set(code.Name("task.iteration"), flat))
            if self.is_uniform:
                self.emit(code.Let(self.names["parts_done@"], code.Literal(0), ir.I64, changes=True))
            self.locate(nest, starts, extents, flat)
            self.emit(*self.block(self.mapping.body))
        first, stride = ("team.index", "team.count") if self.is_uniform else ("kg::thread_index", "kg::thread_count")
        start, step = call(first), call(stride)
        if self.mapping.unordered - set(self.mapping.shared):
            start, step = call("kg::first_in_order", start), call("kg::step_in_order", step)
        self.emit(code.For(flat.text, start, count, tuple(body), step))

    def measure(self, nest: Sequence[Axis]) -> tuple[list[code.Expr], list[code.Expr], code.Expr]:
        starts, extents = [], []
        for axis in nest:
            name = self.variable(axis.variable).text
            starts.append(self.evaluated_once(axis.start, f"{name}_start"))
            stop = self.expr(axis.stop)
            is_size = (
                axis.start == terms.ZERO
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
            value = offset if axis.start == terms.ZERO else code.Infix("+", bare(start), offset)
            self.emit(code.Let(self.variable(axis.variable).text, value, ir.I64))

    def loop(self, loop: ir.Loop) -> None:
        if not (self.is_uniform and loop.variable in self.mapping.team_loops):
            super().loop(loop)
            return
        nest, body = terms.rectangle(self.op, loop)
        starts, extents, count = self.measure(nest)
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
            self.emit(code.For(part.text, code.Name("team.rank"), count, tuple(inner), code.Name("team.size")))

        guards = self.guards
        if self.mapping.waits_before(loop):
            self.emit(_SYNC)
        reductions = [r for r in reductions_in(body) if r.variable in self.local_variables]
        with self.partial_results(reductions) as partials:
            self.with_exit("loop_ended", lower_loop)
        if self.guards > guards:
            self.emit(code.If(call("team.sync_any", code.Name("task.failed")), (self.leave(),)))
        elif self.mapping.waits_after(loop):
            self.emit(_SYNC)
        self.emit(code.Set(parts_done, count, "+="), code.Set(code.Name("task.part"), parts_done))
        for reduction, partial in zip(reductions, partials, strict=True):
            self.commit(reduction, call("team.reduce", reduction.operator, partial))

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
            wait = code.If(call("team.waits_for_turn", TASK, turn), (code.Jump("continue"),))
            mine = code.For(turn.text, code.Literal(0), call("team.turns"), (wait, mine))
        this_round = self.variable(ROUND)
        body = (code.Let(part.text, call("team.part", this_round)), mine)
        is_private = any(load.array.space == "private" for load in find(loop, ir.Load))
        directive = "#pragma unroll" if is_private else None
        self.emit(code.For(this_round.text, code.Literal(0), call("kg::rounds", count), body, directive=directive))

    def write(self, statement: ir.Store | ir.Accumulate, effect: code.Statement) -> None:
        if not self.is_uniform:
            self.emit(effect)
        elif isinstance(statement.target, ir.Var):
            # Each member keeps the team's own variables, but the grid's sum must count a term once.
            self.emit(code.If(_IS_LEADER, (effect,)) if statement.target in self.partials else effect)
        else:
            self.between_barriers(statement, code.If(_IS_LEADER, (effect,)))

    def between_barriers(self, region: ir.Statement, *statements: code.Statement) -> None:
        before, after = self.mapping.waits_before(region), self.mapping.waits_after(region)
        self.emit(*[_SYNC] * before, *statements, *[_SYNC] * after)

    def update(self, accumulation: ir.Accumulate, place: code.Expr, value: code.Expr) -> code.Statement:
        target = accumulation.target
        if not isinstance(target, ir.Load) or target.array not in self.mapping.contended:
            return super().update(accumulation, place, value)
        if accumulation.operator != "last":
            return code.Do(call("kg::update_atomically", functor(accumulation.operator), place, value))
        assert isinstance(place, code.Call)
        stamp = call(self.array(self.mapping.stamps[target.array]).text, *place.arguments, 0)
        return code.Do(call("kg::store_if_latest", TASK, stamp, place, value))

    def allocate(self, allocation: ir.Allocate) -> None:
        array, value = allocation.array, self.fill_value(allocation)
        if array not in self.mapping.shared:
            storage = self.names.fresh(f"{self.array(array).text}_storage")
            self.emit(code.Let(storage, call("kg::Local", types=(array.element, self.elements(array))), changes=True))
            self.emit(code.Do(call("kg::fill", self.local_view(array, code.Name(f"{storage}.data")), value)))
            return
        fills = [code.Do(call("team.fill", self.array(array), self.named(value)))]
        if stamps := self.mapping.stamps.get(array):
            fills.append(code.Do(call("team.fill", self.array(stamps), code.Literal(0, U64))))
        self.between_barriers(allocation, *fills)

    def directive(self, loop: ir.Loop, has_guards: bool) -> str | None:
        """A thread's own array stays in registers only if its subscripts are constant."""
        own = (load for load in find(loop.body, ir.Load) if load.array in self.local_arrays - set(self.mapping.shared))
        match loop.start, loop.stop:
            case ir.Const(value=start), ir.Const(value=stop) if stop - start <= _UNROLLED_TRIPS:
                return "#pragma unroll" if any(loop.variable in find(load, ir.Var) for load in own) else None
        return None
