"""When does a statement reach every element of an array?

A result that is stored whole needs no zeros first, and an index array that is read whole needs no pass of its own.
The answer is a condition on the signature, since loops may be empty. It is found from the inside out: a subscript
that is a loop's variable becomes ALL when that loop spans the axis.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from kgen import ir
from kgen.analysis import dependence, effects, signature, verdicts
from kgen.analysis.affine import as_polynomial, constant_gap, slope
from kgen.analysis.placement import is_computable
from kgen.analysis.ranges import Ranges
from kgen.analysis.scans import Scan, scans_of
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, TRUE, ZERO
from kgen.ir.plan import Axis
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
"""How many alternative conditions are kept for one subscript. Dropping one is safe: it understates the coverage."""


@dataclass(frozen=True)
class Segment:
    """The positions `bounds[row]..bounds[row + 1]`, of an array that partitions the axis."""

    bounds: ir.Array
    row: ir.Var


@dataclass(frozen=True)
class Rank:
    """The position `starts[row]` of a scan, in a branch where the condition that it counts holds at `row`."""

    scan: Scan
    row: ir.Var


Subscript = ir.Expr | Segment | Rank
Reached = dict[tuple[Subscript, ...], ir.Expr]
"""Subscripts that are sure to be reached, each under its condition."""


def reads_all(op: ir.Op, statement: ir.Statement, array: ir.Array) -> ir.Expr:
    def loads(node: ir.Statement) -> Iterable[ir.Load]:
        is_write = isinstance(node, ir.Store | ir.Accumulate)
        evaluated = (*children(node.target), node.value) if is_write else header_of(node)  # type: ignore[union-attr]
        return (load for expr in evaluated for load in unconditional_loads(expr))  # type: ignore[arg-type]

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


def overwrites(op: ir.Op, statement: ir.Statement, array: ir.Array) -> ir.Expr:
    """When the statement gives every element a value, and has no use for the old ones."""
    if array in arrays_read(statement) | {target for target, _ in effects.accumulations(statement)}:
        return FALSE
    return _Coverage(op, statement, array, _overwritten).condition


def overwrites_by_count(op: ir.Op, nest: Sequence[Axis], body: ir.Block, array: ir.Array) -> ir.Expr:
    """The same for a nest with any subscripts: it makes as many stores as there are elements, and none meet."""
    targets = [one.target for one in body if isinstance(one, ir.Store) and one.target.array == array]
    if (
        not (nest and targets)
        or any((axis.variable.name, array.name) not in op.findings.stored_apart for axis in nest)
        or array in arrays_read(body) | {target for target, _ in effects.accumulations(body)}
        or any(effects.jumps_out_of(body))
        or any(store.value == TRUE for store in find(body, ir.Store))
    ):
        return FALSE
    changing = dependence.changed_in(body)
    lasting = {name: value for name, value in effects.definitions_in(body).items() if not arrays_read(value)}
    if changing & dependence.sources_of((*(index for one in targets for index in one.indices), *lasting.values())):
        return FALSE
    positive = {ONE, *(axis.stop for axis in nest if axis.start == ZERO)}

    def differ(one: ir.Expr, other: ir.Expr) -> bool:
        gap = as_polynomial(ir.Binary("-", one, other, ir.I64), lasting)
        return len(gap) == 1 and all(factor in positive for term in gap for factor, _ in term)

    if not all(any(map(differ, one.indices, other.indices)) for one, other in itertools.combinations(targets, 2)):
        return FALSE
    stores = build.intrinsic("count", ir.Const(len(targets), ir.I64), *map(build.extent_of, nest))
    return ir.Compare("==", stores, build.intrinsic("count", *array.shape))


def whole_store(op: ir.Op, statement: ir.Statement) -> ir.Store | None:
    """The one statement of a parallel nest that goes over its target's axes, as a fill or a copy does."""
    if not (isinstance(statement, ir.Loop) and statement.kind == "parallel"):
        return None
    nest, body = dependence.rectangle(op, statement)
    match body:
        case (ir.Store(target) as store,) if target.indices == tuple(axis.variable for axis in nest):
            spans = [(axis.start, axis.stop) for axis in nest] == [(ZERO, extent) for extent in target.array.shape]
            return store if spans and not verdicts.live_checks(op, statement) else None
    return None


def partitioned_nest(op: ir.Op, loops: Sequence[ir.Loop | ir.While]) -> list[ir.Loop | ir.While]:
    """A nest of no fewer iterations, in which a loop over rows and one over a row's segment are one over the axis."""
    nest, (partitions, _) = list(loops), _lasting(op)
    for loop in (one for one in loops if isinstance(one, ir.Loop)):
        match _without_cast(loop.start), _without_cast(loop.stop):
            case ir.Load(bounds, (row,)), ir.Load(array, (following,)) if array == bounds:
                rows = next((one for one in nest if isinstance(one, ir.Loop) and one.variable == row), None)
                if rows is loops[0] and constant_gap(following, row) == 1 and (extent := partitions.get(bounds)):
                    nest = [replace(loop, start=ZERO, stop=extent) if one is loop else one for one in nest[1:]]
    return nest


def _overwritten(statement: ir.Statement) -> list[ir.Load]:
    """A store of `true` doesn't count: it may go to a private copy, which is then or-ed into the array."""
    return [statement.target] if isinstance(statement, ir.Store) and statement.value != TRUE else []


def unconditional_loads(expr: ir.Expr) -> Iterable[ir.Load]:
    operands = children(expr)[:1] if isinstance(expr, ir.Select | ir.Logic) else children(expr)
    for operand in operands:
        yield from unconditional_loads(operand)  # type: ignore[arg-type]
    if isinstance(expr, ir.Load):
        yield expr


def _without_cast(bound: ir.Expr) -> ir.Expr:
    return bound.operand if isinstance(bound, ir.Cast) else bound


@once_per_op
def _lasting(op: ir.Op) -> tuple[dict[ir.Array | ir.Var, ir.Expr | None], dict[ir.Var, ir.Expr]]:
    """The partitions and definitions that hold throughout the op."""
    written, changing = arrays_written(op.body), assigned_in(op.body)
    partitions = {
        verify.subject: verify.high
        for verify in op.body
        if isinstance(verify, ir.Verify) and verify.check.kind == "partitions" and verify.low == ZERO
        if verify.subject not in written
    }
    definitions = {
        declare.variable: declare.value
        for declare in find(op.body, ir.Declare)
        if declare.variable not in changing and not variables_in(declare.value) & changing
        if not arrays_read(declare.value) & written
    }
    return partitions, definitions


class _Coverage:
    def __init__(
        self, op: ir.Op, statement: ir.Statement, array: ir.Array, accesses: Callable[[ir.Statement], Iterable[ir.Load]]
    ) -> None:
        self.op, self.array, self.accesses = op, array, accesses
        self.known = signature.signature_variables(op)
        self.partitions, self.definitions = _lasting(op)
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
            elif any(self.is_empty(index, build.negation(branch.condition)) for index in indices):
                reached[indices] = arms[0]
            elif arms[0] != arms[1] and self.is_known(branch.condition):
                taken = build.both(branch.condition, arms[0]), build.both(build.negation(branch.condition), arms[1])
                reached[indices] = build.either(*taken)
            else:
                reached[indices] = build.both(*arms)
        for indices, condition in then.items():
            if (ranks := tuple(self.as_rank(index, branch.condition) for index in indices)) != indices:
                reached[ranks] = condition
        return reached

    def is_empty(self, index: Subscript, condition: ir.Expr) -> bool:
        """Whether the condition holds only for a segment with no positions."""
        if not isinstance(index, Segment):
            return False
        ends = (index.row, build.arithmetic("+", index.row, ONE))
        start, stop = (build.converted(build.element(index.bounds, end), ir.I64) for end in ends)
        return Ranges.around(self.op, ()).assuming(self.resolved(condition)).proves(ir.Compare("<=", stop, start))

    def as_rank(self, index: Subscript, condition: ir.Expr) -> Subscript:
        if isinstance(index, Segment | Rank) or not (scans := scans_of(self.op)):
            return index
        for scan in (scans[array] for array in arrays_read(index) & scans.keys()):
            for row in variables_in(index):
                if scan.is_rank(index, row) and scan.is_condition(condition, row):
                    return Rank(scan, row)
        return index

    def sweep(
        self, loop: ir.Loop, indices: tuple[Subscript, ...], condition: ir.Expr
    ) -> tuple[tuple[Subscript, ...], ir.Expr]:
        variable = loop.variable
        start, stop = self.resolved(loop.start), self.resolved(loop.stop)
        axes = [
            axis
            for axis, index in enumerate(indices)
            if variable in ({index.row} if isinstance(index, Segment | Rank) else variables_in(index))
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
        """What a subscript reaches as `variable` runs over `start..stop`, if that is a whole axis or a segment."""
        if isinstance(index, Segment):
            is_whole = start == ZERO and self.gap(index.bounds.shape[0], stop) == 1
            return ALL if is_whole else None
        if isinstance(index, Rank):
            is_whole = start == ZERO and self.gap(index.scan.offsets.count, stop) == 0
            return ALL if is_whole and index.scan.is_grand_total(self.resolved(extent)) else None
        if (step := slope(index, variable)) not in (1, -1) or not effects.depends_only_on(
            index, self.known | {variable}
        ):
            return None
        ends = [substitute(index, {variable: end}) for end in (start, build.arithmetic("-", stop, ONE))]
        lowest, highest = ends[::step]
        if (self.gap(lowest, ZERO), self.gap(extent, highest)) == (0, 1):
            return ALL
        match _without_cast(start), _without_cast(stop):
            case ir.Load(bounds, (ir.Var() as row,)), ir.Load(array, (following,)) if index == variable:
                if array == bounds and self.partitions.get(bounds) == extent and self.gap(following, row) == 1:
                    return Segment(bounds, row)
        return None

    def gap(self, left: ir.Expr, right: ir.Expr) -> int | None:
        return constant_gap(left, right, self.definitions)

    def resolved(self, expr: ir.Expr) -> ir.Expr:
        return substitute(expr, self.definitions)

    def is_known(self, condition: ir.Expr) -> bool:
        return is_computable(condition, self.known) and not verdicts.live_checks(self.op, condition)
