"""Why a check is proved, and what would prove one that isn't. A build asks neither.

Both are found by experiment: the op is read again with an invariant left out, or with one more.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from kgen import ir
from kgen.ir.types import kinds
from kgen.ir.walk import Node, checks_in, find, once_per_op, own_checks, variables_in, walk
from kgen.prove.evaluate import Allowed
from kgen.prove.execute import Execution
from kgen.prove.paths import Claim
from kgen.prove.solver import solve
from kgen.prove.terms import ZERO, Copy, Term, all_of, applications, equal, implies, product
from kgen.prove.verifying import has_room, inside

_OF_THE_CALL = ("input", "argument", "flag")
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

    @cached_property
    def claims_by_number(self) -> dict[int, list[Claim]]:
        claims = defaultdict(list)
        for claim in (*self.claims, *self._set_aside):
            claims[claim.check.number].append(claim)
        return claims

    def proves(self, check: ir.Check) -> bool:
        claims = self.claims_by_number[check.number]
        return bool(claims) and all(self.knowledge.proves(claim.path.facts, claim.goal) for claim in claims)

    def good_call(self, claim: Claim, wish: ir.Verify) -> tuple[Term, Term]:
        """A formula for the calls that reach `claim` and meet every invariant, and a value of `wish`'s subject."""
        if isinstance(wish.subject, ir.Var):
            value, demands = self.signature.scalars[wish.subject], []
        else:
            argument = next(one for one in self.signature.arrays if one.array == wish.subject)
            element = argument.contents(*(self.unknown("position", ir.I64)() for _ in argument.shape))
            value = self.unknown("value", argument.array.element)()
            demands = [equal(value, element), inside(element, argument.shape)]
            demands += self._room(argument.array, product(argument.shape))
        demands += self.knowledge.relevant(claim.path.facts, [claim.goal, claim.path.reach])
        # What else is known at the end may be about another iteration, such as the one that left a `while`.
        at_the_end = self.knowledge.relevant(self.state.path.facts, [claim.goal])
        demands += [fact for fact in at_the_end if all(one.symbol.role in _OF_THE_CALL for one in applications(fact))]
        demands += [verified.needs for verified in self.verified]
        demands += self.knowledge.instances(demands)
        # A proof takes an `in` range only where an element is loaded, but a call must meet it everywhere.
        shapes = {argument.contents: argument.shape for argument in self.signature.arrays}
        elements = (one for one in applications(*demands) if one.symbol in shapes)
        demands += [implies(inside(one, shapes[one.symbol]), self.range_facts(one)) for one in elements]
        return all_of(demands), value

    def _room(self, array: ir.Array, count: Term) -> Iterator[Term]:
        """Unique elements need room in the overlap of their ranges."""
        own = [verified for verified in self.verified if verified.array == array]
        if any(verified.check.kind == "unique" for verified in own):
            ranges = [verified.allowed for verified in own if verified.check.kind == "range"]
            for one, other in itertools.product(ranges, repeat=2):
                padding = None if one.padding is None else other.padding
                yield has_room(Allowed(one.low, other.high, padding), count)

    def other_inputs(self, but: object) -> list[Term]:
        """The sizes, and the scalars but one."""
        return [term for name, term in (self.signature.sizes | self.signature.scalars).items() if name != but]

    def large_sizes(self) -> Term:
        return all_of(size >= 2 for size in self.signature.sizes.values())


def _is_possible(*formulas: Term) -> bool:
    """Products of sizes often leave the solver without a true model. One that only multiplies wrongly is enough."""
    return bool(solve(formulas, [ZERO]).values)


class Reasons:
    def __init__(self, op: ir.Op) -> None:
        self._op = op
        checks = checks_in(op.body)
        self._invariants = [check for check in checks if check.kind not in ir.OBLIGATIONS]
        self._obligations = frozenset(checks) - set(self._invariants)
        self._without: dict[frozenset[ir.Check], _Reading] = {}
        self._with: dict[ir.Verify, _Reading] = {}

    def _reading(self, withheld: frozenset[ir.Check] = frozenset()) -> _Reading:
        if withheld not in self._without:
            self._without[withheld] = _Reading(self._op, withheld)
        return self._without[withheld]

    def _holds_without(self, check: ir.Check, withheld: frozenset[ir.Check]) -> bool:
        return self._reading(withheld).proves(check)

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
            if self._with[wish].proves(check) and self._is_good_advice(wish, check):
                return wish
        return None

    def _is_good_advice(self, wish: ir.Verify, check: ir.Check) -> bool:
        """A wish also proves a check if no call can then reach it, or by what it happens to say of the sizes."""
        wished, plain = self._with[wish], self._reading()
        claim, plain_claim = (reading.claims_by_number[check.number][0] for reading in (wished, plain))
        call, value = wished.good_call(claim, wish)
        if not _is_possible(call, wished.large_sizes()):
            is_all_small = not _is_possible(plain.good_call(plain_claim, wish)[0], plain.large_sizes())
            if not (is_all_small and _is_possible(call)):
                return False
        if wish.padding is not None and not _is_possible(call, equal(value, wished.value(wish.padding))):
            return False
        # Among the calls with the sizes of a good one, some value of the subject must fail the check.
        free = self._reading(frozenset(one for one in self._invariants if one.subject == wish.check.subject))
        free_claim = free.claims_by_number[check.number][0]
        twin = Copy(0, dict(zip(wished.other_inputs(wish.subject), free.other_inputs(wish.subject), strict=True)))
        return not free.knowledge.rules_out(free_claim.path.facts, twin(call) & ~free_claim.goal)


@once_per_op
def _owners(op: ir.Op) -> dict[ir.Check, Node]:
    return {check: node for node in walk(op.body) for check in own_checks(node)}


def _wishes(op: ir.Op, check: ir.Check) -> Iterator[ir.Verify]:
    """Likely ranges for the arguments that flow into the checked value, the most lenient first."""
    node = _owners(op)[check]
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


@once_per_op
def _definitions(op: ir.Op) -> dict[ir.Var, list[ir.Expr]]:
    definitions: dict[ir.Var, list[ir.Expr]] = {}
    for node in walk(op.body):
        if isinstance(node, ir.Declare | ir.Assign):
            definitions.setdefault(node.variable, []).append(node.value)
        elif isinstance(node, ir.Loop):
            definitions[node.variable] = [node.start, node.stop]
    return definitions


def _sources(op: ir.Op, value: ir.Expr) -> Iterator[tuple[ir.Parameter, ir.Array | ir.Var]]:
    """The integer arguments that `value` is computed from, through variables and the bounds of loops."""
    pending, met = [value], set[ir.Array | ir.Var]()
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, ir.Load):
                met.add(node.array)
            elif isinstance(node, ir.Var) and node not in met:
                met.add(node)
                pending += _definitions(op).get(node, [])
    for parameter in op.parameters:
        match parameter:
            case ir.ArrayParameter(array=ir.Array(element=element) as array) if array in met and _is_integer(element):
                yield parameter, array
            case ir.ScalarParameter(variable, element, role="value") if variable in met and _is_integer(element):
                yield parameter, variable


def _is_integer(type_: ir.Type) -> bool:
    return kinds(type_) <= {"signed", "unsigned"}
