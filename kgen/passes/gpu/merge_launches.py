"""Kernel fusion, to spare a GPU launches: of single threads next to a parallel loop, and of the arguments' tests.

    kernel: total = 0                       kernel over i in 0..N:
    kernel over i in 0..N:                      first, in each thread: total = 0
        total += x[i]                           total += x[i]
    kernel: mean = total / N                    last, in the thread that ends the reduction: mean = total / N

Before the loop, each thread can make a test of scalars, or start a variable that the loop reduces into. Consecutive
kernels that test the arguments' invariants become one `Tests`.
"""

from __future__ import annotations

import dataclasses
import itertools

from kgen import ir
from kgen.analysis import effects, signature
from kgen.ir import build, plan
from kgen.ir.plan import Kernel, Plan, Step, Steps
from kgen.ir.walk import arrays_read, arrays_written, assigned_in, checks_in, kept, variables_in
from kgen.passes import invariants


def merge_launches(whole: Plan) -> Plan:
    return dataclasses.replace(whole, steps=_with_fewer_launches(whole.steps or ()))


def merge_tests(whole: Plan) -> Plan:
    return dataclasses.replace(whole, steps=_with_tests_merged(whole.op, whole.steps or ()))


def _with_fewer_launches(steps: Steps) -> Steps:
    result: list[Step] = []
    for step in steps:
        # An allocation between two kernels depends on neither, so it may go ahead of both.
        position = len(result) - 1
        while position >= 0 and isinstance(result[position], plan.ReserveScalar | plan.Reserve):
            position -= 1
        last = result[position] if position >= 0 else None
        if isinstance(step, Kernel) and isinstance(last, Kernel) and (joined := _joined(last, step)):
            del result[position]
            step = joined
        result.append(plan.with_steps(step, _with_fewer_launches))
    return kept(steps, tuple(result))


def _joined(first: Kernel, second: Kernel) -> Kernel | None:
    if first.is_blocks or second.is_blocks:
        return None
    if not first.nest and second.nest and _can_open(first.body, second):
        return dataclasses.replace(second, opening=first.body)
    if first.nest and not second.nest and first.fused == second.fused and _can_close(first, second.body):
        return dataclasses.replace(first, closing=(*first.closing, *second.body))
    return None


def _can_open(block: ir.Block, kernel: Kernel) -> bool:
    """Whether every thread of the kernel can run `block` for itself."""
    is_brief = not effects.holds(block, ir.Load, ir.Loop, ir.While, ir.Allocate)
    return is_brief and assigned_in(block) <= effects.outer_assigned(kernel.body)


def _can_close(kernel: Kernel, block: ir.Block) -> bool:
    """Whether the thread that ends the kernel's reduction can run `block`.

    With two reductions there is no such thread. Nor may it touch what other blocks store, which it might not see yet.
    """
    touched = arrays_read(block) | arrays_written(block)
    has_one_result = effects.results_of(kernel.body) == 1
    return has_one_result and not touched & arrays_written(kernel.body) and not effects.holds(block, ir.While)


def _with_tests_merged(op: ir.Op, steps: Steps) -> Steps:
    """Tests of invariants write to no array of the op's, and none needs another to have passed."""
    result: list[Step] = []
    for are_tests, group in itertools.groupby(steps, lambda step: bool(_tests_in(op, step))):
        run = tuple(group)
        parts = tuple(part for step in run for part in _tests_in(op, step))
        result += [plan.Tests("check_invariants", op.span, parts)] if are_tests and len(parts) > 1 else run
    return kept(steps, tuple(result))


def _tests_in(op: ir.Op, step: Step) -> list[tuple[ir.Expr, Kernel | plan.FindRepeats]]:
    """The tests of a step that does nothing but test arguments, each with the condition under which it runs."""
    match step:
        case plan.FindRepeats(invariant=invariant) if invariant in invariants.opening(op):
            return [(build.TRUE, step)] if _is_in_signature(op, (invariant,)) else []
        case Kernel(role="test", nest=(_, *_), opening=()):
            whole = build.nested(step.nest, (*step.body, *step.fused), step.span)
            return [(build.TRUE, step)] if _is_in_signature(op, whole) else []
        case plan.Branch(otherwise=()) if not checks_in(step.condition):
            inner = [_tests_in(op, each) for each in step.then]
            parts = [(build.both(step.condition, condition), test) for each in inner for condition, test in each]
            return parts if all(inner) else []
    return []


def _is_in_signature(op: ir.Op, block: ir.Block) -> bool:
    """Whether the block uses only arguments and sizes, which have the same names in every kernel."""
    outer = variables_in(block) - effects.declared_in(block)
    return outer <= signature.signature_variables(op) and all(array.space == "argument" for array in arrays_read(block))
