"""Loop invariants, by Houdini's method: guess many, then drop those that an iteration can break until none can.

The body is read once, under a promise whose content is the guesses that survive. Each guess holds trivially on entry,
most by the form "the variable still has its first value, or ...", so only the step needs the solver. The guesses come
from the loop itself: what its variables are compared with, and what is added to them.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from kgen import ir
from kgen.prove.knowledge import Knowledge
from kgen.prove.paths import State
from kgen.prove.terms import ZERO, Term, all_of, equal, linear, subterms

Values = Mapping[ir.Var, Term]
Guess = Callable[[Values, Term], Term]
"""A formula over the variables and the number of iterations done."""

_RELATIONS = (operator.le, operator.lt, operator.ge, operator.gt)
_MOST_VARIABLES = 6
_MOST_LANDMARKS = 10


class Invariant:
    def __init__(self, first: Values, head: Values, done: Term) -> None:
        """`head` has the variables at the start of an iteration, when `done` iterations have gone before."""
        self._first, self._head, self._done = first, dict(itertools.islice(head.items(), _MOST_VARIABLES)), done
        self._guesses: list[Guess] = []
        self._end = State()

    def at(self, values: Values, done: Term) -> Term:
        return all_of(guess(values, done) for guess in self._guesses)

    def guess(self, end: State, learned: Term, mark: int, start: Term | None) -> None:
        """`end` is the state after an iteration, which `learned` those facts. `start` is where a `for` counts from."""
        self._end = end
        first = self._first
        landmarks = dict.fromkeys([ZERO, *(first[variable] for variable in self._head), *_landmarks(learned, mark)])
        for variable, head in self._head.items():
            for landmark, relation in itertools.product(list(landmarks)[:_MOST_LANDMARKS], _RELATIONS):
                self._guesses.append(partial(self._beside_landmark, variable, relation, landmark))
            if start is not None:
                self._guesses.append(partial(self._behind_counter, variable, start))
                for stride, relation in itertools.product(_strides(end.values[variable], head, mark), _RELATIONS[::2]):
                    self._guesses.append(partial(self._in_stride, variable, relation, stride))
        for one, other in itertools.permutations(self._head, 2):
            self._guesses += [partial(self._beside_other, one, other, gap) for gap in (-1, 0, 1)]
            self._guesses.append(partial(self._moves_less, one, other))

    def _unchanged(self, values: Values, *variables: ir.Var) -> Term:
        return all_of(equal(values[variable], self._first[variable]) for variable in variables)

    def _beside_landmark(
        self, variable: ir.Var, relation: Callable[[Term, Term], Term], landmark: Term, values: Values, _: Term
    ) -> Term:
        return self._unchanged(values, variable) | relation(values[variable], landmark)

    def _behind_counter(self, variable: ir.Var, start: Term, values: Values, done: Term) -> Term:
        return self._unchanged(values, variable) | (values[variable] < start + done)

    def _in_stride(
        self, variable: ir.Var, relation: Callable[[Term, Term], Term], stride: Term, values: Values, done: Term
    ) -> Term:
        return relation(values[variable], self._first[variable] + stride * done)

    def _beside_other(self, one: ir.Var, other: ir.Var, gap: int, values: Values, _: Term) -> Term:
        return self._unchanged(values, one, other) | (values[one] <= values[other] + gap)

    def _moves_less(self, one: ir.Var, other: ir.Var, values: Values, _: Term) -> Term:
        return values[one] - self._first[one] <= values[other] - self._first[other]

    def weaken(self, knowledge: Knowledge) -> bool:
        """Drops guesses that an iteration may break, and says whether there were any."""
        facts = self._end.path.facts
        goals = [guess(self._end.values, self._done + 1) for guess in self._guesses]
        answer = knowledge.solve(facts, ~all_of(goals), watch=goals)
        if answer.status == "impossible":
            return False
        kept = [bool(answer.values[goal]) if answer.values else knowledge.proves(facts, goal) for goal in goals]
        self._guesses = list(itertools.compress(self._guesses, kept))
        return not all(kept)


def settle(invariants: Sequence[Invariant], knowledge: Knowledge) -> None:
    """Weakens the invariants of a whole nest, which lean on each other, until all hold."""
    while any([invariant.weaken(knowledge) for invariant in invariants]):  # noqa: C419 - each one in every round
        pass


def _landmarks(learned: Term, mark: int) -> Iterator[Term]:
    """The terms, fixed during the loop, that something in it is compared with."""
    for comparison in subterms([learned]):
        if comparison.op in (">=0", "==0") and comparison.age > mark:
            monomials, constant = comparison.args[0].polynomial
            sign = next(factor for monomial, factor in monomials.items() if monomial.age > mark)
            fixed = linear(((m, factor) for m, factor in monomials.items() if m.age <= mark), constant)
            is_flag = comparison.args[0].high - comparison.args[0].low == 1
            if not is_flag and abs(constant) < ir.SIZE_LIMIT:
                # `x >= fixed` and `x < fixed` both give `fixed`.
                yield -fixed if sign > 0 else fixed + int(comparison.op == ">=0")


def _strides(end: Term, head: Term, mark: int) -> list[Term]:
    """What an iteration may add to a variable: amounts fixed during the loop, and the ends of any others' ranges."""
    strides: list[Term] = []
    pending = [end - head]
    for _ in range(_MOST_LANDMARKS * 4):
        if not pending:
            break
        change = pending.pop()
        monomials = change.polynomial[0]
        branching = next((m for m in monomials if m.op == "select" and m.age > mark), None)
        if branching is not None:
            pending += [change + (arm - branching) * monomials[branching] for arm in branching.args[1:]]
        elif change.age <= mark:
            strides.append(change)
        elif max(-change.low, change.high) < ir.SIZE_LIMIT:
            strides += [ZERO + change.low, ZERO + change.high]
    return list(dict.fromkeys(strides))
