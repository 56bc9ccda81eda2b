"""Gives each choice one form: a value is a conditional expression, and nested tests are one `and`.

v = 0.0                             v = x[i - 1] if 0 < i else 0.0
if 0 < i:                           if mask[i] and v < 1.0:
    v = x[i - 1]                        out[i] = v
if mask[i]:
    if v < 1.0:
        out[i] = v
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from kgen import ir
from kgen.ir.walk import regions, substitute
from kgen.passes.normalize.copies import propagate_copies
from kgen.passes.normalize.rewriting import Loops, may_fail, opposite, rewrite_blocks, size_of

_LARGEST_CHOICE = 32
"""In nodes. It keeps a long run of branches from becoming one deep expression."""


def simplify_branches(op: ir.Op) -> ir.Op:
    numbers = itertools.count(1)

    def change(block: ir.Block, _: Loops) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.If) and not settles:
                statement = _merged(statement)
                if result and (declares := _as_choice(result[-1], statement, numbers)):
                    result[-1:] = declares
                    continue
                statement = _as_store(op, statement) or _as_extreme(statement) or statement
            result += (statement, *settles)
        return tuple(result)

    simplified = rewrite_blocks(op, change)
    return op if simplified is op else propagate_copies(simplified)


def _merged(branch: ir.If) -> ir.If:
    is_negated = isinstance(branch.condition, ir.Unary)
    if branch.otherwise and (is_negated or not branch.then):
        branch = ir.If(opposite(branch.condition), branch.otherwise, branch.then, branch.span, origin=~branch.origin)
    match branch:
        case ir.If(outer, (ir.If(inner, then, ()) as nested,), ()) if size_of((outer, inner)) <= _LARGEST_CHOICE:
            return ir.If(
                ir.Logic("and", outer, inner, origin=branch.origin), then, (), branch.span, origin=nested.origin
            )
    return branch


def _as_choice(declare: ir.Statement, branch: ir.If, numbers: Iterator[int]) -> ir.Block:
    """Declares the variable with the value that it has after the branch, if that does nothing but assign it."""
    if not isinstance(declare, ir.Declare):
        return ()
    variable = declare.variable

    def value_after(block: ir.Block) -> ir.Expr | None:
        match block:
            case ():
                return variable
            case (ir.Assign(assigned, value),) if assigned == variable:
                return value
            case (ir.If(condition, then, otherwise, origin=origin),):
                one, other = value_after(then), value_after(otherwise)
                return one and other and ir.Select(condition, one, other, variable.type, origin=origin)
        return None

    value = value_after((branch,))
    if value is None or size_of(value) > _LARGEST_CHOICE:
        return ()
    first = ir.Var(f"{ir.spelled(variable.name)}#first{next(numbers)}", variable.type)
    return replace(declare, variable=first), replace(declare, value=substitute(value, {variable: first}))


def _as_store(op: ir.Op, branch: ir.If) -> ir.Store | None:
    """For two arms that store to one element."""
    match branch:
        case ir.If(condition, (ir.Store(target, then),), (ir.Store(other, otherwise),)) if target == other:
            value = ir.Select(condition, then, otherwise, then.type, origin=branch.origin)
            if size_of(value) <= _LARGEST_CHOICE and not may_fail(op, (target, other)):
                return ir.Store(target, value, branch.span)
    return None


def _as_extreme(branch: ir.If) -> ir.Assign | None:
    """For `if best < v: best = v` on integers, which is a `max`."""
    match branch:
        case ir.If(ir.Compare(_, left, right) as condition, (ir.Assign(ir.Var(type=ir.I64) as best, value),), ()):
            if {left, right} == {best, value}:
                return ir.Assign(best, ir.Select(condition, value, best, ir.I64, origin=branch.origin), branch.span)
    return None
