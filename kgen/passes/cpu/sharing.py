"""Finds the arrays that several tasks of a CPU kernel may accumulate into, and the ways in which they could share them.

They get private copies or owners, as templates/kgen/cpu_sharing.h decides from the sizes of the call.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.schedules import Sharing
from kgen.ir.walk import arrays_read, arrays_written, find, rewrite

OWNED_FIRST, OWNED_LAST = ir.Var("owned@first"), ir.Var("owned@last")
MAY_OWN = ir.Var("may_own@", ir.BOOL)


def share(plan: Plan, kernel: Kernel) -> Kernel:
    sharing, opening, body = _shared(plan.op, kernel)
    if not sharing or not kernel.cpu:
        return kernel
    return dataclasses.replace(kernel, opening=opening, body=body, cpu=dataclasses.replace(kernel.cpu, sharing=sharing))


def _shared(op: ir.Op, kernel: Kernel) -> tuple[Sharing | None, ir.Block, ir.Block]:
    body = kernel.body
    local = effects.allocated_in(body)
    updates = [
        (array, node)
        for array, node in effects.accumulations(body)
        if array not in local and any(dependence.is_contended(op, axis.variable, array) for axis in kernel.nest)
    ]
    if not updates:
        return _marked(kernel, body), (), body
    targets = tuple(dict.fromkeys(array for array, _ in updates))
    operators = {(array, "+" if node.operator == "-" else node.operator) for array, node in updates}
    otherwise_used = arrays_read(body) | {store.target.array for store in find(body, ir.Store)}
    is_plain = not otherwise_used & set(targets)
    can_copy = is_plain and len(operators) == len(targets) and all(operator != "last" for _, operator in operators)
    copied: dict[ir.Array, str] = {array: dict(operators)[array] for array in targets} if can_copy else {}

    last = kernel.nest[-1]
    is_row = all(node.target.indices[-1:] == (last.variable,) for _, node in updates)  # type: ignore[union-attr]
    axis = _owned_axis(kernel, [node.target for _, node in updates])  # type: ignore[misc]
    does_nothing_else = (
        len(targets) == 1 and arrays_written(body) - local == set(targets) and not effects.outer_assigned(body)
    )
    if not (is_row and is_plain and does_nothing_else) or axis is None:
        return Sharing(targets, copied, build.FALSE, last if is_row else None), (), body
    may_own = build.intrinsic("may_be_row", build.intrinsic("fixed_extent", last.start, last.stop))
    ends = (build.intrinsic(end, targets[0].shape[axis]) for end in ("owned_first", "owned_last"))
    values = zip((OWNED_FIRST, OWNED_LAST, MAY_OWN), (*ends, may_own), strict=True)
    opening = tuple(ir.Declare(variable, value, kernel.span) for variable, value in values)
    return Sharing(targets, copied, may_own, last), opening, _owned(body, targets[0], axis)


def _marked(kernel: Kernel, body: ir.Block) -> Sharing | None:
    """Arrays in which the kernel does nothing but store `true`, at places that data decides."""
    stores, plain = find(body, ir.Store), {axis.variable for axis in kernel.nest}
    marked = [
        store.target.array for store in stores if store.value == build.TRUE and not plain & set(store.target.indices)
    ]
    other = {store.target.array for store in stores if store.value != build.TRUE} | {
        a for a, _ in effects.accumulations(body)
    }
    targets = tuple(
        array for array in dict.fromkeys(marked) if array not in other | arrays_read(body) | effects.allocated_in(body)
    )
    return (
        Sharing(targets, dict.fromkeys(targets, "|"), build.FALSE, None, is_harmless=True)
        if targets and kernel.nest
        else None
    )


def _owned_axis(kernel: Kernel, targets: list[ir.Load]) -> int | None:
    """The first axis that data subscripts."""
    plain = {axis.variable for axis in kernel.nest}
    for axis in range(min(len(target.indices) for target in targets)):
        subscripts = [target.indices[axis] for target in targets]
        if not any(index in plain or isinstance(index, ir.Const) for index in subscripts):
            return axis if all(index.type == ir.I64 for index in subscripts) else None
    return None


def _owned(body: ir.Block, array: ir.Array, axis: int) -> ir.Block:
    def change(node: Any) -> Any:
        if not (isinstance(node, ir.Accumulate) and isinstance(node.target, ir.Load) and node.target.array == array):
            return node
        indices = list(node.target.indices)
        declarations = []
        for earlier in range(axis + 1):
            if not isinstance(indices[earlier], ir.Var | ir.Const):
                variable = ir.Var(f"row#owned{earlier}", indices[earlier].type)
                declarations.append(ir.Declare(variable, indices[earlier], node.span))
                indices[earlier] = variable
        row = indices[axis]
        is_mine = build.both(ir.Compare("<=", OWNED_FIRST, row), ir.Compare("<=", row, OWNED_LAST))
        update = dataclasses.replace(node, target=dataclasses.replace(node.target, indices=tuple(indices)))
        guarded = ir.If(build.either(build.negation(MAY_OWN), is_mine), (update,), (), node.span)
        return ir.If(build.TRUE, (*declarations, guarded), (), node.span)

    return rewrite(body, change)
