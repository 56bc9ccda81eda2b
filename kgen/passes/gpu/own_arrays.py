"""Finds a place for the arrays that an iteration makes, if a team of lanes is to run it.

    kernel over r in 0..R:              kernel over r in 0..R:
        sums = zeros(f32, D)                sums = zeros(f32, D / lanes), in each lane's registers
        for k in 0..K:                      for k in 0..K:
            parallel d in 0..D:                 the team's lanes share out d:
                sums[d] += x[r, k, d]               sums[d / lanes] += x[r, k, d]

That takes every access to be of a lane's own column. Other arrays go to shared memory, in instances where they fit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from kgen import ir
from kgen.analysis import dependence, effects, sums
from kgen.ir import build
from kgen.ir.walk import find

_MOST_SHARED_ELEMENTS = 2048
"""Of one team. Even at 16 bytes each, they fit a block's shared memory without asking for more."""
_SHORT_LOOP = 16


def can_spread(op: ir.Op, array: ir.Array, body: ir.Block, team_loops: Sequence[ir.Loop]) -> bool:
    def accesses(tree: ir.Statement | ir.Block) -> list[ir.Load]:
        return [load for load in find(tree, ir.Load) if load.array == array]

    rows = [
        loop
        for loop in team_loops
        if (loop.start, loop.stop) == (build.ZERO, *array.shape[-1:]) and len(dependence.rectangle(op, loop)[0]) == 1
    ]
    own = sum(load.indices[-1] == loop.variable for loop in rows for load in accesses(loop))
    return own == len(accesses(body)) and all(one.array != array for one in find(body, ir.ArrayRef))


def fits_shared_memory(op: ir.Op, arrays: Sequence[ir.Array], body: ir.Block, team_loops: Sequence[ir.Loop]) -> ir.Expr:
    """A condition on the instance. Without it, each iteration gets one thread."""
    shared_out = {id(inner) for loop in team_loops for inner in dependence.statements_in((loop,))}
    loops = [one for one in dependence.statements_in(body) if isinstance(one, ir.Loop | ir.While)]
    serial = [loop for loop in loops if id(loop) not in shared_out]
    # Lanes would only repeat each other's work there, and a long sum's carry is one thread's own.
    is_mostly_serial = any(
        sums.most_trips(loop, {}) > _SHORT_LOOP and not any(id(one) in shared_out for one in find(loop, ir.Loop))
        for loop in serial
    )
    is_carried = any(set(arrays) & set(sums.long_sums(op, loop)) for loop in loops)
    # With these a block has a given number of teams, however much memory each needs.
    if is_mostly_serial or is_carried or op.block_size or effects.outer_assigned(body):
        return build.FALSE
    room = _MOST_SHARED_ELEMENTS // len(arrays)
    return build.both(*(_has_at_most(array, room) for array in arrays))


def _has_at_most(array: ir.Array, elements: int) -> ir.Expr:
    constants = [extent.value for extent in array.shape if isinstance(extent, ir.Const)]
    if len(constants) == len(array.shape):
        return ir.Const(math.prod(constants) <= elements, ir.BOOL)
    return ir.Compare("<=", build.intrinsic("count", *array.shape), ir.Const(elements, ir.I64))
