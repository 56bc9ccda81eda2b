"""Loops that may never end, or as good as never: those whose length doesn't follow the size of any array.

The sequential reading may raise before it comes to one. So no schedule may put such a loop ahead of a test that the
reading makes first.
"""

from __future__ import annotations

from collections.abc import Iterator

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import as_expr, as_sum, slope
from kgen.ir.walk import assigned_in, blocks_of, find, header_of, once_per_op

_LONGEST_CONSTANT = 1 << 24


def endless_loops(op: ir.Op, block: ir.Block) -> list[ir.Loop | ir.While]:
    """The loops of `block` that may never end. The block is part of the op's body, or was made from it."""
    bounds = _Bounds(op, block)
    return [*find(block, ir.While), *filter(bounds.is_endless, find(block, ir.Loop))]


def hides_a_fault(op: ir.Op, body: ir.Block) -> bool:
    """Whether a guard can follow an endless loop of `body`, outside it.

    If iterations ran as vector lanes, a later one could then keep an earlier one from ever reaching its fault. The
    guards of `host` verdicts don't count, since the fully guarded variant, which alone has them, isn't vectorised.
    """
    endless = endless_loops(op, body)

    def is_guarded(tree: ir.Block | tuple[ir.Expr, ...]) -> bool:
        return any(op.findings.verdict(check).place == "kernel" for check in verdicts.live_checks(op, tree))

    def hides(block: ir.Block) -> bool:
        for place, statement in enumerate(block):
            inner = blocks_of(statement)
            if statement not in endless and not any(loop in endless for loop in _loops_in(inner)):
                continue
            comes_round = not isinstance(statement, ir.If) and any(loop in endless for loop in _loops_in(inner))
            if is_guarded(block[place + 1 - comes_round :]) or any(map(hides, inner)):
                return True
        return False

    return bool(endless) and hides(body)


def _loops_in(blocks: tuple[ir.Block, ...]) -> list[ir.Loop | ir.While]:
    return [loop for block in blocks for loop in (*find(block, ir.Loop), *find(block, ir.While))]  # type: ignore[misc]


def _contents(block: ir.Block) -> tuple[dict[ir.Var, ir.Expr], dict[ir.Var, ir.Loop], set[ir.Expr]]:
    """The block's definitions, its loops, and the extents of its arrays."""
    loops = {loop.variable: loop for loop in find(block, ir.Loop)}
    return (
        effects.definitions_in(block),
        loops,
        {extent for load in find(block, ir.Load) for extent in load.array.shape},
    )


class _Whole:
    def __init__(self, op: ir.Op) -> None:
        self.definitions, self.loops, extents = _contents(op.body)
        self.modest: dict[ir.Expr, bool] = dict.fromkeys((*extents, *(size.variable for size in op.sizes)), True)
        self.ranges = {v.subject: v.high for v in find(op.body, ir.Verify) if v.high is not None}


@once_per_op
def _whole(op: ir.Op) -> _Whole:
    return _Whole(op)


class _Bounds:
    def __init__(self, op: ir.Op, block: ir.Block) -> None:
        whole, (definitions, loops, extents) = _whole(op), _contents(block)
        self.definitions = whole.definitions | definitions
        for variable in assigned_in(block):
            self.definitions.pop(variable, None)
        self.loops, self.ranges = whole.loops | loops, whole.ranges
        self.modest = whole.modest | dict.fromkeys(extents, True)

    def is_endless(self, loop: ir.Loop) -> bool:
        if self.is_modest(loop.start) and self.is_modest(loop.stop):
            return False
        if self.is_modest(as_expr(as_sum(ir.Binary("-", loop.stop, loop.start, ir.I64)))):
            return False
        # A subscript that moves with the variable leaves its axis in time, and raises.
        return not any(slope(index, loop.variable, self.definitions) for index in _sure_subscripts(loop.body))

    def is_modest(self, value: ir.Expr) -> bool:
        """Whether the value is bounded by small constants and the extents of arrays, which have to fit in memory."""
        if value not in self.modest:
            self.modest[value] = False
            self.modest[value] = self.judge(value)
        return self.modest[value]

    def judge(self, value: ir.Expr) -> bool:
        match value:
            case ir.Const():
                return abs(value.value) <= _LONGEST_CONSTANT
            case ir.Var() if value in self.loops:
                return not self.is_endless(self.loops[value])
            case ir.Var():
                return value in self.definitions and self.is_modest(self.definitions[value])
            case ir.Load():
                return value.array in self.ranges and self.is_modest(self.ranges[value.array])
            case ir.Binary(operator="min"):
                return self.is_modest(value.left) or self.is_modest(value.right)
            case ir.Binary(operator="%"):
                return self.is_modest(value.right)
            case ir.Binary(operator="//" | ">>"):
                return self.is_modest(value.left)
            case ir.Binary(operator="<<" | "**"):
                return False
            case ir.Select():
                return self.is_modest(value.then) and self.is_modest(value.otherwise)
        return value.type == ir.BOOL or all(map(self.is_modest, header_of(value)))


def _sure_subscripts(block: ir.Block) -> Iterator[ir.Expr]:
    """The subscripts that each run of a loop's body evaluates, or each iteration of a loop inside it."""
    for statement in block:
        pending = list(header_of(statement))
        while pending:
            expr = pending.pop()
            yield from expr.indices if isinstance(expr, ir.Load) else ()
            operands = header_of(expr)
            pending += operands[:1] if isinstance(expr, ir.Select | ir.Logic) else operands
        if isinstance(statement, ir.Loop):
            yield from _sure_subscripts(statement.body)
        if any(isinstance(jump, ir.Continue) for jump in effects.jumps_out_of((statement,))):
            return
