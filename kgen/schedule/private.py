"""Turns each `private` array into an ordinary one, with leading axes that pick the thread."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from kgen import ir
from kgen.ir.walk import find, map_children, rewrite
from kgen.schedule import terms
from kgen.schedule.plan import Axis

Slots = Callable[[tuple[Axis, ...]], tuple[tuple[ir.Expr, ...], tuple[ir.Expr, ...], bool]]
"""For a `threads` nest: the leading extents, the leading subscripts, and whether the block shares the array."""


def by_thread(nest: tuple[Axis, ...]) -> tuple[tuple[ir.Expr, ...], tuple[ir.Expr, ...], bool]:
    subscripts = tuple(terms.arithmetic("-", axis.variable, axis.start) for axis in nest)
    return tuple(map(terms.extent_of, nest)), subscripts, True


def expand_private(op: ir.Op, body: ir.Block, slots: Slots) -> ir.Block:
    expanded: dict[ir.Array, ir.Array] = {}

    def in_nests(node: ir.Expr | ir.Statement) -> ir.Expr | ir.Statement:
        if not (isinstance(node, ir.Loop) and node.kind == "threads"):
            return map_children(node, in_nests)
        if not any(load.array.space == "private" for load in find(node, ir.Load)):
            return node
        extents, subscripts, is_shared = slots(terms.rectangle(op, node)[0])

        def change(load: object) -> object:
            if not isinstance(load, ir.Load) or load.array.space != "private":
                return load
            array = ir.Array(
                load.array.name, load.array.element, extents + load.array.shape, "shared" if is_shared else "private"
            )
            return ir.Load(expanded.setdefault(load.array, array), subscripts + load.indices, load.checks)

        return rewrite(node, change)

    def allocation(node: object) -> object:
        if isinstance(node, ir.Allocate) and node.array in expanded:
            return dataclasses.replace(node, array=expanded[node.array])
        return node

    return rewrite(map_children(body, in_nests), allocation)
