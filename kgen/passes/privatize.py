"""Privatisation: iterations that contend for an array accumulate into copies of it, which are merged at the end.

    parallel k in 0..K:                 each CPU task, or each GPU block:
        out[idx[k]] += x[k]                 copy = zeros(T, N)
                                            for its own k: copy[idx[k]] += x[k]
                                            out += copy

Where an update brings a row of work, a CPU has a second way, owner computes. Every task goes through all iterations:

    parallel k in 0..K, d in 0..D:      parallel k in 0..K, d in 0..D:
        out[idx[k], d] += x[k, d]           if owned_first <= idx[k] <= owned_last:
                                                out[idx[k], d] += x[k, d]

If each iteration has just one row, passes/cpu/owners.py lists a task's own iterations instead.

The pass finds which ways are legal. Each launch picks one: see templates/native/scheduler.h.
"""

from __future__ import annotations

import itertools
from collections.abc import Set
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import contention, cost, effects, signature, verdicts
from kgen.analysis.placement import is_computable
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import Foresight
from kgen.analysis.termination import endless_loops
from kgen.ir import build
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.schedules import Privatization
from kgen.ir.walk import arrays_written, assigned_in, checks_in, moved, rewrite, variables_in

OWNED_FIRST, OWNED_LAST = ir.Var("owned@first"), ir.Var("owned@last")
MAY_OWN = ir.Var("may_own@", ir.BOOL)


def block_copies(body: ir.Block, contended: Set[ir.Array], host: Set[ir.Var]) -> dict[ir.Array, str]:
    """On a GPU, which has atomics for the other arrays. The host must know a copy's size to reserve shared memory."""
    operators = contention.privatizable(body).items()
    return {array: one for array, one in operators if array in contended and is_computable(array.shape, host)}


def privatize(plan: Plan, kernel: Kernel) -> Kernel:
    """On a CPU, which uses no atomics: either every contended array has copies, or none has."""
    nest, body = kernel.nest, kernel.body
    if not nest:
        return kernel
    if not (targets := tuple(contention.contended_arrays(plan.op, nest, body))):
        flags = tuple(contention.scattered_flags(nest, body))
        ways = Privatization(flags, dict.fromkeys(flags, "|"), build.FALSE, None, is_harmless=True)
        return _scheduled(kernel, ways) if flags else kernel

    operators = contention.privatizable(body)
    copied = {array: operators[array] for array in targets} if operators.keys() >= set(targets) else {}
    elements = [step.target for array, step in effects.accumulations(body) if array in targets]
    subscripts = [element.indices for element in elements if isinstance(element, ir.Load)]
    row = nest[-1] if all(indices[-1:] == (nest[-1].variable,) for indices in subscripts) else None
    axis = _scattered_axis(kernel, subscripts)
    free, inside = (contention.free_axes(plan.op, axes, body) for axes in (nest, nest[1:]))
    free_inside = tuple(depth + 1 for depth in inside if depth + 1 not in free)
    ways = Privatization(targets, copied, build.FALSE, row, free_axes=free, free_inside=free_inside)
    may_own = build.intrinsic("may_be_row", build.intrinsic("fixed_extent", row.start, row.stop)) if row else build.TRUE
    is_heavy = bool(row or cost.costly_calls(body)) or effects.holds(body, ir.Loop)
    if axis is not None and is_heavy and (key := _only_row(plan.op, kernel, [at[axis] for at in subscripts], row)):
        ways = replace(ways, only_row=key)
    elif axis is not None and row and _only_accumulates(body, targets[0]):
        body = _with_owned_updates(body, targets[0], axis)
    else:
        return _scheduled(kernel, ways)
    ends = (build.intrinsic(end, targets[0].shape[axis]) for end in ("owned_first", "owned_last"))
    values = zip((OWNED_FIRST, OWNED_LAST, MAY_OWN), (*ends, may_own), strict=True)
    opening = (*kernel.opening, *(ir.Declare(variable, value, kernel.span) for variable, value in values))
    return _scheduled(replace(kernel, opening=opening, body=body), replace(ways, may_own=may_own))


class _Moving(Foresight):
    def __init__(self, op: ir.Op, ranges: Ranges, varying: set[ir.Var], unreadable: Set[ir.Array]) -> None:
        super().__init__(ranges, varying, unreadable)
        self.op = op

    def value(self, expr: ir.Expr) -> ir.Expr | None:
        safe = super().value(expr)
        if not isinstance(expr, ir.Load):
            return safe
        # Later passes cut the loops in ways that leave an index's range unknown.
        is_proved = len(checks_in(expr)) == len(expr.indices) and not verdicts.live_checks(self.op, expr)
        return moved(expr, self.op) if safe == expr and is_proved else None


def _only_row(op: ir.Op, kernel: Kernel, rows: list[ir.Expr], along: Axis | None) -> ir.Expr | None:
    """The one row that all of an iteration's updates are in, if it can be told before the iteration starts."""
    body, ranges = kernel.body, Ranges.around(op, ())
    key, *others = effects.spelled_out(tuple(rows), effects.definitions_in(body))
    moving = variables_in(key) & {axis.variable for axis in kernel.nest}
    if any(other != key for other in others) or not moving or (along and along.variable in moving):
        return None
    # A task that runs first must not hang in an iteration that comes after another task's fault.
    if kernel.is_blocks or endless_loops(op, body) or effects.holds(body, ir.ArgReduce):
        return None
    for axis in kernel.nest:
        ranges = ranges.over(axis.variable, axis.start, axis.stop)
    unreadable = arrays_written(body) | effects.allocated_in(body) | signature.optional_arrays(op)
    return _Moving(op, ranges, effects.declared_in(body) | assigned_in(body), unreadable).value(key)


def _scheduled(kernel: Kernel, ways: Privatization) -> Kernel:
    assert kernel.cpu
    return replace(kernel, cpu=replace(kernel.cpu, privatization=ways))


def _only_accumulates(body: ir.Block, array: ir.Array) -> bool:
    """Whether accumulating into `array` is the body's one effect, so that every task may repeat the rest of it."""
    written = arrays_written(body) - effects.allocated_in(body)
    return written == {array} and array in contention.accumulators(body) and not effects.outer_assigned(body)


def _scattered_axis(kernel: Kernel, subscripts: list[tuple[ir.Expr, ...]]) -> int | None:
    """The first axis on which no subscript is a constant or a variable of the nest, if they are all i64."""
    variables = {axis.variable for axis in kernel.nest}
    for axis, indices in enumerate(zip(*subscripts, strict=False)):
        if not any(index in variables or isinstance(index, ir.Const) for index in indices):
            return axis if all(index.type == ir.I64 for index in indices) else None
    return None


def _with_owned_updates(body: ir.Block, array: ir.Array, axis: int) -> ir.Block:
    numbers = itertools.count()

    def change(node: Any) -> Any:
        if not (isinstance(node, ir.Accumulate) and isinstance(node.target, ir.Load) and node.target.array == array):
            return node
        indices = list(node.target.indices)
        declarations = []
        for earlier in range(axis + 1):  # all of them, so that their checks keep their order
            if not isinstance(indices[earlier], ir.Var | ir.Const):
                variable = ir.Var(f"row#owned{next(numbers)}", indices[earlier].type)
                declarations.append(ir.Declare(variable, indices[earlier], node.span))
                indices[earlier] = variable
        is_mine = build.both(ir.Compare("<=", OWNED_FIRST, indices[axis]), ir.Compare("<=", indices[axis], OWNED_LAST))
        update = replace(node, target=replace(node.target, indices=tuple(indices)))
        guarded = ir.If(build.either(build.negation(MAY_OWN), is_mine), (update,), (), node.span)
        return ir.If(build.TRUE, (*declarations, guarded), (), node.span)

    return rewrite(body, change)
