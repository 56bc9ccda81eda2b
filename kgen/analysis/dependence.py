"""Which iterations of a loop may reach the same element, and what a loop leaves alone."""

from __future__ import annotations

from kgen import ir
from kgen.analysis.effects import declared_in
from kgen.analysis.verdicts import live_checks
from kgen.ir.build import axis_of
from kgen.ir.plan import Axis
from kgen.ir.walk import find, variables_in


def is_contended(op: ir.Op, variable: ir.Var, array: ir.Array) -> bool:
    return (variable.name.partition("@")[0], array.name.partition("@")[0]) not in op.findings.uncontended


def rectangle(op: ir.Op, loop: ir.Loop) -> tuple[tuple[Axis, ...], ir.Block]:
    """The loops nested directly in `loop` whose bounds can be evaluated ahead of it, and what they enclose."""
    nest, body = [axis_of(loop)], loop.body
    while len(body) == 1 and isinstance(inner := body[0], ir.Loop) and inner.kind == loop.kind:
        bounds = (inner.start, inner.stop)
        if find(bounds, ir.Load) or live_checks(op, bounds) or variables_in(bounds) & declared_in(loop):
            break
        nest.append(axis_of(inner))
        body = inner.body
    return tuple(nest), body
