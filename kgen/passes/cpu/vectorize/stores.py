"""Reshapes the stores of a loop in lanes, so that whole vectors can be stored.

    parallel c in 0..2:                 out[i, 0] = f(i, 0)
        out[i, c] = f(i, c)             out[i, 1] = f(i, 1)
    if x[i] < 0:                        taken = x[i] < 0
        x[i] = 0                        x[i] = 0 if taken else x[i]

The first pair fills a record. The second needs no masked store, which only some processors are quick at. It rewrites
elements that the spec leaves alone, so they must be in range, and out of every other task's reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kgen import ir
from kgen.analysis import dependence, effects, lanes, signature
from kgen.analysis.divergence import Divergence
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.build import TRUE, ZERO
from kgen.ir.plan import Kernel
from kgen.ir.types import kinds, same
from kgen.ir.walk import moved, substitute, walk, writes_in
from kgen.passes.cpu.tasks import is_short


class Stores:
    def __init__(self, op: ir.Op, kernel: Kernel, shape: Divergence, numbers: Iterator[int]) -> None:
        self.op, self.kernel, self.shape, self.numbers = op, kernel, shape, numbers

    def reshaped(self, block: ir.Block, ranges: Ranges) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, here in ranges.along(block):
            if isinstance(statement, ir.Loop) and self.fills_record(statement):
                result += self.unrolled(statement)
            elif isinstance(statement, ir.If) and (blended := self.blended(statement, here)):
                result += blended
            elif isinstance(statement, ir.If) and self.shape.varies(statement.condition):
                result.append(statement)
            else:
                result.append(here.with_blocks(statement, self.reshaped))
        return tuple(result)

    def fills_record(self, loop: ir.Loop) -> bool:
        return (
            is_short(loop)
            and (loop.start, loop.step) == (ZERO, None)
            and all(isinstance(one, ir.Declare | ir.Guard | ir.Store) for one in loop.body)
            and not lanes.obstacle(self.shape, loop.body)
            and any(one.array not in self.shape.varying and self.shape.varies(one) for one in writes_in(loop))
        )

    def unrolled(self, loop: ir.Loop) -> Iterator[ir.Statement]:
        assert isinstance(loop.stop, ir.Const)
        for turn in range(int(loop.stop.value)):
            suffix = f"#turn{next(self.numbers)}"
            names = {one: ir.Var(one.name + suffix, one.type) for one in effects.declared_in(loop.body)}
            yield from substitute(moved(loop.body, self.op), {**names, loop.variable: ir.Const(turn, ir.I64)})

    def blended(self, branch: ir.If, ranges: Ranges) -> ir.Block | None:
        if branch.otherwise or not self.shape.varies(branch.condition) or len(writes_in(branch)) != 1:
            return None
        taken = ir.Var(f"taken#blended{next(self.numbers)}", ir.BOOL)
        body = self.unconditional(branch.then, taken, ranges)
        return body and (ir.Declare(taken, branch.condition, branch.span), *body)

    def unconditional(self, block: ir.Block, taken: ir.Var, ranges: Ranges) -> ir.Block | None:
        """Goes down through what is harmless for any lane, to the write that ends the block."""
        if not block:
            return None
        *opening, (last, here) = ranges.along(block)
        if not all(isinstance(one, ir.Declare) and self.is_harmless(one.value) for one, _ in opening):
            return None
        new: ir.Statement | None = None
        if isinstance(last, ir.If) and not last.otherwise and self.is_harmless(last.condition):
            inner = self.unconditional(
                last.then, taken, here if last.condition == TRUE else here.assuming(last.condition)
            )
            new = replace(last, then=inner) if inner else None
        elif isinstance(last, ir.Store | ir.Accumulate) and self.is_own(last, here):
            assert isinstance(last.target, ir.Load)
            element, value = build.element(last.target.array, *last.target.indices), moved(last.value, self.op)
            rest = element if isinstance(last, ir.Store) else build.identity(last.operator, value.type)
            new = replace(last, target=element, value=ir.Select(taken, value, rest, value.type))
        return (*block[:-1], new) if new else None

    def is_harmless(self, expr: ir.Expr) -> bool:
        is_total = (
            isinstance(node, ir.Var | ir.Const | ir.Compare | ir.Logic)
            or getattr(node, "operator", None) == "not"
            or (isinstance(node, ir.Cast) and not node.checks and "float" not in kinds(node.operand.type))
            for node in walk(expr)
        )
        return all(is_total) and not self.shape.varies(expr)

    def is_own(self, write: ir.Store | ir.Accumulate, ranges: Ranges) -> bool:
        target, sharing = write.target, self.kernel.cpu and self.kernel.cpu.privatization
        if not isinstance(target, ir.Load) or target.array in self.shape.varying | signature.optional_arrays(self.op):
            return False
        if target.indices[-1:] != (self.shape.loop.variable,) or not all(map(self.is_harmless, target.indices[:-1])):
            return False
        is_update = isinstance(write, ir.Accumulate)
        if is_update and not (write.operator in ("min", "max", "|") and same(write.value.type, target.type)):  # type: ignore[union-attr]
            return False
        # A task has a contended array to itself, or else the rows or columns that it updates.
        rows = [dependence.has_own_row(axis.variable, target.array, self.kernel.body) for axis in self.kernel.nest]
        is_private = False
        if is_update and sharing and target.array in sharing.copied and not sharing.is_harmless:
            is_private = all(rows[axis] for axis in sharing.free_axes)
        return (is_private or all(rows)) and ranges.is_inside(target)
