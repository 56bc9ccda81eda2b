"""Runs the iterations of an innermost parallel loop in step, so that the CPU vectorises across them.

What is the same for all of them (an index, its guard, an inner loop's bounds) is done once, and only the rest is
looped over. A variable that must outlive one such loop becomes a small array, so a row's sums stay in registers:

    for tile in 0..D step 128:
        total[:] = 0
        for k in first..stop:
            j = indices[k]
            for d in the tile: total[d] += x[j, d]
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.sums import long_sums
from kgen.analysis.termination import hides_a_fault
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import (
    arrays_written,
    assigned_in,
    blocks_of,
    find,
    header_of,
    kept,
    reads_in,
    rewrite,
    variables_in,
    walk,
    with_blocks,
)
from kgen.passes.cpu.interleave import in_rounds, is_chasing
from kgen.passes.cpu.vectorize_inner import in_vectors, uneven_variables
from kgen.passes.reuse_loads import Extractor


def vectorize_outer_loops(plan: Plan, kernel: Kernel) -> Kernel:
    lanes = _Lanes(plan.op, kernel)
    body = kept(kernel.body, lanes.apply(kernel.body))
    if body is kernel.body or not kernel.cpu:
        return kernel
    axes = {axis.variable: axis for axis in kernel.nest}
    widths = []
    for width, loop in lanes.tiles.items():
        axis = axes.get(loop.variable) or build.axis_of(loop)
        # A loop's bounds may come from inside the kernel, and an instance fixes none of those.
        is_outer = not variables_in((axis.start, axis.stop)) & effects.declared_in((*kernel.opening, *kernel.body))
        fixed = build.intrinsic("fixed_extent", axis.start, axis.stop) if is_outer else ir.Const(-1, ir.I64)
        widths.append(ir.Declare(width, build.intrinsic("tile", fixed), kernel.span))
    cpu = dataclasses.replace(kernel.cpu, reorders=lanes.reorders)
    return dataclasses.replace(kernel, opening=(*kernel.opening, *widths), body=body, cpu=cpu)


class _Lanes:
    def __init__(self, op: ir.Op, kernel: Kernel) -> None:
        self.op, self.kernel = op, kernel
        self.extractor = Extractor(op, kernel, "lanes")
        self.tiles: dict[ir.Var, ir.Loop] = {}
        """The variables that stand for a tile's width, which the kernel must define, and the loops that were tiled."""
        self.reorders = False
        """Whether guards may now fail out of order."""

    def apply(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in block:
            split = (
                _Split(self, statement).result()
                if isinstance(statement, ir.Loop) and _is_candidate(self.op, statement)
                else None
            )
            result.append(split or with_blocks(statement, self.apply))
        return tuple(result)


def _is_candidate(op: ir.Op, loop: ir.Loop) -> bool:
    inner = find(loop.body, ir.Loop)
    return (
        loop.kind in ("parallel", "threads")
        and all(other.kind == "for" or (other.kind == "parallel" and effects.outer_assigned(other)) for other in inner)
        and not effects.outer_assigned(loop)
        and not effects.allocated_in(loop)
        and not any(effects.jumps_out_of(loop.body))
        and not hides_a_fault(op, loop.body)
    )


class _Split:
    def __init__(self, lanes: _Lanes, loop: ir.Loop) -> None:
        self.lanes, self.loop, self.lane = lanes, loop, loop.variable
        self.written = arrays_written(loop)
        self.definitions = effects.definitions_in(loop)
        self.varying = {self.lane}
        known = 0
        while known < len(self.varying):
            known = len(self.varying)
            self.find_varying(loop.body)
        self.first, self.stop = ir.Var(f"{self.lane.name}@first"), ir.Var(f"{self.lane.name}@last")
        self.runs: list[ir.Loop] = []

    def varies(self, tree: ir.Expr | ir.Statement | ir.Block | tuple[ir.Expr, ...]) -> bool:
        return any(
            node in self.varying
            if isinstance(node, ir.Var)
            else isinstance(node, ir.Load | ir.ArrayRef) and node.array in self.written
            for node in walk(tree)
        )

    def keeps_step(self, statement: ir.Statement) -> bool:
        """Whether all lanes take the same way through a compound statement, and gain by it."""
        if not isinstance(statement, ir.If | ir.Loop) or self.varies(header_of(statement)):
            return False
        if isinstance(statement, ir.If):
            return True
        along = [load for load in find(statement.body, ir.Load) if self.varies(load.indices)]
        is_contiguous = all(
            self.follows_lane(load.indices[-1]) and not self.varies(load.indices[:-1]) for load in along
        )
        return is_contiguous and not any(effects.jumps_out_of(statement.body)) and not find(statement, ir.ArgReduce)

    def follows_lane(self, index: ir.Expr) -> bool:
        """Whether the index is the lane plus something that all lanes share."""
        match index:
            case ir.Binary(operator="+" | "-") if not self.varies(index.right):
                return self.follows_lane(index.left)
            case ir.Binary(operator="+") if not self.varies(index.left):
                return self.follows_lane(index.right)
            case ir.Var() if index in self.definitions:
                return self.follows_lane(self.definitions[index])
        return index == self.lane

    def find_varying(self, block: ir.Block) -> None:
        for statement in block:
            if self.keeps_step(statement):
                for inner in blocks_of(statement):
                    self.find_varying(inner)
            elif self.varies(statement):
                self.varying |= assigned_in(statement)
                if isinstance(statement, ir.Declare):
                    self.varying.add(statement.variable)

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        run: list[ir.Statement] = []
        extractor, can_overtake = self.lanes.extractor, True

        def flush() -> None:
            nonlocal can_overtake
            can_overtake = True
            if run:
                result.append(self.over_lanes(tuple(run)))
                run.clear()

        for statement in block:
            if not self.varies(statement):
                if not (can_overtake and isinstance(statement, ir.Declare)):
                    flush()
                result.append(statement)
            elif isinstance(statement, ir.While) and self.chases(statement):
                flush()
                result.append(self.in_rounds(statement))
            elif self.keeps_step(statement):
                flush()
                result.append(with_blocks(statement, self.block))
            else:
                if can_overtake:
                    shared, statement = extractor.extract(statement, lambda e: bool(reads_in(e)) and not self.varies(e))
                    result += shared
                run.append(statement)
                can_overtake = can_overtake and not extractor.has_guard(statement) and not find(statement, ir.While)
        flush()
        return tuple(result)

    def chases(self, loop: ir.While) -> bool:
        """A sum that has lost its branches could no longer be kept accurate."""
        return is_chasing(loop) and self.varies(loop.condition) and not long_sums(self.lanes.op, loop)

    def over_lanes(self, body: ir.Block) -> ir.Loop:
        self.runs.append(ir.Loop("parallel", self.lane, self.first, self.stop, body, self.loop.span))
        return self.runs[-1]

    def in_rounds(self, loop: ir.While) -> ir.While:
        name = f"{self.lane.name}{len(self.runs)}"
        rounds, own = in_rounds(self.lanes.op, self.lanes.kernel, loop, name, self.over_lanes)
        self.varying |= own
        return rounds

    def result(self) -> ir.Statement | None:
        loop, span, op = self.loop, self.loop.span, self.lanes.op
        positions = {variable for check in verdicts.live_checks(op, loop) for variable in check.position}
        body = self.block(loop.body)
        if body == tuple(self.runs) or not self.runs or positions & self.varying - {self.lane}:
            return None
        if verdicts.live_checks(op, (loop.start, loop.stop)) or reads_in((loop.start, loop.stop)):
            return None
        if variables_in((loop.start, loop.stop)) & assigned_in(loop):
            return None
        if self.lane in positions:
            body = (ir.Declare(self.lane, self.first, span), *body)

        if self.keeps_order(body):
            bounds = (ir.Declare(self.first, loop.start, span), ir.Declare(self.stop, loop.stop, span))
            return ir.If(ir.Compare("<", loop.start, loop.stop), (*bounds, *body), (), span, origin=loop.origin)

        latest = (array for array, node in effects.accumulations(loop) if node.operator == "last")
        if any(dependence.is_contended(op, self.lane, array) for array in latest):
            return None  # in step, an earlier iteration could store after a later one

        width = ir.Var(f"{self.lane.name}@tile")
        self.lanes.tiles[width] = loop
        self.lanes.reorders |= bool(verdicts.live_checks(op, loop))
        arrays = self.kept_variables(width)
        body = (
            ir.Declare(self.stop, build.intrinsic("advance", self.first, width, loop.stop), span),
            *(ir.Allocate(array, None, span, zeroed=build.FALSE) for array in arrays.values()),
            *self.in_arrays(body, arrays),
        )
        tiles = ir.Loop("for", self.first, loop.start, loop.stop, body, span, width, origin=loop.origin)
        uneven = uneven_variables(self.lanes.kernel.body)
        down_a_column = (
            inner
            for inner in find(loop.body, ir.Loop)
            if any(load.indices[-2:] == (inner.variable, self.lane) for load in reads_in(inner))
        )
        if any(in_vectors(op, self.lanes.kernel, inner, uneven) for inner in down_a_column):
            # Where an instance has one lane, its inner loops go along neighbouring elements.
            return ir.If(ir.Compare("==", width, build.ONE), (loop,), (tiles,), span)
        return tiles

    def keeps_order(self, block: ir.Block) -> bool:
        """Whether the one loop over the lanes comes last, on every path."""
        if block and isinstance(block[-1], ir.If) and not all(map(self.keeps_order, blocks_of(block[-1]))):
            return False
        is_last = bool(block) and (isinstance(block[-1], ir.If) or block[-1] in self.runs)
        return not any(loop in self.runs for loop in find(block[:-1] if is_last else block, ir.Loop))

    def kept_variables(self, width: ir.Var) -> dict[ir.Var, ir.Array]:
        outliving = (
            variable
            for run, declared in zip(self.runs, map(effects.declared_in, self.runs), strict=True)
            for variable in find(run.body, ir.Var)
            if variable in self.varying and variable not in declared
        )
        return {
            variable: ir.Array(f"{variable.name}@lanes", variable.type, (width,), "scratch") for variable in outliving
        }

    def in_arrays(self, body: ir.Block, arrays: dict[ir.Var, ir.Array]) -> ir.Block:
        offset = build.arithmetic("-", self.lane, self.first)

        def change(node: Any) -> Any:
            match node:
                case ir.Var() if node in arrays:
                    return build.element(arrays[node], offset)
                case ir.Declare(variable=ir.Load() as element) | ir.Assign(variable=ir.Load() as element):
                    return ir.Store(element, node.value, node.span)
            return node

        return rewrite(body, change)
