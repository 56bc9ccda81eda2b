"""Reorders a nest of short constant loops around one accumulation, so that its sums fit in registers.

    for k in 0..4:                          for m in 0..8:
        for m in 0..8:                          sum_0, sum_1 = 0, 0
            for n in 0..2:                      for k in 0..4:
                sums[m, n] += f(k, m, n)            sum_0 += f(k, m, 0)
                                                    sum_1 += f(k, m, 1)
                                                sums[m, 0] += sum_0
                                                sums[m, 1] += sum_1

As written, every turn of `k` passes over all the sums in memory.
"""

from __future__ import annotations

import dataclasses
import itertools

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_read, moved, reads_in, substitute, variables_in, with_blocks

_REGISTERS = 16


def keep_sums_in_registers(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body
    local = effects.allocated_in(block)

    def visit(statements: ir.Block) -> ir.Block:
        return tuple(_reordered(op, one, local) or with_blocks(one, visit) for one in statements)

    return visit(block)


def _reordered(op: ir.Op, statement: ir.Statement, local: set[ir.Array]) -> ir.Statement | None:
    loops: list[ir.Loop] = []
    while True:
        match statement:
            case ir.Loop(kind="for", start=ir.Const(), stop=ir.Const(), step=None, body=(inner,)) if _values(statement):
                loops.append(statement)
                statement = inner
            case ir.Accumulate(target=ir.Load() as target):
                break
            case _:
                return None
    if target.array not in local or verdicts.live_checks(op, statement) or target.array in arrays_read(statement):
        return None
    spreading = [loop for loop in loops if loop.variable in target.indices]
    summing = [loop for loop in loops if loop not in spreading]
    if variables_in(target) & {loop.variable for loop in summing} or reads_in(target.indices):
        return None
    innermost: list[ir.Loop] = []
    sums = 1
    while spreading and (sums := sums * len(_values(spreading[-1]))) <= _REGISTERS:
        innermost.insert(0, spreading.pop())
    if not summing or not innermost or statement.operator == "last":
        return None

    span, body = statement.span, _unrolled(moved(statement, op), innermost)
    sums_of = {
        step.target: ir.Var(f"sum#{ir.spelled(target.array.name)}{span.line}_{n}", target.type)
        for n, step in enumerate(body)
    }
    operator = "+" if statement.operator == "-" else statement.operator
    body = tuple(dataclasses.replace(step, target=sums_of[step.target]) for step in body)
    return ir.If(
        build.TRUE,
        _inside(
            spreading,
            (
                *(ir.Declare(variable, build.identity(operator, variable.type), span) for variable in sums_of.values()),
                *_inside(summing, body),
                *(ir.Accumulate(element, operator, variable, span) for element, variable in sums_of.items()),
            ),
        ),
        (),
        span,
    )


def _unrolled(step: ir.Accumulate, loops: list[ir.Loop]) -> tuple[ir.Accumulate, ...]:
    values = itertools.product(*map(_values, loops))
    variables = [loop.variable for loop in loops]
    return tuple(
        substitute(step, {v: ir.Const(n, ir.I64) for v, n in zip(variables, point, strict=True)}) for point in values
    )


def _values(loop: ir.Loop) -> range:
    assert isinstance(loop.start, ir.Const) and isinstance(loop.stop, ir.Const)
    return range(int(loop.start.value), int(loop.stop.value))


def _inside(loops: list[ir.Loop], body: ir.Block) -> ir.Block:
    for loop in reversed(loops):
        body = (dataclasses.replace(loop, body=body),)
    return body
