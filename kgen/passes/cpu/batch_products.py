"""Batches the shallow products of a block's tiles, as a GPU's kernels are written, into ones deep enough for a CPU.

    for s in 0..steps:                          for s in 0..steps:
        ...load a_tile and b_tile                   ...load a_tile and b_tile
        threads y, x: for k in 0..16:               append them to left and right
            sums[y, x] += a_tile[y, k]              every eighth step: add_products(totals, left, right)
                * b_tile[k, x]                  add_products(totals, what is left over)
                                                sums += totals

As written, each step would load and store all the sums for 16 terms each.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.affine import as_sum, constant_gap
from kgen.analysis.contractions import Pairing, pairings
from kgen.analysis.sums import LONGEST_CHAIN
from kgen.ir import build, types
from kgen.ir.build import FALSE, ONE, TRUE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.types import F32, F64
from kgen.ir.walk import find, kept, moved, reads_in, substitute, variables_in, with_blocks

_FEWEST, _MOST = 16, 256
"""Rows, and columns."""


def batch_products(plan: Plan, kernel: Kernel) -> ir.Block:
    local = effects.allocated_in(kernel.body)

    def change(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Loop) and statement.kind == "for":
            for nest in statement.body:
                if batch := _batch(plan.op, statement, nest, local - effects.allocated_in(statement)):
                    return batch.result()
        return with_blocks(statement, visit)

    def visit(block: ir.Block) -> ir.Block:
        return kept(block, tuple(map(change, block)))

    return visit(kernel.body) if kernel.is_blocks else kernel.body


def _points(axes: Sequence[Axis]) -> int:
    return math.prod(constant_gap(axis.stop, axis.start) or 0 for axis in axes)


def _descend(statement: ir.Statement) -> tuple[list[Axis], ir.Block]:
    """The loops of constant length that are nested directly in each other, and what they enclose."""
    match statement:
        case ir.Loop(start=build.ZERO, stop=ir.Const(length), step=None) if length > 0:
            inner, body = _descend(statement.body[0]) if len(statement.body) == 1 else ([], statement.body)
            return [build.axis_of(statement), *inner], body
    return [], (statement,)


def _addition(nest: ir.Statement) -> tuple[list[Axis], ir.Accumulate, ir.Expr] | None:
    """A nest's loops and its one accumulation, with where that ends up: it may have been promoted to a variable."""
    axes, body = _descend(nest)
    match body:
        case (ir.Accumulate() as step,):
            return axes, step, step.target
        case (ir.Declare(total, start), loop, last) if start == build.identity("+", total.type):
            depth, inner = _descend(loop)
            if isinstance(last, ir.If) and last.condition == build.negation(intrinsic("same_bits", total, start)):
                last = last.then[0] if len(last.then) == 1 and not last.otherwise else last
            match inner, last:
                case (ir.Accumulate() as step,), ir.Accumulate(target, "+", ir.Cast(added) | added):
                    is_promoted = step.target == added == total and total not in variables_in((step.value, target))
                    return ([*axes, *depth], step, target) if is_promoted else None
    return None


def _batch(op: ir.Op, loop: ir.Loop, nest: ir.Statement, local: set[ir.Array]) -> _Batch | None:
    if not (found := _addition(nest)):
        return None
    axes, step, target = found
    if not (isinstance(target, ir.Load) and target.array in local and types.kinds(target.type) == {"float"}):
        return None
    own = variables_in(target)
    if (
        verdicts.live_checks(op, (nest, loop.start, loop.stop))
        or reads_in((loop.start, loop.stop, *target.indices))
        or not own <= {axis.variable for axis in axes}
        or sum(load.array == target.array for load in find(loop, ir.Load)) > 1
        or dependence.changed_in(loop.body) & variables_in((loop.start, loop.stop))
    ):
        return None
    depth = [axis for axis in axes if axis.variable not in own]
    for pairing in pairings(step, step.value):
        rows, columns = (
            _by_stride(axes, own - variables_in(other), one) for one, other in (pairing[1:], pairing[:0:-1])
        )
        are_apart = sorted(map(axes.index, (*rows, *columns, *depth))) == list(range(len(axes)))
        is_sized = all(_FEWEST <= _points(group) <= _MOST for group in (rows, columns))
        if (
            are_apart
            and is_sized
            and 1 < _points(depth) <= LONGEST_CHAIN
            and target.indices[-1] == columns[-1].variable
        ):
            return _Batch(op, loop, nest, target, pairing, rows, columns, depth)
    return None


def _by_stride(axes: list[Axis], variables: set[ir.Var], operand: ir.Expr) -> list[Axis]:
    """Those that take the longest steps through the operand come first."""
    terms = [as_sum(index) for load in find(operand, ir.Load) for index in load.indices]
    chosen = (axis for axis in axes if axis.variable in variables)
    return sorted(chosen, key=lambda axis: -sum(abs(one.get(axis.variable, 0)) for one in terms))


class _Batch:
    def __init__(
        self,
        op: ir.Op,
        loop: ir.Loop,
        nest: ir.Statement,
        target: ir.Load,
        pairing: Pairing,
        *groups: list[Axis],
    ) -> None:
        self.op, self.loop, self.nest, self.target, self.pairing, self.span = op, loop, nest, target, pairing, nest.span
        self.rows, self.columns, self.depth = groups
        self.turns, self.is_long = ir.Var(self.name("turns")), ir.Var(self.name("is_long"), ir.BOOL)
        self.size = ir.Const(LONGEST_CHAIN // _points(self.depth), ir.I64)
        self.slot = Axis(ir.Var(self.name("slot")), ZERO, self.size)
        self.left = self.buffer("left", [*self.rows, self.slot, *self.depth])
        self.right = self.buffer("right", [self.slot, *self.depth, *self.columns])
        self.totals = self.buffer("totals", [*self.rows, *self.columns])
        shape = (ir.Cast(self.is_long, ir.I64), *self.totals.array.shape)
        self.carried = ir.Array(self.name("carried"), F64, shape, "shared")

    def name(self, role: str) -> str:
        return f"{role}#{self.loop.variable.name}"

    def buffer(self, role: str, axes: list[Axis]) -> ir.Load:
        array = ir.Array(self.name(role), self.pairing.left.type, tuple(axis.stop for axis in axes), "scratch")
        return build.element(array, *(axis.variable for axis in axes))

    def over(self, role: str, axes: list[Axis], statement: ir.Statement) -> ir.Block:
        """Of the axes' variables, each copy has its own."""
        own = [Axis(ir.Var(f"{axis.variable.name}#{role}"), ZERO, axis.stop) for axis in axes]
        renamed = {axis.variable: new.variable for axis, new in zip(axes, own, strict=True)}
        return build.nested(own, (substitute(moved(statement, self.op), renamed),), self.span)

    def adding(self, slots: ir.Expr) -> ir.Block:
        totals, left, right = (ir.ArrayRef(one.array) for one in (self.totals, self.left, self.right))
        rows, depth = (ir.Const(_points(group), ir.I64) for group in (self.rows, self.depth))
        is_first = ir.Compare("<=", self.turns, self.size)
        flags = (TRUE, FALSE, build.either(is_first, self.is_long))
        calls = (
            intrinsic(self.pairing.intrinsic, totals, left, right, rows, arithmetic("*", slots, depth), *flags),
            intrinsic("carry_over", totals, ir.ArrayRef(self.carried), is_first),
        )
        return tuple(ir.Evaluate(call, self.span) for call in calls)

    def result(self) -> ir.Statement:
        span, loop, filled = self.span, self.loop, arithmetic("%", self.turns, self.size)
        appending = (
            ir.Declare(self.slot.variable, filled, span),
            *self.over("left", [*self.rows, *self.depth], ir.Store(self.left, self.pairing.left, span)),
            *self.over("right", [*self.depth, *self.columns], ir.Store(self.right, self.pairing.right, span)),
            ir.Assign(self.turns, intrinsic("add", self.turns, ONE), span),
            ir.If(ir.Compare("==", filled, ZERO), self.adding(self.size), (), span),
        )
        body = tuple(new for one in loop.body for new in (appending if one is self.nest else (one,)))
        most = arithmetic("*", self.size, ir.Const(LONGEST_CHAIN, ir.I64))
        is_long = ir.Compare(">", build.extent_of(build.axis_of(loop)), most)
        arrays = (self.left.array, self.right.array, self.totals.array, self.carried)
        ending = self.over(
            "totals",
            [*self.rows, *self.columns],
            ir.Accumulate(self.target, "+", build.converted(self.totals, types.wide(self.target.type)), span),
        )
        whole: ir.Block = (
            ir.Declare(self.turns, ZERO, span),
            ir.Declare(self.is_long, build.both(build.is_among(self.totals.type, (F32,)), is_long), span),
            *(ir.Allocate(array, None, span, zeroed=FALSE) for array in arrays),
            replace(loop, body=body),
            ir.If(ir.Compare("!=", filled, ZERO), self.adding(filled), (), span),
            ir.If(ir.Compare("!=", self.turns, ZERO), ending, (), span),
        )
        return ir.If(TRUE, whole, (), span)
