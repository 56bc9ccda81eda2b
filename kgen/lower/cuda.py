"""The host program for CUDA, over kgen/runtime/cuda/call.py."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from kgen import ir
from kgen.analysis import cost, verdicts
from kgen.analysis.placement import is_computable
from kgen.diagnostics import Span
from kgen.ir import build
from kgen.ir.listing import kernel_as_block
from kgen.ir.plan import Counting, FindRepeats, Kernel, Read, Step, Steps, Tests
from kgen.ir.types import U64
from kgen.ir.walk import arrays_read, checks_in
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.cuda_diagnosis import with_diagnosis
from kgen.lower.cuda_kernel import CHOSEN, OPENING, TASK, CudaKernel
from kgen.lower.cuda_packs import PackedKernel
from kgen.lower.cuda_teams import TeamKernel
from kgen.lower.expressions import NONE
from kgen.lower.host import HostLowerer, overflow_reporter
from kgen.lower.kernel import KernelLowerer, reductions_in

_TURNS_BETWEEN_WAITS = 1024
_WARP = 32
_UNKNOWN_COUNT = ir.Const(ir.SIZE_LIMIT, ir.I64)


class CudaHost(HostLowerer):
    def step(self, step: Step) -> None:
        if isinstance(step, Read):
            reason = code.Literal("a size or a condition that depends on data")
            self.opening.append(code.Do(call("call.may_wait", reason)))
        super().step(step)

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        match intrinsic:
            case ir.Intrinsic("fits_a_block", (step, has_waits)):
                return call("call.fits_a_block", self.expr(step), code.flag("has_waits", self.expr(has_waits)))
            case ir.Intrinsic("is_flat", (ir.Var() as row,)):
                return call("call.is_flat", self.context.settings[row.name, "fixed"].index)
            case ir.Intrinsic("is_replay"):
                return code.Name("call.is_replay")
        return super().intrinsic(intrinsic)

    def lowerer_of(self, kernel: Kernel) -> CudaKernel:
        return (PackedKernel if kernel.gpu and kernel.gpu.coarsening else TeamKernel)(self.context, self.plan, kernel)

    def turn(self, body: Steps) -> code.Block:
        """The host doesn't wait for its launches, so a loop of its own would go on after a fault."""
        turn = super().turn(body)
        if not self.checks_in_kernels:
            return turn
        turns = code.Name(self.names["turns@"])
        self.opening.append(code.Let(turns.text, code.Literal(0)))
        wait = (
            code.Set(turns, code.Literal(0)),
            code.Do(call("call.back_up_and_send")),
            code.Do(call("call.wait_if_needed")),
        )
        is_due = code.Infix("==", turns, code.Literal(_TURNS_BETWEEN_WAITS))
        return (code.Set(turns, code.Literal(1), "+="), code.If(is_due, wait), *turn)

    def launch(self, kernel: Kernel) -> None:
        lowerer = self.lowerer_of(kernel)
        mapping = lowerer.mapping
        function = lowerer.lower(self.kernel_name(kernel.label))
        for stamps in mapping.stamps.values():
            if stamps not in mapping.shared:
                self.reserve(stamps, code.Literal(True))
        read = arrays_read(kernel_as_block(kernel)) if lowerer.clamps else ()
        strays = (verdicts.is_unsettled(self.plan.op, one.check) for one in kernel.fused if one.subject in read)
        can_fail = self.expr(build.either(*strays, verdicts.can_fail(self.op, lowerer.guards)))
        nest = kernel.nest
        if not nest and mapping.team == "thread":
            self.start(lowerer, function, call("kg::one_thread"), can_fail)
            return
        is_known = is_computable(tuple(end for axis in nest for end in (axis.start, axis.stop)), self.plan.scalars.host)
        count = self.expr(build.iterations(nest) if is_known else _UNKNOWN_COUNT)
        if mapping.team == "block":
            hints = code.Braces(tuple(map(self.expr, mapping.size_hints)))
            shared = code.Braces(tuple(map(self.bytes_of, mapping.shared)))
            self.start(
                lowerer, function, call("call.blocks", count, hints, shared, *self.block_size(lowerer)), can_fail
            )
            return
        self.start_teams(lowerer, function, self.packs(lowerer, count) if is_known else count, can_fail)

    def block_size(self, lowerer: CudaKernel) -> tuple[int, ...]:
        """The fewest and the most threads of a block, unless they are the usual."""
        mapping = lowerer.mapping
        if self.op.block_size:
            return self.op.block_size, self.op.block_size
        needs_warps = mapping.spread or (lowerer.kernel.nest and reductions_in(lowerer.kernel.body))
        return (_WARP if needs_warps else 1, mapping.block_size) if needs_warps or not lowerer.kernel.nest else ()

    def pack_sizes(self, lowerer: PackedKernel) -> tuple[code.Expr, ...]:
        coarsening = lowerer.coarsening
        sizes = tuple(call("kg::bytes_of", types=(type_,)) for type_ in coarsening.types)
        allowed = code.flag("keeps_order", self.expr(coarsening.keeps_order))
        return self.expr(build.extent_of(coarsening.along[0])), allowed, code.Braces(sizes)

    def packs(self, lowerer: CudaKernel, iterations: code.Expr) -> code.Expr:
        if not isinstance(lowerer, PackedKernel) or not lowerer.is_along_nest:
            return iterations
        return self.named(call("call.packs", iterations, *self.pack_sizes(lowerer)), "packs")

    def lanes(self, lowerer: CudaKernel, count: code.Expr) -> tuple[code.Expr, ...]:
        """The size of a team, and of its groups if it has any."""
        mapping = lowerer.mapping
        length, coalesced = map(self.expr, mapping.size_hints)
        at_once: code.Expr = code.Literal(1)
        if isinstance(lowerer, PackedKernel) and not lowerer.is_along_nest and not mapping.spread:
            at_once = self.named(call("call.row_width", *self.pack_sizes(lowerer)), "width")
        if mapping.batched == mapping.team_loops - mapping.grouped and not mapping.spread:
            at_once = call("call.in_batches", at_once)
        group = [call("call.group_lanes", self.expr(mapping.group_hint), at_once)] * bool(mapping.grouped)
        groups = [self.named(one, "group_lanes") for one in group]
        longest = self.expr(cost.largest([longest for _, longest in mapping.cut.values()]))
        sizes = (_WARP, _WARP) if mapping.spread else self.block_size(lowerer)
        lanes: code.Expr = call("call.lanes", count, length, at_once, coalesced, longest, *sizes)
        if mapping.unordered:
            lanes = code.Conditional(code.Name("call.deterministic"), code.Literal(1), lanes)
        return self.named(lanes, "lanes"), *groups

    def start_teams(self, lowerer: CudaKernel, function: code.Function, count: code.Expr, can_fail: code.Expr) -> None:
        mapping = lowerer.mapping
        lanes: code.Expr = code.Literal(1)
        chosen: list[code.Expr] = []
        if mapping.team == "lanes":
            count = self.named(count, "count")
            lanes, *groups = self.lanes(lowerer, count)
            chosen += [] if mapping.spread else [lanes]
            if mapping.cut:
                usual, longest = (self.expr(cost.largest(each)) for each in zip(*mapping.cut.values(), strict=True))
                pieces = call("call.pieces", count, lanes, usual, longest, self.expr(mapping.size_hints[1]))
                chosen.append(self.named(pieces, "pieces"))
            chosen += groups
        if lowerer.kernel.opening or lowerer.kernel.closing:  # which are due even if the nest is empty
            count = call("kg::max", count, 1)
        grid: code.Expr = call("call.teams", count, lanes, *self.block_size(lowerer))
        if mapping.shared:
            grid = call("call.with_shared", grid, count, lanes, code.Braces(tuple(map(self.bytes_of, mapping.shared))))
        if mapping.copied:
            elements = code.Braces(tuple(call("kg::count", *map(self.expr, array.shape)) for array in mapping.copied))
            sizes = code.Braces(tuple(map(self.bytes_of, mapping.copied)))
            copying = self.names.fresh("grid")
            self.emit(code.Let(copying, call("call.copying", grid, self.expr(mapping.updates), elements, sizes)))
            grid = code.Name(copying)
            chosen.append(code.Name(f"{copying}.shared_bytes"))
        launcher = "call.launch_in_pieces" if mapping.cut else "call.launch"
        self.start(lowerer, function, grid, can_fail, *chosen, launcher=launcher)

    def start(
        self,
        lowerer: KernelLowerer,
        function: code.Function,
        grid: code.Expr,
        can_fail: code.Expr,
        *chosen: code.Expr,
        launcher: str = "call.launch",
    ) -> None:
        if isinstance(lowerer, CudaKernel) and lowerer.own_arrays:
            sizes = (
                call("kg::cdiv", self.bytes_of(array), _WARP)
                if array in lowerer.mapping.spread
                else self.bytes_of(array)
                for array in lowerer.own_arrays
            )
            grid = call("call.with_locals", grid, code.Braces(tuple(sizes)))
        if lowerer.guards or can_fail != code.Literal(False, ir.BOOL):
            function = with_diagnosis(self.plan, lowerer, function, self.may_precede(lowerer.kernel))
        arguments = (argument for argument in self.add_kernel(lowerer, function) if argument != CHOSEN)
        can_fail = code.flag("can_fail", can_fail)
        self.announce_writes(lowerer.written)
        self.emit(code.Do(call(launcher, code.Literal(function.name), grid, can_fail, *chosen, *arguments)))

    def may_precede(self, kernel: Kernel) -> list[ir.Verify]:
        """The invariants that are tested in passing, whose fault may come before the one that the kernel reports."""
        if kernel.role != "test" or kernel.opening or kernel.closing:
            return list(self.plan.diagnosed)
        last = max((check.number for check in checks_in(kernel.body)), default=0)
        return [invariant for invariant in self.plan.diagnosed if invariant.check.number < last]

    def primitive(
        self,
        label: str,
        span: Span,
        grid: code.Expr,
        writes: set[ir.Array],
        body: Callable[[KernelLowerer], code.Expr],
        can_fail: bool,
    ) -> None:
        """Launches a kernel that is one call into the headers."""
        lowerer = KernelLowerer(self.context, self.plan, Kernel(label, span, (), ()))
        lowerer.written = writes
        lowerer.emit(code.Do(body(lowerer)))
        self.start(lowerer, lowerer.finish(self.kernel_name(label), OPENING), grid, code.Literal(can_fail, ir.BOOL))

    def scan(self, offsets: ir.Offsets) -> None:
        array, span, name = offsets.array, offsets.span, ir.spelled(offsets.array.name)
        grid = self.named(call("call.threads", call("kg::max", self.expr(offsets.count), 1)), "grid")
        sums = ir.Array(f"{array.name}@sums", ir.I64, (build.intrinsic("most_blocks"),), "scratch")
        self.reserve(sums, code.Literal(False))

        def add_up(lowerer: KernelLowerer) -> code.Expr:
            return call("kg::sum_stretches", lowerer.array(array), lowerer.array(sums))

        def run_totals(lowerer: KernelLowerer) -> code.Expr:
            return call(
                "kg::scan_stretches",
                TASK,
                lowerer.array(array),
                lowerer.array(sums),
                overflow_reporter(lowerer, offsets),
            )

        with self.collecting() as first_launch:
            self.primitive(f"sum_{name}", span, grid, {array, sums}, add_up, can_fail=False)
        assert isinstance(grid, code.Name)
        self.emit(code.If(code.Infix(">", code.Name(f"{grid.text}.blocks"), code.Literal(1)), tuple(first_launch)))
        self.primitive(f"scan_{name}", span, grid, {array, sums}, run_totals, verdicts.is_live(self.op, offsets.check))

    def count(self, step: Counting) -> None:
        offsets = step.offsets
        arrived = ir.Array(f"{offsets.array.name}@arrived", U64, (), "scratch")
        self.reserve(arrived, code.Literal(True))

        def count_where(lowerer: KernelLowerer) -> code.Expr:
            position, holds, test = lowerer.variable(offsets.variable), *map(lowerer.names.fresh, ("holds", "test"))
            with lowerer.collecting() as body:
                lowerer.emit(code.Set(code.Name(holds), lowerer.expr(step.condition)))
            lowerer.emit(code.Closure(test, (f"i64 {position.text}", f"bool& {holds}"), tuple(body)))
            tables = map(lowerer.array, (step.groups, step.tiles, arrived))
            return call(
                "kg::count_where", lowerer.expr(offsets.count), *tables, lowerer.on_device(step.total), code.Name(test)
            )

        grid = call(
            "call.blocks", self.expr(step.tiles.shape[0]), code.Braces((self.expr(_UNKNOWN_COUNT),)), code.Braces(())
        )
        label, writes = f"count_{ir.spelled(offsets.array.name)}", {step.groups, step.tiles, arrived}
        self.primitive(label, offsets.span, grid, writes, count_where, can_fail=False)

    def sort(self, order: ir.Array, keys: ir.Array) -> None:
        self.emit(code.Do(call("call.argsort", self.array(keys), self.array(order))))

    def find_repeats(self, array: ir.Array, invariant: ir.Verify) -> None:
        label = f"unique_{ir.spelled(array.name)}"
        self.test_together(Tests(label, invariant.span, ((build.TRUE, FindRepeats(array, invariant)),)))

    def test_together(self, tests: Tests) -> None:
        is_due = build.either(*(condition for condition, _ in tests.parts))
        with self.collecting() as launch:
            self.launch_tests(tests)
        self.emit(code.If(self.expr(is_due), tuple(launch)))

    def launch_tests(self, tests: Tests) -> None:
        whole = KernelLowerer(self.context, self.plan, Kernel(tests.label, tests.span, (), ()))
        threads = []
        tested: list[ir.Statement] = []
        for number, (condition, test) in enumerate(tests.parts):
            lowerer, function, count = self.test(test) if isinstance(test, Kernel) else self.search(test, condition)
            whole.arguments |= lowerer.arguments
            whole.guards += lowerer.guards
            tested += test.body if isinstance(test, Kernel) else (test.invariant,)
            body = function.body[len(OPENING) :]
            if number:
                body = (code.If(code.negated(call("task.goes_on_to", number)), (code.Jump("return"),)), *body)
            if condition == build.TRUE:
                whole.emit(code.Scope(body))
            else:
                count = self.named(code.Conditional(self.expr(condition), count, code.Literal(0)), "threads")
                whole.emit(code.If(whole.argument(code.Field(whole.names.fresh("threads")), count), body))
            threads.append(count)
        grid = call("call.threads", reduce(partial(call, "kg::max"), threads))
        function = whole.finish(self.kernel_name(tests.label), OPENING)
        whole.kernel = replace(whole.kernel, body=tuple(tested), role="test")
        self.start(whole, function, grid, code.Literal(True))

    def test(self, kernel: Kernel) -> tuple[KernelLowerer, code.Function, code.Expr]:
        """With the number of threads that it has work for."""
        lowerer = self.lowerer_of(kernel)
        function = lowerer.lower(kernel.label)
        return lowerer, function, self.packs(lowerer, self.expr(build.iterations(kernel.nest)))

    def search(self, step: FindRepeats, condition: ir.Expr) -> tuple[KernelLowerer, code.Function, code.Expr]:
        array, invariant = step.array, step.invariant
        size = build.intrinsic("count", *array.shape)
        table = ir.Array(f"{array.name}@table", U64, (build.intrinsic("slots_for", size),), "scratch")
        slots = build.folded(ir.Select(condition, table.shape[0], build.ZERO, ir.I64))
        self.reserve(replace(table, shape=(slots,)), code.Literal(True))
        lowerer = KernelLowerer(self.context, self.plan, Kernel("unique", invariant.span, (), ()))
        lowerer.written = {table}
        padding = lowerer.expr(invariant.padding) if invariant.padding else NONE
        site = self.context.site(invariant.check)
        lowerer.emit(code.Do(call("kg::find_repeats", TASK, site, lowerer.array(array), padding, lowerer.array(table))))
        return lowerer, lowerer.finish("unique", OPENING), self.expr(size)
