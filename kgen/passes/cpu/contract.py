"""Cuts a contraction into tiles for the caches, and leaves its terms to a routine that tiles them for the registers.

    parallel i in 0..M, j in 0..N:          parallel for each tile of i and j:
        total = bias[j]                         for each piece of k:
        for k in 0..K:                              left[i, k] = x[i, k], for those of the tile and the piece
            total += x[i, k] * w[j, k]              right[j, k] = w[j, k], likewise
        y[i, j] = max(total, 0)                     add_products(totals, left, right)
                                                parallel i, j in the tile:
                                                    total = bias[j]
                                                    total += totals[i, j]
                                                    y[i, j] = max(total, 0)

The sums can't fail, and are only made early. The rest of the body keeps its order wherever that may matter: a tile then
has whole rows. The host picks the kernel as it was for shapes too narrow to gain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import effects, termination
from kgen.analysis.affine import as_sum, constant_gap
from kgen.analysis.contractions import Axes, Contraction, columns_of, contraction_in, may_fail, with_sum_inside
from kgen.analysis.sums import LONGEST_CHAIN
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import CAREFUL, Axis, Branch, Compute, Kernel, Plan, Step, with_kernels
from kgen.ir.types import F32, F64, FLOATS
from kgen.ir.walk import find, map_children, substitute, variables_in
from kgen.passes.normalize.interchange import has_no_order

_SHORT_AXES = 32
"""The last axes of a group stay whole while they are constant, and make no more than this."""


def _number(value: int) -> ir.Expr:
    return ir.Const(value, ir.I64)


def tile_contractions(plan: Plan) -> Plan:
    assert plan.steps is not None
    lengths: list[ir.Declare] = []
    steps = with_kernels(plan.steps, lambda kernel: _versions(plan, kernel, lengths))
    scalars = replace(plan.scalars, host=plan.scalars.host | {one.variable for one in lengths})
    return plan if steps is plan.steps else replace(plan, steps=steps, scalars=scalars)


def _versions(plan: Plan, written: Kernel, lengths: list[ir.Declare]) -> Step:
    kernel = with_sum_inside(plan.op, written)
    found = contraction_in(plan, kernel)
    outer = effects.outer_assigned(kernel.body)
    if not found or any(step.found in outer for step in find(kernel.body, ir.ArgReduce)):
        return written
    keeps_order = (
        may_fail(plan.op, kernel.body, found.total.type)
        or not has_no_order(kernel.body)
        or bool(termination.endless_loops(plan.op, kernel.body))
    )
    tiling = _Tiling(kernel, found, keeps_order, len(lengths))
    if keeps_order and not tiling.is_in_order():
        return written
    lengths += tiling.lengths
    return Branch(tiling.is_worthwhile(), (*map(Compute, tiling.lengths), tiling.tiled()), (written,))


class _Cut(NamedTuple):
    """An axis, in pieces."""

    whole: Axis
    piece: Axis
    pieces: Axis | None = None
    ends: ir.Block = ()
    """These declare the piece's."""


class _Tiling:
    def __init__(self, kernel: Kernel, found: Contraction, keeps_order: bool, number: int) -> None:
        self.lengths: list[ir.Declare] = []
        """What the host works out."""
        self.number = number
        self.kernel, self.found, self.span = kernel, found, found.loop.span
        self.others = [axis for axis in kernel.nest if axis not in (*found.rows, *found.columns)]
        self.has_whole_rows = keeps_order or found.columns[-1] not in kernel.nest
        row, sample = found.rows[-1], build.converted(ZERO, found.total.type)
        self.widest = [columns_of(column, row) for column in found.columns]
        self.depth = self.cuts(found.depth, _number(LONGEST_CHAIN), ONE)
        if self.has_whole_rows:
            self.columns = [_Cut(self.widest[-1], columns_of(found.columns[-1], _piece_of(row)))]
        else:
            self.columns = self.cuts(found.columns, intrinsic("tile_columns", sample), intrinsic("strip", sample))
        most_rows = intrinsic(
            "tile_rows",
            *map(build.iterations, (found.rows, self.widest, found.depth)),
            build.iterations([*self.others, *_pieces(self.columns)]),
            ir.Const(self.has_whole_rows, ir.BOOL),
            ir.Const(self.widest != list(found.columns), ir.BOOL),
        )
        self.rows = self.cuts(found.rows, most_rows, intrinsic("register_rows"))

    def is_in_order(self) -> bool:
        inside = [axis for axis in (*self.found.rows, *self.found.columns) if axis in self.kernel.nest]
        return [*self.others, *inside] == list(self.kernel.nest) and len(self.found.columns) == 1

    def is_worthwhile(self) -> ir.Expr:
        sizes = map(build.iterations, (self.found.rows, self.widest, self.found.depth))
        is_float = build.is_among(self.found.total.type, FLOATS)
        is_worth = build.both(is_float, build.negation(CAREFUL), intrinsic("is_worth_tiling", *sizes))
        if not self.slides(self.found.pairing.right, self.found.columns[-1]):
            return is_worth
        extents = build.iterations(self.found.rows), build.extent_of(self.widest[-1])
        return build.both(is_worth, intrinsic("is_worth_copying", *extents))

    def slides(self, operand: ir.Expr, axis: Axis) -> bool:
        """Whether the depth goes over a window, which moves along a row with the axis."""
        lasts = (as_sum(load.indices[-1]) for load in find(operand, ir.Load) if load.indices)
        depth = {one.variable for one in self.found.depth}
        return any(last.get(axis.variable) == 1 and not depth.isdisjoint(last) for last in lasts)

    def cuts(self, axes: Axes, most: ir.Expr, grain: ir.Expr) -> list[_Cut]:
        """A piece of all the axes together has at most so many points. Earlier axes are cut first."""
        cuts: list[_Cut] = []
        points = 1
        for at, axis in reversed(list(enumerate(axes))):
            points *= max(constant_gap(axis.stop, axis.start) or _SHORT_AXES + 1, 1)
            if points <= _SHORT_AXES and axis not in self.kernel.nest:
                cuts.insert(0, _Cut(axis, axis))
                continue
            extent, later = build.extent_of(axis), build.iterations(axes[at + 1 :])
            name, piece = axis.variable.name, _piece_of(axis)
            number, length, count = (ir.Var(f"{name}@{role}#{self.number}") for role in ("piece", "length", "pieces"))
            self.lengths += (
                ir.Declare(length, intrinsic("piece_length", extent, later, most, grain), self.span),
                ir.Declare(count, arithmetic("cdiv", extent, length), self.span),
            )
            first = arithmetic("+", arithmetic("*", number, length), axis.start)
            values = (first, intrinsic("advance", piece.start, length, axis.stop))
            ends = zip((piece.start, piece.stop), values, strict=True)
            declared = tuple(ir.Declare(end, value, self.span) for end, value in ends if isinstance(end, ir.Var))
            cuts.insert(0, _Cut(axis, piece, Axis(number, ZERO, count), declared))
        return cuts

    def buffer(self, name: str, cuts: Sequence[_Cut]) -> ir.Load:
        """An array with an axis for each piece, as its element at the loops' variables."""
        shape = tuple(build.extent_of(cut.piece) for cut in cuts)
        array = ir.Array(f"{name}#contraction", self.found.total.type, shape, "shared")
        return build.element(array, *(arithmetic("-", cut.piece.variable, cut.piece.start) for cut in cuts))

    def allocation(self, array: ir.Array) -> ir.Allocate:
        return ir.Allocate(array, None, self.span, zeroed=FALSE)

    def packing(self, name: str, operand: ir.Expr, own: list[_Cut]) -> tuple[ir.Block, ir.ArrayRef, ir.Expr]:
        """Copies an operand in the order of its memory. Also gives whether the depth then varies fastest."""
        is_along_depth = _steps_by_one(operand, self.depth[-1].whole) >= _steps_by_one(operand, own[-1].whole)
        is_along_depth = is_along_depth and not self.slides(operand, own[-1].whole)
        cuts = [*own, *self.depth] if is_along_depth else [*self.depth, *own]
        element = self.buffer(name, cuts)
        nest = [Axis(ir.Var(f"{cut.whole.variable.name}#{name}"), cut.piece.start, cut.piece.stop) for cut in cuts]
        renamed = {cut.whole.variable: axis.variable for cut, axis in zip(cuts, nest, strict=True)}
        copying = build.nested(nest, (substitute(ir.Store(element, operand, self.span), renamed),), self.span)
        return (self.allocation(element.array), *copying), ir.ArrayRef(element.array), ir.Const(is_along_depth, ir.BOOL)

    def summing(self, totals: ir.Array) -> ir.Block:
        pairing, span, pieces = self.found.pairing, self.span, _pieces(self.depth)
        packs_left, left, left_order = self.packing("left", pairing.left, self.rows)
        packs_right, right, right_order = self.packing("right", pairing.right, self.columns)
        is_first = build.both(*(ir.Compare("==", axis.variable, ZERO) for axis in pieces))
        # A total that would get too many pieces is carried in f64. Otherwise that array is empty.
        is_many = ir.Compare(">", build.iterations(pieces), _number(LONGEST_CHAIN)) if pieces else FALSE
        is_long = build.both(build.is_among(totals.element, (F32,)), is_many)
        carried = ir.Array("carried#contraction", F64, (ir.Cast(is_long, ir.I64), *totals.shape), "shared")
        sizes = (build.iterations(cut.piece for cut in cuts) for cuts in (self.rows, self.depth))
        operands = (ir.ArrayRef(totals), left, right, *sizes, left_order, right_order, build.either(is_first, is_long))
        carrying = ir.Evaluate(intrinsic("carry_over", ir.ArrayRef(totals), ir.ArrayRef(carried), is_first), span)
        body = (*packs_left, *packs_right, ir.Evaluate(intrinsic(pairing.intrinsic, *operands), span))
        body += (carrying,) * (is_long != FALSE)
        for cut in reversed(self.depth):
            if axis := cut.pieces:
                body = (ir.Loop("for", axis.variable, axis.start, axis.stop, (*cut.ends, *body), span),)
        return body if is_long == FALSE else (self.allocation(carried), *body)

    def tiled(self) -> Kernel:
        kernel, cuts = self.kernel, [*self.rows, *self.columns]
        total = self.buffer("totals", cuts)

        def finish(node: Any) -> Any:
            if node is self.found.loop:
                return ir.Accumulate(self.found.total, "+", total, self.span)
            return node if isinstance(node, ir.Expr) else map_children(node, finish)

        pieces = {cut.whole.variable: cut.piece for cut in cuts}
        body = (
            *(end for cut in cuts for end in cut.ends),
            self.allocation(total.array),
            *self.summing(total.array),
            *build.nested(
                [pieces[axis.variable] for axis in kernel.nest if axis.variable in pieces],
                map_children(kernel.body, finish),
                kernel.span,
            ),
        )
        # Tiles that share their columns follow each other, where the order is free.
        nest = (*self.others, *_pieces(self.columns), *_pieces(self.rows))
        notes = (*kernel.notes, "adds up its products in tiles")
        return replace(kernel, nest=nest, body=body, like=kernel.like or kernel, notes=notes)


def _piece_of(axis: Axis) -> Axis:
    name = axis.variable.name
    return replace(axis, start=ir.Var(f"{name}@from"), stop=ir.Var(f"{name}@to"))


def _pieces(cuts: Sequence[_Cut]) -> list[Axis]:
    return [cut.pieces for cut in cuts if cut.pieces]


def _steps_by_one(operand: ir.Expr, axis: Axis) -> tuple[bool, int]:
    """Ranks an axis by whether it is long enough for vectors, and by how many loads it takes along their rows."""
    lasts = (load.indices[-1] for load in find(operand, ir.Load) if len(variables_in(load.indices)) > 1)
    along = sum(as_sum(index).get(axis.variable) == 1 for index in lasts)
    return along > 0 and (constant_gap(axis.stop, axis.start) or _SHORT_AXES) >= 8, along
