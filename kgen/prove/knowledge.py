"""What holds for every position of an array, and the questions that build on it.

The solver never sees a quantifier. A law is instantiated here, at the applications of its symbol that a question
mentions, and at those that the instances bring in, to a fixed depth. Each law comes with a flag, a fact that the path
gains where the law comes into force, so an instance says nothing on a path that didn't pass there.

The `in` range of an array is no law: the back end may check it load by load, so `Evaluator` assumes it only there.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kgen.ir import Expr
from kgen.prove.solver import Answer, solve
from kgen.prove.terms import ONE, TRUE, ZERO, Role, Symbol, Term, all_of, implies, parts_of, subterms

_DEPTH = 4
_MOST_INSTANCES = 200
_MOST_PAIRED = 24
_MOST_FACTS = 48
_MOST_FLAGS = 48


@dataclass(frozen=True, eq=False)
class _Law:
    flag: Term
    at: Callable[[Term], Term]


class _Profile(NamedTuple):
    subjects: frozenset[Term]
    """The loads and unknown values that a formula is about."""
    size: int
    is_flag: bool


class Knowledge:
    def __init__(self) -> None:
        self.serial = 0
        """That of the youngest symbol."""
        self._laws: defaultdict[Symbol, list[_Law]] = defaultdict(list)
        self._profiles: dict[Term, _Profile] = {}
        self._pair_laws: defaultdict[Symbol, list[tuple[Term, Callable[[Term, Term], Term]]]] = defaultdict(list)

    def symbol(
        self,
        name: str,
        low: Term,
        high: Term,
        role: Role = "unknown",
        source: Expr | None = None,
    ) -> Symbol:
        self.serial += 1
        return Symbol(name, self.serial, low, high, role, source)

    def unknown_formula(self) -> Term:
        return self.symbol("whether", ZERO, ONE)() > 0

    def flag(self) -> Term:
        return self.symbol("flag", ZERO, ONE, "flag")() > 0

    def add_law(self, symbol: Symbol, at: Callable[[Term], Term]) -> Term:
        """`at` gives a formula for an application of `symbol`. Returns the law's flag."""
        self._laws[symbol].append(law := _Law(self.flag(), at))
        return law.flag

    def add_pair_law(self, symbol: Symbol, at: Callable[[Term, Term], Term]) -> Term:
        """`at` gives a formula for two applications of `symbol`, in either order. Returns the law's flag."""
        self._pair_laws[symbol].append((flag := self.flag(), at))
        return flag

    def add_promise(self, formula: Callable[[], Term]) -> Term:
        """A fact whose content is settled later. Returns its flag."""
        symbol = self.symbol("promise", ZERO, ONE, "flag")
        self._laws[symbol].append(_Law(symbol() > 0, lambda _: formula()))
        return symbol() > 0

    def instances(self, formulas: Sequence[Term], mark: int = 0, flags: Collection[Term] = ()) -> list[Term]:
        """Instances of the laws younger than `mark`, for a question about `formulas`, with `flags` in force too."""
        seen: set[Term] = set(flags)
        met: list[Term] = []
        found: list[Term] = []
        # A law doesn't fire on what it brought in itself, or a step from each position to the next would never end.
        layer: list[tuple[Term, tuple[_Law, ...]]] = [(all_of(formulas), ())]
        for depth in itertools.count():
            fresh = [(t, origin) for root, origin in layer for t in subterms([root], seen) if t.op == "apply"]
            met += [application for application, _ in fresh]
            if not fresh or depth == _DEPTH:
                break
            due = [
                (application, law, origin)
                for application, origin in fresh
                for law in self._laws.get(application.symbol, ())
                if law.flag in seen and law.flag.age > mark and law not in origin
            ]
            room = _MOST_INSTANCES - len(found)
            layer = [(implies(law.flag, law.at(term)), (*origin, law)) for term, law, origin in due[:room]]
            found += [instance for instance, _ in layer]
        for symbol in filter({term.symbol for term in met}.__contains__, self._pair_laws):
            laws = self._pair_laws[symbol]
            pairs = list(itertools.combinations([t for t in met if t.symbol is symbol][-_MOST_PAIRED:], 2))
            found += [
                implies(flag, at(*pair)) for flag, at in laws if flag in seen and flag.age > mark for pair in pairs
            ]
        return found

    def self_contained(self, facts: Collection[Term], about: Sequence[Term], mark: int) -> Term:
        """`facts` with what the laws of a loop's body say about them. Twins have no laws, so a `Copy` starts here."""
        facts = self.relevant(facts, about)
        return all_of([*facts, *self.instances(facts, mark)])

    def solve(self, facts: Collection[Term], question: Term, watch: Sequence[Term] = ()) -> Answer:
        """Whether `question` can hold beside `facts`. Only `impossible` is certain, as not all is told the solver."""
        formulas = [*self.relevant(facts, [question]), question]
        return solve([*self.instances(formulas), *formulas], watch)

    def rules_out(self, facts: Collection[Term], question: Term) -> bool:
        return self.solve(facts, question).status == "impossible"

    def proves(self, facts: Collection[Term], goal: Term) -> bool:
        if goal is TRUE:
            return True
        known = set(facts)
        left = all_of(part for part in parts_of("and", goal) if known.isdisjoint(parts_of("or", part)))
        return left is TRUE or self.rules_out(facts, ~left)

    def relevant(self, facts: Collection[Term], about: Sequence[Term]) -> Sequence[Term]:
        """Of a long path, the facts nearest to the terms in `about`: questions must not grow with the op."""
        if len(facts) <= _MOST_FACTS:
            return list(facts)
        asked = {subject for term in about for subject in self._profile(term).subjects}
        flags: list[Term] = []
        tiers: list[list[Term]] = [[], [], []]
        profiles = self._profiles
        for fact in facts:
            subjects, _, is_flag = profiles.get(fact) or self._profile(fact)
            tier = tiers[0 if subjects <= asked else 2 if asked.isdisjoint(subjects) else 1]
            (flags if is_flag else tier).append(fact)
        nearest: list[Term] = []
        for tier in tiers:
            nearest += heapq.nsmallest(_MOST_FACTS - len(nearest), reversed(tier), key=lambda fact: profiles[fact].size)
        if len(flags) > _MOST_FLAGS:  # keeps the latest, and those whose laws fire
            formulas = [*flags[-_MOST_FLAGS:], *nearest, *about]
            used = set(subterms([*formulas, *self.instances(formulas, flags=flags)]))
            flags = [flag for flag in flags if not used.isdisjoint(flag.args[0].polynomial[0])]
        return flags + nearest

    def _profile(self, formula: Term) -> _Profile:
        if formula not in self._profiles:
            terms = list(subterms([formula]))
            subjects = (term for term in terms if term.op == "apply" and term.symbol.role in ("argument", "unknown"))
            self._profiles[formula] = _Profile(frozenset(subjects), len(terms), _is_flag(formula))
        return self._profiles[formula]


def _is_flag(fact: Term) -> bool:
    return fact.op == ">=0" and all(m.op == "apply" and m.symbol.role == "flag" for m in fact.args[0].polynomial[0])
