"""Turns each `private` array into an ordinary one, with further axes that pick the thread.

sums = private(f32, 8)              sums = shared(f32, 8, T)
threads t in 0..T:                  threads t in 0..T:
    sums[m] += v                        sums[m, t] += v
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Literal, NamedTuple

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.ir import build
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.walk import find, map_children, rewrite


class Slots(NamedTuple):
    """The axes that pick a thread of one `threads` nest, with their subscripts."""

    leading: tuple[tuple[ir.Expr, ir.Expr], ...]
    trailing: tuple[tuple[ir.Expr, ir.Expr], ...] = ()
    space: Literal["shared", "private"] = "shared"


def in_thread_axes(plan: Plan, kernel: Kernel) -> ir.Block:
    return _expanded(plan.op, kernel.body, _by_thread)


def in_registers(plan: Plan, kernel: Kernel) -> ir.Block:
    """A GPU thread keeps its own part, one for each of its rounds, if the instance fixes how many those are."""

    def slots(nest: tuple[Axis, ...]) -> Slots:
        count = build.iterations(nest)
        if not effects.depends_only_on(count, plan.scalars.static):
            return _by_thread(nest)
        return Slots(((build.intrinsic("rounds", count), build.intrinsic("this_round", count)),), space="private")

    return _expanded(plan.op, kernel.body, slots)


def _by_thread(nest: tuple[Axis, ...]) -> Slots:
    """Neighbouring threads get neighbouring elements."""
    axes = tuple((build.extent_of(axis), build.arithmetic("-", axis.variable, axis.start)) for axis in nest)
    return Slots(axes[:-1], axes[-1:])


def _expanded(op: ir.Op, body: ir.Block, slots: Callable[[tuple[Axis, ...]], Slots]) -> ir.Block:
    expanded: dict[ir.Array, ir.Array] = {}

    def in_nests(node: ir.Expr | ir.Statement) -> ir.Expr | ir.Statement:
        if not (isinstance(node, ir.Loop) and node.kind == "threads"):
            return map_children(node, in_nests)
        if not any(load.array.space == "private" for load in find(node, ir.Load)):
            return node
        leading, trailing, space = slots(dependence.rectangle(op, node)[0])

        def change(load: object) -> object:
            if not isinstance(load, ir.Load) or load.array.space != "private":
                return load
            own = zip(load.array.shape, load.indices, strict=True)
            shape, indices = zip(*leading, *own, *trailing, strict=True)
            array = expanded.setdefault(load.array, ir.Array(load.array.name, load.array.element, shape, space))
            return ir.Load(
                array, indices, (*[ir.IN_RANGE] * len(leading), *load.checks, *[ir.IN_RANGE] * len(trailing))
            )

        return rewrite(node, change)

    def allocation(node: object) -> object:
        if isinstance(node, ir.Allocate) and node.array in expanded:
            return dataclasses.replace(node, array=expanded[node.array])
        return node

    return rewrite(map_children(body, in_nests), allocation)
