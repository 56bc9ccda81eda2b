"""A coarsened CUDA kernel, over templates/kgen/cuda_packs.h. Its loop is written once, for packs of any width."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from kgen import ir
from kgen.ir.plan import Kernel, Plan
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.cuda_kernel import TASK, UNROLL
from kgen.lower.cuda_teams import TeamKernel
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


def _common_row(rows: list[code.Expr]) -> code.Expr:
    return call("kg::common_row", *rows) if len(rows) > 1 else rows[0] if rows else code.Literal(-1)


class PackedKernel(TeamKernel):
    def __init__(self, context: Context, plan: Plan, kernel: Kernel) -> None:
        super().__init__(context, plan, kernel)
        assert self.mapping.coarsening
        self.coarsening, self.packed = self.mapping.coarsening, self.mapping.coarsening.packed
        self.width, self.slot = code.Name(self.names["width@"]), code.Name(self.names["slot@"])
        self.widest = code.Name(self.names.fresh("widest"))
        self.along = {axis.variable for axis in self.coarsening.along}
        self.is_along_nest = self.coarsening.along == kernel.nest[-1:]
        self.is_in_slot = False

    def row_width(self, variable: ir.Var | None = None) -> code.Expr:
        return self.width if variable is None or variable in self.along else super().row_width(variable)

    def widest_row(self) -> code.Expr:
        return self.widest

    def form_teams(self) -> None:
        rows = () if self.is_along_nest and len(self.kernel.nest) == 1 else self.coarsening.along
        fixed = dict.fromkeys(filter(None, (self.context.fixed_extent(row.start, row.stop) for row in rows)))
        keeps_order = code.flag("is_allowed", self.expr(self.coarsening.keeps_order))
        width = call("kg::pack_width", keeps_order, _common_row(list(fixed)), types=self.coarsening.types)
        if columns := [array.shape[-1] for array in sorted(self.mapping.spread, key=lambda array: array.name)]:
            width = call("kg::width_for_a_warp", width, *map(self.expr, dict.fromkeys(columns)))
        self.emit(code.Let(self.widest.text, width, ir.I64))
        super().form_teams()

    def sweep(self, count: code.Expr, row: code.Expr, lower_loop: Callable[..., None]) -> None:
        start, stop, run = (code.Name(self.names.fresh(wish)) for wish in ("start", "stop", "run"))
        outer, self.exit = self.exit, None
        with self.collecting() as body:
            lower_loop(*((start, stop, self.width) if self.is_along_nest else (code.Literal(0), count)))
        self.exit = outer
        parameters = (f"auto {self.width.text}", *[f"i64 {start.text}", f"i64 {stop.text}"] * self.is_along_nest)
        self.emit(code.Closure(run.text, parameters, tuple(body)))

        tests: list[code.Expr] = [
            call("kg::holds_packs", self.array(array), axis, types=(self.widest,))
            for array, axis in self.coarsening.axes
            if array not in self.mapping.spread
        ]
        tests += (call("kg::shifts_by_packs", self.expr(one), types=(self.widest,)) for one in self.coarsening.shifts)
        holds = functools.reduce(functools.partial(code.Infix, "&&"), tests) if tests else code.Literal(True)
        if self.is_along_nest:
            self.emit(code.Do(call("kg::in_packs", TASK, count, row, holds, run, types=(self.widest,))))
        else:
            rows = _common_row(list(dict.fromkeys(self.expr(axis.stop) for axis in self.coarsening.along)))
            self.emit(code.Do(call("kg::in_packed_rows", rows, holds, run, types=(self.widest,))))

    def variable(self, variable: ir.Var) -> code.Name:
        name = super().variable(variable)
        if variable in self.packed:
            return code.Name(f"{name.text}[{self.slot.text if self.is_in_slot else 0}]")
        is_moved = variable in self.along and self.is_in_slot
        return code.Name(f"({name.text} + {self.slot.text})") if is_moved else name

    def place(self, target: ir.Load | ir.Var) -> code.Expr:
        if isinstance(target, ir.Var) and target in self.packed and target in self.partials:
            return code.Name(f"{self.partials[target].text}[{self.slot.text}]")
        return super().place(target)

    def whole_place(self, subject: ir.Array | ir.Var) -> code.Expr:
        if isinstance(subject, ir.Var) and subject in self.packed and not self.is_in_slot:
            return self.partials.get(subject) or code.Name(self.names[subject.name])
        return super().whole_place(subject)

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        return self.width if intrinsic.name == "slots" else super().intrinsic(intrinsic)

    def team_reductions(self, body: ir.Block) -> list[Reduction]:
        return [
            _PackReduction(r.step, r.variable, self.width) if r.variable in self.packed else r
            for r in super().team_reductions(body)
        ]

    def commit(self, reduction: Reduction, result: code.Expr) -> None:
        if isinstance(reduction, _PackReduction):
            whole = code.Name(self.names[reduction.variable.name])
            self.emit(code.Do(call("kg::update", reduction.operator, whole, result)))
        else:
            super().commit(reduction, result)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.ForEachSlot():
                self.for_each_slot(statement.body)
            case ir.Declare() if statement.variable in self.packed:
                self.declare(statement)
            case ir.Store(value=ir.Var() as values) if values in self.packed and not self.is_in_slot:
                self.emit(code.Do(call("kg::store_pack", self.element(statement.target), self.whole_place(values))))
            case ir.Atomic(value=ir.Var() as values) if values in self.packed and not self.is_in_slot:
                self.emit(self.atomic(statement, self.whole_place(values)))
            case ir.Accumulate(ir.Load() as first, operator, ir.Var() as values) if (
                values in self.packed and not self.is_in_slot
            ):
                self.emit(
                    code.Do(call("kg::update_pack", functor(operator), self.element(first), self.whole_place(values)))
                )
            case _:
                super().statement(statement)

    def declare(self, declare: ir.Declare) -> None:
        variable, value = declare.variable, declare.value
        if self.is_in_slot:
            self.emit(code.Set(self.variable(variable), bare(self.expr(value))))
        else:
            assert isinstance(value, ir.Load)
            pack = call("kg::load_pack", self.element(value), types=(self.width,))
            self.emit(code.Let(self.names[variable.name], pack, changes=variable in self.changing))

    def for_each_slot(self, body: ir.Block) -> None:
        for variable in (one.variable for one in body if isinstance(one, ir.Declare) and one.variable in self.packed):
            pack = call("kg::Pack", types=(variable.type, self.width))
            self.emit(code.Let(self.names[variable.name], pack, changes=True))
        self.is_in_slot = True
        self.emit(code.For(self.slot.text, code.Literal(0), self.width, self.block(body), directive=UNROLL))
        self.is_in_slot = False
