"""Keeps scratch that only ever holds positions in 32 bits, which halves what a GPU moves to zero, write and read it.

The array becomes a plane of low halves. A plane of high halves follows only in calls whose sizes need it.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic
from kgen.ir.types import U32
from kgen.ir.walk import arrays_read, find, map_children

LOW_BITS = 32


def narrow_positions(op: ir.Op) -> ir.Op:
    body = op.body
    for allocation in [statement for statement in body if isinstance(statement, ir.Allocate)]:
        array = allocation.array
        is_plain = array.space == "scratch" and array.element == ir.I64 and array.shape and allocation.fill is None
        if is_plain and (limits := _limits(op, body, array)):
            is_long = build.either(*(ir.Compare(">=", size, ir.Const(1 << LOW_BITS, ir.I64)) for size in limits))
            planes = ir.Select(is_long, ir.Const(2, ir.I64), ONE, ir.I64)
            halves = dataclasses.replace(build.stand_in(array, "halves", U32), shape=(planes, *array.shape))
            body = _in_halves(body, array, halves, is_long)
    return dataclasses.replace(op, body=body)


def _limits(op: ir.Op, body: ir.Block, array: ir.Array) -> list[ir.Expr]:
    """Sizes, if each value that is stored lies between 0 and one of them."""
    if array in dict(effects.accumulations(body)) or any(verify.subject == array for verify in find(body, ir.Verify)):
        return []
    limit_of: dict[ir.Expr, ir.Expr] = {size: size for size in signature.size_variables(op)}
    limit_of |= {
        loop.variable: loop.stop for loop in find(body, ir.Loop) if loop.start in (ZERO, ONE) and loop.stop in limit_of
    }
    stores = [store for store in find(body, ir.Store) if store.target.array == array]
    # The subscripts are evaluated again after the low half is stored.
    if all(store.value in limit_of and array not in arrays_read(store) for store in stores):
        return [limit_of[store.value] for store in stores]
    return []


def _in_halves(body: ir.Block, array: ir.Array, halves: ir.Array, is_long: ir.Expr) -> ir.Block:
    bits, mask = ir.Const(LOW_BITS, ir.I64), ir.Const((1 << LOW_BITS) - 1, ir.I64)

    def half(plane: ir.Expr, load: ir.Load) -> ir.Load:
        return ir.Load(halves, (plane, *load.indices), (ir.IN_RANGE, *load.checks))

    def changed(node: Any) -> Any:
        if isinstance(node, ir.Store) and node.target.array == array:
            target, span = map_children(node.target, changed), node.span
            low = ir.Store(half(ZERO, target), ir.Cast(arithmetic("&", node.value, mask), U32), span)
            high = ir.Store(half(ONE, target), ir.Cast(arithmetic(">>", node.value, bits), U32), span)
            return low, ir.If(is_long, (high,), (), span)
        node = map_children(node, changed)
        if isinstance(node, ir.Load) and node.array == array:
            lower, upper = (ir.Cast(half(plane, node), ir.I64) for plane in (ZERO, ONE))
            return arithmetic("|", lower, ir.Select(is_long, arithmetic("<<", upper, bits), ZERO, ir.I64))
        return (
            dataclasses.replace(node, array=halves) if isinstance(node, ir.Allocate) and node.array == array else node
        )

    return map_children(body, changed)
