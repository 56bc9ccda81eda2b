"""Finds the float sums in a loop, however they are spelled, and how many terms one element of each may get in a row.

That number is the sum's *chain*. Each addition may err by 2**-24 of the f32 total so far, so no chain may be longer
than `LONGEST_CHAIN`: a longer sum is cut into chains whose totals go to a carry, or is held in f64 throughout.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.analysis.affine import as_sum
from kgen.ir import build, types
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    assigned_in,
    blocks_of,
    find,
    once_per_op,
    reads_in,
    variables_in,
    walk,
)

LONGEST_CHAIN = 128
"""A sum of such sums is within 2e-5 of the sum of its terms' magnitudes."""
NARROW_FLOATS = (*types.HALVES, types.F32)

Subject = ir.Array | ir.Var
Repeating = ir.Loop | ir.While


class Addition(NamedTuple):
    statement: ir.Accumulate | ir.Assign | ir.Store
    target: ir.Load | ir.Var
    term: ir.Expr
    loops: tuple[Repeating, ...]
    """Those around it, outermost first."""


def subject_of(target: ir.Load | ir.Var) -> Subject:
    return target.array if isinstance(target, ir.Load) else target


def target_of(statement: ir.Accumulate | ir.Assign | ir.Store | ir.Declare) -> ir.Load | ir.Var:
    return statement.variable if isinstance(statement, ir.Assign | ir.Declare) else statement.target


def term_of(statement: ir.Statement) -> ir.Expr | None:
    """What the statement adds to a float, or takes from it: `v`, for `t += v` as for `t = v + t`."""
    if not isinstance(statement, ir.Accumulate | ir.Assign | ir.Store):
        return None
    target = target_of(statement)
    if "float" not in types.kinds(target.type):
        return None
    if isinstance(statement, ir.Accumulate):
        return statement.value if statement.operator in ("+", "-") else None
    term = _without(statement.value, target)
    return None if term == _NOTHING else term


_NOTHING = ir.Const(-0.0, types.F32)


def _without(value: ir.Expr, own: ir.Expr) -> ir.Expr | None:
    """`value - own`, if `own` is one of the terms of `value`."""
    match value:
        case _ if value == own:
            return _NOTHING
        case ir.Cast() if "float" in types.kinds(value.type) and not types.possible(value.type) <= set(types.HALVES):
            return _without(value.operand, own)
        case ir.Binary(operator="+" | "-" as operator, left=left, right=right):
            if (rest := _without(left, own)) is not None:
                if rest == _NOTHING:
                    return right if operator == "+" else ir.Unary("-", right, right.type)
                return ir.Binary(operator, build.converted(rest, value.type), right, value.type)
            if operator == "+" and (rest := _without(right, own)) is not None:
                return left if rest == _NOTHING else ir.Binary("+", left, build.converted(rest, value.type), value.type)
        case ir.Select():
            then, otherwise = _without(value.then, own), _without(value.otherwise, own)
            if then is not None and otherwise is not None:
                wide = types.wide(value.type)
                return ir.Select(value.condition, build.converted(then, wide), build.converted(otherwise, wide), wide)
    return None


def additions_in(block: ir.Block, loops: tuple[Repeating, ...] = ()) -> Iterator[Addition]:
    for statement in block:
        if (term := term_of(statement)) is not None:
            assert isinstance(statement, ir.Accumulate | ir.Assign | ir.Store)
            yield Addition(statement, target_of(statement), term, loops)
        inside = (*loops, statement) if isinstance(statement, Repeating) else loops
        for inner in blocks_of(statement):
            yield from additions_in(inner, inside)


def narrow_sums(statement: ir.Statement) -> dict[Subject, list[Addition]]:
    """The additions to each variable and array from outside the statement that may hold floats narrower than f64."""
    found: dict[Subject, list[Addition]] = {}
    for addition in additions_in((statement,)):
        if types.possible(addition.target.type) & set(NARROW_FLOATS):
            found.setdefault(subject_of(addition.target), []).append(addition)
    own = effects.declared_in(statement) | effects.allocated_in(statement) if found else set()
    return {subject: additions for subject, additions in found.items() if subject not in own}


def is_sum(loop: ir.Statement, subject: Subject) -> bool:
    """Whether nothing that the loop gives the subject depends on it. Otherwise it is a recurrence, left as it is."""
    writes = [node for node in walk(loop) if isinstance(node, ir.Accumulate | ir.Assign | ir.Store | ir.Declare)]
    flows: list[tuple[Subject, set[Subject]]] = []
    for write in writes:
        target, term = subject_of(target_of(write)), term_of(write)
        sources: set[Subject] = {*variables_in(term or write.value), *arrays_read(term or write.value)}
        is_scaled = isinstance(write, ir.Accumulate) and term is None and write.operator != "last"
        flows.append((target, sources | {target} if is_scaled else sources))
    dependent: set[Subject] = set()
    while more := {target for target, sources in flows if sources & {subject, *dependent}} - dependent:
        dependent |= more
    return subject not in dependent


def separates(op: ir.Op, loop: Repeating, target: ir.Load | ir.Var) -> bool:
    """Whether each iteration of the loop reaches other elements through `target`."""
    if isinstance(loop, ir.While) or isinstance(target, ir.Var):
        return False
    if loop.kind == "threads" and target.array.space == "private":
        return True
    if loop.is_parallel and not dependence.is_contended(op, loop.variable, target.array):
        return True
    definitions = effects.definitions_in(loop)
    for counter in (loop.variable, *_counters_in_tile(loop, definitions)):
        for index in target.indices:
            parts = as_sum(index, definitions)
            if parts.pop(counter, 0) and is_invariant(tuple(parts), loop):
                return True
    return False


def _counters_in_tile(loop: ir.Loop, definitions: Mapping[ir.Var, ir.Expr]) -> set[ir.Var]:
    """The variables whose loops all go through the values that this one steps over."""
    if loop.step is None:
        return set()
    end = build.intrinsic("advance", loop.variable, loop.step, loop.stop)
    ends = {variable for variable, value in definitions.items() if value == end}
    inner = find(loop.body, ir.Loop)
    others = {one.variable for one in inner if one.start != loop.variable or one.stop not in ends}
    return {one.variable for one in inner} - others


def is_invariant(exprs: tuple[ir.Expr, ...], loop: ir.Statement) -> bool:
    changing = effects.declared_in(loop) | assigned_in(loop)
    return not variables_in(exprs) & changing and not arrays_read(exprs) & (
        arrays_written(loop) | effects.allocated_in(loop)
    )


def repeating_loops(op: ir.Op, addition: Addition) -> list[Repeating]:
    """The loops around it that may bring it back to one element."""
    return [loop for loop in addition.loops if not separates(op, loop, addition.target)]


def is_scattered(addition: Addition) -> bool:
    """Whether a subscript is other than a sum of loops' variables and of what all the loops leave alone."""
    if isinstance(addition.target, ir.Var) or not addition.loops:
        return False
    outermost = addition.loops[0]
    counters = {loop.variable for loop in addition.loops if isinstance(loop, ir.Loop)}
    parts = (part for index in addition.target.indices for part in as_sum(index, effects.definitions_in(outermost)))
    return not is_invariant(tuple(part for part in parts if part not in counters), outermost)


def most_trips(loop: Repeating, definitions: Mapping[ir.Var, ir.Expr]) -> float:
    """In any call."""
    if isinstance(loop, ir.While):
        return math.inf
    gap = as_sum(ir.Binary("-", loop.stop, loop.start, ir.I64), definitions)
    return max(
        sum(factor * _ceiling(part) if factor > 0 or part == build.ONE else math.inf for part, factor in gap.items()), 0
    )


def _ceiling(value: ir.Expr) -> float:
    if isinstance(value, ir.Binary) and value.operator == "min":
        return min(_ceiling(value.left), _ceiling(value.right))
    return value.value if isinstance(value, ir.Const) else math.inf


def longest_chain(op: ir.Op, additions: list[Addition]) -> float:
    """In any call."""
    definitions = constants_of(op)
    subscripts = [addition.target.indices if isinstance(addition.target, ir.Load) else () for addition in additions]
    fixed = [
        axis for axis, each in enumerate(zip(*subscripts, strict=True)) if all(isinstance(i, ir.Const) for i in each)
    ]
    chains: defaultdict[tuple[ir.Expr, ...], float] = defaultdict(float)
    for addition, indices in zip(additions, subscripts, strict=True):
        trips = (max(most_trips(loop, definitions), 1) for loop in repeating_loops(op, addition))
        chains[tuple(build.converted(indices[axis], ir.I64) for axis in fixed)] += math.prod(trips)
    return max(chains.values(), default=0)


@once_per_op
def constants_of(op: ir.Op) -> dict[ir.Var, ir.Expr]:
    declared = (statement for statement in op.body if isinstance(statement, ir.Declare) and not reads_in(statement))
    bounded = {one.variable: one.value for one in declared if _ceiling(one.value) < math.inf}
    changing = assigned_in(op.body)
    return {variable: value for variable, value in bounded.items() if variable not in changing}


def long_sums(op: ir.Op, loop: ir.Statement) -> dict[Subject, list[Addition]]:
    """The loop's sums whose chains may be too long."""
    return {
        subject: additions
        for subject, additions in narrow_sums(loop).items()
        if longest_chain(op, additions) > LONGEST_CHAIN and is_sum(loop, subject) and not _restarts(loop, additions)
    }


def _restarts(loop: ir.Statement, additions: list[Addition]) -> bool:
    """Whether each iteration begins by giving new values to all that it adds to, so its sums are its inner loops'."""
    subject = subject_of(additions[0].target)
    body = loop.body if isinstance(loop, Repeating) else ()
    match next((one for one in body if subject in {*arrays_written(one), *assigned_in(one)}), None):
        case ir.Assign() as first:
            return term_of(first) is None
        case ir.Loop(step=None, body=(ir.Store() as store,)) as first if term_of(store) is None:
            lanes = first.variable, first.start, first.stop, None
            innermost = (addition.loops[-1] for addition in additions)
            return (
                all(addition.target == store.target for addition in additions)
                and all(
                    isinstance(one, ir.Loop) and (one.variable, one.start, one.stop, one.step) == lanes
                    for one in innermost
                )
                and not reads_in(store.target.indices)
                and is_invariant((first.start, first.stop, *variables_in(store.target) - {first.variable}), loop)
            )
    return False
