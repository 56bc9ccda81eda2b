"""A plan as one block of statements that does the same. The verifier and the printer read that."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, assert_never

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir import build, plan
from kgen.ir.build import TRUE
from kgen.ir.plan import Kernel, Plan
from kgen.ir.printer import format_block, format_expr, format_header, format_type
from kgen.ir.schedules import Coarsening, Privatization


def kernel_as_block(kernel: Kernel) -> ir.Block:
    loops = kernel.body if kernel.holds_nest else build.nested(kernel.nest, kernel.body, kernel.span)
    if kernel.carries:
        loops = (dataclasses.replace(loops[0], carries=kernel.carries),)  # type: ignore[arg-type]
    return (*kernel.fused, *kernel.opening, *loops, *kernel.closing)


def plan_as_block(whole: Plan) -> ir.Block:
    if whole.steps is None:
        return whole.op.body
    return _as_block(whole.steps, whole.op.span)


def _as_block(steps: plan.Steps, span: Span) -> ir.Block:
    return tuple(statement for step in steps for statement in _step_as_block(step, span))


def _step_as_block(step: plan.Step, span: Span) -> ir.Block:
    match step:
        case Kernel():
            return kernel_as_block(step)
        case plan.Compute():
            return (step.statement,)
        case plan.Branch():
            arms = _as_block(step.then, span), _as_block(step.otherwise, span)
            return (ir.If(step.condition, *arms, span, origin=step.origin),)
        case plan.Count(axis=axis):
            body = _as_block(step.body, span)
            return (ir.Loop("for", axis.variable, axis.start, axis.stop, body, span, step.step, origin=axis.origin),)
        case plan.Repeat():
            return (ir.While(TRUE, _as_block(step.body, span), span, origin=step.origin),)
        case plan.Reserve():
            return (ir.Allocate(step.array, None, span, zeroed=step.zeroed),)
        case plan.Hold():
            return (ir.Allocate(step.held, None, span, alias=step.array, is_new=step.is_new, is_logged=step.is_logged),)
        case plan.ReserveScalar():
            return (ir.Declare(step.scalar, ir.Const(0, step.scalar.type), span),)
        case plan.Read():
            return (ir.Declare(step.variable, step.scalar, span),)
        case plan.Scan(offsets=offsets):
            term = build.element(offsets.array, build.arithmetic("+", offsets.variable, build.ONE))
            return (ir.Offsets(offsets.array, offsets.variable, offsets.count, (), term, offsets.check, span),)
        case plan.Counting():
            return (step.offsets,)
        case plan.Sort():
            nest, at = build.whole(step.order, "i")
            return (ir.Argsort(step.order, at[0], nest[0].stop, (), build.element(step.keys, *at), span),)
        case plan.FindRepeats():
            return (step.invariant,)
        case plan.Tests():
            return tuple(ir.If(when, _step_as_block(test, span), (), span) for when, test in step.parts)
        case _:
            assert_never(step)


def format_plan(whole: Plan) -> str:
    body = format_block(whole.op.body) if whole.steps is None else _lines(whole.steps, whole.op.span)
    fused = [f"    # loads test `{_value(one.subject)}`, if {format_expr(when)}" for one, when in whole.fused.items()]
    return "\n".join([*format_header(whole.op), *(fused if whole.steps is None else ()), *body]) + "\n"


def _choices(schedule: Any) -> list[str]:
    """The fields of a schedule that don't have their defaults."""
    given = ((field, getattr(schedule, field.name)) for field in dataclasses.fields(schedule))
    return [f"{field.name} = {_value(value)}" for field, value in given if value and value != field.default]


def _value(value: Any) -> str:
    match value:
        case ir.Array(name=name) | plan.Axis(variable=ir.Var(name=name)):
            return name
        case Mapping():
            return "{" + ", ".join(sorted(f"{_value(key)}: {_value(one)}" for key, one in value.items())) + "}"
        case frozenset():
            return "{" + ", ".join(sorted(map(_value, value))) + "}"
        case tuple():
            return f"({', '.join(map(_value, value))})"
        case Coarsening() | Privatization():
            return f"({', '.join(_choices(value))})"
        case str() | int():
            return str(value)
    return format_expr(value) if isinstance(value, ir.Expr) else format_type(value)


def _lines(steps: plan.Steps, span: Span) -> list[str]:
    lines: list[str] = []
    for step in steps:
        own = format_block(_step_as_block(plan.with_steps(step, lambda _: ()), span))
        match step:
            case Kernel() | plan.Tests():
                schedule = (step.cpu or step.gpu) if isinstance(step, Kernel) else None
                choices = [f"    # {choice}" for choice in _choices(schedule)] if schedule else []
                lines += [f"    kernel {step.label}:", *(f"    {line}" for line in (*choices, *own))]
            case plan.Branch():
                lines += [own[0], *(f"    {line}" for line in _lines(step.then, span))]
                lines += (
                    ["    else:", *(f"    {line}" for line in _lines(step.otherwise, span))] if step.otherwise else []
                )
            case plan.Count() | plan.Repeat():
                lines += [own[0], *(f"    {line}" for line in _lines(step.body, span))]
            case _:
                lines += own
    return lines or ["    pass"]
