"""Does once what the iterations of an innermost parallel loop have in common: an index, its guard, a branch.

    parallel d in 0..D:                 if 0 < D:
        if idx[k] >= 0:                     j = idx[k]
            out[k, d] = x[idx[k], d]        if j >= 0:
                                                parallel d in 0..D: out[k, d] = x[j, d]

A loop with a search in it is cut into tiles, whose iterations, the *lanes*, search in step: see `interleave`. A
variable that outlives one loop over the lanes then becomes a small array.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.sums import long_sums
from kgen.analysis.termination import hides_a_fault
from kgen.analysis.uniformity import Uniformity
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import (
    assigned_in,
    blocks_of,
    find,
    kept,
    reads_in,
    rewrite,
    variables_in,
    with_blocks,
)
from kgen.passes.cpu.interleave import ROUND, in_rounds, is_chasing
from kgen.passes.cpu.tasks import is_short
from kgen.passes.reuse_loads import Extractor


def share_uniform_work(plan: Plan, kernel: Kernel) -> Kernel:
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
    is_tiled = len(axes) == 1 and any(loop.variable in axes for loop in lanes.tiles.values())
    cpu = dataclasses.replace(kernel.cpu, reorders=lanes.reorders, is_tiled=is_tiled)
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
        and not is_short(loop)
        and not effects.outer_assigned(loop)
        and not effects.allocated_in(loop)
        and not any(effects.jumps_out_of(loop.body))
        and not hides_a_fault(op, loop.body)
    )


def _gains_in_step(uniformity: Uniformity, loop: ir.Loop | ir.While) -> bool:
    """Whether the lanes of an inner loop read neighbouring elements, or search together."""
    if isinstance(loop, ir.Loop) and any(isinstance(one, ir.While) and is_chasing(one) for one in loop.body):
        return not find(loop, ir.ArgReduce)
    divergent = (load.indices for load in find(loop.body, ir.Load) if uniformity.is_divergent(load.indices))
    is_contiguous = all(
        uniformity.is_consecutive(last) and not uniformity.is_divergent(tuple(rest)) for *rest, last in divergent
    )
    return isinstance(loop, ir.Loop) and is_contiguous and not find(loop, ir.ArgReduce)


class _Split:
    def __init__(self, lanes: _Lanes, loop: ir.Loop) -> None:
        self.lanes, self.loop, self.lane = lanes, loop, loop.variable
        self.uniformity = Uniformity(loop.variable, loop.body, _gains_in_step)
        self.first, self.stop = ir.Var(f"{self.lane.name}@first"), ir.Var(f"{self.lane.name}@last")
        self.runs: list[ir.Loop] = []
        self.has_searches = False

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
            if not self.uniformity.is_divergent(statement):
                if not (can_overtake and isinstance(statement, ir.Declare)):
                    flush()
                result.append(statement)
            elif isinstance(statement, ir.While) and self.chases(statement):
                flush()
                result.append(self.in_rounds(statement))
            elif self.uniformity.has_uniform_control(statement):
                flush()
                result.append(with_blocks(statement, self.block))
            else:
                if can_overtake:
                    shared, statement = extractor.extract(
                        statement, lambda e: bool(reads_in(e)) and not self.uniformity.is_divergent(e)
                    )
                    result += shared
                run.append(statement)
                can_overtake = can_overtake and not extractor.has_guard(statement) and not find(statement, ir.While)
        flush()
        return tuple(result)

    def chases(self, loop: ir.While) -> bool:
        """A sum that has lost its branches could no longer be kept accurate."""
        return is_chasing(loop) and self.uniformity.is_divergent(loop.condition) and not long_sums(self.lanes.op, loop)

    def over_lanes(self, body: ir.Block, label: str | None = None) -> ir.Loop:
        self.runs.append(ir.Loop("parallel", self.lane, self.first, self.stop, body, self.loop.span, label=label))
        return self.runs[-1]

    def in_rounds(self, loop: ir.While) -> ir.While:
        name = f"{self.lane.name}{len(self.runs)}"
        rounds, own = in_rounds(self.lanes.op, self.lanes.kernel, loop, name, partial(self.over_lanes, label=ROUND))
        self.uniformity.divergent |= own
        self.has_searches = True
        return rounds

    def result(self) -> ir.Statement | None:
        loop, span, op = self.loop, self.loop.span, self.lanes.op
        positions = {variable for check in verdicts.live_checks(op, loop) for variable in check.position}
        body = self.block(loop.body)
        if body == tuple(self.runs) or not self.runs or positions & self.uniformity.divergent - {self.lane}:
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

        if not self.has_searches:
            return None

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
            if variable in self.uniformity.divergent and variable not in declared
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
