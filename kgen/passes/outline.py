"""Cuts an op's body into steps for the host, and kernels.

Each top-level parallel loop is a kernel, and so is each run of other statements that the host can't compute.

    total = 0                           reserve total, on the device
    parallel i in 0..N:                 kernel step: total = 0
        total += x[i]                   kernel over i in 0..N: total += x[i]
    if total > 0: ...                   kernel step: holds = total > 0
                                        read holds, and branch on it
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Set
from typing import NamedTuple, Protocol, TypeGuard

from kgen import ir
from kgen.analysis import dependence, effects, signature, verdicts
from kgen.analysis.placement import is_computable, is_host_control, place_scalars
from kgen.diagnostics import Span
from kgen.ir import build, plan
from kgen.ir.build import FALSE, ONE, TRUE, ZERO
from kgen.ir.plan import THOROUGH, Axis, Kernel, Plan, Role, Step, Steps
from kgen.ir.types import kinds
from kgen.ir.walk import find, header_of, kept, walk
from kgen.passes import invariants
from kgen.passes.gpu.clamp import zero_is_valid


class SmallSteps(Protocol):
    def largest_step(self, op: ir.Op, loop: ir.Loop | ir.While, host: Set[ir.Var]) -> ir.Expr | None: ...
    def is_small(self, step: ir.Expr, has_waits: bool) -> ir.Expr: ...


@dataclasses.dataclass(frozen=True)
class Outlining:
    """Where the targets differ."""

    sorts_in_place: bool = False
    """Whether a sort can read its keys from any array of integers."""
    tests_ends_apart: bool = False
    """Whether the test of an order is a loop with no branch, and that of its ends another."""
    clamps: bool = False
    """Whether a value outside its fused range is read as 0."""
    diagnoses: bool = False
    """Whether a kernel that fails can find an invariant's first fault itself."""
    finds_own_bounds: bool = False
    """Whether a kernel reads bounds that come from data itself, and spares the host a wait."""
    small_steps: SmallSteps | None = None
    """Which sequential loops of parallel steps may be one kernel."""


def outline_kernels(rules: Outlining, whole: Plan) -> Plan:
    outliner = _Outliner(whole, rules)
    steps = outliner.block(whole.op.body)
    scalars = dataclasses.replace(outliner.scalars, host=frozenset(outliner.host), device=frozenset(outliner.device))
    return dataclasses.replace(
        whole, steps=steps, scalars=scalars, tests_late=outliner.tests_late, diagnosed=tuple(outliner.diagnosed)
    )


def name_kernels(whole: Plan) -> Plan:
    return dataclasses.replace(whole, steps=_with_distinct_labels(whole.steps or (), set()))


def _with_distinct_labels(steps: Steps, taken: set[str]) -> Steps:
    result = []
    for step in steps:
        if isinstance(step, Kernel | plan.Tests):
            numbered = (f"{step.label}_{number}" for number in itertools.count(2))
            label = next(label for label in itertools.chain([step.label], numbered) if label not in taken)
            taken.add(label)
            step = step if label == step.label else dataclasses.replace(step, label=label)
        result.append(plan.with_steps(step, lambda inner: _with_distinct_labels(inner, taken)))
    return kept(steps, tuple(result))


def _reads(variable: ir.Var, block: ir.Block) -> int:
    writes = (one for one in walk(block) if isinstance(one, ir.Declare | ir.Assign) and one.variable == variable)
    return find(block, ir.Var).count(variable) - sum(1 for _ in writes)


def _only_widens(term: ir.Expr) -> TypeGuard[ir.Cast]:
    return (
        isinstance(term, ir.Cast) and term.type == ir.I64 and kinds(term.operand.type) == {"signed"} and not term.checks
    )


class _Purpose(NamedTuple):
    role: Role
    label: str


class _Outliner:
    def __init__(self, whole: Plan, rules: Outlining) -> None:
        self.op, self.plan, self.rules = whole.op, whole, rules
        self.scalars = place_scalars(whole.op, whole.op.body)
        self.host, self.device = set(self.scalars.host), set(self.scalars.device)
        self.tests_late = whole.tests_late
        self.diagnosed: list[ir.Verify] = []
        self.riding: dict[ir.Array, ir.Verify] = {}
        """Ranges that are left to the kernel that tests the array's order."""
        self.numbers = itertools.count(1)
        self.steps: list[Step] = []
        self.purpose: _Purpose | None = None
        """What the kernels being made are for, if it isn't the spec's own loops. They take no fused tests."""

    def block(self, block: ir.Block, purpose: _Purpose | None = None) -> Steps:
        outer, self.steps = self.steps, []
        self.extend(block, purpose)
        inner, self.steps = self.steps, outer
        return tuple(inner)

    def extend(self, block: ir.Block, purpose: _Purpose | None = None) -> None:
        outer, self.purpose = self.purpose, purpose or self.purpose
        for statement in block:
            self.statement(statement)
        self.purpose = outer

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Declare(variable=variable) if any(one.total == variable for one in self.plan.countings.values()):
                pass  # which the count leaves there
            case ir.Declare(variable=variable) if variable in self.host:
                self.steps.append(
                    plan.Compute(dataclasses.replace(statement, value=self.on_host(statement.value, statement.span)))
                )
            case ir.Declare(variable=variable) if variable in self.device:
                self.start_on_device(variable, statement.value, statement.span)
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
            case ir.Allocate(alias=ir.Array() as alias, is_new=is_new) if is_new:
                self.steps.append(plan.Hold(statement.array, alias, is_new, statement.is_logged))
            case ir.Allocate():
                self.allocate(statement)
            case ir.Offsets() if counting := self.plan.countings.get(statement.array):
                self.steps += [plan.ReserveScalar(counting.total), counting]
            case ir.Offsets() | ir.Argsort():
                self.from_terms(statement)
            case ir.Loop(is_parallel=True):
                self.parallel(statement)
            case ir.Loop() | ir.While() if self.rules.small_steps and is_host_control(statement, self.host):
                self.stepping(statement)
            case ir.If() | ir.Loop() | ir.While() if is_host_control(statement, self.host):
                self.control(statement)
            case _:
                self.serial(statement)

    def stepping(self, loop: ir.Loop | ir.While) -> None:
        """A launch for each step, or one for them all."""
        small_steps = self.rules.small_steps
        if not small_steps or (step := small_steps.largest_step(self.op, loop, self.host)) is None:
            self.control(loop)
            return
        rules, self.rules = self.rules, dataclasses.replace(self.rules, small_steps=None)
        apart, self.rules = self.block((loop,)), rules
        # The kernel changes its own copies of the host's variables.
        changed = sorted(effects.outer_assigned(loop) & self.host, key=lambda variable: variable.name)
        wanted = [one for one in changed if _reads(one, self.op.body) > _reads(one, (loop,))]
        scalars = {one: ir.Var(f"scalar#{next(self.numbers)}", one.type) for one in wanted}
        self.device.update(scalars.values())
        stores = (ir.Assign(scalar, one, loop.span) for one, scalar in scalars.items())
        together: list[Step] = [*map(plan.ReserveScalar, scalars.values())]
        together.append(self.kernel("loop", loop.span, (), (loop, *stores)))
        for one, scalar in scalars.items():
            value = self.new_host_variable(one.type)
            together += [plan.Read(value, scalar), plan.Compute(ir.Assign(one, value, loop.span))]
        has_waits = any(isinstance(one, plan.Read) for one in plan.steps_in(apart))
        self.steps.append(plan.Branch(small_steps.is_small(step, has_waits), tuple(together), apart))

    def control(self, statement: ir.If | ir.Loop | ir.While) -> None:
        span = statement.span
        match statement:
            case ir.If():
                condition = self.on_host(statement.condition, span)
                self.steps.append(
                    plan.Branch(
                        condition, self.block(statement.then), self.block(statement.otherwise), origin=statement.origin
                    )
                )
            case ir.Loop():
                axis = Axis(
                    statement.variable,
                    self.named(statement.start, span),
                    self.named(statement.stop, span),
                    origin=statement.origin,
                )
                step = statement.step and self.named(statement.step, span)
                self.steps.append(plan.Count(axis, step, self.block(statement.body)))
            case ir.While():
                leave = ir.If(build.negation(statement.condition), (ir.Break(span),), (), span)
                self.steps.append(plan.Repeat(self.block((leave, *statement.body)), origin=statement.origin))

    def verify(self, verify: ir.Verify, array: ir.Array) -> None:
        is_due = verdicts.is_unsettled(self.op, verify.check)
        if verify.check.kind == "unique":
            self.only_if(is_due, (plan.FindRepeats(array, verify),))
            return
        purpose = _Purpose("test", f"check_{ir.spelled(array.name)}")
        test = self.block(invariants.test_of(verify, array, self.rules.tests_ends_apart), purpose)
        if verify in self.plan.carried:
            self.tests_late = True
            is_due = build.both(is_due, self.is_tested_apart(verify))
        elif verify in self.plan.fused:
            can_clamp = zero_is_valid(self.op, verify) if self.rules.clamps else TRUE
            is_usable = invariants.admits_a_value(verify) if can_clamp == TRUE else can_clamp
            is_left = build.both(self.plan.fused[verify], is_usable)
            is_due = build.both(is_due, build.either(self.is_tested_apart(verify), build.negation(is_left)))
        elif invariants.is_decided_by_ends(self.op, verify):
            self.tests_late = True
            if not self.rules.tests_ends_apart and invariants.order_is_tested(self.op, array):
                self.riding[array] = verify
                is_due = build.both(is_due, self.is_tested_apart(verify))
            else:
                test = (plan.Branch(THOROUGH, test, self.block(invariants.test_of_ends(verify, array), purpose)),)
        elif verify.check.kind == "sorted" and array in self.riding:
            rider = self.riding.pop(array)
            is_due = build.either(is_due, verdicts.is_unsettled(self.op, rider.check))
            test = tuple(dataclasses.replace(s, fused=(rider,)) if isinstance(s, Kernel) else s for s in test)
        self.only_if(is_due, test)

    def is_tested_apart(self, verify: ir.Verify) -> ir.Expr:
        """When an invariant that other kernels test in passing gets its own."""
        has_computed = any(
            isinstance(step, Kernel) and step.role != "test" for step in plan.steps_in(tuple(self.steps))
        )
        if not self.rules.diagnoses or has_computed or verify.subject not in signature.constant_arrays(self.op):
            return THOROUGH
        self.diagnosed.append(verify)
        return build.intrinsic("is_replay")

    def only_if(self, condition: ir.Expr, steps: Steps) -> None:
        self.steps += steps if condition == TRUE else [plan.Branch(condition, steps)]

    def allocate(self, allocation: ir.Allocate) -> None:
        array, fill, span = allocation.array, allocation.fill, allocation.span
        if fill is None:
            self.steps.append(plan.Reserve(array, allocation.zeroed or TRUE))
            return
        if not isinstance(fill, ir.Const | ir.Var):
            fill = self.on_device(fill, span)
        self.steps.append(plan.Reserve(array, FALSE))
        nest, at = build.whole(array, "i")
        self.extend(
            build.nested(nest, (ir.Store(build.element(array, *at), fill, span),), span),
            _Purpose("fill", f"fill_{ir.spelled(array.name)}"),
        )

    def from_terms(self, statement: ir.Offsets | ir.Argsort) -> None:
        array, span, position = statement.array, statement.span, statement.variable
        is_scan = isinstance(statement, ir.Offsets)
        if isinstance(statement, ir.Argsort) and self.rules.sorts_in_place and (keys := self.own_keys(statement)):
            self.steps += [plan.Reserve(array, FALSE), plan.Sort(array, keys)]
            return
        term, start = statement.term, len(self.steps)
        if not is_scan and self.rules.sorts_in_place and _only_widens(term):
            term = term.operand
        stored = array if is_scan else ir.Array(f"{array.name}@keys", term.type, array.shape, "scratch")
        self.steps.append(plan.Reserve(stored, FALSE))
        store = ir.Store(build.element(stored, build.arithmetic("+", position, ONE if is_scan else ZERO)), term, span)
        self.parallel(
            ir.Loop(
                "parallel", position, ZERO, statement.count, (*statement.body, store), span, origin=statement.origin
            )
        )
        if isinstance(statement, ir.Offsets):
            self.steps.append(plan.Scan(statement))
        elif self.rules.sorts_in_place:  # in a scope, which frees the keys
            self.steps[start:] = [
                plan.Reserve(array, FALSE),
                plan.Branch(TRUE, (*self.steps[start:], plan.Sort(array, stored))),
            ]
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
        nest = tuple(
            Axis(axis.variable, self.bound(axis.start, span), self.bound(axis.stop, span), origin=axis.origin)
            for axis in nest
        )
        kernel = (
            Kernel(loop.label, span, nest, body, role="copy") if loop.label else self.kernel("loop", span, nest, body)
        )
        if origin := self.plan.like.get(loop.variable):
            kernel = dataclasses.replace(kernel, like=self.kernel("loop", span, *dependence.rectangle(self.op, origin)))
        self.steps.append(dataclasses.replace(kernel, is_blocks=loop.kind == "blocks"))

    def kernel(self, role: Role, span: Span, nest: tuple[Axis, ...], body: ir.Block) -> Kernel:
        if self.purpose:
            return Kernel(self.purpose.label, span, nest, body, role=self.purpose.role)
        return Kernel(f"{role}_{span.line}", span, nest, body, tuple(self.plan.fused), role=role)

    def serial(self, statement: ir.Statement) -> None:
        kernel, last = self.kernel("step", statement.span, (), (statement,)), self.steps[-1] if self.steps else None
        if isinstance(last, Kernel) and not last.nest and last.fused == kernel.fused:
            self.steps[-1] = dataclasses.replace(last, body=(*last.body, statement))
        else:
            self.steps.append(kernel)

    def start_on_device(self, scalar: ir.Var, value: ir.Expr, span: Span) -> None:
        # Ahead of a kernel that this one could join.
        joins = bool(self.steps) and isinstance(self.steps[-1], Kernel)
        self.steps.insert(len(self.steps) - joins, plan.ReserveScalar(scalar))
        self.serial(ir.Assign(scalar, value, span))

    def on_device(self, value: ir.Expr, span: Span) -> ir.Var:
        if isinstance(value, ir.Var) and value in self.device:
            return value
        scalar = ir.Var(f"scalar#{next(self.numbers)}", value.type)
        self.device.add(scalar)
        self.start_on_device(scalar, value, span)
        return scalar

    def new_host_variable(self, type_: ir.Type) -> ir.Var:
        variable = ir.Var(f"value#host{next(self.numbers)}", type_)
        self.host.add(variable)
        return variable

    def on_host(self, value: ir.Expr, span: Span) -> ir.Expr:
        if is_computable(value, self.host):
            return value
        scalar, variable = self.on_device(value, span), self.new_host_variable(value.type)
        self.steps.append(plan.Read(variable, scalar))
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
        if self.rules.finds_own_bounds and not is_computable(value, self.host):
            return self.on_device(value, span)
        return self.named(value, span)
