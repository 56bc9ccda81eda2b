"""Z3, asked the same way everywhere.

A question is printed as SMT-LIB with its terms numbered in order, and put to a fresh solver whose effort is counted
in steps, not seconds. So the answer depends on that text alone, and not on the machine or on earlier questions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import z3

from kgen.prove.terms import FALSE, TRUE, Symbol, Term, all_of, as_number, implies, subterms

Status = Literal["possible", "impossible", "unknown"]

# `arith.nl.nra` is the complete non-linear procedure, which can run for long without counting its steps.
_OPTIONS = {"rlimit": 200_000, "arith.nl.nra": False}
_FORMULAS = frozenset({">=0", "==0", "not", "and", "or"})
_PATTERNS = {
    ">=0": "(>= {0} 0)",
    "==0": "(= {0} 0)",
    "select": "(ite {0} {1} {2})",
    "min": "(ite (<= {0} {1}) {0} {1})",
    "max": "(ite (>= {0} {1}) {0} {1})",
    "&": "(bits_and {0} {1})",
    "|": "(bits_or {0} {1})",
    "^": "(bits_xor {0} {1})",
}
# SMT-LIB's division floors only by a positive divisor. These are for a positive and for a negative one.
_DIVISIONS = {
    "//": ("(div {0} {1})", "(div (- {0}) (- {1}))"),
    "%": ("(mod {0} {1})", "(- (mod (- {0}) (- {1})))"),
    "cdiv": ("(- (div (- {0}) {1}))", "(- (div {0} (- {1})))"),
}
_PRELUDE = "".join(f"(declare-fun bits_{name} (Int Int) Int)" for name in ("and", "or", "xor"))


@dataclass(frozen=True)
class Answer:
    status: Status
    values: dict[Term, int] = field(default_factory=dict)
    """If it is possible: the watched terms in one model, a formula as 0 or 1."""


def solve(formulas: Sequence[Term], watch: Sequence[Term] = ()) -> Answer:
    """Whether all of `formulas` can hold at once."""
    whole = all_of(formulas)
    if whole is FALSE:
        return Answer("impossible")
    numbers = [as_number(term) if term.op in _FORMULAS else term for term in watch]
    status, values = _ask(_script(whole, numbers), len(watch))
    return Answer(status, dict(zip(watch, values, strict=True)) if values else {})


@lru_cache(maxsize=1024)
def _ask(script: str, watched: int) -> tuple[Status, tuple[int, ...]]:
    context = z3.Context()
    solver = z3.SimpleSolver(ctx=context)
    solver.set(**_OPTIONS)
    solver.from_string(script)
    result = solver.check()
    if result != z3.sat:
        return "impossible" if result == z3.unsat else "unknown", ()
    model = solver.model()
    return "possible", tuple(model.eval(z3.Int(f"w{n}", context), True).as_long() for n in range(watched))


def _bounds(term: Term) -> Iterator[Term]:
    """What holds of a bit operation beside its interval."""
    left, right = term.args
    natural = (left >= 0) & (right >= 0)
    if term.op == "&":
        yield from (implies(side >= 0, (term >= 0) & (term <= side)) for side in term.args)
    elif term.op == "|":
        yield implies(natural, (term >= left) & (term >= right) & (term <= left + right))
    else:
        yield implies(natural, (term >= left - right) & (term >= right - left) & (term <= left + right))


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


def _script(whole: Term, watch: Sequence[Term]) -> str:
    lines = [_PRELUDE]
    names: dict[Term, str] = {TRUE: "true", FALSE: "false"}
    seen = set(names)
    functions: dict[Symbol, str] = {}

    def name(root: Term) -> str:
        for term in list(subterms([root], seen)):
            define(term)
        return names[root]

    def define(term: Term) -> None:
        if term.is_constant:
            names[term] = _number(term.low)
            return
        text = spell(term, [names[arg] for arg in term.args])
        names[term] = f"t{len(names)}"
        lines.append(f"(define-fun {names[term]} () {'Bool' if term.op in _FORMULAS else 'Int'} {text})")
        if term.op in ("apply", "&", "|", "^"):
            bounded.append(term)

    def spell(term: Term, args: list[str]) -> str:
        if term.op == "apply":
            if term.symbol not in functions:
                functions[term.symbol] = f"f{len(functions)}"
                lines.append(f"(declare-fun {functions[term.symbol]} ({' '.join('Int' for _ in args)}) Int)")
            return f"({functions[term.symbol]} {' '.join(args)})" if args else functions[term.symbol]
        if term.op == "+":
            monomials, constant = term.polynomial
            scaled = (f"(* {_number(factor)} {names[monomial]})" for monomial, factor in monomials.items())
            return f"(+ {_number(constant)} {' '.join(scaled)})"
        if term.op in _DIVISIONS:
            positive, negative = _DIVISIONS[term.op]
            otherwise = "0" if term.args[1].low >= 0 else f"(ite (< {{1}} 0) {negative} 0)"
            return (positive if term.args[1].low > 0 else f"(ite (> {{1}} 0) {positive} {otherwise})").format(*args)
        return _PATTERNS[term.op].format(*args) if term.op in _PATTERNS else f"({term.op} {' '.join(args)})"

    bounded: list[Term] = []
    lines.append(f"(assert {name(whole)})")
    for number, term in enumerate(watch):
        lines.append(f"(declare-const w{number} Int)(assert (= w{number} {name(term)}))")
    for term in bounded:  # grows meanwhile: a range may mention the choice of a type
        if term.op == "apply":
            lines.append(f"(assert (<= {name(term.symbol.low)} {names[term]} {name(term.symbol.high)}))")
        else:
            lines.append(f"(assert (<= {_number(term.low)} {names[term]} {_number(term.high)}))")
            lines.append(f"(assert {name(all_of(_bounds(term)))})")
    return "\n".join(lines)
