"""Cuts an op's body into steps for the host, and kernels.

Each top-level parallel loop is a kernel, and so is each run of other statements that the host can't compute.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

from kgen import ir
from kgen.analysis import dependence, signature, verdicts
from kgen.analysis.coverage import zero_fills
from kgen.analysis.placement import is_computable, is_host_control, place_scalars
from kgen.analysis.sums import with_fused_products
from kgen.diagnostics import Span
from kgen.ir import build, plan
from kgen.ir.build import FALSE, ONE, TRUE, ZERO
from kgen.ir.plan import THOROUGH, Axis, Plan, Stage, Step, Steps, Target
from kgen.ir.types import HALVES, derive, kinds
from kgen.ir.walk import header_of, regions
from kgen.passes import invariants, widen
from kgen.passes.cpu.running import fuse_scans
from kgen.passes.gpu.clamp import zero_is_valid
from kgen.passes.gpu.counting import count_in_bits
from kgen.passes.gpu.fuse_order_test import with_riding_tests
from kgen.passes.gpu.merge_launches import with_fewer_launches, with_tests_merged
from kgen.passes.gpu.narrow import narrow_positions
from kgen.passes.gpu.sink import with_row_in_nest
from kgen.passes.promote import promote_accumulators
from kgen.passes.reuse_loads import reuse_loads
from kgen.passes.totals import widen_totals
from kgen.passes.transaction import protect_arguments


def make_plan(op: ir.Op, target: Target) -> Plan:
    op = promote_accumulators(dataclasses.replace(op, body=with_fused_products(op, op.body)))
    body, holds = protect_arguments(op, widen_totals(op))
    zeroed = zero_fills(op, body)
    body, origins = fuse_scans(op, body) if target == "cpu" else (body, {})
    body, narrowed = narrow_positions(op, body) if target == "cuda" else (body, {})
    zeroed |= {halves: zeroed[array] for array, halves in narrowed.items()}
    body, countings = count_in_bits(op, body) if target == "cuda" else (body, {})
    body, carried = with_riding_tests(op, body) if target == "cuda" else (body, set())
    stager = _Stager(op, body, target, zeroed, origins)
    stager.countings, stager.carried, stager.holds = countings, carried, holds
    steps = stager.block(body)
    steps = with_tests_merged(op, with_fewer_launches(steps)) if target == "cuda" else steps
    scalars = dataclasses.replace(stager.scalars, host=frozenset(stager.host), cells=frozenset(stager.cells))
    return Plan(op, _with_distinct_labels(steps, set()), scalars, stager.fuses)


def _with_distinct_labels(steps: Steps, taken: set[str]) -> Steps:
    result = []
    for step in steps:
        if isinstance(step, Stage | plan.Tests):
            numbered = (f"{step.label}_{number}" for number in itertools.count(2))
            label = next(label for label in itertools.chain([step.label], numbered) if label not in taken)
            taken.add(label)
            step = dataclasses.replace(step, label=label)
        result.append(plan.with_steps(step, lambda inner: _with_distinct_labels(inner, taken)))
    return tuple(result)


class _Stager:
    def __init__(
        self, op: ir.Op, body: ir.Block, target: Target, zeroed: dict[ir.Array, ir.Expr], origins: dict[ir.Var, ir.Loop]
    ) -> None:
        self.op, self.target, self.zeroed, self.origins = op, target, zeroed, origins
        self.scalars = place_scalars(op, body)
        self.host, self.cells = set(self.scalars.host), set(self.scalars.cells)
        self.fusions = invariants.fusions(op)
        self.fuses = bool(self.fusions)
        self.countings: dict[ir.Array, plan.Counting] = {}
        self.holds: dict[ir.Array, plan.Hold] = {}
        self.carried: set[ir.Verify] = set()
        """Invariants that a loop of the spec's tests."""
        self.riding: dict[ir.Array, ir.Verify] = {}
        """Ranges that are left to the kernel that tests the array's order."""
        self.numbers = itertools.count(1)
        self.steps: list[Step] = []
        self.label: str | None = None
        """What the kernels being made are for, if it isn't the spec's own loops. They take no fused tests."""

    def block(self, block: ir.Block, label: str | None = None) -> Steps:
        outer, self.steps = self.steps, []
        self.extend(block, label)
        inner, self.steps = self.steps, outer
        return tuple(inner)

    def extend(self, block: ir.Block, label: str | None = None) -> None:
        outer, self.label = self.label, label or self.label
        for statement, settles in regions(block):
            self.region(statement, settles)
        self.label = outer

    def region(self, statement: ir.Statement, settles: Sequence[ir.Settle]) -> None:
        """Accumulates into f16 and bf16 arrays in f32, so that a total is rounded once."""
        closing: list[Step] = []
        for array in (settle.subject for settle in settles if isinstance(settle.subject, ir.Array)):
            held = build.stand_in(array, f"held#{next(self.numbers)}", derive("held", array.element))
            (statement,) = widen.hold((statement,), array, held)
            is_half, span = build.is_among(array.element, HALVES), statement.span
            is_due = build.both(
                is_half, ir.Present(array.name) if array in signature.optional_arrays(self.op) else TRUE
            )
            widening = self.block(build.copying(array, held, span, "widen"), "widen")
            self.steps += [plan.Hold(held, array, is_half), plan.Branch(is_due, widening)]
            closing.append(plan.Branch(is_due, self.block(build.copying(held, array, span, "round"), "round")))
        self.statement(statement)
        self.steps += closing

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Declare(variable=variable) if variable in self.host:
                self.steps.append(
                    plan.Compute(dataclasses.replace(statement, value=self.on_host(statement.value, statement.span)))
                )
            case ir.Declare(variable=variable) if variable in self.cells:
                self.start_cell(variable, statement.value, statement.span)
            case ir.Declare():
                pass  # each kernel that needs it recomputes it
            case ir.Verify() if self.op.findings.verdict(statement.check).place == "proved":
                pass
            case ir.Assign() | ir.Require() | ir.Verify(subject=ir.Var()) | ir.Break() | ir.Continue() if is_computable(
                header_of(statement), self.host
            ):
                self.steps.append(plan.Compute(statement))
            case ir.Verify(subject=ir.Array() as array):
                self.verify(statement, array)
            case ir.Allocate() if hold := self.holds.get(statement.array):
                self.steps.append(hold)
            case ir.Allocate():
                self.allocate(statement)
            case ir.Offsets() if counting := self.countings.get(statement.array):
                self.cells.add(counting.total)
                tables = (plan.Reserve(table, FALSE) for table in (counting.groups, counting.tiles))
                self.steps += [*tables, plan.NewCell(counting.total), counting]
            case ir.Offsets() | ir.Argsort():
                self.from_terms(statement)
            case ir.Loop(is_parallel=True):
                self.parallel(statement)
            case ir.If() | ir.Loop() | ir.While() if is_host_control(statement, self.host):
                self.control(statement)
            case _:
                self.serial(statement)

    def control(self, statement: ir.If | ir.Loop | ir.While) -> None:
        span = statement.span
        match statement:
            case ir.If():
                condition = self.on_host(statement.condition, span)
                self.steps.append(plan.Branch(condition, self.block(statement.then), self.block(statement.otherwise)))
            case ir.Loop():
                axis = Axis(statement.variable, self.named(statement.start, span), self.named(statement.stop, span))
                step = statement.step and self.named(statement.step, span)
                self.steps.append(plan.Count(axis, step, self.block(statement.body)))
            case ir.While():
                leave = ir.If(build.negation(statement.condition), (ir.Break(span),), (), span)
                self.steps.append(plan.Repeat(self.block((leave, *statement.body))))

    def verify(self, verify: ir.Verify, array: ir.Array) -> None:
        if verify.check.kind == "unique":
            self.steps.append(plan.FindRepeats(array, verify))
            return
        label = f"check_{ir.spelled(array.name)}"
        test = self.block(invariants.test_of(verify, array, self.target), label)
        if verify in self.carried:
            self.fuses = True
            self.steps.append(plan.Branch(THOROUGH, test))
        elif verify in self.fusions:
            is_left = build.both(
                self.fusions[verify], zero_is_valid(self.op, verify) if self.target == "cuda" else TRUE
            )
            self.steps.append(plan.Branch(build.either(THOROUGH, build.negation(is_left)), test))
        elif invariants.is_decided_by_ends(self.op, verify):
            self.fuses = True
            if self.target == "cuda" and invariants.order_is_tested(self.op, array):
                self.riding[array] = verify
            ends = () if array in self.riding else self.block(invariants.test_of_ends(verify, array), label)
            self.steps.append(plan.Branch(THOROUGH, test, ends))
        elif verify.check.kind == "sorted" and array in self.riding:
            fused = (self.riding.pop(array),)
            self.steps += (dataclasses.replace(step, fused=fused) if isinstance(step, Stage) else step for step in test)
        else:
            self.steps += test

    def allocate(self, allocation: ir.Allocate) -> None:
        array, fill, span = allocation.array, allocation.fill, allocation.span
        if fill is None:
            self.steps.append(plan.Reserve(array, self.zeroed.get(array, TRUE)))
            return
        if not isinstance(fill, ir.Const | ir.Var):
            fill = self.in_cell(fill, span)
        self.steps.append(plan.Reserve(array, FALSE))
        nest, at = build.whole(array, "i")
        self.extend(
            build.nested(nest, (ir.Store(ir.Load(array, at), fill, span),), span), f"fill_{ir.spelled(array.name)}"
        )

    def from_terms(self, statement: ir.Offsets | ir.Argsort) -> None:
        array, span, position = statement.array, statement.span, statement.variable
        is_scan = isinstance(statement, ir.Offsets)
        if isinstance(statement, ir.Argsort) and self.target == "cpu" and (keys := self.own_keys(statement)):
            self.steps += [plan.Reserve(array, FALSE), plan.Sort(array, keys)]
            return
        stored = array if is_scan else ir.Array(f"{array.name}@keys", statement.term.type, array.shape, "scratch")
        self.steps.append(plan.Reserve(stored, FALSE))
        store = ir.Store(
            ir.Load(stored, (build.arithmetic("+", position, ONE if is_scan else ZERO),)), statement.term, span
        )
        self.parallel(ir.Loop("parallel", position, ZERO, statement.count, (*statement.body, store), span))
        if isinstance(statement, ir.Offsets):
            self.steps.append(plan.Scan(statement))
        else:
            self.steps += [plan.Reserve(array, FALSE), plan.Sort(array, stored)]

    def own_keys(self, sort: ir.Argsort) -> ir.Array | None:
        """The array of integers that is sorted whole, and so needs no copy."""
        match sort.term:
            case ir.Cast(ir.Load(array, indices), ir.I64) | ir.Load(array, indices) if indices == (sort.variable,):
                is_plain = kinds(array.element) == {"signed"} and array not in signature.optional_arrays(self.op)
                if (
                    is_plain
                    and array.shape == (sort.count,)
                    and not sort.body
                    and not verdicts.live_checks(self.op, sort)
                ):
                    return array
        return None

    def parallel(self, loop: ir.Loop) -> None:
        span = loop.span
        nest, body = dependence.rectangle(self.op, loop)
        nest = tuple(Axis(axis.variable, self.bound(axis.start, span), self.bound(axis.stop, span)) for axis in nest)
        stage = Stage(loop.label, span, nest, body) if loop.label else self.stage("loop", span, nest, body)
        if origin := self.origins.get(loop.variable):
            stage = dataclasses.replace(stage, like=self.stage("loop", span, *dependence.rectangle(self.op, origin)))
        stage = reuse_loads(self.op, dataclasses.replace(stage, is_blocks=loop.kind == "blocks"))
        self.steps.append(with_row_in_nest(self.op, stage, self.host) if self.target == "cuda" else stage)

    def stage(self, noun: str, span: Span, nest: tuple[Axis, ...], body: ir.Block) -> Stage:
        return Stage(self.label or f"{noun}_{span.line}", span, nest, body, () if self.label else tuple(self.fusions))

    def serial(self, statement: ir.Statement) -> None:
        stage, last = self.stage("step", statement.span, (), (statement,)), self.steps[-1] if self.steps else None
        if isinstance(last, Stage) and not last.nest and last.fused == stage.fused:
            self.steps[-1] = dataclasses.replace(last, body=(*last.body, statement))
        else:
            self.steps.append(stage)

    def start_cell(self, cell: ir.Var, value: ir.Expr, span: Span) -> None:
        # Ahead of a kernel that this one could join.
        joins = bool(self.steps) and isinstance(self.steps[-1], Stage)
        self.steps.insert(len(self.steps) - joins, plan.NewCell(cell))
        self.serial(ir.Assign(cell, value, span))

    def in_cell(self, value: ir.Expr, span: Span) -> ir.Var:
        if isinstance(value, ir.Var) and value in self.cells:
            return value
        cell = ir.Var(f"cell#{next(self.numbers)}", value.type)
        self.cells.add(cell)
        self.start_cell(cell, value, span)
        return cell

    def new_host_variable(self, type_: ir.Type) -> ir.Var:
        variable = ir.Var(f"value#host{next(self.numbers)}", type_)
        self.host.add(variable)
        return variable

    def on_host(self, value: ir.Expr, span: Span) -> ir.Expr:
        if is_computable(value, self.host):
            return value
        cell, variable = self.in_cell(value, span), self.new_host_variable(value.type)
        self.steps.append(plan.Read(variable, cell))
        return variable

    def named(self, value: ir.Expr, span: Span) -> ir.Expr:
        """`value` on the host, with its checks made now."""
        value = self.on_host(value, span)
        if not verdicts.live_checks(self.op, value):
            return value
        variable = self.new_host_variable(value.type)
        self.steps.append(plan.Compute(ir.Declare(variable, value, span)))
        return variable

    def bound(self, value: ir.Expr, span: Span) -> ir.Expr:
        """A GPU kernel can find its own bounds, and spare the host a wait."""
        if self.target == "cuda" and not is_computable(value, self.host):
            return self.in_cell(value, span)
        return self.named(value, span)
