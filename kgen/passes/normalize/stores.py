"""Turns an accumulation into a store where nothing else adds to its element, and skips the load of a fresh zero.

    out = zeros(f32, N)                 out = zeros(f32, N)
    parallel i in 0..N:                 parallel i in 0..N:
        out[i] += x[i]                      out[i] = x[i] + 0.0
        y[i] -= x[i]                        y[i] = y[i] - x[i]

A result that is stored whole then needs no zeros first.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import dependence
from kgen.analysis.dependence import changed_by, statements_in
from kgen.ir import build, types
from kgen.ir.walk import reads_in, regions, rewrite
from kgen.passes.normalize.accumulations import reductions_of
from kgen.passes.normalize.rewriting import Loops, is_in_blocks, may_fail, rewrite_blocks


def store_uncontended(op: ir.Op) -> ir.Op:
    fresh = _first_updates(op)
    depths: dict[ir.Array, int] = {}
    """How many loops are around each array's allocation."""

    def stored(step: ir.Accumulate, settles: tuple[ir.Settle, ...], loops: Loops) -> ir.Store | None:
        target = step.target
        if not isinstance(target, ir.Load) or not loops or is_in_blocks(loops) or may_fail(op, (target, *settles)):
            return None
        array, possible = target.array, types.possible(target.type)
        if possible & set(types.HALVES) and depths.get(array):  # which holds its totals unrounded
            return None
        if step.operator in ("+", "-", "*") and possible & {*types.HALVES, *types.SIGNED} and not settles:
            return None  # the total is settled further out
        outer = loops[depths.get(array, 0) :]
        shared = [loop for loop in outer if not dependence.is_apart(op, loop, array)]
        if any(getattr(loop, "is_parallel", False) or array in reductions_of(op)(loop) for loop in shared):
            return None
        if step.operator == "last":
            return ir.Store(target, build.converted(step.value, target.type), step.span)
        type_ = types.wide(target.type)
        old, term = build.converted(target, type_), build.converted(step.value, type_)
        if not shared and fresh.get(array) is step:
            old = ir.Const(False if type_ == ir.BOOL else 0, type_)
        value = ir.Binary(step.operator, old, term, type_)
        return ir.Store(target, build.converted(value, target.type), step.span)

    def change(block: ir.Block, loops: Loops) -> ir.Block:
        depths.update({one.array: len(loops) for one in block if isinstance(one, ir.Allocate)})
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.Store) and fresh.get(statement.target.array) is statement:
                statement = _from_zero(op, statement, loops)
            store = isinstance(statement, ir.Accumulate) and stored(statement, settles, loops)
            result += (store,) if store else (statement, *settles)
        return tuple(result)

    return rewrite_blocks(op, change, outer_first=True)


def _from_zero(op: ir.Op, store: ir.Store, loops: Loops) -> ir.Store:
    """For the first store to an array of zeros. In a parallel loop, it was proved to reach its element once."""
    target = store.target
    is_once = all(getattr(loop, "is_parallel", False) or dependence.is_apart(op, loop, target.array) for loop in loops)
    if not is_once or is_in_blocks(loops) or target not in reads_in(store.value) or may_fail(op, store):
        return store
    zero = ir.Const(False if target.type == ir.BOOL else 0, target.type)
    return replace(store, value=rewrite(store.value, lambda node: zero if node == target else node))


def _first_updates(op: ir.Op) -> dict[ir.Array, ir.Statement]:
    """For each array of zeros, the first statement to change it, if no other in its kernel does."""
    zeros: set[ir.Array] = set()
    found: dict[ir.Array, ir.Statement] = {}
    for kernel in op.body:
        writes: dict[ir.Array, list[ir.Statement]] = {}
        for statement in statements_in((kernel,)):
            for array in zeros.intersection(changed_by(statement)) if not isinstance(statement, ir.Settle) else ():
                writes.setdefault(array, []).append(statement)
        found |= {array: steps[0] for array, steps in writes.items() if len(steps) == 1}
        zeros -= writes.keys()
        if isinstance(kernel, ir.Allocate) and kernel.fill is None:
            zeros.add(kernel.array)
    return found
