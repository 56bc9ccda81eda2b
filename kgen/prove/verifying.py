"""What `in`, `sorted`, `unique` and `partitions` give the prover, and what they ask of a call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kgen import ir
from kgen.prove.evaluate import Allowed, Evaluator
from kgen.prove.paths import Claim
from kgen.prove.terms import TRUE, ZERO, Term, all_of, equal, implies, product, within
from kgen.prove.values import is_whole


def inside(element: Term, shape: Sequence[Term]) -> Term:
    return all_of(within(index, 0, extent) for index, extent in zip(element.args, shape, strict=True))


def same_position(first: Sequence[Term], second: Sequence[Term]) -> Term:
    return all_of(equal(a, b) for a, b in zip(first, second, strict=True))


def in_order(first: Term, second: Term, shape: Sequence[Term]) -> Term:
    """Two elements of a non-decreasing array."""
    forward = first.args[0] <= second.args[0]
    ordered = implies(forward, first <= second) & implies(~forward, second <= first)
    return implies(inside(first, shape) & inside(second, shape), ordered)


def distinct(first: Term, second: Term, shape: Sequence[Term], allowed: Allowed) -> Term:
    """Two elements of an array in which only the padding repeats."""
    repeated = inside(first, shape) & inside(second, shape) & equal(first, second)
    return implies(repeated, same_position(first.args, second.args) | allowed.is_padding(first))


@dataclass(frozen=True, eq=False)
class Verified:
    """An invariant of an array."""

    array: ir.Array
    check: ir.Check
    allowed: Allowed
    needs: Term
    """What sizes and scalars must be for some contents to meet it."""


def verify(statement: ir.Verify, evaluator: Evaluator, earlier: Sequence[Verified]) -> Verified | None:
    ends = (statement.low, statement.high, statement.padding)
    allowed = Allowed(*(None if end is None else evaluator.value(end) for end in ends))
    array, check, state, knowledge = statement.subject, statement.check, evaluator.state, evaluator.knowledge
    if isinstance(array, ir.Var):
        evaluator.claim(check, allowed.admits(evaluator.value(array)))
        return None
    if not is_whole(array.element):
        return Verified(array, check, allowed, TRUE)

    contents, shape = state.contents[array], evaluator.shape(array)
    one, other = (contents(*(evaluator.unknown("position", ir.I64)() for _ in shape)) for _ in range(2))
    count, before = product(shape), state.path
    before_it = [verified for verified in earlier if verified.array == array]
    if check.kind == "range":
        # An imagined load is safe here alone: the conclusion too is used only at real loads, which check the premise.
        goal = implies(inside(one, shape) & evaluator.range_facts(one), allowed.admits(one))
        needs = implies(count > 0, allowed.admits(one))
        evaluator.verified_ranges[contents].append((flag := knowledge.flag(), allowed))
        state.assume(flag)
    elif check.kind == "unique":
        goal = distinct(one, other, shape, allowed)
        needs = all_of(has_room(verified.allowed, count) for verified in before_it if verified.check.kind == "range")
        state.assume(knowledge.add_pair_law(contents, lambda a, b: distinct(a, b, shape, allowed)))
    else:
        needs = TRUE
        if check.kind == "partitions":
            assert allowed.low is not None and allowed.high is not None
            needs = (count > 0) & equal(contents(ZERO), allowed.low) & equal(contents(count - 1), allowed.high)
            needs &= allowed.low <= allowed.high
        goal = in_order(one, other, shape) & needs
        state.assume(needs & knowledge.add_pair_law(contents, lambda a, b: in_order(a, b, shape)))

    is_callers_duty = array.space == "argument" and all(verified.check.kind != check.kind for verified in before_it)
    if not is_callers_duty:
        evaluator.claims.append(Claim(check, before, goal, exact=False))
    return Verified(array, check, allowed, implies(before.reach, needs))


def has_room(allowed: Allowed, count: Term) -> Term:
    if allowed.low is None or allowed.high is None or allowed.padding is not None:
        return TRUE
    return (count <= 0) | (count <= allowed.high - allowed.low)
