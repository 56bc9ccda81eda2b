"""Folding, intervals, lemmas and the solver's encoding, each against Python's own arithmetic."""

import itertools
import operator
import random

import pytest

from kgen.prove.lemmas import lemmas
from kgen.prove.solver import solve
from kgen.prove.terms import TRUE, Symbol, as_number, cdiv, equal, extreme, lift, select, substitute


def or_zero(divide):
    return lambda a, b: divide(a, b) if b else 0


OPERATIONS = [
    *((plain, plain) for plain in (operator.add, operator.sub, operator.mul, operator.mul)),
    *((divide, or_zero(divide)) for divide in (operator.floordiv, operator.mod)),
    (cdiv, or_zero(lambda a, b: -(-a // b))),
    (lambda a, b: extreme("min", a, b), min),
    (lambda a, b: extreme("max", a, b), max),
    (lambda a, b: as_number(a * 2 < b * 4 + 1), lambda a, b: int(a * 2 < b * 4 + 1)),
    (lambda a, b: as_number(~(equal(a, b) | (a > 1))), lambda a, b: int(not (a == b or a > 1))),
    (lambda a, b: select((a >= 0) & (b <= 1), a, b), lambda a, b: a if a >= 0 and b <= 1 else b),
]


def random_term(rng, symbols, depth):
    """A term, and a function that computes it from the symbols' values."""
    if depth == 0:
        leaf = rng.choice([*symbols, *symbols, lift(rng.randint(-3, 4))])
        return leaf, lambda values: values.get(leaf, leaf.low)
    build, compute = rng.choice(OPERATIONS)
    (left, f), (right, g) = (random_term(rng, symbols, rng.randrange(depth)) for _ in range(2))
    return build(left, right), lambda values: compute(f(values), g(values))


@pytest.mark.parametrize("seed", range(4))
def test_terms_mean_what_python_computes(seed):
    rng = random.Random(seed)
    for _ in range(40):
        lows = [rng.randint(-4, 2) for _ in range(2)]
        symbols = [Symbol("s", n + 1, lift(low), lift(low + rng.randint(1, 5)))() for n, low in enumerate(lows)]
        term, compute = random_term(rng, symbols, 4)
        truths = lemmas(equal(term, 0) | (term > 0))
        for point in itertools.product(*(range(symbol.low, symbol.high + 1) for symbol in symbols)):
            values = dict(zip(symbols, point, strict=True))
            constants = {symbol: lift(value) for symbol, value in values.items()}
            assert term.low <= compute(values) <= term.high
            assert substitute(term, constants) is lift(compute(values))
            assert substitute(truths, constants) is TRUE

        values = {symbol: rng.randint(symbol.low, symbol.high) for symbol in symbols}
        answer = solve([equal(symbol, value) for symbol, value in values.items()], watch=[term])
        assert (answer.status, answer.values) == ("possible", {term: compute(values)})
