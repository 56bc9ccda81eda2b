"""Finds out from the data whether a statement's signed totals could overflow, at a cost that follows its terms.

    parallel k in 0..K:             parallel k in 0..K:
        out[idx[k]] += x[k]             mass += abs(f64(x[k]))
                                        peak max= abs(f64(out[idx[k]]))
                                    is_tight = mass + peak >= the highest value of out's type

If they can't, the statement runs in place, and its arrays need no wider copy.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir import build, types
from kgen.ir.walk import arrays_read, arrays_written, find, rewrite

_MARGIN = ir.Const(1 - 2**-10, types.F64)
"""For the rounding of the f64 sum."""


class HeadroomTest(NamedTuple):
    block: ir.Block
    is_tight: ir.Expr


def headroom_test(
    op: ir.Op, statement: ir.Statement, arrays: Sequence[ir.Array], fresh: Set[ir.Array], number: int
) -> HeadroomTest | None:
    """It raises what the statement would. `fresh` are the arrays that still hold their zeros."""
    only_adds = all(step.operator in ("+", "-") for array, step in effects.accumulations(statement) if array in arrays)
    if (
        not only_adds
        or any(store.target.array in arrays for store in find(statement, ir.Store))
        or arrays_read(statement) & arrays_written(statement)
        or effects.outer_assigned(statement)
        or effects.holds((statement,), ir.Allocate, ir.Settle, ir.Offsets, ir.Argsort)
    ):
        return None
    span = statement.span
    mass = {array: ir.Var(f"mass#headroom{number}_{at}", types.F64) for at, array in enumerate(arrays)}
    peak = {a: ir.Var(f"peak#headroom{number}_{at}", types.F64) for at, a in enumerate(arrays) if a not in fresh}

    def noted(value: ir.Expr, operator: Any, into: ir.Var | None) -> ir.Block:
        if into:
            return (ir.Accumulate(into, operator, ir.Unary("abs", build.converted(value, types.F64), types.F64), span),)
        return (ir.Evaluate(value, span),) if verdicts.live_checks(op, value) else ()

    def change(node: Any) -> Any:
        if not isinstance(node, ir.Store | ir.Accumulate) or not isinstance(target := node.target, ir.Load):
            return node
        old, term = noted(target, "max", peak.get(target.array)), noted(node.value, "+", mass.get(target.array))
        return (*term, *old) if isinstance(node, ir.Store) else (*old, *term)

    def is_tight(array: ir.Array) -> ir.Expr:
        reach = build.arithmetic("+", mass[array], peak[array]) if array in peak else mass[array]
        room = build.arithmetic("*", build.converted(ir.Limit(True, array.element), types.F64), _MARGIN)
        return build.both(build.is_among(array.element, types.SIGNED), ir.Compare(">=", reach, room))

    zeros = (ir.Declare(variable, ir.Const(0.0, types.F64), span) for variable in (*mass.values(), *peak.values()))
    return HeadroomTest((*zeros, *rewrite((statement,), change)), build.either(*map(is_tight, arrays)))
