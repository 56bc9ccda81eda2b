"""Truths of arithmetic that the solver is slow to find, stated for the terms that a question has.

Index arithmetic such as `i * K + k < N * K` needs only that multiplying by `K` keeps order. With that said of each
two products that share a factor, and each quotient tied to its product, what is left is linear.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from kgen.prove.terms import (
    ONE,
    TRUE,
    ZERO,
    Term,
    all_of,
    equal,
    factors_of,
    implies,
    parts_of,
    product,
    subterms,
    within,
)

_MOST_DIVISIONS = 10
_MOST_PRODUCTS = 16
_ROUNDS = 2


def is_division_by_unknown(term: Term) -> bool:
    return term.op in ("//", "%", "cdiv") and not term.args[1].is_constant


def lemmas(formula: Term) -> Term:
    """Where there are too many terms, those nearest the end of `formula` are served."""
    parts = parts_of("and", formula)[::-1]
    terms = list(subterms(parts))
    # A quotient and its remainder have the same lemmas.
    distinct = {(term.op == "cdiv", term.args): term for term in filter(is_division_by_unknown, terms)}
    divisions = list(distinct.values())[:_MOST_DIVISIONS]
    found = [*(lemma for term in divisions for lemma in _division(term)), *map(_bounds, terms)]
    found += (_in_two_steps(*pair) for pair in itertools.permutations(divisions, 2))
    products: list[Term] = []
    for _ in range(_ROUNDS):  # the factor that two products share may be a product in turn
        for term in list(subterms([*parts, *found])):
            if term.op == "*" and term not in products and len(products) < _MOST_PRODUCTS:
                found += _orderings(term, products)
                products.append(term)
    return all_of(found)


def _bounds(term: Term) -> Term:
    if term.op not in ("%", "&", "|", "^"):
        return TRUE
    left, right = term.args
    if term.op == "%":
        return implies(right > 0, within(term, 0, right))
    if term.op == "&":
        return all_of(implies(side >= 0, within(term, 0, side + 1)) for side in term.args)
    lowest = (left, right) if term.op == "|" else (left - right, right - left)
    return implies((left >= 0) & (right >= 0), all_of(within(term, low, left + right + 1) for low in lowest))


def _division(term: Term) -> Iterator[Term]:
    left, right = term.args
    if term.op == "cdiv":
        yield implies(right > 0, within(term * right - left, 0, right))
        return
    quotient, remainder = left // right, left % right
    yield implies(right > 0, equal(quotient * right + remainder, left) & within(remainder, 0, right))
    for turns in (-1, 0, 1):
        rest = left - right * turns
        yield implies(within(rest, 0, right), equal(remainder, rest) & equal(quotient, turns))


def _in_two_steps(term: Term, other: Term) -> Term:
    """To divide by `B * C` is to divide by `C` and then by `B`, as the subscripts of a flattened nest do."""
    (left, right), first = term.args, other.args[1]
    if term.op == "cdiv" or right.op != "*" or not (part := Counter(factors_of(first))) < Counter(right.args):
        return TRUE
    second = product((Counter(right.args) - part).elements())
    quotient = left // first
    same = equal(left // right, quotient // second) & equal(left % right, quotient % second * first + left % first)
    same &= equal(left % right // first, quotient % second) & equal(left % right % first, left % first)
    return implies((first > 0) & (second > 0), same)


def _orderings(term: Term, earlier: list[Term]) -> Iterator[Term]:
    factors = Counter(term.args)
    for factor, other in itertools.product(factors, (ZERO, ONE)):
        yield _keeps_order(product((factors - Counter([factor])).elements()), factor, other)
    for other_factors in map(Counter, (other.args for other in earlier)):
        if shared := factors & other_factors:
            cofactors = (product((side - shared).elements()) for side in (factors, other_factors))
            yield _keeps_order(product(shared.elements()), *cofactors)


@lru_cache(maxsize=2048)
def _keeps_order(scale: Term, one: Term, other: Term) -> Term:
    gap = one * scale - other * scale
    ordered = implies(one > other, gap >= scale) & implies(one < other, -gap >= scale)
    return implies(scale >= 0, ordered) & implies(equal(one, other), equal(gap, 0))
