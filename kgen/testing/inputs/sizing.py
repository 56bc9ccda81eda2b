"""Moves sizes and scalars to nearby values that meet an op's conditions, such as `require N % 128 == 0`.

Random sizes would hardly ever meet them. One number changes at a time, to the first value that leaves fewer
comparisons unmet. Larger values are tried first, since 0 meets most conditions and tests nothing.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from kgen import ir
from kgen.interpret import evaluate_exact
from kgen.ir.walk import find, variables_in

_REACH = 1024


def unmet(condition: ir.Expr, numbers: Mapping[str, int], wanted: bool = True) -> int:
    """How many comparisons would have to turn for the condition to be as wanted."""
    match condition:
        case ir.Unary(operator="not"):
            return unmet(condition.operand, numbers, not wanted)
        case ir.Logic():
            sides = [unmet(side, numbers, wanted) for side in (condition.left, condition.right)]
            return sum(sides) if (condition.operator == "and") == wanted else min(sides)
    return bool(evaluate_exact(condition, numbers)) != wanted


def meeting(conditions: Sequence[ir.Expr], numbers: dict[str, int], free: Mapping[str, range]) -> dict[str, int]:
    """`numbers`, with some of those in `free` changed within their ranges. Conditions may be left unmet."""
    while broken := [condition for condition in conditions if unmet(condition, numbers)]:
        better = next(_improvements(conditions, broken, numbers, free), None)
        if better is None:
            break
        numbers = better
    return numbers


def _improvements(
    conditions: Sequence[ir.Expr], broken: Sequence[ir.Expr], numbers: dict[str, int], free: Mapping[str, range]
) -> Iterator[dict[str, int]]:
    mentioned = {variable.name for variable in variables_in(tuple(broken))}
    constants = sorted({int(node.value) + near for node in find(tuple(broken), ir.Const) for near in (-1, 0, 1)})
    names = [name for name in free if name in mentioned]
    above = ((name, numbers[name] + step) for step in range(1, _REACH + 1) for name in names)
    elsewhere = ((name, value) for value in (*range(8, 0, -1), *filter(None, constants), 0) for name in names)
    before = sum(unmet(condition, numbers) for condition in broken)
    for name, value in itertools.chain(above, elsewhere):
        changed = numbers | {name: value}
        # The broken ones alone rule out most values, and are few.
        if value in free[name] and all(
            sum(unmet(condition, changed) for condition in some) < before for some in (broken, conditions)
        ):
            yield changed
