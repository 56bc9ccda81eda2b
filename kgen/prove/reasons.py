"""Why a check is proved, and what would prove one that isn't. A build asks neither.

Both are found by experiment: the op is read again with an invariant left out, or with one more.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kgen import ir
from kgen.ir.types import kinds
from kgen.ir.walk import checks_in, find, own_checks, variables_in, walk
from kgen.prove.execute import Execution
from kgen.prove.paths import Claim
from kgen.prove.terms import Term

_ZERO, _ONE, _MINUS_ONE = (ir.Const(value, ir.I64) for value in (0, 1, -1))


@dataclass(frozen=True)
class Reason:
    """With no invariant and no guard, a proof rests on shapes, types, loop bounds and branches alone."""

    invariants: tuple[ir.Check, ...]
    """None of them can be left out."""
    after_guard: bool
    """Whether it also takes for granted that earlier checks have passed."""


class _Reading(Execution):
    """Learns nothing from the checks in `withheld`."""

    def __init__(self, op: ir.Op, withheld: frozenset[ir.Check] = frozenset()) -> None:
        self._withheld = withheld
        self._set_aside: list[Claim] = []
        super().__init__(op)

    def claim(self, check: ir.Check, goal: Term, must_run: bool = False) -> None:
        if check in self._withheld:
            self._set_aside.append(Claim(check, self.state.path, goal))
        else:
            super().claim(check, goal, must_run)

    def _statement(self, statement: ir.Statement) -> None:
        if not (isinstance(statement, ir.Verify) and statement.check in self._withheld):
            super()._statement(statement)

    def proves(self, check: ir.Check) -> bool:
        claims = [claim for claim in (*self.claims, *self._set_aside) if claim.check.number == check.number]
        return bool(claims) and all(self.knowledge.proves(claim.path.facts, claim.goal) for claim in claims)


class Reasons:
    def __init__(self, op: ir.Op) -> None:
        self._op = op
        checks = checks_in(op.body)
        self._invariants = [check for check in checks if check.kind not in ir.OBLIGATIONS]
        self._obligations = frozenset(checks) - set(self._invariants)
        self._without: dict[frozenset[ir.Check], _Reading] = {}
        self._with: dict[ir.Verify, _Reading] = {}

    def _holds_without(self, check: ir.Check, withheld: frozenset[ir.Check]) -> bool:
        if withheld not in self._without:
            self._without[withheld] = _Reading(self._op, withheld)
        return self._without[withheld].proves(check)

    def reason(self, check: ir.Check) -> Reason:
        """For an obligation that is proved."""
        if self._holds_without(check, self._obligations.union(self._invariants)):
            return Reason((), False)
        after_guard = not self._holds_without(check, self._obligations)
        withheld = frozenset() if after_guard else self._obligations
        # Latest first, so that an inlined op's copy of an invariant gives way to the caller's own.
        for invariant in reversed(self._invariants):
            if self._holds_without(check, withheld | {invariant}):
                withheld |= {invariant}
        return Reason(tuple(one for one in self._invariants if one not in withheld), after_guard)

    def remedy(self, check: ir.Check) -> ir.Verify | None:
        """An `in` range for one argument, with which the prover proves this guarded obligation."""
        for wish in _wishes(self._op, check):
            if wish not in self._with:
                self._with[wish] = _Reading(replace(self._op, body=(wish, *self._op.body)))
            if self._with[wish].proves(check):
                return wish
        return None


def _wishes(op: ir.Op, check: ir.Check) -> Iterator[ir.Verify]:
    """Likely ranges for the arguments that flow into the checked value, the most lenient first."""
    node = next(node for node in walk(op.body) if check in own_checks(node))
    ranges: list[tuple[ir.Expr, ir.Expr | None, ir.Expr | None]] = []
    if isinstance(node, ir.Load):
        axis = node.checks.index(check)
        value, extent = node.indices[axis], node.array.shape[axis]
        bound = {size.variable for size in op.sizes}
        bound |= {p.variable for p in op.parameters if isinstance(p, ir.ScalarParameter)}
        if variables_in(extent) <= bound:
            above, below = ir.Binary("+", extent, _ONE, ir.I64), ir.Binary("-", extent, _ONE, ir.I64)
            ranges += [(_ZERO, None, None), (_ZERO, above, None), (_ZERO, extent, _MINUS_ONE), (_ZERO, extent, None)]
            ranges += [(_ONE, above, None), (_ZERO, below, None)]
            ranges += [(_ZERO, factor, None) for factor in find(extent, ir.Var) if factor != extent]
    elif isinstance(node, ir.Binary) and check.kind == "division":
        value, ranges = node.right, [(_ONE, None, None)]
    else:
        return
    for parameter, subject in _sources(op, value):
        demand = ir.Check(-1, "range", parameter.span, subject=parameter.name)
        yield from (ir.Verify(subject, demand, parameter.span, *ends) for ends in ranges)


def _sources(op: ir.Op, value: ir.Expr) -> Iterator[tuple[ir.Parameter, ir.Array | ir.Var]]:
    """The integer arguments that `value` is computed from, through variables and the bounds of loops."""
    definitions: dict[ir.Var, list[ir.Expr]] = {}
    for node in walk(op.body):
        if isinstance(node, ir.Declare | ir.Assign):
            definitions.setdefault(node.variable, []).append(node.value)
        elif isinstance(node, ir.Loop):
            definitions[node.variable] = [node.start, node.stop]
    pending, met = [value], set[ir.Array | ir.Var]()
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, ir.Load):
                met.add(node.array)
            elif isinstance(node, ir.Var):
                met.add(node)
                pending += definitions.pop(node, [])
    for parameter in op.parameters:
        match parameter:
            case ir.ArrayParameter(array=ir.Array(element=element) as array) if array in met and _is_integer(element):
                yield parameter, array
            case ir.ScalarParameter(variable, element, role="value") if variable in met and _is_integer(element):
                yield parameter, variable


def _is_integer(type_: ir.Type) -> bool:
    return kinds(type_) <= {"signed", "unsigned"}
