"""Reorders a nest of short constant loops around one accumulation, so that its sums fit in registers.

In `for k: for m: for n: sums[m, n] += ...` every turn of `k` passes over all the sums. With `m` outside `k`, a row of
them stays in registers meanwhile. Each element still gets its terms in the same order.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.ir.walk import arrays_read, variables_in
from kgen.schedule import terms

_REGISTERS = 16


def keep_sums_in_registers(op: ir.Op, block: ir.Block) -> ir.Block:
    return tuple(
        _reordered(op, statement) or terms.with_blocks(statement, lambda inner: keep_sums_in_registers(op, inner))
        for statement in block
    )


def _reordered(op: ir.Op, statement: ir.Statement) -> ir.Statement | None:
    lengths: dict[ir.Loop, int] = {}
    while True:
        match statement:
            case ir.Loop(kind="for", start=ir.Const() as start, stop=ir.Const() as stop, step=None, body=(inner,)):
                lengths[statement], statement = int(stop.value - start.value), inner
            case ir.Accumulate(target=ir.Load() as target) if lengths:
                break
            case _:
                return None
    if terms.live_checks(op, statement) or target.array in arrays_read(statement):
        return None
    spreading = [loop for loop in lengths if loop.variable in target.indices]
    summing = [loop for loop in lengths if loop not in spreading]
    if variables_in(target) & {loop.variable for loop in summing}:
        return None
    innermost: list[ir.Loop] = []
    sums = 1
    while spreading and (sums := sums * lengths[spreading[-1]]) <= _REGISTERS:
        innermost.insert(0, spreading.pop())
    for loop in reversed((*spreading, *summing, *innermost)):
        statement = dataclasses.replace(loop, body=(statement,))
    return statement
