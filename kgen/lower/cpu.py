"""Kernels and the host program for the CPU, over templates/kgen/cpu.h."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from kgen import ir
from kgen.analysis.cost import ONCE
from kgen.ir import build
from kgen.ir.plan import Axis, Hold, Kernel, Plan, logged_holds
from kgen.ir.schedules import Privatization
from kgen.ir.types import U64
from kgen.ir.walk import arrays_written
from kgen.lower import code
from kgen.lower.code import call, flag
from kgen.lower.context import Context
from kgen.lower.expressions import NONE
from kgen.lower.host import HostLowerer, overflow_reporter
from kgen.lower.kernel import reductions_in
from kgen.lower.simd import LaneLowerer
from kgen.lower.statements import StatementLowerer, functor

_CALL, _TASK = code.Name("call"), code.Name("task")


def _axes(lowerer: StatementLowerer, kernel: Kernel) -> list[code.Expr]:
    """Short constant extents stay whole, so that the compiler sees them."""
    axes: list[code.Expr] = []
    grain = [code.Name("kg::widest_tile")] if kernel.cpu and kernel.cpu.is_tiled else []
    for depth, axis in enumerate(kernel.nest):
        fixed = lowerer.context.fixed_extent(axis.start, axis.stop)
        is_whole = call("kg::stays_whole", fixed, flag("is_outermost", depth == 0)) if fixed else flag("whole", False)
        bounds = (code.bare(lowerer.expr(bound)) for bound in (axis.start, axis.stop))
        axes.append(code.Braces((*bounds, is_whole, *grain), "kg::Axis"))
    return axes


def _any_float(types: Sequence[ir.Type]) -> code.Expr:
    return call("kg::any_float", types=tuple(types)) if types else code.Literal(False)


def _backup(number: int) -> ir.Var:
    return ir.Var(f"backup#{number}")


def _as_bits(axes: Iterable[int]) -> code.Expr:
    return code.Literal(sum(1 << axis for axis in axes), U64)


class CpuKernel(LaneLowerer):
    def __init__(self, context: Context, plan: Plan, kernel: Kernel, copies: dict[ir.Array, code.Name]) -> None:
        super().__init__(context, plan, kernel)
        assert kernel.cpu
        self.mapping, self.sharing, self.copies = kernel.cpu, kernel.cpu.privatization, copies

    def lower(self, name: str) -> code.Function:
        self.emit(*self.block(self.kernel.opening))
        self.whole_kernel(lambda: self.emit(*self.block(self.kernel.body)))
        return self.finish(name)

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        match intrinsic.name, intrinsic.arguments:
            case "task_start" | "task_stop", (ir.Const(value=axis), *_):
                bounds = _axes(self, self.kernel)[int(axis)]
                return call(f"task.{intrinsic.name.removeprefix('task_')}", int(axis), bounds)
            case "back_up" | "back_up_element", (ir.Const(value=number), *box):
                on_host = _backup(int(number))
                backup = self.argument(code.Field(self.names[on_host.name], "const kg::Backup*"), on_host)
                return call(f"task.{intrinsic.name}", backup, *(code.bare(self.expr(one)) for one in box))
            case "is_contiguous", (ir.ArrayRef(array), ir.Const(is_last)):
                later = [] if is_last else [1]
                step = call("simd::step", self.context.layout(array), len(array.shape), 1, *later)
                return code.Infix("==", step, code.Literal(1))
            case "owned_first" | "owned_last", (extent,):
                return call(f"kg::{intrinsic.name}", _TASK, self.expr(extent))
        return super().intrinsic(intrinsic)

    def view(self, array: ir.Array) -> code.Expr:
        view = super().view(array)
        if array not in self.copies or not self.sharing:
            return view
        field = code.Field(self.names[f"{array.name}@copies"], element=array.element, rank=1)
        copies = self.argument(field, self.copies[array])
        return call(
            "kg::own_copy", _TASK, functor(self.sharing.copied[array]), view, self.context.layout(array), copies
        )

    def allocate(self, allocation: ir.Allocate) -> None:
        array, frame = allocation.array, code.Name("task.frame")
        if array in self.mapping.on_stack:
            parts = [code.Literal(self.mapping.stack_parts)] if self.mapping.stack_parts else []
            made = call("kg::Local", frame, types=(array.element, self.elements(array), *parts))
        else:
            made = call("task.call.scratch", code.Literal(False), *map(self.expr, array.shape), types=(array.element,))
        storage = self.names.fresh(f"{self.array(array).text}_storage")
        self.emit(code.Let(storage, made, changes=True))
        view = self.local_view(array, code.Name(f"{storage}.data"))
        if allocation.zeroed != build.FALSE:
            self.emit(code.Do(call("kg::fill", view, self.fill_value(allocation))))

    def loop(self, loop: ir.Loop) -> None:
        outer = self.half_cast
        self.half_cast = "kg::cast_one" if loop.form.is_scalar else "kg::cast"
        if loop.form.lanes:
            self.in_lanes(loop, loop.form.lanes)
        else:
            self.staggered_loop(loop)
        self.half_cast = outer

    def staggered_loop(self, loop: ir.Loop) -> None:
        staggered = [one for one in reductions_in(loop.body) if one.variable in loop.form.staggered]
        with self.partial_results(staggered, f"kg::staggered<{2 if loop.form.is_ragged else 4}>") as partials:
            if staggered and loop.form.is_ragged and loop.form.unroll and not (loop.carries or loop.step):
                self.in_pairs(loop)
            else:
                super().loop(loop)
        for reduction, parts in zip(staggered, partials, strict=True):
            total = call(f"{parts.text}.total")
            self.emit(code.Do(call("kg::update", reduction.operator, self.place(reduction.variable), total)))

    def in_pairs(self, loop: ir.Loop) -> None:
        """A C++ compiler would unroll too late to keep each part of a sum in one register."""
        name, body, two = self.variable(loop.variable).text, self.block(loop.body), code.Name("kg::pair")
        start = self.evaluated_once(loop.start, f"{name}_start")
        stop = self.evaluated_once(loop.stop, f"{name}_stop")
        pair = code.Name(self.names.fresh(f"{name}_pair"))
        odd = self.named(call("kg::after_pairs", start, stop), f"{name}_odd")
        turn = code.Name(self.names.fresh("turn"))
        place = code.Let(name, code.Infix("+", pair, turn), ir.I64)
        both = code.For(turn.text, code.Literal(0), two, (place, *body), directive="#pragma GCC unroll 2")
        self.emit(code.For(pair.text, start, odd, (both,), two))
        self.emit(code.For(name, odd, stop, (*body, code.Jump("break"))))

    def directive(self, form: ir.LoopForm) -> str | None:
        if form.regrouped:
            names = ", ".join(self.sum_of(variable).text for variable in form.regrouped)
            return f"#pragma omp simd reduction(+ : {names})"
        if form.unroll:
            return f"#pragma GCC unroll {form.unroll if isinstance(form.unroll, int) else f'kg::{form.unroll}'}"
        return "KG_INDEPENDENT" if form.is_independent else None

    def sum_of(self, variable: ir.Var) -> code.Name:
        return self.partials.get(variable) or self.variable(variable)


class CpuHost(HostLowerer):
    reorders = False

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        return code.Name("call.frame.threads") if intrinsic.name == "threads" else super().intrinsic(intrinsic)

    def view(self, array: ir.Array) -> code.Expr:
        return call(f"{self.array(array).text}.view", self.context.layout(array), *map(self.expr, array.shape))

    def hold(self, hold: Hold) -> None:
        super().hold(hold)
        if hold.is_logged:
            number = logged_holds(self.plan.steps or ()).index(hold)
            opened = call("call.backup_of", self.view(hold.array), flag("is_due", self.expr(hold.is_logged)))
            self.emit(code.Let(self.variable(_backup(number)).text, opened))

    def launch(self, kernel: Kernel) -> None:
        self.announce_writes(arrays_written(kernel.body))
        assert kernel.cpu
        mapping = kernel.cpu
        self.reorders |= mapping.reorders
        name = self.kernel_name(kernel.label)
        if not kernel.nest:
            if mapping.is_guess or mapping.work != ONCE:
                work = call("call.expect_work", self.expr(mapping.work))
                self.emit(code.Do(call("call.release_gil") if mapping.is_guess else work))
            self.emit(code.Do(call("call.launch", code.Name(name), self.arguments_of(kernel, name, {}))))
            return
        estimate = (
            self.expr(mapping.work),
            flag("is_uneven", mapping.is_uneven),
            flag("is_guess", mapping.is_guess),
            flag("rounds", _any_float([reduction.variable.type for reduction in reductions_in(kernel.body)])),
        )
        parts = call(
            "kg::parts",
            _CALL,
            code.Braces(estimate, "kg::Estimate"),
            self.contention(mapping.privatization, kernel.nest[0]),
            *_axes(self, kernel),
            types=(code.Name(name),),
        )
        part = code.Name(self.names.fresh("part"))
        self.emit(code.Let(part.text, parts, changes=True))
        with self.collecting() as each_part:
            self.launch_part(kernel, name, part, mapping.privatization.copied if mapping.privatization else {})
        self.emit(code.While(call(f"{part.text}.next"), tuple(each_part), always_ends=True))

    def launch_part(self, kernel: Kernel, name: str, part: code.Name, copied: Mapping[ir.Array, str]) -> None:
        copies = {array: code.Name(self.names.fresh(f"{self.array(array).text}_copies")) for array in copied}
        for array, copy in copies.items():
            self.emit(code.Let(copy.text, call("kg::copies", _CALL, part, self.view(array))))
        if copies:
            self.emit(code.Do(call("kg::need_copies", part, *copies.values())))
        self.emit(code.Do(call("call.launch", code.Name(name), part, self.arguments_of(kernel, name, copies))))
        for array, copy in copies.items():
            operator, layout = functor(copied[array]), self.context.layout(array)
            self.emit(code.Do(call("kg::merge", _CALL, part, operator, self.view(array), layout, copy)))

    def arguments_of(self, kernel: Kernel, name: str, copies: dict[ir.Array, code.Name]) -> code.Expr:
        lowerer = CpuKernel(self.context, self.plan, kernel, copies)
        return code.Braces(self.add_kernel(lowerer, lowerer.lower(name)))

    def contention(self, sharing: Privatization | None, outermost: Axis) -> code.Expr:
        if not sharing:
            return code.Braces((), "kg::Contention")
        sizes = [call("kg::count", *map(self.expr, array.shape)) for array in sharing.targets]
        free: code.Expr = _as_bits(sharing.free_axes)
        if sharing.free_inside:
            is_single = self.expr(ir.Compare("==", build.extent_of(outermost), build.ONE))
            free = code.Conditional(is_single, _as_bits({0, *sharing.free_axes, *sharing.free_inside}), free)
        fields = (
            call("kg::sum_of", *sizes),
            self.expr(build.extent_of(sharing.row)) if sharing.row else code.Literal(1),
            flag("free_axes", free),
            flag("can_copy", bool(sharing.copied)),
            self.expr(sharing.may_own),
            _any_float([array.element for array in sharing.targets]),
            code.Literal(sharing.is_harmless),
        )
        return code.Braces(fields, "kg::Contention")

    def scan(self, offsets: ir.Offsets) -> None:
        self.emit(code.Do(call("kg::scan", _CALL, self.view(offsets.array), overflow_reporter(self, offsets))))

    def sort(self, order: ir.Array, keys: ir.Array) -> None:
        self.emit(code.Do(call("kg::argsort", _CALL, self.view(keys), self.view(order))))

    def find_repeats(self, array: ir.Array, invariant: ir.Verify) -> None:
        padding = self.expr(invariant.padding) if invariant.padding else NONE
        self.emit(
            code.Do(call("kg::find_repeats", _CALL, self.context.site(invariant.check), self.view(array), padding))
        )
