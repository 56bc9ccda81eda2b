"""A rank bit-vector, for a GPU: a scan that counts a condition takes one launch, and a quarter of a byte for each term.

    starts = offsets(x[i] > 0 for i in 0..N)        groups, tiles, total = count where x[i] > 0
    parallel i in 0..N:                             parallel i in 0..N:
        if x[i] > 0:                                    if bit i of groups[i >> 5]:
            out[starts[i]] = i                              out[tiles[i >> 13] + counted_before(groups[i >> 5], i)] = i

A *group* is a word with 32 conditions, and how many held before them in their *tile* of 8,192. `tiles` has how many
held before each tile. The `Offsets` stays in the body, where it marks the place of the launch.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.analysis.ranges import Ranges
from kgen.analysis.scans import Scan
from kgen.ir import build
from kgen.ir.build import ONE, arithmetic, intrinsic
from kgen.ir.plan import Counting, Plan
from kgen.ir.types import U64
from kgen.ir.walk import arrays_read, map_children, rewrite, with_blocks

# As in templates/kgen/cuda_primitives.h.
_GROUP_BITS, _TILE_BITS = ir.Const(5, ir.I64), ir.Const(13, ir.I64)


def rank_in_bits(plan: Plan, scan: Scan) -> tuple[Plan, ir.Block] | None:
    offsets, span = scan.offsets, scan.offsets.span
    # The launch that counts can report no fault, so it can't test a range as it loads.
    if scan.condition is None or arrays_read(scan.condition) & {verify.subject for verify in plan.fused}:
        return None

    def table(role: str, element: ir.Type, bits: ir.Expr) -> ir.Array:
        length = arithmetic("+", arithmetic(">>", offsets.count, bits), ONE)
        return ir.Array(f"{offsets.array.name}@{role}", element, (length,), "scratch")

    groups, tiles = table("groups", U64, _GROUP_BITS), table("tiles", ir.I64, _TILE_BITS)
    counting = Counting(offsets, scan.condition, groups, tiles, ir.Var(f"{offsets.array.name}@total"))
    block = (
        *(ir.Allocate(array, None, span, zeroed=build.FALSE) for array in (groups, tiles)),
        offsets,
        ir.Declare(counting.total, _last(scan), span),
        *_Ranks(scan, counting).block(scan.following),
    )
    return replace(plan, countings={**plan.countings, offsets.array: counting}), block


def _last(scan: Scan) -> ir.Load:
    """The grand total. The checker has seen to it that the count isn't negative, where `Ranges` can't."""
    offsets = scan.offsets
    is_provable = Ranges.around(scan.op, ()).is_within(offsets.count, offsets.array.shape[0])
    return ir.Load(offsets.array, (offsets.count,), (ir.IN_RANGE if is_provable else ir.Implied(offsets.check),))


class _Ranks:
    def __init__(self, scan: Scan, counting: Counting) -> None:
        self.scan, self.counting = scan, counting

    def block(self, block: ir.Block) -> ir.Block:
        return rewrite(map_children(block, self.statement), self.rank)

    def statement(self, statement: ir.Statement) -> ir.Statement:
        if not isinstance(statement, ir.Loop) or not statement.is_parallel:
            return with_blocks(statement, lambda inner: map_children(inner, self.statement))
        if not self.scan.is_aligned(statement):
            return statement
        position = statement.variable

        def as_bit(test: Any) -> Any:
            if self.scan.is_condition(test, position) and not verdicts.live_checks(self.scan.op, test):
                group = build.element(self.counting.groups, arithmetic(">>", position, _GROUP_BITS))
                return intrinsic("is_counted", group, position)
            is_compound = isinstance(test, ir.Logic | ir.Unary) and test.type == ir.BOOL
            return map_children(test, as_bit) if is_compound else test

        def with_bits(node: Any) -> Any:
            is_changed = isinstance(node, ir.If) and (test := as_bit(node.condition)) is not node.condition
            return replace(node, condition=test) if is_changed else node

        return rewrite(rewrite(statement, with_bits), lambda node: self.rank(node, position))

    def rank(self, node: Any, aligned: ir.Var | None = None) -> Any:
        """Replaces a load of the scan. `aligned` is the variable of an aligned loop around it."""
        if not isinstance(node, ir.Load) or node.array != self.scan.offsets.array:
            return node
        if self.scan.is_grand_total(node):
            return self.counting.total
        (position,), (why,) = node.indices, node.checks
        if aligned and self.scan.distance(node, aligned) in (0, 1):
            why = ir.IN_RANGE
        elif isinstance(why, ir.Check):
            why = ir.Implied(why)  # the position lies in `0..count + 1`, so its group and its tile exist
        group, tile = (
            ir.Load(table, (arithmetic(">>", position, bits),), (why,))
            for table, bits in ((self.counting.groups, _GROUP_BITS), (self.counting.tiles, _TILE_BITS))
        )
        return arithmetic("+", tile, intrinsic("counted_before", group, position))
