"""Orders the loops of a parallel nest like the axes that they subscript, so that the innermost goes along memory.

    parallel d in 0..D:                         parallel k in 0..K:
        parallel k in 0..K:                         parallel d in 0..D:
            out[k, d] = x[idx[k], d]                    out[k, d] = x[idx[k], d]

A test between two loops first moves inside both. A loop that subscripts no target is a sum, and goes innermost, where
its total can stay in a variable; only a kernel's outermost loop stays, to be shared among threads. A nest that may
fail keeps its order here, and so its first fault: see kgen/passes/reorder_guarded.py.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.analysis.affine import as_sum, constant_gap, intervals_of
from kgen.analysis.dependence import changed_in, made_in, sources_of, statements_in
from kgen.ir.plan import Axis
from kgen.ir.walk import arrays_written, checks_in, find, variables_in, writes_in
from kgen.passes.normalize.operands import order_operands
from kgen.passes.normalize.rewriting import (
    Loops,
    is_in_blocks,
    is_in_kernel,
    may_fail,
    rewrite_blocks,
    with_uncontended,
)

_SHORT_ROW = 8


def order_loops(op: ir.Op) -> ir.Op:
    uncontended = set(op.findings.uncontended)
    placed: set[ir.Var] = set()

    def ordered(loop: ir.Statement, around: Loops) -> ir.Statement:
        if not isinstance(loop, ir.Loop) or loop.kind != "parallel" or loop.variable in placed or is_in_blocks(around):
            return loop
        axes, body = dependence.rectangle(op, loop)
        nest = list(axes)
        placed.update(axis.variable for axis in nest)
        if len(nest) == 1 or not _may_reorder(op, nest, body):
            return loop
        order = _best_order(nest, body, is_in_kernel(around))
        if order == nest:
            return loop
        for array in arrays_written(body):
            # A finding about an inner loop holds only while the loops around it stand still.
            pairs = {(axis.variable.name, array.name) for axis in nest}
            if not pairs <= uncontended and array in dict(effects.accumulations(body)):
                uncontended.difference_update(pairs)
                own = (axis.variable for axis in nest if dependence.has_own_row(axis.variable, array, body))
                uncontended.update((variable.name, array.name) for variable in own)
        for axis in reversed(order):
            body = (
                replace(loop, variable=axis.variable, start=axis.start, stop=axis.stop, body=body, origin=axis.origin),
            )
        return body[0]

    def reorder(block: ir.Block, loops: Loops) -> ir.Block:
        return tuple(ordered(one, loops) for one in block)

    nested = rewrite_blocks(op, lambda block, _: tuple(_with_test_inside(op, one) for one in block))
    changed = rewrite_blocks(nested, reorder, outer_first=True)
    return op if changed is op else order_operands(with_uncontended(changed, uncontended))


def _with_test_inside(op: ir.Op, loop: ir.Statement) -> ir.Statement:
    match loop:
        case ir.Loop(kind="parallel", body=(ir.If(test, (ir.Loop(kind="parallel") as inner,), ()) as branch,)):
            bounds, changed = (inner.start, inner.stop), changed_in(inner.body)
            is_row = all(isinstance(one, ir.Declare | ir.Store | ir.Accumulate | ir.Settle) for one in inner.body)
            is_row = is_row and all(isinstance(subject, ir.Array) for subject in changed)
            is_fixed = all(isinstance(bound, ir.Var | ir.Const) and bound != loop.variable for bound in bounds)
            if is_row and is_fixed and not may_fail(op, test) and changed.isdisjoint(sources_of(test)):
                return replace(loop, body=(replace(inner, body=(replace(branch, then=inner.body),)),))
    return loop


def _may_reorder(op: ir.Op, nest: list[Axis], body: ir.Block) -> bool:
    # A proof in a bound may rest on the loops around it not being empty.
    bounds = tuple(bound for axis in nest for bound in (axis.start, axis.stop))
    if may_fail(op, (*bounds, *body)) or any(check.kind != "overflow" for check in checks_in(bounds)):
        return False
    if any(len(find(bound, ir.Binary)) and not intervals_of(op).cannot_overflow(as_sum(bound)) for bound in bounds):
        return False
    return has_no_order(body)


def has_no_order(body: ir.Block) -> bool:
    """Whether the results of a parallel nest around it are the same in any order of the loops."""
    for statement in statements_in(body):
        match statement:
            case ir.Accumulate(operator="last" | "*") | ir.While():
                return False
            case ir.ArgReduce() if statement.found not in made_in(body):
                return False
    return True


def memory_order(nest: list[Axis], body: ir.Block, is_inside_kernel: bool = False) -> list[Axis]:
    own = made_in(body)
    targets = [load for load in writes_in(body) if load.array not in own]
    accesses = {load for load in find(body, ir.Load) if load.array not in own}
    definitions = effects.definitions_in(body)

    def stride(variable: ir.Var, load: ir.Load) -> int:
        """How far from contiguous a step of the variable takes the access: 2 for each axis, and 1 for a multiple."""
        for axis, index in enumerate(load.indices):
            total = as_sum(index, definitions)
            if variable in variables_in(tuple(total)):
                return 2 * (len(load.indices) - 1 - axis) + (abs(total.get(variable, 0)) != 1)
        return 0

    def cost(axis: Axis) -> tuple[int, int]:
        every, stored = (sum(stride(axis.variable, load) for load in loads) for loads in (accesses, targets))
        return every, stored

    order = sorted(nest, key=cost, reverse=True)
    # Hardly any threads could share a short loop.
    return nest if order[0] != nest[0] and not is_inside_kernel and _is_short(order[0]) else order


def _best_order(nest: list[Axis], body: ir.Block, is_inside_kernel: bool) -> list[Axis]:
    order, own, definitions = memory_order(nest, body, is_inside_kernel), made_in(body), effects.definitions_in(body)
    targets = [load for load in writes_in(body) if load.array not in own]
    subscripts = tuple(term for load in targets for index in load.indices for term in as_sum(index, definitions))
    if not targets or find(body, ir.Store) or not own.isdisjoint(variables_in(subscripts)):
        return order
    moving = variables_in(subscripts)
    is_row = all(axis.variable in subscripts and not _is_short(axis) for axis in order[1:] if axis.variable in moving)
    kept = [] if is_inside_kernel else order[:1]
    return kept + sorted(order[len(kept) :], key=lambda axis: axis.variable not in moving) if is_row else order


def _is_short(axis: Axis) -> bool:
    length = constant_gap(axis.stop, axis.start)
    return length is not None and length < _SHORT_ROW
