"""Splits a loop wherever a subscript wraps around, so that within each piece it only counts, and needs no division.

    parallel i in 0..N:                 next = 0
        out[i] = x[(i + s) % M]         while next < N:
                                            first = next
                                            place = (first + s) % M
                                            stop = min(first + M - place, N)
                                            parallel i in first..stop:
                                                out[i] = x[place + (i - first)]
                                            next = stop

One turn around a ring of constant length stays one loop, whose length the C++ compiler can see. It picks between the
elements before and after the wrap.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence, Set
from functools import reduce
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.affine import Sum, as_expr
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import Axis
from kgen.ir.walk import assigned_in, find, rewrite, substitute, variables_in, writes_in


class Ring(NamedTuple):
    variable: ir.Var
    """Stands for `position % length` in the loop's body."""
    position: Sum
    """It moves by 1 or -1 with each iteration."""
    length: ir.Expr

    def at(self, variable: ir.Var, value: ir.Expr) -> ir.Expr:
        position = {value if term == variable else term: factor for term, factor in self.position.items()}
        return arithmetic("%", as_expr({term: n for term, n in position.items() if term != ZERO}), self.length)


def split_at_wraps(loop: ir.Loop, whole: Axis, rings: Sequence[Ring], static: Set[ir.Var]) -> ir.Block:
    """The loop runs over `whole`, or a part of it."""
    ring, *others = rings
    is_one_turn = (whole.start, whole.stop) == (ZERO, ring.length) and ring.position[loop.variable] == 1
    if is_one_turn and not others and effects.depends_only_on(ring.length, frozenset(static)):
        return _picking(loop, ring)
    return _in_pieces(loop, rings)


def _picking(loop: ir.Loop, ring: Ring) -> ir.Block:
    place = ir.Var(f"{ring.variable.name}_place")
    before = arithmetic("+", place, loop.variable)
    after, has_room = arithmetic("-", before, ring.length), ir.Compare("<", before, ring.length)
    declarations = find(loop, ir.Declare)
    names = {ring.variable, *(one.variable for one in declarations)} - assigned_in(loop)
    names -= {one.variable for one in declarations if one.value != ring.variable}
    written = writes_in(loop)

    def pick(node: Any) -> Any:
        if not isinstance(node, ir.Load) or node in written or not variables_in(node) & names:
            return node
        near, wrapped = (substitute(node, dict.fromkeys(names, index)) for index in (before, after))
        return ir.Select(has_room, near, wrapped, node.type)

    body = substitute(rewrite(loop.body, pick), {ring.variable: ir.Select(has_room, before, after, ir.I64)})
    return ir.Declare(place, ring.at(loop.variable, ZERO), loop.span), dataclasses.replace(loop, body=body)


def _in_pieces(loop: ir.Loop, rings: Sequence[Ring]) -> ir.Block:
    variable, span = loop.variable, loop.span
    rest, first, stop = (ir.Var(f"{variable.name}@piece_{part}") for part in ("next", "first", "stop"))
    # `rest` is never below the start, but the verifier knows nothing of a variable that changes.
    opening: list[ir.Statement] = [ir.Declare(first, arithmetic("max", rest, loop.start), span)]
    counters, lengths = {}, []
    for ring in rings:
        place, rises = ir.Var(f"{ring.variable.name}_place"), ring.position[variable] > 0
        opening.append(ir.Declare(place, ring.at(variable, first), span))
        counters[ring.variable] = arithmetic("+" if rises else "-", place, arithmetic("-", variable, first))
        behind = place if rises else intrinsic("subtract", intrinsic("subtract", ring.length, ONE), place)
        lengths.append(intrinsic("until_wrap", behind, ring.length))
    length = reduce(lambda a, b: build.arithmetic("min", a, b), lengths)  # type: ignore[arg-type, return-value]
    piece: ir.Block = (
        *opening,
        ir.Declare(stop, intrinsic("advance", first, length, loop.stop), span),
        dataclasses.replace(loop, start=first, stop=stop, body=substitute(loop.body, counters)),
        ir.Assign(rest, stop, span),
    )
    return ir.Declare(rest, loop.start, span), ir.While(ir.Compare("<", rest, loop.stop), piece, span)
