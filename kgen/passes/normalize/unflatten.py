"""Turns a loop over a product back into a nest, which needs no division.

    parallel p in 0..K * D:                     parallel k in 0..K:
        out[p // D, p % D] = x[p // D]              parallel d in 0..D:
                                                        out[k, d] = x[k]

The iterations keep their order, and a fault still reports `p`. Where the nest would differ for some factors, as with
two negative ones, it runs only if all are positive.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.analysis.affine import factors_of, intervals_of
from kgen.analysis.ranges import Ranges
from kgen.ir.build import ONE, ZERO, arithmetic, both
from kgen.ir.walk import arrays_written, blocks_of, find, map_children, regions, unchecked
from kgen.passes.normalize.operands import order_operands
from kgen.passes.normalize.rewriting import Loops, may_fail, renamed, reported_in, rewrite_blocks, size_of

_Factors = Counter[ir.Expr]
_LARGEST_COPY = 1000
"""In nodes."""


def unflatten_loops(op: ir.Op) -> ir.Op:
    uncontended, apart = set(op.findings.uncontended), set(op.findings.apart)

    def split(loop: ir.Statement, is_positive: bool, may_branch: bool) -> ir.Block:
        """With `is_positive`, each factor of the loop's length is known to be."""
        if not isinstance(loop, ir.Loop) or not (divisor := _row_length(op, loop)):
            return (loop,)
        position, name, length = loop.variable, ir.spelled(loop.variable.name), _factors(loop.stop)
        checked = (ir.Declare(ir.Var(f"{name}_count#{position.name}"), loop.stop, loop.span),) * may_fail(op, loop.stop)
        if not (is_positive or _splits_always(op, length, divisor)):
            if not may_branch or effects.holds(loop.body, ir.Allocate) or size_of(loop) > _LARGEST_COPY:
                return (loop,)
            wider, flat = renamed(op, (loop,), "flat")
            uncontended.update(wider.findings.uncontended)
            apart.update(wider.findings.apart)
            left.add(flat[0].variable)  # type: ignore[union-attr]
            test = both(*(ir.Compare("<", ZERO, unchecked(factor)) for factor in length))
            return (
                *checked,
                ir.If(test, split(replace(loop, stop=unchecked(loop.stop)), True, False), flat, loop.span),
            )
        row, column = (ir.Var(f"{name}_{part}#{position.name}") for part in ("outer", "inner"))
        body = _in_rows(op, loop.body, position, row, column, divisor)
        if position in reported_in(op, body):
            body = (ir.Declare(position, _flat(row, column, divisor), loop.span), *body)
        for array in arrays_written(body):
            is_apart = (position.name, array.name) in uncontended
            own = (one for one in (row, column) if is_apart or dependence.has_own_row(one, array, body))
            uncontended.update((one.name, array.name) for one in own)
        inner = replace(loop, variable=column, stop=_product(divisor), body=body)
        outer = replace(loop, variable=row, stop=_product(length - divisor), body=(inner,))
        return (*checked, *split(outer, is_positive, False))

    def change(block: ir.Block, _: Loops) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            # An element's total is settled after a loop, and not after a branch.
            may_branch = all(one.whole or isinstance(one.subject, ir.Var) for one in settles)
            is_left = isinstance(statement, ir.Loop) and statement.variable in left
            result += (*((statement,) if is_left else split(statement, False, may_branch)), *settles)
        return tuple(result)

    left: set[ir.Var] = set()
    """The variables of the loops that stay flat, for factors that aren't positive."""
    changed = rewrite_blocks(op, change, outer_first=True)
    findings = replace(op.findings, uncontended=frozenset(uncontended), apart=frozenset(apart))
    return op if changed is op else order_operands(replace(changed, findings=findings))


def _factors(expr: ir.Expr) -> _Factors:
    return Counter(factors_of(expr))


def _product(factors: _Factors) -> ir.Expr:
    return reduce(partial(arithmetic, "*"), factors.elements()) if factors else ONE


def _flat(row: ir.Expr, column: ir.Expr, divisor: _Factors) -> ir.Expr:
    return arithmetic("+", arithmetic("*", row, _product(divisor)), column)


def _row_length(op: ir.Op, loop: ir.Loop) -> _Factors | None:
    """The smallest part of the loop's length that its variable is divided by."""
    if loop.kind not in ("for", "parallel") or loop.step or loop.start != ZERO or len(factors_of(loop.stop)) < 2:
        return None
    length = _factors(loop.stop)
    if any(may_fail(op, one) or find(one, ir.Load) for one in length):
        return None
    if not dependence.sources_of(loop.stop).isdisjoint(dependence.changed_in(loop.body)):
        return None
    is_left = any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body))
    if is_left or any(step.candidate == loop.variable for step in find(loop.body, ir.ArgReduce)):
        return None
    divisions = (one for one in find(loop.body, ir.Binary) if one.operator in ("//", "%") and one.left == loop.variable)
    divisors = [divisor for one in divisions if (divisor := _factors(one.right)) < length]
    return min(divisors, key=Counter.total, default=None)


def _splits_always(op: ir.Op, length: _Factors, divisor: _Factors) -> bool:
    """Two negative factors make a loop that isn't empty. Beside a zero, a part of the product may overflow."""
    doubtful = sum(count for factor, count in length.items() if not _is_count(op, factor))
    return doubtful <= 1 and all(_fits(op, part) for part in (divisor, length - divisor))


def _is_count(op: ir.Op, factor: ir.Expr) -> bool:
    if intervals_of(op).interval(factor)[0] >= 0:
        return True
    ranges = Ranges.around(op, op.body)
    for statement in takewhile(lambda one: not blocks_of(one), op.body):
        ranges = ranges.after(statement)
    return ranges.proves(ir.Compare("<=", ZERO, factor))


def _fits(op: ir.Op, factors: _Factors) -> bool:
    """Whether the product is at most the number of an argument's or a result's elements, or has one variable."""
    variables = Counter({one: count for one, count in factors.items() if not isinstance(one, ir.Const)})
    if factors.total() == 1:
        return True
    if variables.total() <= 1:
        return intervals_of(op).interval(_product(factors))[1] < ir.I64.bounds[1] - 1
    arrays = (one for one in (*op.parameters, *op.results) if isinstance(one, ir.ArrayParameter) and not one.optional)
    return any(factors <= Counter(one.array.shape) for one in arrays)


def _in_rows(op: ir.Op, body: ir.Block, position: ir.Var, row: ir.Var, column: ir.Var, divisor: _Factors) -> ir.Block:
    def change(node: Any) -> Any:
        match node:
            case ir.Var() if node == position:
                return _flat(row, column, divisor)
            case ir.Binary("//" | "%" as operator, left, right) if left == position and not may_fail(op, node):
                if _factors(right) == divisor:
                    return row if operator == "//" else column
                if _factors(right) > divisor:
                    part = arithmetic(operator, row, _product(_factors(right) - divisor))
                    return part if operator == "//" else _flat(part, column, divisor)
        node = map_children(node, change)
        match node:
            case ir.Binary("//" | "%" as operator, ir.Binary("+", ir.Binary("*", part, length), last), right):
                if last == column and _factors(length) == _factors(right) == divisor and not may_fail(op, node):
                    return part if operator == "//" else column
        return node

    return map_children(body, change)
