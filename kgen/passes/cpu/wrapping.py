"""Cuts a loop that goes round a ring, as in `x[(t + shift) % n]`, where it wraps.

Within a piece the subscript just counts up, so it needs no division and the loop vectorises. One turn round a ring of
constant length isn't cut: it picks between two such subscripts, and keeps a length that the compiler can see.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import as_sum, slope
from kgen.ir import build
from kgen.ir.build import arithmetic, intrinsic
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import assigned_in, find, reads_in, rewrite, substitute, variables_in, writes_in

_SHORT_RING = 8
_NOT_STRAIGHT = (ir.Loop, ir.While, ir.If, ir.Select, ir.Logic, ir.Break, ir.Continue)


def cut_at_wraps(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body

    def change(node: Any) -> Any:
        if not isinstance(node, ir.Loop) or node.step or effects.holds(node.body, *_NOT_STRAIGHT):
            return node
        if (
            verdicts.live_checks(op, node)
            or reads_in((node.start, node.stop))
            or variables_in(node.stop) & assigned_in(node)
        ):
            return node
        subscripts = (index for load in find(node.body, ir.Load) for index in load.indices[-1:])
        ring = next((index for index in subscripts if _goes_round(node, index)), None)
        if not isinstance(ring, ir.Binary):
            return node
        whole = next((axis for axis in kernel.nest if axis.variable == node.variable), node)
        is_one_turn = (whole.start, whole.stop) == (build.ZERO, ring.right) and not find(
            tuple(writes_in(node)), ir.Binary
        )
        if is_one_turn and effects.depends_only_on(ring.right, plan.scalars.static):
            return _picking(node, ring)
        return _in_pieces(node, ring)

    return rewrite(block, change)


def _goes_round(loop: ir.Loop, index: ir.Expr) -> bool:
    match index:
        case ir.Binary(operator="%", right=ir.Const(value=length)) if length < _SHORT_RING:
            return False
        case ir.Binary(operator="%", left=ir.Binary(operator="+" | "-") as moved) if slope(moved, loop.variable) == 1:
            fixed = (*as_sum(moved).keys() - {loop.variable}, index.right)
            return not reads_in(fixed) and not variables_in(fixed) & (effects.declared_in(loop) | assigned_in(loop))
    return False


def _picking(loop: ir.Loop, ring: ir.Binary) -> ir.Block:
    position, place = loop.variable, ir.Var(f"{loop.variable.name}@ring_place")
    before_wrap = arithmetic("+", place, position)

    def change(node: Any) -> Any:
        if not isinstance(node, ir.Load) or node.indices[-1:] != (ring,):
            return node
        places = (before_wrap, arithmetic("-", before_wrap, ring.right))
        near, wrapped = (dataclasses.replace(node, indices=(*node.indices[:-1], index)) for index in places)
        return ir.Select(ir.Compare("<", before_wrap, ring.right), near, wrapped, node.type)

    opening = ir.Declare(place, substitute(ring, {position: build.ZERO}), loop.span)
    return (ir.If(build.TRUE, (opening, rewrite(loop, change)), (), loop.span),)


def _in_pieces(loop: ir.Loop, ring: ir.Binary) -> ir.Statement:
    position, span = loop.variable, loop.span
    first, stop, place = (ir.Var(f"{position.name}@piece_{part}") for part in ("first", "stop", "place"))
    counted = arithmetic("+", place, arithmetic("-", position, first))
    body = rewrite(loop.body, lambda node: counted if node == ring else node)
    piece = (
        ir.Declare(place, substitute(ring, {position: first}), span),
        ir.Declare(stop, intrinsic("advance", first, intrinsic("until_wrap", place, ring.right), loop.stop), span),
        dataclasses.replace(loop, start=first, stop=stop, body=body),
        ir.Assign(first, stop, span),
    )
    pieces = ir.While(ir.Compare("<", first, loop.stop), piece, span)
    return ir.If(build.TRUE, (ir.Declare(first, loop.start, span), pieces), (), span)
