"""Holds a kernel's own arrays wide for all their life, if they have signed totals or long float sums.

blocks b in 0..B:               blocks b in 0..B:
    row = shared(i32, D)            row = shared(i128, D)
    threads k in 0..K:              threads k in 0..K:
        row[at[k]] += x[k]              row[at[k]] += x[k]
    settle row                      parallel i in 0..D: i32(row[i]), checked
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from functools import partial

from kgen import ir
from kgen.analysis import effects, sums, verdicts
from kgen.analysis.placement import is_host_control, place_scalars
from kgen.ir import build, types
from kgen.ir.walk import (
    find,
    kept,
    regions,
    variables_in,
    walk,
    with_blocks,
)
from kgen.passes.widen import hold, holding_type


def widen_local_totals(op: ir.Op) -> ir.Op:
    return dataclasses.replace(op, body=kept(op.body, _Holder(op).on_host(op.body)))


class _Holder:
    def __init__(self, op: ir.Op) -> None:
        scalars = place_scalars(op, op.body)
        self.op, self.host, self.static, self.numbers = op, scalars.host, scalars.static, itertools.count(1)

    def on_host(self, block: ir.Block) -> ir.Block:
        return tuple(
            with_blocks(one, self.on_host)
            if is_host_control(one, self.host)
            else one
            if isinstance(one, ir.Settle)
            else self.with_locals_held(one)
            for one in block
        )

    def with_locals_held(self, kernel: ir.Statement) -> ir.Statement:
        checked = {settle.subject for settle in find(kernel, ir.Settle) if verdicts.total_check(self.op, settle)}
        accumulated = {array for array, step in effects.accumulations(kernel) if step.operator in ("+", "-", "*")}
        held: dict[ir.Array, ir.Array] = {}
        for array in (allocation.array for allocation in find(kernel, ir.Allocate) if allocation is not kernel):
            is_long = self.needs_f64(kernel, array)
            element = holding_type(array, is_long, array in checked)
            if (is_long or array in accumulated) and not types.same(element, array.element):
                held[array] = build.stand_in(array, f"local#{next(self.numbers)}", element)
        block = self.settled((kernel,), held)
        for array, wide in held.items():
            block = hold(block, array, wide)
        return block[0]

    def settled(self, block: ir.Block, held: Mapping[ir.Array, ir.Array]) -> ir.Block:
        """Each region tests its own loads, and after it every element."""
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            if isinstance(statement, ir.Offsets | ir.Argsort):
                statement = dataclasses.replace(statement, body=self.settled(statement.body, held))
            statement, span = with_blocks(statement, partial(self.settled, held=held)), statement.span
            tests: list[ir.Statement] = []
            for settle in settles:
                if (check := verdicts.total_check(self.op, settle)) and isinstance(array := settle.subject, ir.Array):
                    (statement,) = hold((statement,), array, held[array], check)
                    nest, at = build.whole(array, "i")
                    fits = ir.Cast(
                        build.element(held[array], *at), array.element, (dataclasses.replace(check, position=at),)
                    )
                    tests += build.nested(nest, (ir.Evaluate(fits, span),), span)
            result += [statement, *tests]
        return tuple(result)

    def needs_f64(self, kernel: ir.Statement, array: ir.Array) -> bool:
        """Whether the array has long sums, and isn't a row that one thread passes over for each term."""
        loops = [node for node in walk(kernel) if isinstance(node, sums.Repeating)]
        additions = [addition for loop in loops for addition in sums.long_sums(self.op, loop).get(array, ())]
        grid = tuple(end for loop in find(kernel, ir.Loop) if loop.kind == "threads" for end in (loop.start, loop.stop))
        is_own = array.space == "scratch" or (array.space == "private" and variables_in(grid) <= self.static)
        return bool(additions) and (not is_own or any(map(sums.is_scattered, additions)))
