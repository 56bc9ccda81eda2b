"""Z3, asked the same way everywhere.

A question is printed as SMT-LIB with its terms numbered in order, and put to a fresh solver whose effort is counted
in steps, not seconds. So the answer depends on that text alone, and not on the machine or on earlier questions.

It is asked first with products and quotients of unknowns left uninterpreted, but for their lemmas. That is linear,
quick, and settles nearly everything. Only what then seems possible is asked again with true multiplication.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import z3

from kgen.prove.lemmas import is_division_by_unknown, lemmas
from kgen.prove.terms import FALSE, TRUE, Term, all_of, as_number, subterms

Status = Literal["possible", "impossible", "unknown"]

_LINEAR_EFFORT = 400_000
_NON_LINEAR_EFFORT = 50_000
_RETRY_SECONDS = 0.01
_FORMULAS = frozenset({">=0", "==0", "not", "and", "or"})
_PATTERNS = {
    ">=0": "(>= {0} 0)",
    "==0": "(= {0} 0)",
    "select": "(ite {0} {1} {2})",
    "min": "(ite (<= {0} {1}) {0} {1})",
    "max": "(ite (>= {0} {1}) {0} {1})",
}
# SMT-LIB's division floors only by a positive divisor. These are for a positive and for a negative one.
_DIVISIONS = {
    "//": ("(div {0} {1})", "(div (- {0}) (- {1}))"),
    "%": ("(mod {0} {1})", "(- (mod (- {0}) (- {1})))"),
    "cdiv": ("(- (div (- {0}) {1}))", "(- (div {0} (- {1})))"),
}


@dataclass(frozen=True)
class Answer:
    status: Status
    values: dict[Term, int] = field(default_factory=dict)
    """The watched terms in one model, a formula as 0 or 1. With `unknown`, a model that may multiply wrongly."""


def solve(formulas: Sequence[Term], watch: Sequence[Term] = ()) -> Answer:
    """Whether all of `formulas` can hold at once."""
    whole = all_of(formulas)
    if whole is FALSE:
        return Answer("impossible")
    whole &= lemmas(whole)
    numbers = [as_number(term) if term.op in _FORMULAS else term for term in watch]
    status, values = _ask(_Script(whole, numbers, multiplies=False).text, len(watch), _LINEAR_EFFORT)
    if status == "possible" and any(map(_is_non_linear, subterms([whole, *numbers]))):
        status, true_values = _ask(_Script(whole, numbers, multiplies=True).text, len(watch), _NON_LINEAR_EFFORT)
        values = values if status == "unknown" else true_values
    return Answer(status, dict(zip(watch, values, strict=True)) if values else {})


@lru_cache(maxsize=1024)
def _ask(script: str, watched: int, effort: int) -> tuple[Status, tuple[int, ...]]:
    """Ctrl-C reaches only the main thread, and only between calls of Z3. So that thread just waits for another."""
    contexts: list[z3.Context] = []

    def run() -> tuple[Status, tuple[int, ...]]:
        try:
            contexts.append(z3.Context())
            return _check(contexts[0], script, watched, effort)
        finally:
            contexts.clear()

    if threading.current_thread() is not threading.main_thread():
        return run()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(run)
        try:
            return answer.result()
        finally:
            # Z3 forgets an interruption that comes before it has started.
            while not answer.done():
                for context in contexts[:]:
                    context.interrupt()
                wait([answer], _RETRY_SECONDS)


def _check(context: z3.Context, script: str, watched: int, effort: int) -> tuple[Status, tuple[int, ...]]:
    solver = z3.SimpleSolver(ctx=context)
    # `arith.nl.nra` is the complete non-linear procedure, whose steps can each take very long.
    # With `ctrl_c`, Z3 would take the signal for itself, and answer `unknown`.
    solver.set("rlimit", effort, "arith.nl.nra", False, "ctrl_c", False)
    solver.from_string(script)
    result = solver.check()
    if result != z3.sat:
        return "impossible" if result == z3.unsat else "unknown", ()
    model = solver.model()
    return "possible", tuple(model.eval(z3.Int(f"w{n}", context), True).as_long() for n in range(watched))


def _is_non_linear(term: Term) -> bool:
    return term.op == "*" or is_division_by_unknown(term)


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


class _Script:
    def __init__(self, whole: Term, watch: Sequence[Term], multiplies: bool) -> None:
        self._multiplies = multiplies
        self._lines: list[str] = []
        self._names: dict[Term, str] = {TRUE: "true", FALSE: "false"}
        self._seen = set(self._names)
        self._functions: dict[object, str] = {}
        self._uninterpreted: list[Term] = []

        self._lines.append(f"(assert {self._name(whole)})")
        for number, term in enumerate(watch):
            self._lines.append(f"(declare-const w{number} Int)(assert (= w{number} {self._name(term)}))")
        for term in self._uninterpreted:  # grows meanwhile: a symbol's range may mention the choice of a type
            if term.op == "apply":
                low, high = self._name(term.symbol.low), self._name(term.symbol.high)
            else:
                low, high = _number(term.low), _number(term.high)
            self._lines.append(f"(assert (<= {low} {self._names[term]} {high}))")
        self.text = "\n".join(self._lines)

    def _name(self, root: Term) -> str:
        for term in subterms([root], self._seen):
            if term.is_constant:
                self._names[term] = _number(term.low)
            else:
                sort = "Bool" if term.op in _FORMULAS else "Int"
                self._lines.append(f"(define-fun t{len(self._names)} () {sort} {self._spell(term)})")
                self._names[term] = f"t{len(self._names)}"
        return self._names[root]

    def _spell(self, term: Term) -> str:
        args = [self._names[arg] for arg in term.args]
        if term.op in ("apply", "&", "|", "^") or (not self._multiplies and _is_non_linear(term)):
            self._uninterpreted.append(term)
            function = self._function(term.symbol if term.op == "apply" else (term.op, len(args)), len(args))
            return f"({function} {' '.join(args)})" if args else function
        if term.op == "+":
            monomials, constant = term.polynomial
            scaled = (f"(* {_number(factor)} {self._names[monomial]})" for monomial, factor in monomials.items())
            return f"(+ {_number(constant)} {' '.join(scaled)})"
        if term.op in _DIVISIONS:
            positive, negative = _DIVISIONS[term.op]
            otherwise = "0" if term.args[1].low >= 0 else f"(ite (< {{1}} 0) {negative} 0)"
            return (positive if term.args[1].low > 0 else f"(ite (> {{1}} 0) {positive} {otherwise})").format(*args)
        return _PATTERNS[term.op].format(*args) if term.op in _PATTERNS else f"({term.op} {' '.join(args)})"

    def _function(self, key: object, arity: int) -> str:
        if key not in self._functions:
            self._functions[key] = f"f{len(self._functions)}"
            self._lines.append(f"(declare-fun {self._functions[key]} ({' '.join(['Int'] * arity)}) Int)")
        return self._functions[key]
