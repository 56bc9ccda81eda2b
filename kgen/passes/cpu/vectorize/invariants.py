"""Takes varying loads out of the inner loops that repeat them, since the lanes' elements may lie far apart.

parallel i in 0..N:                     parallel i in 0..N:
    for k in 0..K:                          w_value = w[i, 0]
        for d in 0..D:                      for c in 0..D: x@row[c] = x[i, c]
            ... w[i, 0], x[i, d] ...        for k in 0..K:
                                                for d in 0..D:
                                                    ... w_value, x@row[d] ...

The lanes' copies of an element of a row are neighbours in memory, so the copy transposes the rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kgen import ir
from kgen.analysis import effects, signature
from kgen.analysis.divergence import Divergence
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.build import ONE, ZERO
from kgen.ir.plan import Kernel
from kgen.ir.walk import arrays_written, assigned_in, find, map_children, variables_in

_LONGEST_ROW = 128


class Invariants:
    def __init__(self, op: ir.Op, kernel: Kernel, shape: Divergence, numbers: Iterator[int]) -> None:
        self.shape, self.numbers = shape, numbers
        self.unfit = arrays_written(shape.loop) | effects.allocated_in(kernel.body) | signature.optional_arrays(op)
        self.needs: ir.Expr = build.TRUE
        """That the rows fit their copies."""

    def hoisted(self, block: ir.Block, ranges: Ranges) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, here in ranges.along(block):
            if isinstance(statement, ir.Loop | ir.While):
                *before, statement = _Loop(self, statement, here).result()
                result += before
            result.append(here.with_blocks(statement, self.hoisted))
        return tuple(result)


class _Loop:
    def __init__(self, whole: Invariants, loop: ir.Loop | ir.While, ranges: Ranges) -> None:
        self.whole, self.shape, self.loop, self.ranges = whole, whole.shape, loop, ranges
        self.moving = effects.declared_in(loop) | assigned_in(loop)
        self.counters = {inner.variable for inner in find(loop.body, ir.Loop)}
        self.before: list[ir.Statement] = []
        self.values: dict[ir.Load, ir.Var] = {}
        self.rows: dict[ir.Load, ir.Array] = {}

    def result(self) -> ir.Block:
        loop = map_children(self.loop, self.visit)
        return (*self.before, loop)

    def visit(self, node: Any) -> Any:
        node = map_children(node, self.visit)
        if not isinstance(node, ir.Load) or node.array in self.whole.unfit or not self.shape.varies(node):
            return node
        if effects.holds(node.indices, ir.Load, ir.Intrinsic, ir.Cast) or not all(map(_is_plain, node.indices)):
            return node
        moving = [axis for axis, index in enumerate(node.indices) if variables_in(index) & self.moving]
        if not moving:
            return self.value(node)
        is_reread = len(moving) == 1 and variables_in(node.indices[moving[0]]) & self.moving <= self.counters
        is_consecutive = self.shape.slope(node.indices[-1]) == ONE and not self.shape.varies(node.indices[:-1])
        if is_reread and not is_consecutive and not self.shape.varies(node.indices[moving[0]]):
            return self.from_row(node, moving[0])
        return node

    def name(self, load: ir.Load, role: str) -> str:
        return f"{ir.spelled(load.array.name).partition('@')[0]}_{role}#hoisted{next(self.whole.numbers)}"

    def value(self, load: ir.Load) -> ir.Expr:
        if load not in self.values and self.ranges.is_inside(load):
            self.values[load] = ir.Var(self.name(load, "value"), load.type)
            self.before.append(ir.Declare(self.values[load], build.element(load.array, *load.indices), self.loop.span))
        return self.values.get(load, load)

    def from_row(self, load: ir.Load, axis: int) -> ir.Expr:
        extent, span = load.array.shape[axis], self.loop.span
        column = ir.Var("column#hoisted")
        source = build.element(load.array, *load.indices[:axis], column, *load.indices[axis + 1 :])
        if source not in self.rows:
            length = extent if isinstance(extent, ir.Const) else ir.Const(_LONGEST_ROW, ir.I64)
            if length.value > _LONGEST_ROW or not self.ranges.over(column, ZERO, extent).is_inside(source):
                return load
            row = self.rows[source] = ir.Array(self.name(load, "row"), load.type, (length,), "scratch")
            copying = ir.Loop(
                "for", column, ZERO, extent, (ir.Store(build.element(row, column), source, span),), span, label="row"
            )
            self.before += [ir.Allocate(row, None, span, zeroed=build.FALSE), copying]
            self.whole.needs = build.both(self.whole.needs, build.folded(ir.Compare("<=", extent, length)))
        return ir.Load(self.rows[source], (load.indices[axis],), (load.checks[axis],))


def _is_plain(index: ir.Expr) -> bool:
    """Whether no part of it can overflow if the whole is in range."""
    if isinstance(index, ir.Binary):
        return index.operator in ("+", "-") and all(
            isinstance(one, ir.Var | ir.Const) for one in (index.left, index.right)
        )
    return isinstance(index, ir.Var | ir.Const)
