"""Makes the signed totals of variables and of single elements exact, and takes their `Settle`s.

total = 0                       exact: i128 = 0
parallel k in 0..K:             parallel k in 0..K:
    total += x[k]                   exact += x[k]
settle total                    total = i64(exact), checked
"""

from __future__ import annotations

import dataclasses
import itertools
from functools import partial
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import types
from kgen.ir.build import intrinsic
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.walk import (
    kept,
    regions,
    rewrite,
    unchecked,
    walk,
    with_blocks,
)


def settle_scalars(op: ir.Op) -> ir.Op:
    return dataclasses.replace(op, body=kept(op.body, _Settler(op).block(op.body)))


class _Settler:
    def __init__(self, op: ir.Op) -> None:
        self.op, self.numbers = op, itertools.count(1)

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.Offsets | ir.Argsort):
                statement = dataclasses.replace(statement, body=self.block(statement.body))
            statements: ir.Block = (with_blocks(statement, self.block),)
            closing: list[ir.Statement] = []
            for settle in settles:
                if not (check := verdicts.total_check(self.op, settle)) or settle.whole:
                    continue
                if isinstance(statement, ir.Accumulate):
                    statements = self.checked_step(statement, check)
                    continue
                variable = settle.subject
                assert isinstance(variable, ir.Var)
                exact = ir.Var(f"{variable.name}@exact{next(self.numbers)}", types.derive("exact", variable.type))
                last = result[-1] if result else None
                start: ir.Expr = variable
                ending: type[ir.Declare | ir.Assign] = ir.Assign
                statements = rewrite(statements, partial(_retargeted, variable, exact))
                if isinstance(last, ir.Declare) and last.variable == variable and variable not in walk(statements):
                    start, ending = last.value, ir.Declare
                    result.pop()
                result.append(ir.Declare(exact, ir.Cast(start, exact.type), settle.span))
                closing.append(ending(variable, ir.Cast(exact, variable.type, (check,)), settle.span))
            wholes = [settle for settle in settles if settle.whole]
            result += [*statements, *wholes, *closing]
        return tuple(result)

    def checked_step(self, step: ir.Accumulate, check: ir.Check) -> ir.Block:
        """Tests the new total ahead of the accumulation, which no other iteration can then disturb."""
        target, span = step.target, step.span
        assert isinstance(target, ir.Load)
        named: list[ir.Statement] = []

        def name(value: ir.Expr, wish: str) -> ir.Expr:
            if isinstance(value, ir.Var | ir.Const):
                return value
            variable = ir.Var(f"{wish}#total{next(self.numbers)}", value.type)
            named.append(ir.Declare(variable, value, span))
            return variable

        target = dataclasses.replace(target, indices=tuple(name(index, "index") for index in target.indices))
        exact = types.derive("exact", target.type)
        old, value = name(target, "old"), name(step.value, "term")
        new = intrinsic(
            WRAPPING[step.operator],
            ir.Cast(old, exact),
            ir.Cast(value, exact),
            type_=exact,
        )
        named.append(ir.Evaluate(ir.Cast(new, target.type, (check,)), span))
        return (*named, dataclasses.replace(step, target=unchecked(target), value=value))


def _retargeted(old: ir.Var, new: ir.Var, node: Any) -> Any:
    return dataclasses.replace(node, target=new) if isinstance(node, ir.Accumulate) and node.target == old else node
