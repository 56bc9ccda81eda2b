"""One pass over a block, in the order of its evaluation, that notes where each access and check stands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.ranges import Ranges
from kgen.diagnostics import Span
from kgen.ir import build
from kgen.ir.intrinsics import INTRINSICS
from kgen.ir.walk import Node, children, header_of, own_checks
from kgen.verify.errors import Invalid
from kgen.verify.lanes import check_lanes
from kgen.verify.types import has_valid_types

Scope = tuple[int, str]
"""The origin of a branch or a loop, and which part of it: `then`, `else`, or what is left `after` its jumps."""


def _scope(origin: int, holds: bool) -> Scope:
    return max(origin, ~origin), "then" if holds == (origin >= 0) else "else"


def _scopes_passed(condition: ir.Expr, holds: bool) -> Iterator[Scope]:
    """Where `a and b` holds, or `a or b` doesn't, all is known that was where `b` was evaluated."""
    if isinstance(condition, ir.Unary) and condition.operator == "not":
        yield from _scopes_passed(condition.operand, not holds)
    elif isinstance(condition, ir.Logic) and holds == (condition.operator == "and"):
        yield _scope(condition.origin, holds)
        yield from _scopes_passed(condition.left, holds)
        yield from _scopes_passed(condition.right, holds)


class Passed(NamedTuple):
    """The latest live check that every path to a place has passed."""

    check: ir.Check
    node: Node
    earlier: Passed | None


class Place(NamedTuple):
    ranges: Ranges
    scopes: Mapping[Scope, ir.Expr] = MappingProxyType({})
    """Those around it, each with its *premise*: a condition that may stand in for it."""
    last_guard: Passed | None = None
    guards: frozenset[tuple[int, ir.Expr | None]] = frozenset()
    """The `Guard`s of subscripts that every path to here has passed: each one's check, and the value that it tested."""
    moment: object = None
    """Between places that share it, no variable or element changes."""

    def inside(self, scope: Scope, ranges: Ranges, premise: ir.Expr = build.FALSE) -> Place:
        return Place(ranges, {**self.scopes, scope: premise}, self.last_guard, self.guards, self.moment)

    def arm(self, origin: int, condition: ir.Expr, holds: bool) -> Place:
        premise = condition if holds else build.negation(condition)
        if premise == build.TRUE:
            return self.inside(_scope(origin, holds), self.ranges, premise)
        passed = dict.fromkeys(_scopes_passed(condition, holds), build.TRUE)
        inside = self._replace(scopes={**passed, **self.scopes}) if passed else self
        return inside.inside(_scope(origin, holds), self.ranges.assuming(premise), premise)

    def later(self) -> Place:
        return Place(self.ranges, self.scopes, self.last_guard, self.guards, object())


class Access(NamedTuple):
    """One subscript."""

    load: ir.Load
    axis: int
    place: Place
    checks_before: int
    """How many of the survey's live checks come earlier in the text."""
    span: Span


def _with_slots_inlined(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block:
        yield from statement.body if isinstance(statement, ir.ForEachSlot) else (statement,)


class Survey:
    def __init__(self, op: ir.Op, block: ir.Block, host: Sequence[ir.Declare | ir.Expr] = ()) -> None:
        self.op, self.span = op, op.span
        self.accesses: list[Access] = []
        self.demands: list[tuple[ir.Expr, Place, Span]] = []
        """What the intrinsics need to hold."""
        self.live: dict[int, tuple[int, ir.Check, Node]] = {}
        """By number, each live check at its first place in the text: how many come before it, and what it checks."""
        self.free: set[ir.Var | ir.Array] = set()
        self._visible: set[ir.Var | ir.Array] = set()
        self._block(block, Place(Ranges.around(op, block, host)))

    def _block(self, block: ir.Block, place: Place, *bound: ir.Var) -> Place:
        made: list[ir.Var | ir.Array] = [name for name in bound if name not in self._visible]
        self._visible.update(made)
        for statement in _with_slots_inlined(block):
            self.span = getattr(statement, "span", self.span)
            self._demand_types(statement)
            carries = statement.carries if isinstance(statement, ir.Loop | ir.While) else ()
            for carry in carries:
                self._use(carry.subject)
            self._visible.update(carry.variable for carry in carries)
            place = self._statement(statement, place)
            place = place if isinstance(statement, ir.Declare) else place.later()
            self._visible.difference_update(carry.variable for carry in carries)
            is_making = isinstance(statement, ir.Declare | ir.Allocate | ir.Offsets | ir.Argsort)
            name = is_making and (statement.variable if isinstance(statement, ir.Declare) else statement.array)  # type: ignore[union-attr]
            if name and name not in self._visible:
                made.append(name)
                self._visible.add(name)
        self._visible.difference_update(made)
        return place

    def _demand_types(self, node: Node) -> None:
        if not has_valid_types(node):
            raise Invalid(self.span, f"a node of the kind {type(node).__name__} is unknown, or has the wrong types")

    def _use(self, name: ir.Var | ir.Array) -> None:
        if name not in self._visible:
            self.free.add(name)

    def _statement(self, statement: ir.Statement, place: Place) -> Place:
        match statement:
            case ir.Declare():
                place = self._expression(statement.value, place)
            case ir.Guard(check=check):
                place = self._expression(statement.fails, place)
                if check and check.kind == "subscript":
                    place = place._replace(guards=place.guards | {(check.number, statement.value)})
                place = place._replace(ranges=place.ranges.assuming(build.negation(statement.fails)))
            case ir.Store():
                place = self._expression(statement.target, self._expression(statement.value, place))
            case ir.If():
                place = self._expression(statement.condition, place)
                place = self._branch(statement, place)
            case ir.Loop(variable=variable, start=start, stop=stop):
                if lanes := statement.form.lanes:
                    self._use(lanes.width)
                    check_lanes(statement, lanes)
                for bound in filter(None, (start, stop, statement.step)):
                    place = self._expression(bound, place)
                # A proof in a `for` may also rest on what the iterations before have done.
                is_in_range = ir.Logic("and", ir.Compare("<=", start, variable), ir.Compare("<", variable, stop))
                premise = is_in_range if statement.is_parallel and not statement.step else build.FALSE
                inside = place.inside((statement.origin, "then"), place.ranges.over(variable, start, stop), premise)
                self._block(statement.body, inside.later(), variable)
            case ir.While():
                inside = self._expression(statement.condition, place.later())
                self._block(statement.body, inside.arm(statement.origin, statement.condition, True))
            case ir.Offsets() | ir.Argsort():
                ranges = self._expression(statement.count, place).ranges.over(
                    statement.variable, build.ZERO, statement.count
                )
                body = (*statement.body, ir.Evaluate(statement.term, statement.span))
                self._block(body, place.inside((statement.origin, "then"), ranges).later(), statement.variable)
                self._note_checks(statement, place)
                return place
            case ir.Verify(subject=ir.Array() as array) | ir.Settle(subject=ir.Array() as array):
                # Their tests move between kernels, which the host keeps in order.
                self._use(array)
                self._note_checks(statement, place)
                return place
            case _:
                for operand in header_of(statement):
                    place = self._expression(operand, place)
        place = self._note_checks(statement, place)
        return (
            place._replace(ranges=place.ranges.after(statement))
            if isinstance(statement, ir.Declare | ir.Require)
            else place
        )

    def _branch(self, branch: ir.If, place: Place) -> Place:
        arms = {True: branch.then, False: branch.otherwise}
        ends = {
            holds: self._block(arm, place.arm(branch.origin, branch.condition, holds)) if arm else None
            for holds, arm in arms.items()
        }
        if not any(effects.jumps_out_of((branch,))):
            return place
        for holds in arms:
            if effects.always_jumps(arms[not holds]):
                inside = place.arm(branch.origin, branch.condition, holds)
                return inside._replace(scopes=(ends[holds] or inside).scopes)
        return place.inside((max(branch.origin, ~branch.origin), "after"), place.ranges)

    def _expression(self, expr: ir.Expr, place: Place) -> Place:
        if type(expr) is ir.Var:
            self._use(expr)
            return place
        self._demand_types(expr)
        if isinstance(expr, ir.Select | ir.Logic):
            condition, *arms = header_of(expr)
            place = self._expression(condition, place)
            for arm, holds in zip(arms, (getattr(expr, "operator", None) != "or", False), strict=False):
                self._expression(arm, place.arm(expr.origin, condition, holds))
            return place
        for operand in children(expr):
            place = self._expression(operand, place)  # type: ignore[arg-type]
        if isinstance(expr, ir.Load | ir.ArrayRef):
            self._use(expr.array)
        if isinstance(expr, ir.Load):
            self.accesses += (Access(expr, axis, place, len(self.live), self.span) for axis in range(len(expr.indices)))
        elif isinstance(expr, ir.Intrinsic):
            self.demands += ((one, place, self.span) for one in INTRINSICS[expr.name].demands(expr.arguments))
        return self._note_checks(expr, place)

    def _note_checks(self, node: Node, place: Place) -> Place:
        for check in own_checks(node):
            if verdicts.is_live(self.op, check):
                self.live.setdefault(check.number, (len(self.live), check, node))
                if check.kind not in ("total", "range") or isinstance(node, ir.Require):
                    place = place._replace(last_guard=Passed(check, node, place.last_guard))
        return place
