"""Spares a GPU the launches of single threads that stand next to a parallel loop.

Before the loop, each thread can make a test of scalars, or start a variable that the loop reduces into. After a
reduction, the thread that ends it can go on with what follows.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.ir.walk import arrays_read, arrays_written, assigned_in
from kgen.schedule import plan, terms
from kgen.schedule.plan import Stage, Step, Steps


def with_fewer_launches(steps: Steps) -> Steps:
    result: list[Step] = []
    for step in steps:
        # Making room depends on no kernel, so it may go ahead of one.
        position = len(result) - 1
        while position >= 0 and isinstance(result[position], plan.NewCell | plan.Reserve):
            position -= 1
        last = result[position] if position >= 0 else None
        match step:
            case plan.Branch():
                then, otherwise = with_fewer_launches(step.then), with_fewer_launches(step.otherwise)
                step = dataclasses.replace(step, then=then, otherwise=otherwise)
            case plan.Count() | plan.Repeat():
                step = dataclasses.replace(step, body=with_fewer_launches(step.body))
            case Stage() if isinstance(last, Stage) and (joined := _joined(last, step)):
                del result[position]
                step = joined
        result.append(step)
    return tuple(result)


def _joined(first: Stage, second: Stage) -> Stage | None:
    if first.is_blocks or second.is_blocks:
        return None
    if not first.nest and second.nest and _can_open(first.body, second):
        return dataclasses.replace(second, opening=first.body)
    if first.nest and not second.nest and first.fused == second.fused and _can_close(first, second.body):
        return dataclasses.replace(first, closing=(*first.closing, *second.body))
    return None


def _can_open(block: ir.Block, stage: Stage) -> bool:
    is_brief = not terms.holds(block, ir.Load, ir.Loop, ir.While, ir.Allocate)
    return is_brief and assigned_in(block) <= terms.outer_assigned(stage.body)


def _can_close(stage: Stage, block: ir.Block) -> bool:
    """Of several reductions, each may end in another thread. Other blocks' stores may not be visible yet."""
    touched = arrays_read(block) | arrays_written(block)
    has_one_result = terms.results_of(stage.body) == 1
    return has_one_result and not touched & arrays_written(stage.body) and not terms.holds(block, ir.While)
