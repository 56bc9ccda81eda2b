"""Copy propagation: a name gives way to its value, so that later passes see subscripts and conditions whole.

    parallel k in 0..K:                 parallel k in 0..K:
        row = idx[k]                        parallel d in 0..D:
        parallel d in 0..D:                     out[k, d] = 2 * x[idx[k], d]
            v = x[row, d]
            out[k, d] = 2 * v

A name stays if its value would be dearer to compute again, would have changed by then, or would fail out of turn.
So does that of a load with several uses, unless it parts two loops of a nest.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import verdicts
from kgen.analysis.dependence import Subject, changed_by, sources_of
from kgen.ir.types import kinds
from kgen.ir.walk import (
    arrays_read,
    blocks_of,
    children,
    find,
    header_of,
    map_children,
    own_checks,
    variables_in,
    walk,
)
from kgen.passes.normalize.rewriting import fails_itself, may_fail, with_body

_LARGEST_COPY = 16
_LARGEST_MOVE = 20
"""In nodes: of a value that goes to several places, and to one."""
_CHEAP = ("+", "-", "*", "min", "max", "&", "|", "^", "<<", ">>")


class _Loop(NamedTuple):
    number: int
    is_nested: bool
    """Whether nothing but declarations and a test stand between it and the loop around it."""


class _Use(NamedTuple):
    number: int
    loops: tuple[_Loop, ...]
    branches: int
    """How many conditions it stands under."""


def propagate_copies(op: ir.Op) -> ir.Op:
    return with_body(op, _Propagation(op).rewritten(op.body))


def evaluation_order(node: ir.Expr | ir.Statement, is_sure: bool = True) -> Iterator[tuple[ir.Expr, bool]]:
    """The nodes of an expression or of a statement's header as they are evaluated, and whether each is sure to be."""
    operands = header_of(node)
    for place, operand in enumerate(operands[::-1] if isinstance(node, ir.Store) else operands):
        is_optional = place > 0 and isinstance(node, ir.Select | ir.Logic)
        yield from evaluation_order(operand, is_sure and not is_optional)
    if isinstance(node, ir.Expr):
        yield node, is_sure


class _Propagation:
    """Statements are numbered in the order of the text."""

    def __init__(self, op: ir.Op) -> None:
        self.op = op
        self.statements: list[ir.Statement] = []
        self.ends: dict[int, int] = {}
        """For each loop, the number after its last statement's."""
        self.declared: dict[ir.Var, _Use] = {}
        self.uses: defaultdict[ir.Var, list[_Use]] = defaultdict(list)
        self.changes: defaultdict[Subject, list[int]] = defaultdict(list)
        self.pinned = {variable for result in op.results for variable in variables_in(result.array.shape)}
        """Those that shapes, invariants and errors know by name."""
        self.scanned: set[ir.Array] = set()
        """What the terms of scans read. A loop that tests the same condition must be seen to."""
        self.values: dict[ir.Var, ir.Expr] = {}
        self.survey(op.body, (), 0, False)

    def survey(self, block: ir.Block, loops: tuple[_Loop, ...], branches: int, may_nest: bool) -> None:
        may_nest = may_nest and all(isinstance(one, ir.Declare) for one in block[:-1])
        for statement in block:
            number = len(self.statements)
            self.statements.append(statement)
            is_row = isinstance(statement, ir.Loop) and statement.kind in ("for", "parallel")
            inside = (*loops, _Loop(number, may_nest and is_row and not find(header_of(statement), ir.Load)))
            if isinstance(statement, ir.Offsets | ir.Argsort):
                self.pinned |= variables_in((statement.count, *statement.array.shape))
                self.scanned |= arrays_read(statement) if isinstance(statement, ir.Offsets) else set()
                self.survey(statement.body, inside, branches, False)
                self.note(statement.term, _Use(len(self.statements), inside, branches))
                self.statements.append(statement)
            else:
                self.note(statement, _Use(number, inside if isinstance(statement, ir.While) else loops, branches))
            for check in own_checks(statement):
                self.pinned.update(check.position)
            for subject in changed_by(statement):
                self.changes[subject].append(number)
            match statement:
                case ir.Declare():
                    self.declared[statement.variable] = _Use(number, loops, branches)
                case ir.Allocate():
                    self.pinned |= variables_in((*statement.array.shape, statement))
                case ir.Require() | ir.Verify() | ir.Loop(kind="blocks" | "threads"):
                    self.pinned |= variables_in(header_of(statement))
                case ir.Loop(step=ir.Var() as step):
                    self.pinned.add(step)
            for inner in blocks_of(statement):
                if isinstance(statement, ir.If):
                    self.survey(inner, loops, branches + 1, may_nest and not statement.otherwise)
                else:
                    self.survey(inner, inside, branches, isinstance(statement, ir.Loop))
            self.ends[number] = len(self.statements)

    def note(self, header: ir.Expr | ir.Statement, use: _Use) -> None:
        for node, is_sure in evaluation_order(header):
            if isinstance(node, ir.Var):
                self.uses[node].append(use if is_sure else use._replace(branches=use.branches + 1))
            for check in own_checks(node):
                if verdicts.is_live(self.op, check):
                    self.pinned.update(check.position)

    def rewritten(self, node: Any) -> Any:
        if isinstance(node, ir.Var):
            return self.values.get(node, node)
        node = map_children(node, self.rewritten)
        if isinstance(node, ir.Declare) and self.gives_way(node.variable, node.value):
            self.values[node.variable] = node.value
            return ()
        return node

    def gives_way(self, variable: ir.Var, value: ir.Expr) -> bool:
        if variable in self.pinned or variable in self.changes:
            return False
        (number, loops, branches), uses = self.declared[variable], self.uses[variable][1:]
        entered = [loop for use in uses for loop in use.loops[len(loops) :]]
        last = max((*(use.number for use in uses), *(self.ends[loop.number] for loop in entered)), default=number)
        for source in sources_of(value):
            changes = self.changes.get(source, [])
            if (following := bisect_right(changes, number)) < len(changes) and changes[following] < last:
                return False
        if isinstance(value, ir.Var | ir.Const):
            return True
        nodes = list(walk(value))
        is_moved = len(uses) == 1 and not entered
        is_moved = is_moved and (len(nodes) <= _LARGEST_MOVE or variable in header_of(self.statements[last]))
        if may_fail(self.op, value):
            return is_moved and last == number + 1 and self.comes_first(variable, self.statements[last])
        if is_moved or not uses:
            return True
        is_in_blocks = bool(loops) and any(
            getattr(self.statements[loop.number], "kind", "") == "blocks" for loop in loops
        )
        if len(nodes) > _LARGEST_COPY or is_in_blocks or not all(map(_is_transparent, nodes)):
            return False
        if not arrays_read(value):
            return all(loop.is_nested for loop in entered) or all(map(_is_cheap, nodes))
        is_shared_by_arms = len(uses) > 1 and uses[0].branches > branches
        is_wanted = bool(entered) or arrays_read(value) <= self.scanned
        return is_wanted and all(loop.is_nested for loop in entered) and not is_shared_by_arms

    def comes_first(self, variable: ir.Var, statement: ir.Statement) -> bool:
        """Whether the statement reads the variable before anything that may fail, or that its checks may protect."""
        if isinstance(statement, ir.Loop | ir.Offsets | ir.Argsort):
            return False
        for node, is_sure in evaluation_order(statement):
            if node == variable:
                return is_sure
            if own_checks(node) or fails_itself(self.op, node) or (isinstance(node, ir.Var) and node in self.values):
                break
        return False


def _is_transparent(node: Any) -> bool:
    """Whether it may be part of a subscript or a condition."""
    return isinstance(node, ir.Load | ir.Cast) or not children(node) or "float" not in kinds(node.type)


def _is_cheap(node: Any) -> bool:
    if isinstance(node, ir.Binary):
        return node.operator in _CHEAP
    return not isinstance(node, ir.Math | ir.Select)
