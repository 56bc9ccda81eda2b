"""Cuts a loop that goes round a ring, as in `x[(t + shift) % n]`, where it wraps.

Within a piece the subscript just counts up, so it needs no division and the loop vectorises.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.ir.walk import assigned_in, find, reads_in, rewrite, variables_in
from kgen.schedule import terms
from kgen.schedule.terms import arithmetic, helper

_SHORT_RING = 8
_NOT_STRAIGHT = (ir.Loop, ir.While, ir.If, ir.Select, ir.Logic, ir.Break, ir.Continue)


def cut_at_wraps(op: ir.Op, block: ir.Block) -> ir.Block:
    def change(node: Any) -> Any:
        if not isinstance(node, ir.Loop) or node.step or terms.holds(node.body, *_NOT_STRAIGHT):
            return node
        if (
            terms.live_checks(op, node)
            or reads_in((node.start, node.stop))
            or variables_in(node.stop) & assigned_in(node)
        ):
            return node
        subscripts = (index for load in find(node.body, ir.Load) for index in load.indices[-1:])
        ring = next((index for index in subscripts if _goes_round(node, index)), None)
        return _in_pieces(node, ring) if isinstance(ring, ir.Binary) else node

    return rewrite(block, change)


def _goes_round(loop: ir.Loop, index: ir.Expr) -> bool:
    match index:
        case ir.Binary(operator="%", right=ir.Const(value=length)) if length < _SHORT_RING:
            return False
        case ir.Binary(operator="%", left=ir.Binary(operator="+" | "-") as moved) if moved.left == loop.variable:
            fixed = (moved.right, index.right)
            return not reads_in(fixed) and not variables_in(fixed) & (terms.declared_in(loop) | assigned_in(loop))
    return False


def _in_pieces(loop: ir.Loop, ring: ir.Binary) -> ir.Statement:
    position, span = loop.variable, loop.span
    first, stop, place = (ir.Var(f"{position.name}@piece_{part}") for part in ("first", "stop", "place"))
    counted = arithmetic("+", place, arithmetic("-", position, first))
    body = rewrite(loop.body, lambda node: counted if node == ring else node)
    piece = (
        ir.Declare(place, rewrite(ring, lambda node: first if node == position else node), span),
        ir.Declare(stop, helper("advance", first, helper("until_wrap", place, ring.right), loop.stop), span),
        dataclasses.replace(loop, start=first, stop=stop, body=body),
        ir.Assign(first, stop, span),
    )
    pieces = ir.While(ir.Compare("<", first, loop.stop), piece, span)
    return ir.If(terms.TRUE, (ir.Declare(first, loop.start, span), pieces), (), span)
