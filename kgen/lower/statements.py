"""Lowers statements as one thread runs them. Each target overrides what it spreads over threads."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from kgen import ir
from kgen.ir import build, types
from kgen.ir.walk import assigned_in
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.expressions import ExpressionLowerer

_FUNCTORS = {"+": "Add", "-": "Add", "*": "Multiply", "min": "Min", "max": "Max", "|": "Or", "&": "And"}


def functor(operator: str) -> code.Expr:
    return call(f"kg::{_FUNCTORS[operator]}")


class StatementLowerer(ExpressionLowerer):
    def __init__(self, context: Context, body: ir.Block, fused: tuple[ir.Verify, ...] = ()) -> None:
        super().__init__(context, fused)
        self.changing = assigned_in(body)
        self.partials: dict[ir.Var, code.Name] = {}
        """Where accumulations into these variables go for now. A `ArgReduce` is known by its `found`."""

    def block(self, block: ir.Block) -> code.Block:
        with self.collecting() as statements:
            for statement in block:
                self.statement(statement)
        return tuple(statements)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Evaluate():
                value = self.expr(statement.value)
                if isinstance(statement.value, ir.Intrinsic):
                    self.emit(code.Do(value))
            case ir.Declare(variable=variable):
                value = bare(self.expr(statement.value))
                self.emit(code.Let(self.variable(variable).text, value, variable.type, variable in self.changing))
            case ir.Assign():
                value = self.expr(statement.value)
                self.emit(code.Set(self.variable(statement.variable), bare(value)))
            case ir.Store():
                value = self.expr(statement.value)
                self.write(statement, code.Set(self.element(statement.target), value))
            case ir.Accumulate():
                self.accumulate(statement)
            case ir.ArgReduce():
                self.arg_reduce(statement)
            case ir.Allocate():
                self.allocate(statement)
            case ir.Loop():
                self.loop(statement)
            case ir.While():
                self.while_loop(statement)
            case ir.If():
                self.branch(statement)
            case ir.Break() | ir.Continue():
                self.emit(code.Jump("break" if isinstance(statement, ir.Break) else "continue"))
            case ir.Require():
                holds = self.expr(statement.condition)
                if self.is_live(statement.check):
                    reported = [] if statement.value is None else [self.expr(statement.value)]
                    self.guard(statement.check, code.negated(holds), *reported, bounds=(statement.condition,))
            case ir.Verify(subject=ir.Var() as subject):
                self.guard_range(statement, statement.check, subject)
            case _:
                raise AssertionError(f"only the host takes this step: {statement}")

    def write(self, statement: ir.Store | ir.Accumulate, effect: code.Statement) -> None:
        self.emit(effect)

    def place(self, target: ir.Load | ir.Var) -> code.Expr:
        if isinstance(target, ir.Load):
            return self.element(target)
        return self.partials.get(target) or self.variable(target)

    def accumulate(self, accumulation: ir.Accumulate) -> None:
        place = self.place(accumulation.target)
        fused = None if self.is_atomic(accumulation) else self.fused_operand(accumulation)
        self.write(accumulation, self.update(accumulation, place, fused or self.operand(accumulation)))

    def operand_type(self, accumulation: ir.Accumulate) -> ir.Type:
        """The lowest signed value has no negative in its own type."""
        if accumulation.operator == "last":
            return accumulation.target.type
        if accumulation.operator != "-":
            return accumulation.value.type
        is_exact = types.I128 in types.possible(accumulation.target.type)
        return types.derive("exact" if is_exact else "wide", accumulation.value.type)

    def operand(self, accumulation: ir.Accumulate) -> code.Expr:
        value = self.expr(build.converted(accumulation.value, self.operand_type(accumulation)))
        return call("kg::negate", value) if accumulation.operator == "-" else value

    def fused_operand(self, accumulation: ir.Accumulate) -> code.Expr | None:
        """A product that, if it is of floats, isn't yet rounded."""
        product = accumulation.value
        while isinstance(product, ir.Cast) and not any(map(self.is_live, product.checks)) and _keeps_floats(product):
            product = product.operand
        if not (accumulation.fuses and isinstance(product, ir.Binary) and product.operator == "*"):
            return None
        left, right = self.checked_operands(product)
        function = "kg::negated_product" if accumulation.operator == "-" else "kg::product"
        return call(function, left, right, types=(product.type, self.operand_type(accumulation)))

    def is_atomic(self, accumulation: ir.Accumulate) -> bool:
        return False

    def update(self, accumulation: ir.Accumulate, place: code.Expr, value: code.Expr) -> code.Statement:
        if accumulation.operator == "last":
            return code.Set(place, value)
        return code.Do(call("kg::update", functor(accumulation.operator), place, value))

    def arg_reduce(self, step: ir.ArgReduce) -> None:
        entrant = call("kg::entrant", self.expr(step.value), self.expr(step.candidate))
        if partial := self.partials.get(step.found):
            self.emit(code.Do(call("kg::update", best_of(step), partial, entrant)))
        else:
            self.settle(step, entrant, "kg::challenge")

    def settle(self, step: ir.ArgReduce, entrant: code.Expr, function: str = "kg::settle") -> None:
        self.emit(
            code.Do(call(function, best_of(step), entrant, *map(self.place, (step.found, step.best, step.winner))))
        )

    def allocate(self, allocation: ir.Allocate) -> None:
        raise NotImplementedError

    def fill_value(self, allocation: ir.Allocate) -> code.Expr:
        return self.expr(allocation.fill or ir.Const(0, allocation.array.element))

    def branch(self, branch: ir.If) -> None:
        if branch.condition == build.TRUE:
            self.emit(code.Scope(self.block(branch.then)))
        else:
            self.emit(code.If(self.expr(branch.condition), self.block(branch.then), self.block(branch.otherwise)))

    def while_loop(self, loop: ir.While, opening: Callable[[], None] = lambda: None) -> None:
        with self.collecting() as body:
            condition = self.expr(loop.condition)
            if body:
                self.emit(code.If(code.negated(condition), (code.Jump("break"),)))
                condition = code.Literal(True)
            opening()
        self.emit(code.While(condition, (*body, *self.block(loop.body))))

    def evaluated_once(self, bound: ir.Expr, wish: str) -> code.Expr:
        value = self.expr(bound)
        if bound in self.changing:
            value = code.Convert(ir.I64, value)
        return self.named(value, wish)

    def loop(self, loop: ir.Loop) -> None:
        self.part_of_loop(loop, loop)

    def part_of_loop(self, loop: ir.Loop, part: ir.Loop, opening: Callable[[], None] = lambda: None) -> None:
        """`part` is the loop with the bounds to run between. `opening` starts each iteration."""
        header = self.loop_header(part.variable, part.start, part.stop, part.step)
        guards = self.guards
        with self.collecting() as first:
            opening()
        body = (*first, *self.block(loop.body))
        directive = None if first else self.directive(loop, self.guards > guards)
        self.emit(dataclasses.replace(header, body=body, directive=directive))

    def loop_header(self, variable: ir.Var, start: ir.Expr, stop: ir.Expr, step: ir.Expr | None) -> code.For:
        name = self.variable(variable)
        first, last = self.expr(start), self.evaluated_once(stop, f"{name.text}_stop")
        if step is None:
            return code.For(name.text, bare(first), bare(last), ())
        stride = self.evaluated_once(step, f"{name.text}_step")
        is_small = isinstance(stop, ir.Var) and self.context.setting(stop.name, "fixed")
        cannot_overflow = is_small and isinstance(step, ir.Const) and step.value <= ir.SIZE_LIMIT
        advance = None if cannot_overflow else call("kg::advance", name, bare(stride), bare(last))
        return code.For(name.text, bare(first), bare(last), (), bare(stride), advance)

    def directive(self, loop: ir.Loop, has_guards: bool) -> str | None:
        return None


def best_of(step: ir.ArgReduce) -> code.Expr:
    return call("kg::ArgMax" if step.operator == "max" else "kg::ArgMin")


def _keeps_floats(cast: ir.Cast) -> bool:
    """Whether it changes nothing in the instances where it gives a float."""
    pairs = (
        (types.resolve(one, instance) for one in (cast.operand.type, cast.type))
        for instance in types.instances(cast.operand.type, cast.type)
    )
    return all(before == after or "float" not in (before.kind, after.kind) for before, after in pairs)
