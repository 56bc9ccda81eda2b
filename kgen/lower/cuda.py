"""The host program for CUDA, over kgen/runtime/cuda_call.py."""

from __future__ import annotations

from collections.abc import Callable

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir.types import U64
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.cuda_kernel import OPENING, TASK, CudaKernel
from kgen.lower.expressions import NONE
from kgen.lower.host import HostLowerer, overflow_reporter
from kgen.lower.kernel import KernelLowerer
from kgen.schedule import terms
from kgen.schedule.cuda import map_to_cuda
from kgen.schedule.plan import Read, Sort, Stage, Step
from kgen.schedule.scalars import is_computable

_UNKNOWN_COUNT = ir.Const(ir.SIZE_LIMIT, ir.I64)


class CudaHost(HostLowerer):
    def step(self, step: Step) -> None:
        if isinstance(step, Read | Sort):
            reason = "a size or a condition that depends on data" if isinstance(step, Read) else "an argsort"
            self.opening.append(code.Do(call("call.may_wait", code.Literal(reason))))
        super().step(step)

    def launch(self, stage: Stage) -> None:
        mapping = map_to_cuda(self.plan, stage)
        bounds = tuple(bound for axis in stage.nest for bound in (axis.start, axis.stop))
        is_known = is_computable(bounds, self.plan.scalars.host)
        count = self.expr(terms.iterations(stage.nest) if is_known else _UNKNOWN_COUNT) if stage.nest else None
        hints = [self.expr(hint) for hint in mapping.size_hints]
        lanes: code.Expr | None = None
        if count is None:
            grid = call("kg::one_thread")
        elif mapping.team == "block":
            shared = [call("kg::bytes_of", *map(self.expr, a.shape), types=(a.element,)) for a in mapping.shared]
            grid = call("call.blocks", count, code.Braces(tuple(hints)), code.Braces(tuple(shared)))
        else:
            if mapping.team == "lanes":
                count = self.named(count, "count")
                lanes = call("kg::lanes", count, *hints)
                if mapping.unordered:
                    lanes = code.Conditional(code.Name("call.deterministic"), code.Literal(1), lanes)
                lanes = self.named(lanes, "lanes")
            grid = call("call.threads", code.Infix("*", count, lanes) if lanes else count)
        for stamps in mapping.stamps.values():
            if stamps not in mapping.shared:
                self.reserve(stamps, code.Literal(True))
        lowerer = CudaKernel(self.context, self.plan, mapping, lanes)
        kernel = lowerer.lower(self.kernel_name(stage.label))
        # The guards of `host` verdicts are in the careful instance alone, which always waits.
        verdict = self.op.findings.verdict
        conditions = (condition for check, condition in lowerer.guarded.items() if verdict(check).place == "kernel")
        self.start(lowerer, kernel, grid, self.expr(terms.either(*conditions)))

    def start(self, lowerer: KernelLowerer, kernel: code.Kernel, grid: code.Expr, can_fail: code.Expr) -> None:
        arguments = self.add_kernel(lowerer, kernel)
        self.emit(code.Do(call("call.launch", code.Literal(kernel.name), grid, can_fail, *arguments)))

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
        lowerer = KernelLowerer(self.context, self.plan, Stage(label, span, (), ()), ())
        lowerer.written = writes
        lowerer.emit(code.Do(body(lowerer)))
        self.start(lowerer, lowerer.finish(self.kernel_name(label), OPENING), grid, code.Literal(can_fail))

    def scan(self, offsets: ir.Offsets) -> None:
        array, span, name = offsets.array, offsets.span, ir.spelled(offsets.array.name)
        grid = self.named(call("call.threads", call("kg::max", self.expr(offsets.count), 1)), "grid")
        sums = ir.Array(f"{array.name}@sums", ir.I64, (terms.helper("most_blocks"),), "scratch")
        self.reserve(sums, code.Literal(False))

        def add_up(kernel: KernelLowerer) -> code.Expr:
            return call("kg::sum_stretches", kernel.array(array), kernel.array(sums))

        def run_totals(kernel: KernelLowerer) -> code.Expr:
            return call(
                "kg::scan_stretches", TASK, kernel.array(array), kernel.array(sums), overflow_reporter(kernel, offsets)
            )

        self.primitive(f"sum_{name}", span, grid, {array, sums}, add_up, can_fail=False)
        self.primitive(f"scan_{name}", span, grid, {array, sums}, run_totals, self.is_live(offsets.check))

    def sort(self, order: ir.Array, keys: ir.Array) -> None:
        self.emit(code.Do(call("call.argsort", self.array(keys), self.array(order))))

    def find_repeats(self, array: ir.Array, invariant: ir.Verify) -> None:
        size = terms.helper("count", *array.shape)
        table = ir.Array(f"{array.name}@table", U64, (terms.helper("slots_for", size),), "scratch")
        self.reserve(table, code.Literal(True))

        def search(kernel: KernelLowerer) -> code.Expr:
            padding = kernel.expr(invariant.padding) if invariant.padding else NONE
            site = self.context.site(invariant.check)
            return call("kg::find_repeats", TASK, site, kernel.array(array), padding, kernel.array(table))

        grid = call("call.threads", self.expr(size))
        self.primitive(f"unique_{ir.spelled(array.name)}", invariant.span, grid, {table}, search, can_fail=True)
