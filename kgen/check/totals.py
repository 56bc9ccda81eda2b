"""Decides where the totals of accumulations are settled: where they must fit their type, or are rounded to it.

A total is settled after the outermost loop that is parallel, or that does nothing else with its array, so that the
order of the terms can't matter. Where that loop gives each iteration elements of its own, the total is settled inside:

    parallel r in 0..R:                 parallel r in 0..R:
        for k in 0..K:                      for k in 0..K:
            out[r] += x[r, k]                   out[r] += x[r, k]
                                            settle out
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Set

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir.types import HALVES, kinds, possible
from kgen.ir.walk import arrays_read, arrays_written, assigned_in, checks_in, children, find, variables_in, walk

_Subject = ir.Array | ir.Var
_Repeating = ir.Loop | ir.While | ir.Offsets | ir.Argsort


def with_totals_settled(body: ir.Block, counted: Mapping[ir.Var, ir.Var]) -> ir.Block:
    """`counted` has the variable that an error reports in place of a loop's counter."""
    return _Settler(body, counted).block(body, set(), set(), ())


def _subject(step: ir.Accumulate) -> _Subject:
    return step.target.array if isinstance(step.target, ir.Load) else step.target


def _steps(tree: ir.Statement, subject: _Subject) -> list[ir.Accumulate]:
    return [step for step in find(tree, ir.Accumulate) if _subject(step) == subject]


def _needs_settling(step: ir.Accumulate) -> bool:
    type_ = step.target.type
    return step.operator in ("+", "-", "*") and ("signed" in kinds(type_) or bool(possible(type_) & set(HALVES)))


def _made_in(tree: ir.Statement) -> set[_Subject]:
    made: set[_Subject] = {node.variable for node in walk(tree) if isinstance(node, ir.Declare | ir.Loop)}
    return made | {allocation.array for allocation in find(tree, ir.Allocate)}


def _is_parallel(statement: object) -> bool:
    return isinstance(statement, ir.Offsets | ir.Argsort) or (isinstance(statement, ir.Loop) and statement.is_parallel)


def _only_accumulates(statement: ir.Statement, array: ir.Array) -> bool:
    return array not in arrays_read(statement) | {store.target.array for store in find(statement, ir.Store)}


def _reaches_one_element(loop: ir.Statement, array: ir.Array) -> bool:
    first, *others = _steps(loop, array)
    subscripts = tuple(children(first.target))
    return (
        isinstance(loop, ir.Loop | ir.While)
        and _only_accumulates(loop, array)
        and all(step.target == first.target for step in others)
        and len({step.operator.replace("-", "+") for step in (first, *others)}) == 1
        and not variables_in(subscripts) & (_made_in(loop) | assigned_in(loop))
        and not arrays_read(subscripts) & arrays_written(loop)
    )


def _settles_inside(statement: ir.Statement, array: ir.Array) -> bool:
    """Whether each total is complete after one statement in here, which reaches that element alone."""
    if isinstance(statement, ir.Loop):
        subscripts = (load.indices for load in find(statement.body, ir.Load) if load.array == array)
        if not any(set(axis) == {statement.variable} for axis in zip(*subscripts, strict=True)):
            return False
    elif not isinstance(statement, ir.If):
        return isinstance(statement, ir.Accumulate)
    for block in (statement.then, statement.otherwise) if isinstance(statement, ir.If) else (statement.body,):
        inner = [one for one in block if _steps(one, array)]
        if len(inner) > 1:
            return False
        for one in inner:
            # Nothing may come between the loops of one `blocks` or `threads` nest.
            is_in_nest = getattr(one, "kind", None) == getattr(statement, "kind", "") in ("blocks", "threads")
            if not (_settles_inside(one, array) or (_reaches_one_element(one, array) and not is_in_nest)):
                return False
    return True


class _Settler:
    def __init__(self, body: ir.Block, counted: Mapping[ir.Var, ir.Var]) -> None:
        self.counted = counted
        self.numbers = itertools.count(1 + max((check.number for check in checks_in(body)), default=0))

    def block(
        self, block: ir.Block, settled: Set[_Subject], looped: Set[_Subject], position: tuple[ir.Var, ...]
    ) -> ir.Block:
        """`settled` are settled further out, and `looped` were made outside a loop that is around this block."""
        result: list[ir.Statement] = []
        for statement in block:
            steps = {_subject(step): step for step in find(statement, ir.Accumulate) if _needs_settling(step)}
            outer = [subject for subject in steps if subject not in settled and subject not in _made_in(statement)]
            settles = [
                self.settle(subject, whole, steps[subject].span, position)
                for subject in outer
                if (whole := self.region(statement, subject, subject in looped)) is not None
            ]
            settles.sort(key=lambda settle: (isinstance(settle.subject, ir.Var), settle.whole))
            if steps:
                inside = looped | set(outer) if isinstance(statement, _Repeating) else looped
                statement = self.inside(statement, settled | {one.subject for one in settles}, inside, position)
            result += [statement, *settles]
        return tuple(result)

    def inside(
        self, statement: ir.Statement, settled: Set[_Subject], looped: Set[_Subject], position: tuple[ir.Var, ...]
    ) -> ir.Statement:
        if isinstance(statement, ir.If):
            then, otherwise = (
                self.block(arm, settled, looped, position) for arm in (statement.then, statement.otherwise)
            )
            return dataclasses.replace(statement, then=then, otherwise=otherwise)
        if not isinstance(statement, _Repeating):
            return statement
        if not isinstance(statement, ir.While):
            position = (*position, self.counted.get(statement.variable, statement.variable))
        return dataclasses.replace(statement, body=self.block(statement.body, settled, looped, position))

    def region(self, statement: ir.Statement, subject: _Subject, is_looped: bool) -> bool | None:
        """Whether the statement's region is whole, or None if the regions lie further in."""
        if isinstance(subject, ir.Var):
            return False if _is_parallel(statement) else None
        if subject.space == "private" and any(loop.kind == "threads" for loop in find(statement, ir.Loop)):
            return None
        if isinstance(statement, ir.Accumulate) or _reaches_one_element(statement, subject):
            return False
        if _settles_inside(statement, subject):
            return None
        if _is_parallel(statement):
            return True
        # Settling a whole array in each turn of a loop that one thread runs would cost more than the loop does.
        is_launched = any(map(_is_parallel, walk(statement)))
        is_worth_it = isinstance(statement, _Repeating) if is_launched else not is_looped
        is_repeated = any(isinstance(node, _Repeating) for node in walk(statement))
        return True if is_worth_it and is_repeated and _only_accumulates(statement, subject) else None

    def settle(self, subject: _Subject, whole: bool, span: Span, position: tuple[ir.Var, ...]) -> ir.Settle:
        type_ = subject.element if isinstance(subject, ir.Array) else subject.type
        if "signed" not in kinds(type_):
            return ir.Settle(subject, whole, None, span)
        check = ir.Check(next(self.numbers), "total", span, () if whole else position, subject.name if whole else None)
        return ir.Settle(subject, whole, check, span)
