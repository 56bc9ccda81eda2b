"""A CUDA kernel whose threads run packs of iterations, over templates/kgen/cuda_packs.h.

The loop is written once, for any width. Running slots in step changes the order of their guards, so an instance in
which that could change the first fault has the width 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kgen import ir
from kgen.analysis.sums import Subject
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.cuda_kernel import TASK, UNROLL, CudaKernel
from kgen.lower.kernel import Reduction
from kgen.lower.statements import functor


@dataclass(frozen=True)
class _PackReduction(Reduction):
    width: code.Name

    @property
    def operator(self) -> code.Expr:
        return call("kg::each", super().operator)

    @property
    def identity(self) -> code.Expr:
        return call("kg::identity_pack", super().operator, types=(self.variable.type, self.width))


class PackedKernel(CudaKernel):
    def __init__(self, context: Context, plan: Plan, kernel: Kernel) -> None:
        super().__init__(context, plan, kernel)
        self.packing = self.mapping.packing
        self.width, self.slot = code.Name(self.names["width@"]), code.Name(self.names["slot@"])
        self.is_in_slot = False
        self.loop_depth = 0
        self.loaded: dict[ir.Load, code.Expr] = {}
        self.latest_guards: list[ir.Check] = []
        """Those of the latest loop over slots. They keep their order, unless another guard follows."""
        self.earlier_guards: list[ir.Check] = []
        self.disordered: list[ir.Check] = []

    @property
    def keeps_order(self) -> ir.Expr:
        """A condition on the types."""
        return build.negation(build.either(*(self.guarded[check] for check in self.disordered)))

    def guard(
        self, check: ir.Check, fails: code.Expr, *operands: code.Expr, bounds: tuple[ir.Expr | None, ...] = ()
    ) -> None:
        super().guard(check, fails, *operands, bounds=bounds)
        is_fused = any(check == verify.check for verify in self.kernel.fused)
        if self.op.findings.verdict(check).place == "kernel" and self.is_in_nest and not is_fused:
            self.disordered += self.earlier_guards
            self.earlier_guards = []
            if self.is_in_slot:
                (self.disordered if self.loop_depth else self.latest_guards).append(check)

    def branch(self, branch: ir.If) -> None:
        """A guard in one arm never follows a guard in the other."""
        if self.is_in_slot or branch.condition == build.TRUE:
            super().branch(branch)
            return
        condition = self.expr(branch.condition)
        before = list(self.earlier_guards)
        then = self.block(branch.then)
        after_then, self.earlier_guards = self.earlier_guards, before
        self.emit(code.If(condition, then, self.block(branch.otherwise)))
        self.earlier_guards += after_then

    def sweep(self, count: code.Expr, row: code.Expr, lower_loop: Callable[..., None]) -> None:
        start, stop, run = (code.Name(self.names.fresh(wish)) for wish in ("start", "stop", "run"))
        outer, self.exit = self.exit, None
        with self.collecting() as body:
            lower_loop(start, stop, self.width)
        self.exit = outer
        parameters = (f"auto {self.width.text}", f"i64 {start.text}", f"i64 {stop.text}")
        self.emit(code.Closure(run.text, parameters, tuple(body)))

        nest = self.kernel.nest
        fixed_row = self.context.fixed_extent(nest[-1].start, nest[-1].stop) if len(nest) > 1 else None
        width = call("kg::pack_width", self.expr(self.keeps_order), fixed_row or -1, types=self.packing.types)
        widest = code.Name(self.names.fresh("widest"))
        self.emit(code.Let(widest.text, width, ir.I64))
        holds: code.Expr | None = None
        for array, axis in self.packing.axes:
            test = call("kg::holds_packs", self.array(array), axis, types=(widest,))
            holds = code.Infix("&&", holds, test) if holds else test
        assert holds
        self.emit(code.Do(call("kg::in_packs", TASK, count, row, holds, run, types=(widest,))))

    def variable(self, variable: ir.Var) -> code.Name:
        name = super().variable(variable)
        if variable in self.packing.variables:
            return code.Name(f"{name.text}[{self.slot.text if self.is_in_slot else 0}]")
        is_moved = variable == self.packing.variable and self.is_in_slot
        return code.Name(f"({name.text} + {self.slot.text})") if is_moved else name

    def place(self, target: ir.Load | ir.Var) -> code.Expr:
        if isinstance(target, ir.Var) and target in self.packing.variables and target in self.partials:
            return code.Name(f"{self.partials[target].text}[{self.slot.text}]")
        return super().place(target)

    def whole_place(self, subject: Subject) -> code.Expr:
        if isinstance(subject, ir.Var) and subject in self.packing.variables and not self.is_in_slot:
            return self.partials.get(subject) or code.Name(self.names[subject.name])
        return super().whole_place(subject)

    def terms_at_once(self, subject: Subject, count: code.Expr) -> code.Expr:
        is_for_all_slots = subject not in self.packing.variables and not self.is_in_slot and self.is_in_nest
        return code.Infix("*", count, self.width) if is_for_all_slots else count

    def element(self, load: ir.Load) -> code.Expr:
        return self.loaded.get(load) or super().element(load)

    def team_reductions(self, body: ir.Block) -> list[Reduction]:
        return [
            _PackReduction(r.step, r.variable, self.width) if r.variable in self.packing.variables else r
            for r in super().team_reductions(body)
        ]

    def commit(self, reduction: Reduction, result: code.Expr) -> None:
        if isinstance(reduction, _PackReduction):
            whole = code.Name(self.names[reduction.variable.name])
            self.emit(code.Do(call("kg::update", reduction.operator, whole, result)))
        else:
            super().commit(reduction, result)

    def statement(self, statement: ir.Statement) -> None:
        if self.is_in_slot or not self.is_in_nest or not self.packing.is_repeated(statement):
            is_loop = not self.is_in_slot and isinstance(statement, ir.Loop | ir.While)
            self.loop_depth += is_loop
            super().statement(statement)
            self.loop_depth -= is_loop
            return
        place = self.packing.place_of(statement)
        match statement:
            case ir.Declare():
                self.declare(statement, place)
            case ir.Store() if place:
                values = self.new_pack(place.type, lambda: self.expr(statement.value))
                self.write(statement, code.Do(call("kg::store_pack", self.element(place), values)))
            case ir.Accumulate() if place:
                first = self.element(place)
                values = self.new_pack(self.operand_type(statement), lambda: self.operand(statement))
                update: code.Statement = code.Do(call("kg::update_pack", functor(statement.operator), first, values))
                if place.array in self.mapping.contended:
                    update = self.update(statement, first, values)
                self.write(statement, update)
            case _:
                self.for_each_slot(lambda: self.statement(statement))

    def declare(self, declare: ir.Declare, place: ir.Load | None) -> None:
        name = self.names[declare.variable.name]
        if place:
            pack = call("kg::load_pack", self.element(place), types=(self.width,))
            if place.array not in self.fused | self.clamped:
                self.emit(code.Let(name, pack, changes=declare.variable in self.changing))
                return
            self.loaded[place] = code.Name(f"{name}[{self.slot.text}]")
        else:
            pack = call("kg::Pack", types=(declare.variable.type, self.width))
        self.emit(code.Let(name, pack, changes=True))
        self.for_each_slot(lambda: self.statement(ir.Assign(declare.variable, declare.value, declare.span)))
        self.loaded.clear()

    def new_pack(self, type_: ir.Type, lower_value: Callable[[], code.Expr]) -> code.Name:
        name = self.names.fresh("pack")
        self.emit(code.Let(name, call("kg::Pack", types=(type_, self.width)), changes=True))
        self.for_each_slot(lambda: self.emit(code.Set(code.Name(f"{name}[{self.slot.text}]"), bare(lower_value()))))
        return code.Name(name)

    def for_each_slot(self, lower: Callable[[], None]) -> None:
        self.is_in_slot = True
        with self.collecting() as body:
            lower()
        self.is_in_slot = False
        self.earlier_guards += self.latest_guards
        self.latest_guards = []
        self.emit(code.For(self.slot.text, code.Literal(0), self.width, tuple(body), directive=UNROLL))
