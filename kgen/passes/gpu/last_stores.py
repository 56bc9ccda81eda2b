"""Finds the winner of each contended `last=` first, so that only winners store, and with no lock.

    parallel k in 0..K, d in 0..D:          winners = zeros(i64, N)
        out[idx[k], d] last= x[k, d]        parallel k in 0..K:
                                                winners[idx[k]] max= k + 1
                                            parallel k in 0..K, d in 0..D:
                                                if winners[idx[k]] == k + 1: out[idx[k], d] = x[k, d]

An axis that the stores cover whole needs no winners of its own. If the stores are few, only their own are zeroed.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import dependence, effects, signature, verdicts
from kgen.analysis.placement import is_computable
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, intrinsic
from kgen.ir.plan import Axis, Plan
from kgen.ir.walk import arrays_read, arrays_written, blocks_of, find, header_of, rewrite, variables_in, with_blocks

_ZEROS_FOR_A_STORE = 64
"""Zeroing so many winners costs about what one scattered atomic does."""


def elect_last_stores(plan: Plan) -> Plan:
    op, numbers = plan.op, itertools.count(1)
    tested = {verify.subject for verify in plan.fused}

    def visit(block: ir.Block) -> Iterator[ir.Statement]:
        for statement in block:
            if not isinstance(statement, ir.Loop) or not statement.is_parallel:
                yield with_blocks(statement, lambda inner: tuple(visit(inner)))
                continue
            loop = statement
            for array in dict(effects.accumulations(statement)) if statement.kind == "parallel" else ():
                if election := _Election.of(op, loop, array):
                    *before, loop = election.held(next(numbers), tested)
                    yield from before
            yield loop

    has_last = any(step.operator == "last" for step in find(op.body, ir.Accumulate))
    return plan.with_body(tuple(visit(op.body))) if has_last else plan


def _path_to(step: ir.Statement, block: ir.Block) -> list[tuple[ir.Block, ir.Statement]]:
    """From the outside in: each statement that holds `step`, with those that come before it in its block."""
    for place, statement in enumerate(block):
        inner = [] if statement is step else [one for part in blocks_of(statement) for one in _path_to(step, part)]
        if inner or statement is step:
            return [(block[:place], statement), *inner]
    return []


class _Election:
    def __init__(self, op: ir.Op, loop: ir.Loop, step: ir.Accumulate) -> None:
        assert isinstance(step.target, ir.Load)
        self.op, self.loop, self.step, self.target = op, loop, step, step.target
        self.path = _path_to(step, (loop,))
        self.loops = [holder for _, holder in self.path if isinstance(holder, ir.Loop)]
        headers = tuple(part for _, holder in self.path[:-1] for part in header_of(holder))
        inside, indices = effects.declared_in(loop), self.target.indices
        self.whole = {
            one.variable
            for one in self.loops
            if indices.count(one.variable) == 1
            and not variables_in((one.start, one.stop)) & inside
            and one.variable not in self.needed((*headers, *(index for index in indices if index != one.variable)))
        }
        """The loops' variables that only pick an element within a winner's row."""
        self.axes = [axis for axis, index in enumerate(indices) if index not in self.whole]
        self.wanted = self.needed((*headers, *indices))

    @staticmethod
    def of(op: ir.Op, loop: ir.Loop, array: ir.Array) -> _Election | None:
        (step, *others) = (step for target, step in effects.accumulations(loop) if target == array)
        if others or step.operator != "last" or array in effects.allocated_in(loop) | arrays_read(loop):
            return None
        if any(store.target.array == array for store in find(loop, ir.Store)):
            return None
        election = _Election(op, loop, step)
        is_contended = any(dependence.is_contended(op, one.variable, array) for one in election.loops)
        return election if is_contended and election.is_possible() else None

    def needed(self, exprs: tuple[ir.Expr, ...]) -> set[ir.Var]:
        found = variables_in(exprs)
        for declare in reversed([one for before, _ in self.path for one in before if isinstance(one, ir.Declare)]):
            found |= variables_in(declare.value) if declare.variable in found else set()
        return found

    def is_possible(self) -> bool:
        """Whether the subscripts can be worked out ahead, with no fault, and the stores' order is that of the nest."""
        op, loop = self.op, self.loop
        nest = {axis.variable for axis in dependence.rectangle(op, loop)[0]}
        if any(one.variable not in nest | self.whole or one.step for one in self.loops):
            return False
        earlier = (
            *(one for before, _ in self.path for one in before),
            *(part for _, holder in self.path[:-1] for part in header_of(holder)),
            self.target,
        )
        ahead = self.repeated(ir.Evaluate(self.target, loop.span))
        return (
            not verdicts.live_checks(op, earlier)
            and not effects.holds(earlier, ir.Break, ir.Continue, ir.While)
            and not any(isinstance(holder, ir.While) for _, holder in self.path)
            and not self.wanted & dependence.changed_in((loop,))
            and not (arrays_read(ahead) - {self.target.array}) & (arrays_written(loop) | effects.allocated_in(loop))
        )

    def repeated(self, innermost: ir.Statement) -> ir.Statement:
        """The loop with only what leads to the store, and `innermost` in its place."""
        held: ir.Statement = self.step
        block: ir.Block = (innermost,)
        for before, holder in reversed(self.path):
            statement: Any = holder
            if isinstance(holder, ir.If):
                is_then = any(one is held for one in holder.then)
                statement = replace(holder, then=block * is_then, otherwise=block * (not is_then))
            elif isinstance(holder, ir.Loop) and holder.variable in self.whole:
                once = (ir.Declare(holder.variable, holder.start, holder.span), *block)
                statement = ir.If(
                    ir.Compare("<", holder.start, holder.stop), once, (), holder.span, origin=holder.origin
                )
            elif isinstance(holder, ir.Loop):
                statement = replace(holder, body=block)
            else:
                statement = innermost
            declared = (one for one in before if isinstance(one, ir.Declare) and one.variable in self.wanted)
            held, block = holder, (*declared, statement)
        return block[0]

    def held(self, number: int, tested: Set[object]) -> tuple[Any, ...]:
        """The statements that stand for the loop. The last is the loop itself."""
        target, span, array = self.target, self.step.span, self.target.array
        shape = tuple(array.shape[axis] for axis in self.axes)
        winners = ir.Array(f"{array.name}@winners{number}", ir.I64, shape, "scratch")
        indices = tuple(target.indices[axis] for axis in self.axes)
        winner = ir.Load(winners, indices, tuple(target.checks[axis] for axis in self.axes))
        order = [build.axis_of(one) for one in self.loops if one.variable not in self.whole]
        rank = _rank_in(order)

        # A loser still makes the value's checks, and tests the ranges that are left to its loads.
        value, declared = self.step.value, []
        if verdicts.live_checks(self.op, value) or arrays_read(value) & tested:
            declared.append(ir.Declare(value := ir.Var(f"stored#last{number}", value.type), self.step.value, span))
        store = ir.Store(target, build.converted(value, target.type), span)
        chosen = (*declared, ir.If(ir.Compare("==", winner, rank), (store,), (), span))
        loop = rewrite(self.loop, lambda node: chosen if node is self.step else node)

        is_dense: ir.Expr = build.TRUE
        stores = intrinsic("count", ir.Const(_ZEROS_FOR_A_STORE, ir.I64), *map(build.extent_of, order))
        if is_computable(stores, signature.signature_variables(self.op)):
            is_dense = ir.Compare("<=", intrinsic("count", *shape), stores)
        clear = ir.If(build.negation(is_dense), (self.repeated(ir.Accumulate(winner, "&", ZERO, span)),), (), span)
        claim = self.repeated(ir.Accumulate(winner, "max", rank, span))
        return ir.Allocate(winners, None, span, zeroed=is_dense), *[clear] * (is_dense != build.TRUE), claim, loop


def _rank_in(nest: Sequence[Axis]) -> ir.Expr:
    """An iteration's place in the nest, from 1."""
    place: ir.Expr = ZERO
    for axis in nest:
        own = axis.variable if axis.start == ZERO else intrinsic("subtract", axis.variable, axis.start)
        place = own if place == ZERO else intrinsic("add", intrinsic("multiply", place, build.extent_of(axis)), own)
    return intrinsic("add", place, ONE)
