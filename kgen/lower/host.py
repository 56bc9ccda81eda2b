"""The host program: bind the sizes, then allocate, launch and read. Each target says how it launches."""

from __future__ import annotations

import dataclasses
from collections.abc import Set
from typing import assert_never

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import build, types
from kgen.ir import plan as steps
from kgen.ir.listing import plan_as_block
from kgen.ir.plan import THOROUGH, Plan
from kgen.ir.walk import find, rewrite, unchecked
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.context import Context
from kgen.lower.expressions import NONE
from kgen.lower.kernel import Argument, KernelLowerer
from kgen.lower.names import kernel_name
from kgen.lower.statements import StatementLowerer


class HostLowerer(StatementLowerer):
    reporter = "call"

    def __init__(self, context: Context, plan: Plan) -> None:
        super().__init__(context, plan_as_block(plan))
        self.plan = plan
        computed = (step.statement for step in steps.steps_in(plan.steps or ()) if isinstance(step, steps.Compute))
        self.swapped = {one.array for one in find(tuple(computed), ir.ArrayRef)}
        self.kernels: list[code.Function] = []
        self.checks_in_kernels: set[ir.Check] = set()
        self.opening: list[code.Statement] = []
        """What the call must know before the first step."""
        self.arguments_behind: dict[ir.Array, tuple[int, ir.Expr]] = {
            parameter.array: (index, build.TRUE)
            for index, parameter in enumerate(self.op.parameters)
            if isinstance(parameter, ir.ArrayParameter)
        }
        """For each array that may be an argument, perhaps under another name: its place, and when writes to it last."""

    def variable(self, variable: ir.Var) -> code.Name:
        return code.Name("call.thorough") if variable == THOROUGH else super().variable(variable)

    def program(self) -> code.Block:
        """The steps. The sizes and scalars are taken to be in scope."""
        body = self.sequence(self.plan.steps or ())
        with self.collecting() as arrays:
            for index, parameter in enumerate(self.op.parameters):
                if isinstance(parameter, ir.ArrayParameter) and parameter.array in self.arrays:
                    array = parameter.array
                    fetch = call("call.array", index, types=(array.element, code.Literal(len(array.shape))))
                    self.emit(code.Let(self.names[array.name], fetch))
        return (*arrays, *dict.fromkeys(self.opening), *body)

    def sequence(self, sequence: steps.Steps) -> code.Block:
        with self.collecting() as statements:
            for step in sequence:
                self.step(step)
        return tuple(statements)

    def turn(self, body: steps.Steps) -> code.Block:
        """The body of a loop."""
        return self.sequence(body)

    def step(self, step: steps.Step) -> None:
        match step:
            case steps.Compute():
                self.statement(step.statement)
            case steps.Branch():
                self.emit(code.If(self.expr(step.condition), self.sequence(step.then), self.sequence(step.otherwise)))
            case steps.Count(axis=axis):
                header = self.loop_header(axis.variable, axis.start, axis.stop, step.step)
                self.emit(dataclasses.replace(header, body=self.turn(step.body)))
            case steps.Repeat():
                self.emit(code.While(code.Literal(True), self.turn(step.body)))
            case steps.Reserve():
                self.reserve(step.array, self.expr(step.zeroed))
            case steps.Hold():
                self.hold(step)
            case steps.ReserveScalar(scalar=scalar):
                self.emit(
                    code.Let(
                        self.variable(scalar).text,
                        call("call.scratch", code.flag("zeroed", False), types=(scalar.type,)),
                    )
                )
            case steps.Read():
                self.emit(code.Let(self.variable(step.variable).text, call("call.read", self.variable(step.scalar))))
            case steps.Kernel():
                self.launch(step)
            case steps.Scan():
                self.scan(step.offsets)
            case steps.Counting():
                self.count(step)
            case steps.Sort():
                self.sort(step.order, step.keys)
            case steps.FindRepeats():
                self.find_repeats(step.array, step.invariant)
            case steps.Tests():
                self.test_together(step)
            case _:
                assert_never(step)

    def hold(self, hold: steps.Hold) -> None:
        held, array, extents = hold.held, hold.array, tuple(map(self.expr, hold.array.shape))
        if hold.is_new == build.FALSE:
            made: code.Expr = self.array(array)
        elif types.same(held.element, array.element):
            is_new = self.named(self.expr(hold.is_new), "is_copied")
            wanted = (code.Conditional(is_new, extent, code.Literal(0)) for extent in extents)
            storage = self.named(
                call("call.scratch", code.flag("zeroed", False), *wanted, types=(array.element,)), "storage"
            )
            made = code.Conditional(is_new, storage, self.array(array))
        else:
            made = call("call.hold", self.array(array), *extents, types=(array.element,))
        self.emit(code.Let(self.array(held).text, made))
        if argument := self.arguments_behind.get(array):
            is_safe = build.either(hold.is_new, hold.is_logged or build.FALSE)
            self.arguments_behind[held] = argument[0], build.both(argument[1], build.negation(is_safe))

    def announce_writes(self, written: Set[ir.Array]) -> None:
        """After a launch that writes to an argument, the CPU can't repeat the call. A GPU puts such a launch off."""
        for place, condition in (self.arguments_behind[array] for array in self.arguments_behind if array in written):
            announce = code.Do(call("call.will_write", place))
            if condition != build.FALSE:
                self.emit(announce if condition == build.TRUE else code.If(self.expr(condition), (announce,)))

    def reserve(self, array: ir.Array, zeroed: code.Expr) -> None:
        results = [result.array for result in self.op.results]
        leading = [code.Literal(results.index(array))] if array in results else []
        made = call(
            "call.result" if array in results else "call.scratch",
            *leading,
            code.flag("zeroed", zeroed),
            *map(self.expr, array.shape),
            types=(array.element,),
        )
        self.emit(code.Let(self.array(array).text, made, changes=array in self.swapped))

    def kernel_name(self, label: str) -> str:
        return self.names.fresh(kernel_name(self.op, label))

    def add_kernel(self, lowerer: KernelLowerer, function: code.Function) -> tuple[code.Expr, ...]:
        """Returns what to pass to it."""
        self.kernels.append(function)
        self.checks_in_kernels |= {guard.check for guard in lowerer.guards if guard.check}
        return tuple(map(self.passed, lowerer.arguments.values()))

    def passed(self, argument: Argument) -> code.Expr:
        if isinstance(argument, ir.Array):
            return self.array(argument)
        return self.variable(argument) if isinstance(argument, ir.Var) else argument

    def launch(self, kernel: steps.Kernel) -> None:
        raise NotImplementedError

    def scan(self, offsets: ir.Offsets) -> None:
        raise NotImplementedError

    def count(self, step: steps.Counting) -> None:
        raise NotImplementedError

    def sort(self, order: ir.Array, keys: ir.Array) -> None:
        raise NotImplementedError

    def find_repeats(self, array: ir.Array, invariant: ir.Verify) -> None:
        raise NotImplementedError

    def test_together(self, tests: steps.Tests) -> None:
        raise NotImplementedError


def overflow_reporter(lowerer: StatementLowerer, offsets: ir.Offsets) -> code.Lambda:
    """What a scan calls with the position of a total that overflows."""
    position, check = ir.Var("position#scan"), offsets.check
    if not verdicts.is_live(lowerer.op, check):
        return code.Lambda(lowerer.variable(position).text, NONE)
    # The spec's own variable may count from elsewhere than the scan's.
    values: dict[ir.Expr, ir.Expr] = {offsets.variable: position}
    for declare in offsets.body:
        if isinstance(declare, ir.Declare) and declare.variable in check.position:
            values[declare.variable] = rewrite(unchecked(declare.value), lambda node: values.get(node, node))
    reported = (lowerer.expr(values.get(variable, variable)) for variable in check.position)
    report = call(f"{lowerer.reporter}.fail", lowerer.context.site(check), NONE, NONE, NONE, *reported)
    return code.Lambda(lowerer.variable(position).text, report)
