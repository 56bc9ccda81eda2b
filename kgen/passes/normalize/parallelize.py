"""Makes a `for` parallel if its iterations are independent, or only add to totals that it doesn't read.

    total = 0.0                         total = 0.0
    for i in 0..N:                      parallel i in 0..N:
        out[i] = 2 * x[i]                   out[i] = 2 * x[i]
        total = total + x[i]                total += x[i]

The other way, a short loop inside a kernel becomes a `for`, which the C++ compiler unrolls.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, signature, sums
from kgen.analysis.dependence import changed_in, made_in, statements_in
from kgen.ir import types
from kgen.ir.walk import arrays_read, rewrite, variables_in
from kgen.passes.normalize.accumulations import as_accumulation, reductions_of
from kgen.passes.normalize.rewriting import (
    Loops,
    fails_itself,
    is_in_blocks,
    is_in_kernel,
    rewrite_blocks,
    with_uncontended,
)

_SHORT_LOOP = 8
_FEW_LAUNCHES = 64


def parallelize_loops(op: ir.Op) -> ir.Op:
    uncontended = set(op.findings.uncontended)

    def change(block: ir.Block, loops: Loops) -> ir.Block:
        return tuple(parallelized(op, one, loops, uncontended) for one in block)

    return with_uncontended(rewrite_blocks(op, change, outer_first=True), uncontended)


def parallelized(op: ir.Op, loop: ir.Statement, loops: Loops, uncontended: set[tuple[str, str]]) -> ir.Statement:
    """Adds its findings to `uncontended`."""
    if not isinstance(loop, ir.Loop) or loop.is_parallel or loop.step or is_in_blocks(loops):
        return loop
    shared = changed_in(loop.body) - made_in(loop.body)
    if not _is_independent(op, loop, shared) or not (is_in_kernel(loops) or _is_worth_a_launch(op, loop, loops)):
        return loop
    arrays = (array for array in shared if isinstance(array, ir.Array))
    uncontended.update((loop.variable.name, a.name) for a in arrays if dependence.is_apart(op, loop, a))

    def change(node: Any) -> Any:
        if isinstance(node, ir.Settle) and isinstance(node.subject, ir.Var) and node.subject in shared:
            return ()
        is_total = isinstance(node, ir.Assign) and node.variable in shared
        return as_accumulation(op, node) if is_total else node

    return replace(loop, kind="parallel", body=rewrite(loop.body, change))


def _is_independent(op: ir.Op, loop: ir.Loop, shared: set[ir.Array | ir.Var]) -> bool:
    if any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body)):
        return False
    for statement in statements_in(loop.body):
        match statement:
            case ir.Loop(kind="blocks"):
                return False
            case ir.Allocate(array) if types.possible(array.element) & set(types.HALVES):
                return False  # its totals would no longer be rounded
            case ir.Settle(ir.Var() as variable) if variable in shared and fails_itself(op, statement):
                return False
            case ir.Settle(ir.Array() as array, whole) if array in shared:
                if whole or not dependence.is_apart(op, loop, array):
                    return False
    return all(
        (isinstance(subject, ir.Array) and (dependence.is_apart(op, loop, subject) or _only_marks(loop, subject)))
        or subject in reductions_of(op)(loop)
        for subject in shared
    )


def _only_marks(loop: ir.Loop, array: ir.Array) -> bool:
    """Stores of one constant don't collide."""
    writes = (one for one in statements_in(loop.body) if array in dependence.changed_by(one))
    value, *others = {one.value if isinstance(one, ir.Store) else None for one in writes}
    return isinstance(value, ir.Const) and not others and array not in arrays_read(loop.body)


def _is_worth_a_launch(op: ir.Op, loop: ir.Loop, around: Loops) -> bool:
    """For a loop outside every kernel. As a kernel, it is launched in each turn of the loops around it."""
    inner = [one for one in statements_in(loop.body) if isinstance(one, ir.Loop)]
    trips = sums.most_trips(loop, {})
    if trips <= _SHORT_LOOP or (trips <= _FEW_LAUNCHES and any(one.is_parallel for one in inner)):
        return False
    if not around or any(isinstance(one, ir.Loop) and one.is_parallel for one in statements_in(around[-1].body)):
        return True
    static = signature.static_variables(op)
    is_long = [not effects.depends_only_on(one.stop, static) for one in (loop, *inner)]
    # A step in time sweeps the same elements in every turn, whereas a row's loop moves on.
    outer = made_in(around[:1]) | changed_in(around[:1])
    moves_on = not (outer - made_in((loop,)) - changed_in(loop.body)).isdisjoint(variables_in(loop))
    return is_long[0] and (any(is_long[1:]) or not moves_on)


def serialize_short_loops(op: ir.Op) -> ir.Op:
    def is_short(loop: ir.Statement) -> bool:
        return (
            isinstance(loop, ir.Loop)
            and loop.kind == "parallel"
            and all(isinstance(bound, ir.Const) for bound in (loop.start, loop.stop))
            and sums.most_trips(loop, {}) <= _SHORT_LOOP
            and not any(isinstance(one, ir.ArgReduce) for one in statements_in(loop.body))
        )

    def change(block: ir.Block, loops: Loops) -> ir.Block:
        if not is_in_kernel(loops) or is_in_blocks(loops):
            return block
        is_nest = len(block) == 1 and getattr(loops[-1], "kind", None) == "parallel" and loops[-1].body[0] is block[0]
        return block if is_nest else tuple(replace(one, kind="for") if is_short(one) else one for one in block)  # type: ignore[arg-type]

    return rewrite_blocks(op, change, outer_first=True)
