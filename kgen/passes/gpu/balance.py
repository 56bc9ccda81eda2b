"""Finds the team loops that may be cut into pieces when they turn out long: see templates/kgen/cuda_pieces.h.

Each piece runs the iteration up to the loop again, so that part must have no effects.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.analysis.cost import Estimator
from kgen.ir import build
from kgen.ir.walk import arrays_written, find


def loops_to_cut(
    estimator: Estimator, team_loops: Sequence[ir.Loop], hazards: Set[ir.Array]
) -> dict[ir.Var, tuple[ir.Expr, ir.Expr]]:
    """Each with its usual length and its greatest."""
    kernel = estimator.kernel
    if effects.outer_assigned(kernel.body) or not all(map(estimator.known_trips, kernel.nest)):
        return {}
    found: dict[ir.Var, tuple[ir.Expr, ir.Expr]] = {}
    firsts = list(_first_loops(kernel.body, {loop.variable for loop in team_loops}))
    for loop in firsts:
        if arrays_written(loop) & hazards or effects.results_of(loop) > 1:
            continue
        match length := estimator.trips(loop):
            case ir.Intrinsic("per", (longest, _)) | (ir.Intrinsic("trips") as longest):
                if inner := dependence.rectangle(estimator.op, loop)[0][1:]:
                    length, longest = (build.arithmetic("*", n, estimator.nest_trips(inner)) for n in (length, longest))
                # One warp runs what follows a cut loop. A whole block does better if the rows are all alike.
                if length != longest or len(team_loops) == len(firsts):
                    found[loop.variable] = length, longest
    return found


def _first_loops(block: ir.Block, team_loops: Set[ir.Var]) -> Iterator[ir.Loop]:
    """On each path, the team loop that neither a write nor another comes before."""
    for statement in block:
        if isinstance(statement, ir.If):
            yield from _first_loops(statement.then, team_loops)
            yield from _first_loops(statement.otherwise, team_loops)
        elif isinstance(statement, ir.Loop) and statement.variable in team_loops:
            yield statement
        if arrays_written(statement) or any(loop.variable in team_loops for loop in find(statement, ir.Loop)):
            return
