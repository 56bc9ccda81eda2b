"""Lowers statements as one thread runs them. Each target overrides what it spreads over threads."""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.ir import build, types
from kgen.ir.walk import assigned_in
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.expressions import NONE, ExpressionLowerer

_FUNCTORS = {"+": "Add", "-": "Add", "*": "Multiply", "min": "Min", "max": "Max", "|": "Or", "&": "And"}


def functor(operator: str) -> code.Expr:
    return call(f"kg::{_FUNCTORS[operator]}")


class StatementLowerer(ExpressionLowerer):
    """Subclasses say who reports a fault (`reporter`), and how the code then leaves (`leave`)."""

    reporter = "task"

    def __init__(self, context: Context, body: ir.Block) -> None:
        super().__init__(context)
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
                self.emit(code.Do(self.expr(statement.value)))
            case ir.Declare(variable=variable):
                value = bare(self.expr(statement.value))
                self.emit(code.Let(self.variable(variable).text, value, variable.type, variable in self.changing))
            case ir.Assign():
                value = self.expr(statement.value)
                self.emit(code.Set(self.variable(statement.variable), bare(value)))
            case ir.Store():
                value = self.expr(statement.value)
                self.emit(code.Set(self.element(statement.target), value))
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
            case ir.Guard():
                self.guard(statement)
            case _:
                raise AssertionError(f"{type(self).__name__} doesn't know {type(statement).__name__}")

    def leave(self) -> code.Statement:
        return code.Jump("return")

    def guard(self, guard: ir.Guard) -> None:
        fails = self.expr(guard.fails)
        if not (check := guard.check):
            self.emit(code.Guard(fails, (self.leave(),), "an earlier iteration has failed"))
            return
        operands = (NONE if one is None else bare(self.expr(one)) for one in (guard.value, guard.low, guard.high))
        site = self.context.site(check, guard.mentions)
        report = call(f"{self.reporter}.fail", site, *operands, *map(self.variable, check.position))
        self.emit(code.Guard(fails, (code.Do(report), self.leave()), f"line {check.span.line}: {check.kind}"))

    def place(self, target: ir.Load | ir.Var) -> code.Expr:
        if isinstance(target, ir.Load):
            return self.element(target)
        return self.partials.get(target) or self.variable(target)

    def accumulate(self, step: ir.Accumulate) -> None:
        place, value = self.place(step.target), self.fused_product(step) or self.expr(build.added_term(step))
        self.emit(
            code.Set(place, value)
            if step.operator == "last"
            else code.Do(call("kg::update", functor(step.operator), place, value))
        )

    def fused_product(self, step: ir.Accumulate) -> code.Expr | None:
        """A product that, if it is of floats, isn't yet rounded."""
        if not (product := factors_of(step)):
            return None
        function = "kg::negated_product" if step.operator == "-" else "kg::product"
        factors = self.expr(product.left), self.expr(product.right)
        return call(function, *factors, types=(product.type, build.added_term(step).type))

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
        elif branch.otherwise and not branch.then:
            self.emit(code.If(code.negated(self.expr(branch.condition)), self.block(branch.otherwise)))
        else:
            self.emit(code.If(self.expr(branch.condition), self.block(branch.then), self.block(branch.otherwise)))

    def while_loop(self, loop: ir.While) -> None:
        self.emit(code.While(self.expr(loop.condition), self.block(loop.body)))

    def evaluated_once(self, bound: ir.Expr, wish: str) -> code.Expr:
        value = self.expr(bound)
        if bound in self.changing:
            value = code.Convert(ir.I64, value)
        return self.named(value, wish)

    def loop(self, loop: ir.Loop) -> None:
        header = self.loop_header(loop.variable, loop.start, loop.stop, loop.step)
        self.emit(dataclasses.replace(header, body=self.block(loop.body), directive=self.directive(loop.form)))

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

    def directive(self, form: ir.LoopForm) -> str | None:
        return None


def best_of(step: ir.ArgReduce) -> code.Expr:
    return call("kg::ArgMax" if step.operator == "max" else "kg::ArgMin")


def factors_of(step: ir.Accumulate) -> ir.Binary | None:
    """The product that the step fuses with its addition."""
    product = step.value
    while isinstance(product, ir.Cast) and _keeps_floats(product):
        product = product.operand
    return product if step.fuses and isinstance(product, ir.Binary) and product.operator == "*" else None


def _keeps_floats(cast: ir.Cast) -> bool:
    """Whether it changes nothing in the instances where it gives a float."""
    pairs = (
        (types.resolve(one, instance) for one in (cast.operand.type, cast.type))
        for instance in types.instances(cast.operand.type, cast.type)
    )
    return all(before == after or "float" not in (before.kind, after.kind) for before, after in pairs)
