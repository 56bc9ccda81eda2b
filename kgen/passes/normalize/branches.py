"""Gives each choice one form: a value is a conditional expression, and nested tests are one `and`.

v = 0.0                             v = x[i - 1] if 0 < i else 0.0
if 0 < i:                           if mask[i] and v < 1.0:
    v = x[i - 1]                        out[i] = v
if mask[i]:
    if v < 1.0:
        out[i] = v
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.ir.walk import regions, variables_in
from kgen.passes.normalize.copies import propagate_copies
from kgen.passes.normalize.rewriting import Loops, opposite, rewrite_blocks, size_of

_LARGEST_CHOICE = 32
"""In nodes. It keeps a long run of branches from becoming one deep expression."""


def simplify_branches(op: ir.Op) -> ir.Op:
    def change(block: ir.Block, _: Loops) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.If) and not settles:
                statement = _merged(statement)
                if result and (declare := _as_choice(result[-1], statement)):
                    result[-1] = declare
                    continue
            result += (statement, *settles)
        return tuple(result)

    simplified = rewrite_blocks(op, change)
    return op if simplified is op else propagate_copies(simplified)


def _merged(branch: ir.If) -> ir.If:
    is_negated = isinstance(branch.condition, ir.Unary)
    if branch.otherwise and (is_negated or not branch.then):
        branch = ir.If(opposite(branch.condition), branch.otherwise, branch.then, branch.span)
    match branch:
        case ir.If(outer, (ir.If(inner, then, ()),), ()) if size_of((outer, inner)) <= _LARGEST_CHOICE:
            return replace(branch, condition=ir.Logic("and", outer, inner), then=then)
    return branch


def _as_choice(declare: ir.Statement, branch: ir.If) -> ir.Declare | None:
    """The declaration with the value that the variable has after the branch, if that does nothing but assign it."""
    if not isinstance(declare, ir.Declare) or not isinstance(declare.value, ir.Const | ir.Var):
        return None
    variable = declare.variable

    def value_after(block: ir.Block) -> ir.Expr | None:
        match block:
            case ():
                return declare.value
            case (ir.Assign(assigned, value),) if assigned == variable:
                return value
            case (ir.If(condition, then, otherwise),) if (one := value_after(then)) and (
                other := value_after(otherwise)
            ):
                return ir.Select(condition, one, other, variable.type)
        return None

    value = value_after((branch,))
    if value is None or variable in variables_in(value) or size_of(value) > _LARGEST_CHOICE:
        return None
    return replace(declare, value=value)
