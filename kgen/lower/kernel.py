"""What kernels have in common on every target: arguments, device scalars, and reductions over many threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kgen import ir
from kgen.analysis import effects
from kgen.diagnostics import Span
from kgen.ir.intrinsics import INTRINSICS
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_written, find, unchecked, variables_in
from kgen.lower import code
from kgen.lower.code import call
from kgen.lower.context import Context
from kgen.lower.statements import StatementLowerer, best_of, functor

Argument = ir.Array | ir.Var | code.Expr
"""What the host passes for a kernel's field."""


@dataclass(frozen=True)
class Reduction:
    """A variable from outside a parallel loop that the loop accumulates into, or an argmin or argmax."""

    step: ir.Accumulate | ir.ArgReduce
    variable: ir.Var

    @property
    def operator(self) -> code.Expr:
        return best_of(self.step) if isinstance(self.step, ir.ArgReduce) else functor(self.step.operator)

    @property
    def identity(self) -> code.Expr:
        if isinstance(self.step, ir.ArgReduce):
            return call("kg::Entrant", types=(self.step.best.type,))
        return call("kg::identity", self.operator, types=(self.variable.type,))


def reductions_in(body: ir.Block) -> list[Reduction]:
    outer = effects.outer_assigned(body)
    steps: dict[ir.Expr, ir.Accumulate | ir.ArgReduce] = {step.target: step for step in find(body, ir.Accumulate)}
    steps |= {step.found: step for step in find(body, ir.ArgReduce)}
    return [Reduction(step, key) for key, step in steps.items() if isinstance(key, ir.Var) and key in outer]


def describe(span: Span) -> str:
    return f"{span.source.name}:{span.line} | {span.line_text.strip()}"


class KernelLowerer(StatementLowerer):
    """The body is lowered first. What it then mentions from outside becomes the kernel's arguments."""

    def __init__(self, context: Context, plan: Plan, kernel: Kernel) -> None:
        body = (*kernel.opening, *kernel.body, *kernel.closing)
        super().__init__(context, body)
        self.op, self.scalars, self.kernel = plan.op, plan.scalars, kernel
        self.local_variables, self.local_arrays = effects.declared_in(body), effects.allocated_in(body)
        self.carried: dict[ir.Carry, code.Expr] = {}
        """Where the sum of each carry so far is."""
        self.written = arrays_written(body)
        self.guards = [guard for guard in find(body, ir.Guard) if guard.check]
        self.arguments: dict[code.Field, Argument] = {}

    def argument(self, field: code.Field, source: Argument) -> code.Name:
        self.arguments[field] = source
        return code.Name(f"args.{field.name}")

    def buffer(self, array: ir.Array) -> code.Name:
        field = code.Field(
            self.names[array.name], element=array.element, rank=len(array.shape), is_const=array not in self.written
        )
        return self.argument(field, array)

    def on_device(self, scalar: ir.Var) -> code.Expr:
        field = code.Field(self.names[scalar.name], element=scalar.type)
        return code.Name(f"*{self.argument(field, scalar).text}.data")

    def naming(self, name: str, view: code.Expr) -> code.Let:
        """GCC keeps a const struct in memory, and may then lose sight of the constants among its strides."""
        return code.Let(name, view, changes=self.kernel.cpu is not None)

    def view(self, array: ir.Array) -> code.Expr:
        return call(f"{self.buffer(array).text}.view", self.context.layout(array), *map(self.expr, array.shape))

    @contextmanager
    def partial_results(self, reductions: list[Reduction], wrapper: str = "") -> Iterator[list[code.Name]]:
        """Inside, the reductions go to variables of this thread's own, which it yields."""
        outer = self.partials
        names = [code.Name(self.names.fresh(f"{ir.spelled(r.variable.name)}_partial")) for r in reductions]
        for name, reduction in zip(names, reductions, strict=True):
            self.emit(
                code.Let(name.text, call(wrapper, reduction.identity) if wrapper else reduction.identity, changes=True)
            )
        self.partials = outer | {reduction.variable: name for reduction, name in zip(reductions, names, strict=True)}
        yield names
        self.partials = outer

    def whole_place(self, subject: ir.Array | ir.Var) -> code.Expr:
        return self.array(subject) if isinstance(subject, ir.Array) else self.place(subject)

    @contextmanager
    def carrying(self, carries: tuple[ir.Carry, ...]) -> Iterator[None]:
        for carry in carries:
            place = self.carried[carry] = self.whole_place(carry.subject)
            length = (self.elements(carry.subject),) if isinstance(carry.subject, ir.Array) else ()
            self.emit(code.Let(self.names[carry.variable.name], call("kg::carry", place, types=length), changes=True))
        yield
        self.emit(*(code.Do(call(f"{self.names[one.variable.name]}.finish", self.carried[one])) for one in carries))

    def loop(self, loop: ir.Loop) -> None:
        with self.carrying(loop.carries):
            super().loop(loop)

    def while_loop(self, loop: ir.While) -> None:
        with self.carrying(loop.carries):
            super().while_loop(loop)

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        if INTRINSICS[intrinsic.name].operands[:1] != ("carry",):
            return super().intrinsic(intrinsic)
        variable, *rest = intrinsic.arguments
        carry = next(one for one in self.carried if one.variable == variable)
        operands = (self.element(one) if isinstance(one, ir.Load) else code.bare(self.expr(one)) for one in rest)
        return call(f"{self.names[carry.variable.name]}.{intrinsic.name}", self.carried[carry], *operands)

    def commit(self, reduction: Reduction, result: code.Expr) -> None:
        if isinstance(reduction.step, ir.ArgReduce):
            self.settle(reduction.step, result)
        else:
            self.emit(code.Do(call("kg::update", reduction.operator, self.place(reduction.variable), result)))

    def write_back(self, changed: set[ir.Var]) -> None:
        for scalar in sorted(changed & self.scalars.device - self.local_variables, key=lambda variable: variable.name):
            self.emit(code.Set(self.on_device(scalar), self.variable(scalar)))

    def whole_kernel(self, lower_loops: Callable[[], object]) -> None:
        """The kernel's loops, and after them whatever they leave in device scalars."""
        if not self.kernel.nest:
            lower_loops()
            self.write_back(self.changing)
            return
        reductions = reductions_in(self.kernel.body)
        with self.partial_results(reductions) as partials:
            lower_loops()
        for reduction, partial in zip(reductions, partials, strict=True):
            tally = self.argument(
                code.Field(self.names.fresh(f"{partial.text}_tally"), "kg::Tally*"), call("call.tally")
            )
            with self.collecting() as last_thread:
                self.commit(reduction, partial)
                step = reduction.step
                self.write_back(
                    {step.found, step.best, step.winner} if isinstance(step, ir.ArgReduce) else {reduction.variable}
                )
                self.close()
            self.emit(
                code.If(call("kg::tally", code.Name("task"), tally, reduction.operator, partial), tuple(last_thread))
            )

    def close(self) -> None:
        """What follows a reduction, in the thread that has its result."""

    def finish(self, name: str, opening: code.Block = ()) -> code.Function:
        body = tuple(self.statements)
        with self.collecting() as views:
            for array in list(self.arrays):
                if array not in self.local_arrays:
                    self.emit(self.naming(self.names[array.name], self.view(array)))
        fetches = self.fetch_scalars()
        fields = tuple(self.arguments)
        return code.Function(name, describe(self.kernel.span), fields, (*opening, *fetches, *views, *body))

    def fetch_scalars(self) -> code.Block:
        recomputed = []
        for declare in reversed(self.scalars.recomputed):
            if declare.variable in self.variables and declare.variable not in self.local_variables:
                recomputed.append(declare)
                self.variables |= dict.fromkeys(sorted(variables_in(declare.value), key=lambda v: v.name))
        outer = self.scalars.host | self.scalars.device | set(self.context.scalar_parameters)
        outer -= self.local_variables | {declare.variable for declare in recomputed}
        with self.collecting() as statements:
            for variable in [variable for variable in self.variables if variable in outer]:
                self.emit(
                    code.Let(self.names[variable.name], self.fetch(variable), variable.type, variable in self.changing)
                )
            for declare in reversed(recomputed):
                self.statement(ir.Declare(declare.variable, unchecked(declare.value), declare.span))
        return tuple(statements)

    def fetch(self, variable: ir.Var) -> code.Expr:
        if variable in self.scalars.device:
            whole = (*self.kernel.opening, *self.kernel.body, *self.kernel.closing)
            first = next((statement for statement in whole if variable in variables_in(statement)), None)
            starts_here = (
                isinstance(first, ir.Assign)
                and first.variable == variable
                and variable not in variables_in(first.value)
            )
            return code.Braces(()) if starts_here else self.on_device(variable)
        fixed = self.context.setting(variable.name, "fixed")
        if fixed and variable in self.scalars.static:
            return fixed
        word = self.argument(code.Field(self.names[variable.name]), variable)
        if variable not in self.scalars.host:
            return call("kg::scalar", word, types=(self.context.scalar_parameters[variable].element,))
        return call("kg::fixed_or", fixed, word) if fixed else word

    def local_view(self, array: ir.Array, data: code.Expr) -> code.Name:
        view = self.array(array)
        self.emit(self.naming(view.text, call("kg::dense_view", data, *self.extents(array))))
        return view

    def elements(self, array: ir.Array) -> code.Expr:
        return call("kg::count", *self.extents(array))

    def extents(self, array: ir.Array) -> list[code.Expr]:
        return [self.expr(extent) for extent in array.shape]
