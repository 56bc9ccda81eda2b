"""What is known at one point of an op, and the records that reading the op leaves behind."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kgen.diagnostics import Span
from kgen.ir import Array, Check, Loop, Var
from kgen.prove.terms import TRUE, Symbol, Term, all_of, implies, parts_of, substitute, within


@dataclass(frozen=True, eq=False)
class Range:
    """An enclosing loop, whose `counter` goes through `start..stop` by ones."""

    counter: Term
    start: Term
    stop: Term
    name: str
    value: Term
    """That of the loop's variable, which differs from the counter if there is a step."""

    def at(self, formula: Term, point: Term) -> Term:
        """What `formula`, if it holds in every iteration, says about the one at `point`."""
        return implies(within(point, self.start, self.stop), substitute(formula, {self.counter: point}))


class Facts:
    """An ordered set of formulas. Every claim keeps one, so each shares its chunks with the set that it grew from."""

    _CHUNK = 64

    def __init__(self, full: tuple[dict[Term, None], ...] = (), last: tuple[Term, ...] = ()) -> None:
        self._full, self._last = full, last

    def __len__(self) -> int:
        return len(self._full) * self._CHUNK + len(self._last)

    def __iter__(self) -> Iterator[Term]:
        return itertools.chain(*self._full, self._last)

    def __contains__(self, fact: object) -> bool:
        return fact in self._last or any(fact in chunk for chunk in self._full)

    def plus(self, facts: Iterable[Term]) -> Facts:
        full, last = self._full, (*self._last, *(fact for fact in facts if fact not in self))
        while len(last) >= self._CHUNK:
            full, last = (*full, dict.fromkeys(last[: self._CHUNK])), last[self._CHUNK :]
        return Facts(full, last)

    def after(self, count: int) -> Iterator[Term]:
        chunks, rest = divmod(count, self._CHUNK)
        return itertools.islice(Facts(self._full[chunks:], self._last), rest, None)


@dataclass(frozen=True, eq=False)
class Path:
    facts: Facts = field(default_factory=Facts)
    """All that holds here: the branches taken, the checks passed, and the flags of the laws in force."""
    reach: Term = TRUE
    """Exactly when an iteration of `ranges` gets here, unless the call has raised before."""
    ranges: tuple[Range, ...] = ()

    def assuming(self, formula: Term) -> Path:
        return replace(self, facts=self.facts.plus(parts_of("and", formula)))

    def taking(self, condition: Term) -> Path:
        return replace(self.assuming(condition), reach=self.reach & condition)

    def since(self, earlier: Path) -> Term:
        return all_of(self.facts.after(len(earlier.facts)))


@dataclass
class State:
    path: Path = field(default_factory=Path)
    values: dict[Var, Term] = field(default_factory=dict)
    contents: dict[Array, Symbol] = field(default_factory=dict)
    """Each array's elements as a function of the subscripts. A write replaces the function, and so ends its facts."""

    def copy(self) -> State:
        return State(self.path, dict(self.values), dict(self.contents))

    def assume(self, formula: Term) -> None:
        self.path = self.path.assuming(formula)


@dataclass(frozen=True, eq=False)
class Claim:
    """`check` passes if `goal` holds, and if the claim is `exact`, only then."""

    check: Check
    path: Path
    goal: Term
    exact: bool = True
    must_run: bool = False
    """The check stays in the kernel even if it can't fail."""


@dataclass(frozen=True, eq=False)
class Access:
    """A load, or a change to an element or to a variable from outside a parallel loop."""

    target: Array | Var
    indices: Sequence[Term]
    operator: str
    """`load`, `store` or an accumulation."""
    value: Term
    path: Path
    span: Span


@dataclass(frozen=True, eq=False)
class Run:
    """One pass over a loop's body, which stands for any of its iterations."""

    entry: State
    mark: int
    """Symbols with a higher serial belong to the iteration."""
    accesses: Sequence[Access]
    claims: Sequence[Claim]

    def inner_ranges(self, path: Path) -> tuple[Range, ...]:
        return path.ranges[len(self.entry.path.ranges) :]


@dataclass(frozen=True, eq=False)
class ParallelRun:
    loop: Loop
    range: Range
    run: Run
