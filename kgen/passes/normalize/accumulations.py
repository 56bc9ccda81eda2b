"""Writes an update as an accumulation, where a loop does nothing else with the array.

    for k in 0..K:                              for k in 0..K:
        out[idx[k]] = x[k] + out[idx[k]]            out[idx[k]] += x[k]

A signed update stays as it is unless it can't overflow, since it raises at the first step that does.
"""

from __future__ import annotations

from kgen import ir
from kgen.analysis import dependence, effects, sums
from kgen.analysis.dependence import statements_in
from kgen.ir import build, types
from kgen.ir.walk import header_of
from kgen.passes.normalize.rewriting import (
    Loops,
    fails_itself,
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


def only_accumulates(op: ir.Op, body: ir.Block, subject: ir.Array | ir.Var) -> bool:
    """Whether the block does nothing with it but update it, with one operator."""
    operators = set()
    for statement in statements_in(body):
        read = header_of(statement)
        if subject in dependence.changed_by(statement) and not isinstance(statement, ir.Settle):
            step = statement if isinstance(statement, ir.Accumulate) else as_accumulation(op, statement)
            if step is None or step.operator == "last":
                return False
            if step.operator == "*" and "float" in types.kinds(step.target.type):
                return False
            operators.add(step.operator.replace("-", "+"))
            read = (*header_of(step.target), step.value)
        if subject in dependence.sources_of(read):
            return False
    return len(operators) == 1


def recognize_accumulations(op: ir.Op) -> ir.Op:
    uncontended = set(op.findings.uncontended)
    reductions: dict[tuple[int, ir.Array], bool] = {}

    def is_reduced(loop: ir.Loop | ir.While, array: ir.Array) -> bool:
        if (id(loop), array) not in reductions:
            is_shared = not getattr(loop, "is_parallel", False) and not dependence.is_apart(op, loop, array)
            is_shared = is_shared and array not in dependence.made_in(loop.body)
            reductions[id(loop), array] = is_shared and only_accumulates(op, loop.body, array)
        return reductions[id(loop), array]

    def accumulated(store: ir.Statement, loops: Loops) -> ir.Statement:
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
