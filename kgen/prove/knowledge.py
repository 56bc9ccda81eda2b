"""What holds for every position of an array, and the questions that build on it.

The solver never sees a quantifier. A law is instantiated here, at the applications of its symbol that a question
mentions, and at those that the instances bring in, to a fixed depth. Each law comes with a flag, a fact that the path
gains where the law comes into force, so an instance says nothing on a path that didn't pass there.

The `in` range of an array is no law: the back end may check it load by load, so `Evaluator` assumes it only there.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kgen.ir import Expr
from kgen.prove.solver import Answer, solve
from kgen.prove.terms import ONE, TRUE, ZERO, Role, Symbol, Term, all_of, implies, parts_of, subterms

_DEPTH = 4
_MOST_INSTANCES = 200
_MOST_PAIRED = 24


@dataclass(frozen=True, eq=False)
class _Law:
    flag: Term
    at: Callable[[Term], Term]


class Knowledge:
    def __init__(self) -> None:
        self.serial = 0
        """That of the youngest symbol."""
        self._laws: defaultdict[Symbol, list[_Law]] = defaultdict(list)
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

    def instances(self, formulas: Sequence[Term], mark: int = 0) -> list[Term]:
        """Instances of the laws younger than `mark`, for a question about `formulas`."""
        seen: set[Term] = set()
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
        for symbol, laws in self._pair_laws.items():
            pairs = list(itertools.combinations([t for t in met if t.symbol is symbol][-_MOST_PAIRED:], 2))
            found += [
                implies(flag, at(*pair)) for flag, at in laws if flag in seen and flag.age > mark for pair in pairs
            ]
        return found

    def self_contained(self, formula: Term, mark: int) -> Term:
        """`formula` with what the laws of a loop's body say about it. Twins have no laws, so a `Copy` starts here."""
        return all_of([formula, *self.instances([formula], mark)])

    def solve(self, formulas: Sequence[Term], watch: Sequence[Term] = ()) -> Answer:
        return solve([*formulas, *self.instances(formulas)], watch)

    def proves(self, facts: Sequence[Term], goal: Term) -> bool:
        known = set(facts)
        left = all_of(part for part in parts_of("and", goal) if known.isdisjoint(parts_of("or", part)))
        return left is TRUE or self.solve([*facts, ~left]).status == "impossible"
