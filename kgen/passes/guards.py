"""Makes each live check a `Guard` statement, ahead of what it protects.

    out[i] = x[j + 1] // n              x_index = j + 1
                                        guard 0 <= x_index < N
                                        guard n != 0
                                        out[i] = x[x_index] // n

A load of an array whose range is fused gets that test too. After this pass no expression can fail.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from typing import Any, TypeVar

from kgen import ir
from kgen.analysis import verdicts
from kgen.diagnostics import Span
from kgen.ir import build, plan
from kgen.ir.build import TRUE, ZERO, intrinsic
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.plan import CAREFUL, Kernel, Plan
from kgen.ir.walk import checks_in, find, header_of, kept, map_children, own_checks, variables_in, with_blocks
from kgen.passes.invariants import violation

Updated = TypeVar("Updated", bound=ir.Statement)

_OPERATIONS = {**WRAPPING, "//": "divide", "cdiv": "divide", "**": "power", "<<": "shift"}


def guard_kernels(whole: Plan, kernel: Kernel) -> Kernel:
    clamped = kernel.gpu.clamped if kernel.gpu else frozenset()
    packed = kernel.gpu.coarsening.packed if kernel.gpu and kernel.gpu.coarsening else frozenset()
    guards = _Guards(whole.op, kernel.fused, clamped, packed)
    guards.may_be_settled = kernel.role != "test"  # which the host then skips whole
    opening, body, closing = map(guards.block, (kernel.opening, kernel.body, kernel.closing))
    return dataclasses.replace(kernel, opening=opening, body=body, closing=closing)


def guard_host(whole: Plan) -> Plan:
    """The host's own statements keep the guards of `host` verdicts, in every instance."""
    guards = _Guards(whole.op, trusts_host_tests=False)

    def visit(steps: plan.Steps) -> plan.Steps:
        result: list[plan.Step] = []
        for step in steps:
            if isinstance(step, plan.Compute) and checks_in(step.statement):
                result += map(plan.Compute, guards.block((step.statement,)))
                continue
            if isinstance(step, plan.Branch) and checks_in(step.condition):
                with guards.collecting() as before:
                    step = dataclasses.replace(step, condition=guards.expr(step.condition))
                result += map(plan.Compute, before)
            result.append(plan.with_steps(step, visit))
        return kept(steps, tuple(result))

    return dataclasses.replace(whole, steps=visit(whole.steps or ()))


class _Guards:
    def __init__(
        self,
        op: ir.Op,
        fused: Iterable[ir.Verify] = (),
        clamped: Set[object] = frozenset(),
        packed: Set[ir.Var] = frozenset(),
        trusts_host_tests: bool = True,
    ) -> None:
        self.op, self.clamped, self.packed, self.trusts_host_tests = op, clamped, packed, trusts_host_tests
        self.fused = {verify.subject: verify for verify in fused}
        self.statements: list[ir.Statement] = []
        self.span: Span = op.span
        self.target: ir.Load | None = None
        self.is_in_slot = False
        self.may_be_settled = True
        self.role, self.numbers = "guard" if trusts_host_tests else "host_guard", itertools.count(1)

    @contextmanager
    def collecting(self) -> Iterator[list[ir.Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def block(self, block: ir.Block) -> ir.Block:
        with self.collecting() as statements:
            for statement in block:
                self.span = statement.span
                statements += self.statement(statement)
        return kept(block, tuple(statements))

    def statement(self, statement: ir.Statement) -> ir.Block:
        """What is left of it, after the guards that this adds."""
        self.target = statement.target if isinstance(statement, ir.Store) else None
        match statement:
            case ir.Declare(value=ir.Load() as load) if statement.variable in self.packed and not self.is_in_slot:
                return self.pack_load(statement, load)
            case ir.Store():
                value = self.expr(statement.value)
                return (_updated(statement, value=value, target=self.element(statement.target)),)
            case ir.Accumulate(target=ir.Load() as target):
                return (_updated(statement, target=self.element(target), value=self.expr(statement.value)),)
            case ir.Evaluate():
                value = self.expr(statement.value)
                return (_updated(statement, value=value),) if isinstance(value, ir.Intrinsic) else ()
            case ir.Require():
                holds, mentions = self.expr(statement.condition), (statement.condition,)
                if verdicts.is_live(self.op, statement.check):
                    shown = statement.value and self.expr(statement.value)
                    self.guard(statement.check, build.negation(holds), shown, mentions=mentions)
                return ()
            case ir.Verify(subject=ir.Var() as subject):
                self.guard_range(statement, subject)
                return ()
            case ir.While():
                return (self.while_loop(statement),)
            case ir.ForEachSlot():
                self.is_in_slot = True
                statement = with_blocks(statement, self.block)
                self.is_in_slot = False
                return (statement,)
        headed = map_children(statement, lambda child: self.expr(child) if isinstance(child, ir.Expr) else child)
        return (with_blocks(headed, self.block),)

    def while_loop(self, loop: ir.While) -> ir.While:
        with self.collecting() as opening:
            condition = self.expr(loop.condition)
        if not opening:
            return with_blocks(_updated(loop, condition=condition), self.block)
        leave = ir.If(build.negation(condition), (ir.Break(loop.span),), (), loop.span)
        return dataclasses.replace(loop, condition=TRUE, body=(*opening, leave, *self.block(loop.body)))

    def pack_load(self, declare: ir.Declare, load: ir.Load) -> ir.Block:
        loaded, variable = _updated(declare, value=self.element(load)), declare.variable
        with self.collecting() as tests:
            if (tested := self.tested(load.array, variable)) != variable:
                tests.append(ir.Assign(variable, tested, declare.span))
        return (loaded, ir.ForEachSlot(tuple(tests), declare.span)) if tests else (loaded,)

    def named(self, value: ir.Expr, wish: str) -> ir.Expr:
        # The element that a statement adds to stays in sight, so that the sum is still known for one.
        is_target = (value.operand if isinstance(value, ir.Cast) else value) == self.target
        if isinstance(value, ir.Var | ir.Const) or is_target:
            return value
        variable = ir.Var(f"{wish}#{self.role}{next(self.numbers)}", value.type)
        self.statements.append(ir.Declare(variable, value, self.span))
        return variable

    def operand(self, value: ir.Expr, role: str) -> ir.Expr:
        source = next((f"{_stem(load.array)}_" for load in find(value, ir.Load)), "")
        return self.named(value, f"{source}value" if source else role)

    def guard(
        self,
        check: ir.Check,
        fails: ir.Expr,
        *reported: ir.Expr | None,
        mentions: tuple[ir.Expr | None, ...] = (),
        can_fail: ir.Expr = TRUE,
    ) -> None:
        """`reported` are the value and its bounds, as far as they mean anything."""
        if self.trusts_host_tests and not verdicts.fails_in_kernel(self.op, check):
            fails = ir.Logic("and", CAREFUL, fails)
        if self.may_be_settled and (is_due := verdicts.is_unsettled(self.op, check)) != TRUE:
            fails, can_fail = ir.Logic("and", is_due, fails), build.both(is_due, can_fail)
        value, low, high = (*reported, None, None, None)[:3]
        names = sorted(variable.name for variable in variables_in(tuple(filter(None, mentions))))
        self.statements.append(ir.Guard(check, fails, check.span, value, low, high, tuple(names), can_fail))

    def guard_range(self, verify: ir.Verify, value: ir.Expr) -> None:
        ends = verify.low, verify.high
        self.guard(verify.check, violation(self.op, verify, value), value, *ends, mentions=ends)

    def tested(self, array: ir.Array, value: ir.Expr) -> ir.Expr:
        """An element that has been loaded, after the test of its range if that is fused."""
        if not (verify := self.fused.get(array)):
            return value
        value = self.named(value, f"{_stem(array)}_value")
        if array in self.clamped:
            is_due = verdicts.is_unsettled(self.op, verify.check)
            return intrinsic("clamp", value, build.both(is_due, violation(self.op, verify, value)))
        self.guard_range(verify, value)
        return value

    def element(self, load: ir.Load) -> ir.Load:
        load = map_children(load, self.expr)
        indices, checks = list(load.indices), list(load.checks)
        live = {axis: c for axis, c in enumerate(checks) if isinstance(c, ir.Check) and verdicts.is_live(self.op, c)}
        # All are computed before any is tested, so that no branch stands between their instructions.
        target, self.target = self.target, None
        for axis in live:
            indices[axis] = self.named(indices[axis], f"{_stem(load.array)}_index")
        self.target = target
        for axis, check in live.items():
            index, extent = indices[axis], load.array.shape[axis]
            self.guard(check, intrinsic("outside", index, extent), index, ZERO, extent, mentions=(extent,))
            checks[axis] = ir.Guarded(check)
        return load if checks == list(load.checks) else ir.Load(load.array, tuple(indices), tuple(checks))

    def expr(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Load):
            return self.tested(expr.array, self.element(expr))
        if isinstance(expr, ir.Select | ir.Logic):
            return self.conditional(expr)
        expr = map_children(expr, self.expr)
        live = [check for check in own_checks(expr) if verdicts.is_live(self.op, check)]
        if not live:
            return expr
        if isinstance(expr, ir.Binary):
            left = self.operand(expr.left, "left") if live[-1].kind == "overflow" else expr.left
            expr = dataclasses.replace(expr, left=left, right=self.operand(expr.right, "right"), checks=())
        else:
            assert isinstance(expr, ir.Unary | ir.Cast)
            expr = dataclasses.replace(expr, operand=self.operand(expr.operand, "value"), checks=())
        for check in live:
            self.guard(check, *_test_of(expr, check), can_fail=verdicts.types_that_fail(expr, check))
        return expr

    def conditional(self, expr: ir.Select | ir.Logic) -> ir.Expr:
        """An arm with guards needs a branch of its own."""
        header, *arms = header_of(expr)
        condition, blocks, values = self.expr(header), [], []
        for arm in arms:
            with self.collecting() as statements:
                values.append(self.expr(arm))
            blocks.append(statements)
        if not any(blocks):
            parts = iter((condition, *values))
            return map_children(expr, lambda _: next(parts))
        result = ir.Var(
            f"{'chosen' if isinstance(expr, ir.Select) else 'holds'}#{self.role}{next(self.numbers)}", expr.type
        )
        assigning = [(*block, ir.Assign(result, value, self.span)) for block, value in zip(blocks, values, strict=True)]
        if isinstance(expr, ir.Logic):
            start, condition = condition, result
            assigning = [*assigning, ()] if expr.operator == "and" else [(), *assigning]
        else:
            start = ir.Const(0, expr.type)
        then, otherwise = assigning
        branch = ir.If(condition, then, otherwise, self.span, origin=expr.origin)
        self.statements += [ir.Declare(result, start, self.span), branch]
        return result


def _stem(array: ir.Array) -> str:
    return ir.spelled(array.name).partition("@")[0]


def _updated(node: Updated, **fields: Any) -> Updated:
    is_same = all(getattr(node, name) is value for name, value in fields.items())
    return node if is_same else dataclasses.replace(node, **fields)


def _test_of(expr: ir.Binary | ir.Unary | ir.Cast, check: ir.Check) -> tuple[ir.Expr, *tuple[ir.Expr | None, ...]]:
    """When the check fails, and what it reports."""
    sample = ir.Const(0, expr.type)
    match expr, check.kind:
        case ir.Unary(operand=operand), _:
            return (intrinsic("negate_overflows", operand),)
        case ir.Cast(operand=operand), kind:
            ends = ir.Limit(False, expr.type), ir.Limit(True, expr.type)
            return intrinsic("misfits", operand, sample), None if kind == "total" else operand, *ends
        case ir.Binary(operator, left, right), "overflow":
            return (intrinsic(f"{_OPERATIONS[operator]}_overflows", left, right),)
        case ir.Binary(right=right), "division":
            return (intrinsic("divides_by_zero", right),)
        case ir.Binary(right=right), "exponent":
            return intrinsic("is_negative_integer", right), right
        case ir.Binary(right=right), "shift":
            return intrinsic("outside", right, intrinsic("width", sample)), right, ZERO, intrinsic("width", sample)
    raise AssertionError(f"{expr} can have no {check.kind} check")
