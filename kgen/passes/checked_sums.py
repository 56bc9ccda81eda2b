"""Runs a signed sum whose every step is checked as a reduction, and as written only if a step might have overflowed.

    for k in 0..N:                      before, mass = t, 0.0
        t = t + x[k], checked           parallel k in 0..N:
                                            t += x[k], which wraps
                                            mass += abs(f64(x[k]))
                                        if mass + abs(f64(before)) >= 2 ** 62:
                                            t = before
                                            for k in 0..N:
                                                t = t + x[k], checked

If the loop has other checks, one might fail and hide an earlier overflow. So the thorough call runs it as written.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.dependence import changed_in, made_in
from kgen.ir import build, types
from kgen.ir.plan import CAREFUL, THOROUGH, Plan
from kgen.ir.types import F64
from kgen.ir.walk import arrays_read, find, kept, regions, rewrite, variables_in
from kgen.passes.normalize.parallelize import parallelized
from kgen.passes.normalize.rewriting import Loops, is_in_kernel, map_blocks, renamed, with_body, with_uncontended

_NOTHING = ir.Const(0.0, F64)
_TIGHT = ir.Const(2.0**62, F64)
"""Half of what fits, which leaves room for the rounding of the f64 sum."""
_SHORTEST = ir.Const(32, ir.I64)
"""Inside a kernel, a shorter loop is quicker as written."""
_UNFIT = (ir.While, ir.Allocate, ir.Accumulate, ir.Settle, ir.Require, ir.ArgReduce)


class _Step(NamedTuple):
    """An assignment that adds to its own variable."""

    terms: list[tuple[Any, ir.Expr]]
    """Each with its operator."""
    is_checked: bool


def speculate_checked_sums(plan: Plan) -> Plan:
    if not _checked_totals(plan.op, plan.op.body):
        return plan
    speculator = _Speculator(plan.op)
    op = with_body(plan.op, speculator.block(plan.op.body, ()))
    op = with_uncontended(op, speculator.uncontended)
    return replace(plan, op=op, tests_late=plan.tests_late or THOROUGH in variables_in(op.body))


def _as_step(op: ir.Op, assign: ir.Assign) -> _Step | None:
    terms: list[tuple[Any, ir.Expr]] = []
    value, is_checked = assign.value, False
    while isinstance(value, ir.Binary) and value.operator in ("+", "-"):
        is_checked |= any(verdicts.is_live(op, check) for check in value.checks)
        is_swapped = value.operator == "+" and assign.variable not in variables_in(value.left)
        terms.insert(0, (value.operator, value.left if is_swapped else value.right))
        value = value.right if is_swapped else value.left
    # A proof in one term may rest on a guard in another, so those would have to keep their order.
    is_free = len(terms) == 1 or not verdicts.live_checks(op, tuple(term for _, term in terms))
    return _Step(terms, is_checked) if value == assign.variable and is_free else None


def _checked_totals(op: ir.Op, block: ir.Block) -> list[ir.Var]:
    assigns = find(block, ir.Assign)
    return list(dict.fromkeys(one.variable for one in assigns if (step := _as_step(op, one)) and step.is_checked))


def _magnitude(value: ir.Expr) -> ir.Expr:
    size, is_signed = ir.Unary("abs", ir.Cast(value, F64), F64), build.is_among(value.type, types.SIGNED)
    return build.folded(ir.Select(is_signed, size, _NOTHING, F64))


def _in_parallel(op: ir.Op, statement: ir.Statement, loops: Loops, uncontended: set[tuple[str, str]]) -> ir.Statement:
    def inside(block: ir.Block, around: Loops) -> ir.Block:
        return tuple(_in_parallel(op, one, around, uncontended) for one in block)

    return map_blocks(parallelized(op, statement, loops, uncontended), loops, inside)


class _Speculator:
    def __init__(self, op: ir.Op) -> None:
        self.op, self.numbers = op, itertools.count(1)
        self.uncontended = set(op.findings.uncontended)

    def block(self, block: ir.Block, loops: Loops) -> ir.Block:
        result: list[ir.Statement] = []
        for statement, settles in regions(block):
            versions = self.versions(statement, loops) if isinstance(statement, ir.Loop) and not settles else ()
            result += versions or (map_blocks(statement, loops, self.block), *settles)
        return kept(block, tuple(result))

    def totals_of(self, loop: ir.Loop) -> list[ir.Var]:
        """Empty, unless the loop only adds to them, and gives the same when it is run again."""
        changed = changed_in(loop.body) - made_in(loop.body)
        totals = [one for one in _checked_totals(self.op, loop.body) if one in changed]
        is_fit = totals and (
            all(_as_step(self.op, one) for one in find(loop.body, ir.Assign) if one.variable in totals)
            and not any(one.is_parallel for one in find(loop, ir.Loop))
            and not effects.holds(loop.body, *_UNFIT)
            and changed.isdisjoint({*arrays_read(loop), *variables_in((loop.start, loop.stop))})
        )
        return totals if is_fit else []

    def versions(self, loop: ir.Loop, loops: Loops) -> ir.Block:
        if not (totals := self.totals_of(loop)):
            return ()
        span, number = loop.span, next(self.numbers)
        mass = ir.Var(f"mass#checked{number}", F64)
        op, (quick,) = renamed(self.op, (self.unchecked(loop, totals, mass),), f"quick{number}")
        uncontended = set(op.findings.uncontended)
        quick = _in_parallel(op, quick, loops, uncontended)
        if not (isinstance(quick, ir.Loop) and quick.is_parallel and (is_usable := self.is_usable(quick, loops))):
            return ()
        self.uncontended |= uncontended
        if is_usable != build.TRUE:
            quick = ir.If(is_usable, (quick,), (ir.Assign(mass, _TIGHT, span),), span)
        changed = sorted(effects.outer_assigned(loop), key=lambda variable: variable.name)
        before = {one: ir.Var(f"{ir.spelled(one.name)}_before#{one.name}.{number}", one.type) for one in changed}
        reach = reduce(partial(build.arithmetic, "+"), [mass, *(_magnitude(before[one]) for one in totals)])
        again: ir.Block = (*(ir.Assign(variable, old, span) for variable, old in before.items()), loop)
        return (
            *(ir.Declare(old, variable, span) for variable, old in before.items()),
            ir.Declare(mass, _NOTHING, span),
            quick,
            ir.If(ir.Compare(">=", reach, _TIGHT), again, (), span),
        )

    def unchecked(self, loop: ir.Loop, totals: list[ir.Var], mass: ir.Var) -> ir.Loop:
        def change(node: Any) -> Any:
            if not (isinstance(node, ir.Assign) and node.variable in totals and (step := _as_step(self.op, node))):
                return node
            statements: list[ir.Statement] = []
            for operator, value in step.terms:
                term = ir.Var(f"term#checked{next(self.numbers)}", value.type)
                statements += (
                    ir.Declare(term, value, node.span),
                    ir.Accumulate(node.variable, operator, term, node.span),
                    ir.Accumulate(mass, "+", _magnitude(term), node.span),
                )
            return tuple(statements)

        return rewrite(loop, change)

    def is_usable(self, quick: ir.Loop, loops: Loops) -> ir.Expr | None:
        """When the quick loop runs, if ever. Only the host knows whether a call is thorough."""
        others = verdicts.live_checks(self.op, quick)
        if not is_in_kernel(loops):
            return build.negation(THOROUGH) if others else build.TRUE
        length = build.extent_of(build.axis_of(quick))
        if verdicts.live_checks(self.op, length) or any(verdicts.fails_in_kernel(self.op, one) for one in others):
            return None
        is_long = build.TRUE if find(quick.body, ir.Loop) else ir.Compare(">=", length, _SHORTEST)
        return build.both(build.negation(CAREFUL) if others else build.TRUE, is_long)
