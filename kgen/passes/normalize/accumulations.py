"""Writes an update as an accumulation, where a loop does nothing else with the array.

    for k in 0..K:                              for k in 0..K:
        out[idx[k]] = x[k] + out[idx[k]]            out[idx[k]] += x[k]

So is a store of `true` to an element that a loop doesn't move from.
A signed update stays as it is unless it can't overflow, since it raises at the first step that does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from kgen import ir
from kgen.analysis import dependence, effects, sums
from kgen.analysis.dependence import Subject, statements_in
from kgen.ir import build, types
from kgen.ir.walk import find, header_of, once_per_op
from kgen.passes.normalize.rewriting import (
    Loops,
    fails_itself,
    is_in_blocks,
    may_fail,
    rewrite_blocks,
    with_uncontended,
)

_ASSOCIATIVE = ("+", "-", "*", "min", "max", "|", "&")


def as_accumulation(op: ir.Op, update: ir.Statement) -> ir.Accumulate | None:
    """The same step, if its terms may be taken in any order. The term may still read the target."""
    if not isinstance(update, ir.Assign | ir.Store):
        return None
    target = sums.target_of(update)
    value, kinds = update.value, types.kinds(target.type)
    if isinstance(value, ir.Cast) and types.same(value.operand.type, types.wide(target.type)):
        value = value.operand
    if fails_itself(op, update.value) or fails_itself(op, value) or may_fail(op, target):
        return None
    if types.possible(target.type) & set(types.HALVES):  # each store rounds
        return None
    if isinstance(update, ir.Assign) and value in (build.TRUE, build.FALSE):
        return ir.Accumulate(target, "|" if value == build.TRUE else "&", value, update.span)
    own = build.converted(target, value.type)
    match value:
        case ir.Binary(operator, left, right) if operator in _ASSOCIATIVE and own in (left, right):
            is_exact = operator != "*" or "float" not in kinds
            is_whole = operator in ("+", "-", "*") or types.same(target.type, value.type)
            if not is_exact or not is_whole or not types.same(value.type, types.wide(target.type)):
                return None
            if left == own:
                first = left.operand if isinstance(left, ir.Cast) else left
                return ir.Accumulate(first, operator, right, update.span)  # type: ignore[arg-type]
            if operator != "-" and not may_fail(op, right if isinstance(target, ir.Var) else update):
                return ir.Accumulate(target, operator, left, update.span)  # type: ignore[arg-type]
    is_free = kinds == {"float"} and (isinstance(target, ir.Var) or not may_fail(op, update))
    if is_free and (term := sums.term_of(update)):
        return ir.Accumulate(target, "+", build.converted(term, target.type), update.span)
    return None


@once_per_op
def reductions_of(op: ir.Op) -> Callable[[ir.Loop | ir.While], set[Subject]]:
    """For a loop of the op, what it does nothing with but update, with one operator."""
    found: dict[int, tuple[ir.Block, set[Subject]]] = {}  # the block keeps its id from being reused

    def reductions(loop: ir.Loop | ir.While) -> set[Subject]:
        if id(loop.body) not in found:
            found[id(loop.body)] = loop.body, _reductions(op, loop.body)
        return found[id(loop.body)][1]

    return reductions


def _reductions(op: ir.Op, body: ir.Block) -> set[Subject]:
    operators: defaultdict[Subject, set[str]] = defaultdict(set)
    others = dependence.made_in(body)
    for statement in statements_in(body):
        step = statement if isinstance(statement, ir.Accumulate) else as_accumulation(op, statement)
        if (
            step is None
            or step.operator == "last"
            or (step.operator == "*" and "float" in types.kinds(step.value.type))
        ):
            others |= dependence.sources_of(header_of(statement)) if not isinstance(statement, ir.Settle) else set()
        else:
            operators[sums.subject_of(step.target)].add(step.operator.replace("-", "+"))
            others |= dependence.sources_of((*header_of(step.target), step.value))
    return {subject for subject, used in operators.items() if len(used) == 1} - others


def _sets_one_flag(op: ir.Op, store: ir.Store, loops: Loops) -> bool:
    """Whether the innermost loop only ever stores `true` to one element, which no other loop's iterations share."""
    if store.value != build.TRUE or not loops or is_in_blocks(loops) or may_fail(op, store.target):
        return False
    *outer, loop = loops
    parallel = [one for one in outer if isinstance(one, ir.Loop) and one.is_parallel]
    array, whole = store.target.array, parallel[0] if parallel else loop
    moving = dependence.changed_in(loop.body) | dependence.made_in((loop,))
    return (
        isinstance(loop, ir.Loop)
        and array not in dependence.made_in(loop.body)
        and moving.isdisjoint(dependence.sources_of(store.target.indices))
        and sum(load.array == array for load in find(whole, ir.Load)) == 1
        and all(one.variable in store.target.indices for one in parallel)
    )


def recognize_accumulations(op: ir.Op) -> ir.Op:
    uncontended, reductions = set(op.findings.uncontended), reductions_of(op)

    def is_reduced(loop: ir.Loop | ir.While, array: ir.Array) -> bool:
        is_shared = not getattr(loop, "is_parallel", False) and not dependence.is_apart(op, loop, array)
        return is_shared and array in reductions(loop)

    def accumulated(store: ir.Statement, loops: Loops) -> ir.Statement:
        if isinstance(store, ir.Store) and _sets_one_flag(op, store, loops):
            outer = (loop for loop in loops[:-1] if isinstance(loop, ir.Loop) and loop.is_parallel)
            uncontended.update((loop.variable.name, store.target.array.name) for loop in outer)
            return ir.Accumulate(store.target, "|", store.value, store.span)
        if not isinstance(store, ir.Store) or not loops or not (step := as_accumulation(op, store)):
            return store
        array = store.target.array
        if not any(is_reduced(loop, array) for loop in loops):
            return store
        for loop in loops:
            # Stores were proved not to meet, so only the accumulations that were there can contend.
            if isinstance(loop, ir.Loop) and loop.is_parallel and array not in dict(effects.accumulations(loop)):
                uncontended.add((loop.variable.name, array.name))
        return step

    changed = rewrite_blocks(op, lambda block, loops: tuple(accumulated(one, loops) for one in block))
    return with_uncontended(changed, uncontended)
