"""Turns `continue` into an `if`, and a `break` that opens a `while` into its condition.

while true:                         while lo < hi:
    if lo >= hi:                        lo += 1
        break                           if not skip[lo]:
    lo += 1                                 n += 1
    if skip[lo]:
        continue
    n += 1
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis.effects import always_jumps, jumps_out_of
from kgen.ir import build
from kgen.passes.normalize.rewriting import Loops, opposite, rewrite_blocks

_MOST_JUMPS = 12
"""In one loop. Each makes the IR a level deeper."""


def structure_jumps(op: ir.Op) -> ir.Op:
    def change(block: ir.Block, _: Loops) -> ir.Block:
        return tuple(_structured(one) if isinstance(one, ir.Loop | ir.While) else one for one in block)

    return rewrite_blocks(op, change)


def _structured(loop: ir.Loop | ir.While) -> ir.Statement:
    if not 0 < len(list(jumps_out_of(loop.body))) <= _MOST_JUMPS:
        return loop
    loop = replace(loop, body=_without_continues(loop.body))
    while isinstance(loop, ir.While):
        match loop.body:
            case (ir.If(), ir.Settle(), *_):
                break
            case (ir.If(condition, (ir.Break(),), arm, origin=origin), *rest):
                goes_on, origin = opposite(condition), ~origin
            case (ir.If(goes_on, arm, (ir.Break(),), origin=origin), *rest):
                pass
            case _:
                break
        if loop.condition != build.TRUE:
            goes_on = ir.Logic("and", loop.condition, goes_on, origin=loop.origin)
        loop = replace(loop, condition=goes_on, body=(*arm, *rest), origin=origin)
    return loop


def _without_continues(block: ir.Block) -> ir.Block:
    """For a block whose end is the end of the iteration."""
    if block and isinstance(block[-1], ir.Continue):
        block = block[:-1]
    for place, branch in enumerate(block):
        if not isinstance(branch, ir.If) or not any(isinstance(jump, ir.Continue) for jump in jumps_out_of((branch,))):
            continue
        condition, then, otherwise, rest = branch.condition, branch.then, branch.otherwise, block[place + 1 :]
        origin = branch.origin
        while not otherwise and len(then) == 1 and isinstance(inner := then[0], ir.If) and not inner.otherwise:
            condition, then = ir.Logic("and", condition, inner.condition, origin=origin), inner.then
            origin = inner.origin
        if rest and isinstance(rest[0], ir.Settle):
            continue
        if always_jumps(then):
            otherwise += rest
        elif always_jumps(otherwise):
            then += rest
        elif rest:
            continue
        then, otherwise = _without_continues(then), _without_continues(otherwise)
        if not then:
            condition, then, otherwise, origin = opposite(condition), otherwise, (), ~origin
        return (*block[:place], ir.If(condition, then, otherwise, branch.span, origin=origin))
    return block
