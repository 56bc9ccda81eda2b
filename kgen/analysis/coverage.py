"""When does a statement reach every element of an array?

A result that is stored whole needs no zeros first, and an index array that is read whole needs no pass of its own.
The answer is a condition on the signature, since loops may be empty. It is found from the inside out: a subscript
that is a loop's variable becomes ALL when that loop spans the axis.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.analysis.placement import is_computable
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, TRUE, ZERO
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    assigned_in,
    children,
    find,
    header_of,
    once_per_op,
    substitute,
    variables_in,
)

ALL = ir.Var("@all")
_MOST_WAYS = 16
"""Conditions that are kept for one subscript. With fewer, it is only said to be reached less often."""


@dataclass(frozen=True)
class Segment:
    """The positions `bounds[row]..bounds[row + 1]`, of an array that partitions the axis."""

    bounds: ir.Array
    row: ir.Var


@dataclass(frozen=True)
class Counted:
    """The position `totals[row]`, where the running totals count this row."""

    totals: ir.Offsets
    row: ir.Var


Subscript = ir.Expr | Segment | Counted
Reached = dict[tuple[Subscript, ...], ir.Expr]
"""Subscripts that are sure to be reached, each under its condition."""


def reads_all(op: ir.Op, statement: ir.Statement, array: ir.Array) -> ir.Expr:
    def loads(node: ir.Statement) -> Iterable[ir.Load]:
        is_write = isinstance(node, ir.Store | ir.Accumulate)
        evaluated = (*children(node.target), node.value) if is_write else header_of(node)  # type: ignore[union-attr]
        return (load for expr in evaluated for load in _unconditional_loads(expr))  # type: ignore[arg-type]

    return _Coverage(op, statement, array, loads).condition


def zero_fills(op: ir.Op, body: ir.Block) -> dict[ir.Array, ir.Expr]:
    """For the arrays allocated outside all loops and branches, when each needs its zeros."""
    fills: dict[ir.Array, ir.Expr] = {}
    unused: set[object] = set()
    for statement in body:
        if isinstance(statement, ir.Allocate):
            fills[statement.array] = TRUE
            unused.add(statement.array)
        elif unused:
            unused -= arrays_read(statement) | {target for target, _ in effects.accumulations(statement)}
            unused -= {verify.subject for verify in find(statement, ir.Verify)}
            for array in arrays_written(statement) & unused:
                fills[array] = build.negation(_Coverage(op, statement, array, _overwritten).condition)
                unused.remove(array)
    return fills


def _overwritten(statement: ir.Statement) -> list[ir.Load]:
    """A store of `true` doesn't count: it may go to a private copy, which is then or-ed into the array."""
    return [statement.target] if isinstance(statement, ir.Store) and statement.value != TRUE else []


def _unconditional_loads(expr: ir.Expr) -> Iterable[ir.Load]:
    operands = children(expr)[:1] if isinstance(expr, ir.Select | ir.Logic) else children(expr)
    for operand in operands:
        yield from _unconditional_loads(operand)  # type: ignore[arg-type]
    if isinstance(expr, ir.Load):
        yield expr


@once_per_op
def _lasting(
    op: ir.Op,
) -> tuple[dict[ir.Array | ir.Var, ir.Expr | None], dict[ir.Array, ir.Offsets], dict[ir.Var, ir.Expr]]:
    """The partitions, scans and definitions that hold throughout the op."""
    written, changing = arrays_written(op.body), assigned_in(op.body)
    partitions = {
        verify.subject: verify.high
        for verify in op.body
        if isinstance(verify, ir.Verify) and verify.check.kind == "partitions" and verify.low == ZERO
        if verify.subject not in written
    }
    scans = {
        scan.array: scan
        for scan in op.body
        if isinstance(scan, ir.Offsets) and not scan.body and not variables_in(scan.term) & changing
        if not {scan.array, *arrays_read(scan.term)} & written
    }
    definitions = {
        declare.variable: declare.value
        for declare in find(op.body, ir.Declare)
        if declare.variable not in changing and not variables_in(declare.value) & changing
        if not arrays_read(declare.value) & written
    }
    return partitions, scans, definitions


class _Coverage:
    def __init__(
        self, op: ir.Op, statement: ir.Statement, array: ir.Array, accesses: Callable[[ir.Statement], Iterable[ir.Load]]
    ) -> None:
        self.op, self.array, self.accesses = op, array, accesses
        self.known = signature.signature_variables(op)
        self.partitions, self.scans, self.definitions = _lasting(op)
        self.condition = self.block((statement,)).get((ALL,) * len(array.shape), FALSE)

    def block(self, block: ir.Block) -> Reached:
        ways: defaultdict[tuple[Subscript, ...], list[ir.Expr]] = defaultdict(list)
        for statement in block:
            for indices, condition in self.statement(statement):
                ways[indices] += [condition] * (condition != FALSE)
            if any(effects.jumps_out_of((statement,))):
                break
        return {indices: TRUE if TRUE in some else build.either(*some[:_MOST_WAYS]) for indices, some in ways.items()}

    def statement(self, statement: ir.Statement) -> Iterable[tuple[tuple[Subscript, ...], ir.Expr]]:
        if not isinstance(statement, ir.Offsets | ir.Argsort):
            yield from ((load.indices, TRUE) for load in self.accesses(statement) if load.array == self.array)
        match statement:
            case ir.If():
                yield from self.branch(statement).items()
            case ir.Loop(step=None) if not any(isinstance(j, ir.Break) for j in effects.jumps_out_of(statement.body)):
                for indices, condition in self.block(statement.body).items():
                    yield self.sweep(statement, indices, condition)
            case ir.Offsets() | ir.Argsort():
                body = (
                    *statement.body,
                    ir.Declare(ir.Var("@term", statement.term.type), statement.term, statement.span),
                )
                yield from self.statement(
                    ir.Loop("parallel", statement.variable, ZERO, statement.count, body, statement.span)
                )

    def branch(self, branch: ir.If) -> Reached:
        then, otherwise = self.block(branch.then), self.block(branch.otherwise)
        reached: Reached = {}
        for indices in then | otherwise:
            arms = then.get(indices, FALSE), otherwise.get(indices, FALSE)
            if any(self.is_empty(index, branch.condition) for index in indices):
                reached[indices] = arms[1]
            elif arms[0] != arms[1] and self.is_known(branch.condition):
                taken = build.both(branch.condition, arms[0]), build.both(build.negation(branch.condition), arms[1])
                reached[indices] = build.either(*taken)
            else:
                reached[indices] = build.both(*arms)
        for indices, condition in then.items():
            if (counted := tuple(self.counted(index, branch.condition) for index in indices)) != indices:
                reached[counted] = condition
        return reached

    def is_empty(self, index: Subscript, condition: ir.Expr) -> bool:
        """Whether the condition holds only for a segment with no positions."""
        if not isinstance(index, Segment):
            return False
        ends = (index.row, build.arithmetic("+", index.row, ONE))
        start, stop = (build.converted(build.element(index.bounds, end), ir.I64) for end in ends)
        tests = (("==", start, stop), ("==", stop, start), (">=", start, stop), ("<=", stop, start))
        return self.resolved(condition) in [ir.Compare(*test) for test in tests]  # type: ignore[arg-type]

    def counted(self, index: Subscript, condition: ir.Expr) -> Subscript:
        match index:
            case ir.Load(array=array, indices=(ir.Var() as row,)) if scan := self.scans.get(array):
                if substitute(scan.term, {scan.variable: row}) == ir.Cast(condition, ir.I64):
                    return Counted(scan, row)
        return index

    def sweep(
        self, loop: ir.Loop, indices: tuple[Subscript, ...], condition: ir.Expr
    ) -> tuple[tuple[Subscript, ...], ir.Expr]:
        variable = loop.variable
        start, stop = self.resolved(loop.start), self.resolved(loop.stop)
        axes = [
            axis
            for axis, index in enumerate(indices)
            if variable in ({index.row} if isinstance(index, Segment | Counted) else variables_in(index))
        ]
        if not axes:
            is_entered = ir.Compare("<", start, stop)
            return indices, build.both(condition, is_entered if self.is_known(is_entered) else FALSE)
        swept = self.swept(indices[axes[0]], self.array.shape[axes[0]], variable, start, stop)
        if swept is None or len(axes) > 1:
            return indices, FALSE
        return (*indices[: axes[0]], swept, *indices[axes[0] + 1 :]), condition

    def swept(
        self, index: Subscript, extent: ir.Expr, variable: ir.Var, start: ir.Expr, stop: ir.Expr
    ) -> Subscript | None:
        if isinstance(index, Segment):
            return ALL if start == ZERO and index.bounds.shape == (build.arithmetic("+", stop, ONE),) else None
        if isinstance(index, Counted):
            scan, total = index.totals, self.resolved(extent)
            is_whole = (start, stop) == (ZERO, self.resolved(scan.count))
            return ALL if is_whole and total == build.element(scan.array, scan.count) else None
        if index != variable:
            return None
        if (start, stop) == (ZERO, self.resolved(extent)):
            return ALL
        match start.operand if isinstance(start, ir.Cast) else start:
            case ir.Load(array=bounds, indices=(ir.Var() as row,)) if self.partitions.get(bounds) == extent:
                if stop == build.converted(build.element(bounds, build.arithmetic("+", row, ONE)), ir.I64):
                    return Segment(bounds, row)
        return None

    def resolved(self, expr: ir.Expr) -> ir.Expr:
        return substitute(expr, self.definitions)

    def is_known(self, condition: ir.Expr) -> bool:
        return is_computable(condition, self.known) and not verdicts.live_checks(self.op, condition)
