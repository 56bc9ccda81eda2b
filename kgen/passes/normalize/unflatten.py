"""Turns a loop over a product back into a nest, which needs no division.

    parallel p in 0..K * D:                     parallel k in 0..K:
        out[p // D, p % D] = x[p // D]              parallel d in 0..D:
                                                        out[k, d] = x[k]

The iterations keep their order, and a fault still reports `p`.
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
from kgen.ir.build import ONE, ZERO, arithmetic
from kgen.ir.walk import arrays_written, blocks_of, find, map_children
from kgen.passes.normalize.operands import order_operands
from kgen.passes.normalize.rewriting import Loops, may_fail, reported_in, rewrite_blocks, with_uncontended

_Factors = Counter[ir.Expr]


def unflatten_loops(op: ir.Op) -> ir.Op:
    uncontended = set(op.findings.uncontended)

    def split(loop: ir.Statement) -> ir.Block:
        if not isinstance(loop, ir.Loop) or not (divisor := _row_length(op, loop)):
            return (loop,)
        position, name = loop.variable, ir.spelled(loop.variable.name)
        row, column = (ir.Var(f"{name}_{part}#{position.name}") for part in ("outer", "inner"))
        body = _in_rows(op, loop.body, position, row, column, divisor)
        if position in reported_in(op, body):
            body = (ir.Declare(position, _flat(row, column, divisor), loop.span), *body)
        for array in arrays_written(body):
            is_apart = (position.name, array.name) in uncontended
            apart = (one for one in (row, column) if is_apart or dependence.has_own_row(one, array, body))
            uncontended.update((one.name, array.name) for one in apart)
        inner = replace(loop, variable=column, stop=_product(divisor), body=body)
        outer = replace(loop, variable=row, stop=_product(_factors(loop.stop) - divisor), body=(inner,))
        checked = ir.Declare(ir.Var(f"{name}_count#{position.name}"), loop.stop, loop.span)
        return (*[checked] * may_fail(op, loop.stop), *split(outer))

    def change(block: ir.Block, _: Loops) -> ir.Block:
        return tuple(part for statement in block for part in split(statement))

    changed = rewrite_blocks(op, change, outer_first=True)
    return op if changed is op else order_operands(with_uncontended(changed, uncontended))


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
    if any(may_fail(op, one) or find(one, ir.Load) or not _is_count(op, one) for one in length):
        return None
    if not dependence.sources_of(loop.stop).isdisjoint(dependence.changed_in(loop.body)):
        return None
    is_left = any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body))
    if is_left or any(step.candidate == loop.variable for step in find(loop.body, ir.ArgReduce)):
        return None
    divisions = (one for one in find(loop.body, ir.Binary) if one.operator in ("//", "%") and one.left == loop.variable)
    divisors = [divisor for one in divisions if (divisor := _factors(one.right)) < length]
    # With a zero elsewhere in the product, a part of it could overflow though the whole doesn't.
    fitting = (one for one in divisors if all(_fits(op, part) for part in (one, length - one)))
    return min(fitting, key=Counter.total, default=None)


def _is_count(op: ir.Op, factor: ir.Expr) -> bool:
    """Two negative factors would make a loop that isn't empty."""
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
