"""Whether the iterations of a parallel loop are independent.

Two accesses meet if they can reach one element from two different iterations, while the enclosing loops stand still.
The second iteration is a copy of the first with a twin for each symbol made in the body. Each side assumes only what
was known when its access was made, since the access happens even if a later check fails.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kgen import ir
from kgen.diagnostics import Diagnostic
from kgen.prove.examples import describe_call, small_model
from kgen.prove.execute import Execution
from kgen.prove.paths import Access, Facts, ParallelRun, Path
from kgen.prove.terms import FALSE, ONE, Copy, Term, all_of, applications, equal, lift, linear, parts_of
from kgen.prove.verifying import same_position

_FEW_ACCESSES = 8
_VERBS = {"load": "reads", "store": "stores to", "last": "does `last=` on"}


@dataclass(frozen=True)
class Independence:
    races: list[Diagnostic]
    uncontended: frozenset[tuple[str, str]]
    stored_apart: frozenset[tuple[str, str]]


def independence(execution: Execution) -> Independence:
    races: dict[object, Diagnostic] = {}
    uncontended, stored_apart = set(), set()
    for parallel in execution.parallel_runs:
        for array, accesses in _shared_accesses(parallel):
            pairs = _Pairs(execution, parallel, accesses, races)
            for first, second in pairs.suspects(conflicting=True):
                # Inner loops come first, and one message for an access is enough.
                if second.span not in races and (meeting := _Meeting(execution, parallel, first, second)).may_be():
                    races[second.span] = meeting.diagnostic()
            if any(access.operator not in ("load", "store") for access in accesses):
                meetings = (_Meeting(execution, parallel, *pair) for pair in pairs.suspects(conflicting=False))
                if not any(meeting.may_be() for meeting in meetings):
                    uncontended.add((parallel.loop.variable.name, array.name))
            elif all(access.operator == "store" and access.value.age for access in accesses):  # none of a constant
                stored_apart.add((parallel.loop.variable.name, array.name))
    return Independence(list(races.values()), frozenset(uncontended), frozenset(stored_apart))


def apart_in_sequence(execution: Execution) -> frozenset[tuple[str, str]]:
    """The `for` loops and arrays for which no iteration reaches an element that another changes."""
    apart = set()
    for counted in execution.counted_runs:
        for array, accesses in _shared_accesses(counted):
            pairs = _Pairs(execution, counted, accesses, ())
            suspects = itertools.chain(pairs.suspects(conflicting=True), pairs.suspects(conflicting=False))
            if not any(_Meeting(execution, counted, *pair).may_be() for pair in suspects):
                apart.add((counted.loop.variable.name, array.name))
    return frozenset(apart)


def _shared_accesses(parallel: ParallelRun) -> Iterator[tuple[ir.Array, list[Access]]]:
    by_target: defaultdict[ir.Array | ir.Var, list[Access]] = defaultdict(list)
    for access in parallel.run.accesses:
        by_target[access.target].append(access)
    for array in filter(by_target.__contains__, parallel.run.entry.contents):
        is_own = array.space == "private" and parallel.loop.kind == "threads"
        if not is_own and any(access.operator != "load" for access in by_target[array]):
            yield array, by_target[array]


class _Pairs:
    """The pairs of one array's accesses, of which an unrolled loop has too many to try each.

    Accesses whose subscripts differ only by what is fixed in the loop, such as `4 * i`, `4 * i + 1` and `4 * i + K`,
    are a family. One access with unknown coefficients stands for them all, and usually clears all their pairs at once.
    """

    def __init__(
        self, execution: Execution, parallel: ParallelRun, accesses: Sequence[Access], reported: Container[object]
    ) -> None:
        self._reported = reported
        self._execution, self._parallel, self._accesses = execution, parallel, accesses
        self._order = {access: number for number, access in enumerate(accesses)}

    def suspects(self, conflicting: bool) -> Iterator[tuple[Access, Access]]:
        """The pairs that may meet, of those that conflict or of the others. Each pair is in the order of the body."""
        pairs: Iterable[tuple[Access, Access]]
        if len(self._accesses) <= _FEW_ACCESSES:
            pairs = itertools.combinations_with_replacement(self._accesses, 2)
        elif self._has_own_row():
            pairs = ()
        else:
            pairs = self._by_families(conflicting)
        writing = (pair for pair in pairs if any(access.operator != "load" for access in pair))
        return (pair for pair in writing if _conflict(*pair) == conflicting)

    def _has_own_row(self) -> bool:
        """Whether, on some axis, every subscript is the loop's variable."""
        axes = zip(*(access.indices for access in self._accesses), strict=True)
        return any(set(indices) == {self._parallel.range.counter} for indices in axes)

    def _by_families(self, conflicting: bool) -> Iterator[tuple[Access, Access]]:
        by_operator: defaultdict[str, defaultdict[tuple[Term, ...], list[Access]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for access in self._accesses:
            by_operator[access.operator][tuple(map(self._varying, access.indices))].append(access)
        for (operator, ones), (other_operator, others) in itertools.combinations_with_replacement(
            by_operator.items(), 2
        ):
            if operator == other_operator == "load" or (conflicting and not _may_conflict(operator, other_operator)):
                continue
            families = (
                itertools.combinations_with_replacement(ones.values(), 2)
                if ones is others
                else itertools.product(ones.values(), others.values())
            )
            for one, other in families:
                yield from self._narrowed(one, other, conflicting)

    def _narrowed(self, one: list[Access], other: list[Access], conflicting: bool) -> Iterator[tuple[Access, Access]]:
        """Halves two families, or one with itself, until they are cleared or a single pair is left."""
        if len(one) == len(other) == 1:
            first, second = sorted((*one, *other), key=self._order.__getitem__)
            yield first, second
            return
        if conflicting and all(access.span in self._reported for access in (*one, *other)):
            return
        if _Meeting(self._execution, self._parallel, self._any_of(one), self._any_of(other)).may_be():
            smaller, larger = sorted((one, other), key=len)
            halves = larger[: len(larger) // 2], larger[len(larger) // 2 :]
            pairs = (
                itertools.combinations_with_replacement(halves, 2)
                if one is other
                else ((smaller, half) for half in halves)
            )
            for pair in pairs:
                yield from self._narrowed(*pair, conflicting)

    def _varying(self, index: Term) -> Term:
        return linear(
            (term, factor) for term, factor in index.polynomial[0].items() if term.age > self._parallel.run.mark
        )

    def _any_of(self, family: Sequence[Access]) -> Access:
        """An access that may be each of `family`, and knows only what all of them do."""
        first, indices = family[0], []
        for axis, index in enumerate(first.indices):
            indices.append(varying := self._varying(index))
            offsets = [(access.indices[axis] - varying).polynomial for access in family]
            factors = [monomials | {ONE: constant} for monomials, constant in offsets]
            for term in dict.fromkeys(itertools.chain(*factors)):
                low, high = (lift(end(each.get(term, 0) for each in factors)) for end in (min, max))
                indices[-1] += term * (low if low is high else self._execution.knowledge.symbol("factor", low, high)())
        shared = list(first.path.facts)
        for access in family[1:]:
            shared = list(filter(access.path.facts.__contains__, shared))
        return replace(first, indices=indices, path=Path(Facts().plus(shared)))


def _may_conflict(one: str, other: str) -> bool:
    return one == other == "store" or (one != other and {one, other} != {"+", "-"})


def _conflict(first: Access, second: Access) -> bool:
    if first.operator == second.operator == "store":
        return not (first.value is second.value and first.value.age == 0)
    return _may_conflict(first.operator, second.operator)


def _is_update(first: Access, second: Access) -> bool:
    """Whether one statement loads an element and stores to it, as `out[j] = out[j] + 1` does."""
    is_one_statement = first.span == second.span and (first.operator, second.operator) == ("load", "store")
    return is_one_statement and all(one is other for one, other in zip(first.indices, second.indices, strict=True))


class _Meeting:
    """`first` in one iteration and `second` in another, at one element."""

    def __init__(self, execution: Execution, parallel: ParallelRun, first: Access, second: Access) -> None:
        self._execution, self._parallel, self._first, self._second = execution, parallel, first, second
        self._other = Copy(parallel.run.mark)
        self._same_element = same_position(first.indices, [self._other(index) for index in second.indices])
        self._same_iteration = equal(parallel.range.counter, self._other(parallel.range.counter))

    def _formula(self) -> Term:
        knowledge, first, second = self._execution.knowledge, self._first, self._second
        one = knowledge.relevant(first.path.facts, [*first.indices, first.path.reach])
        other = knowledge.self_contained(
            second.path.facts, [*second.indices, second.path.reach], self._parallel.run.mark
        )
        return all_of([*one, self._other(other), ~self._same_iteration, self._same_element])

    def may_be(self) -> bool:
        if self._same_element is FALSE or self._same_iteration in parts_of("and", self._same_element):
            return False
        return not self._execution.knowledge.rules_out((), self._formula())

    def diagnostic(self) -> Diagnostic:
        first, second, range_ = self._first, self._second, self._parallel.range
        array, name = ir.spelled(first.target.name), ir.spelled(range_.name)
        where = "" if first.span == second.span else f" (line {first.span.line})"
        one, other = (_VERBS.get(a.operator, f"does `{a.operator}=` on") for a in (first, second))
        own = [*first.indices, first.path.reach]
        others = [*second.indices, second.path.reach]
        is_modelled = all(part.symbol.role != "unknown" for part in applications(*own, *others))
        outer = [r for r in self._parallel.run.entry.path.ranges if r.name]
        counters = [range_.counter, self._other(range_.counter)]
        watch = [*counters, *first.indices, *(r.value for r in outer)]
        model = small_model(self._execution, [self._formula()], watch) if is_modelled else None
        if model is None:
            message = f"couldn't tell whether two iterations of the loop over `{name}` collide on `{array}`"
            notes = [f"one {one} an element{where}, and another {other} what may be the same"]
        else:
            element = f"{array}[{', '.join(str(model[index]) for index in first.indices)}]" if first.indices else array
            message = f"two iterations of the loop over `{name}` collide on `{array}`"
            notes = [
                f"{name} = {model[counters[0]]} {one} {element}{where}, and {name} = {model[counters[1]]} {other} it"
            ]
            call = [f"{ir.spelled(r.name)} = {model[r.value]}" for r in outer]
            call += describe_call(self._execution, model, [*own, *map(self._other, others)])
            notes += [f"when {', '.join(call)}"] if call else []
        return Diagnostic(second.span, message, self._ways_out(), tuple(notes))

    def _ways_out(self) -> str:
        ways = "declare the index array `unique`, accumulate with one operator such as `+=`, let the last store win "
        ways += "with `last=`, or make the loop a `for`"
        first, second = self._first, self._second
        if "load" not in (first.operator, second.operator):
            return ways
        if _is_update(first, second):
            update = f"write the update as an accumulation, as in `{ir.spelled(first.target.name)}[...] += v`"
            return f"{update}; or else declare the index array `unique`, or make the loop a `for`"
        second_loop = "`threads` loop" if self._parallel.loop.kind == "threads" else "loop"
        return f"read in one {second_loop} and write in the next, through a scratch array; or else {ways}"
