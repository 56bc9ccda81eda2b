"""The end of a CUDA kernel that can fail, over templates/kgen/cuda_diagnosis.h."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import variables_in
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.cuda_kernel import OPENING, TASK
from kgen.lower.expressions import NONE
from kgen.lower.kernel import KernelLowerer

_RETURN = code.Jump("return")


def with_diagnosis(
    plan: Plan, lowerer: KernelLowerer, function: code.Function, invariants: Sequence[ir.Verify]
) -> code.Function:
    """Adds the arrays of the invariants to the arguments of `lowerer`, which has made `function`."""
    if not invariants:
        return function
    ending = KernelLowerer(lowerer.context, plan, Kernel("diagnosis", lowerer.kernel.span, (), ()))
    ending.names = lowerer.names  # a bound that the host has computed must be one field
    name, label = lowerer.names.fresh("diagnosis"), lowerer.names.fresh("ended")
    for invariant in invariants:
        test = code.Do(call(f"{name}.test_{invariant.check.kind}", *_operands(ending, invariant)))
        is_due = verdicts.is_unsettled(plan.op, invariant.check)
        ending.emit(test if is_due == build.TRUE else code.If(ending.expr(is_due), (test,)))
    tests = ending.finish(name).body
    lowerer.arguments |= ending.arguments
    start = function.body.index(OPENING[-1]) + 1
    work = _leaving_to(label, function.body[start:])
    body = (
        *function.body[:start],
        code.Scope(work),
        *[code.Label(label)] * (work != function.body[start:]),
        code.Let(name, code.Braces((TASK,), "kg::Diagnosis"), changes=True),
        code.If(call(f"{name}.is_mine"), tests),
    )
    return replace(function, fields=tuple(lowerer.arguments), body=body)


def _operands(lowerer: KernelLowerer, invariant: ir.Verify) -> tuple[code.Expr | int, ...]:
    array = invariant.subject
    assert isinstance(array, ir.Array)
    ends = tuple(filter(None, (invariant.low, invariant.high)))
    check = replace(invariant.check, position=build.whole(array, "p")[1])
    site = lowerer.context.site(check, tuple(sorted(variable.name for variable in variables_in(ends))))
    bounds = (invariant.low, invariant.high, invariant.padding) if check.kind == "range" else ()
    return site, lowerer.array(array), *(bare(lowerer.expr(bound)) if bound else NONE for bound in bounds)


def _leaving_to(label: str, block: code.Block) -> code.Block:
    """A closure's `return` stays, since it leaves only the closure."""

    def change(statement: code.Statement) -> code.Statement:
        if isinstance(statement, code.Closure):
            return replace(statement, body=code.rewrite(statement.body, lambda one: _RETURN if one == jump else one))
        return jump if statement == _RETURN else statement

    jump = code.Jump(f"goto {label}")
    return code.rewrite(block, change)
