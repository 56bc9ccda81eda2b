"""Affine inequalities on a loop's iterations, turned into a test and bounds that can be evaluated ahead of the loop.

    i + s >= 0,  N - 1 - i - s >= 0,  row >= 0        if 0 <= row and abs(s) <= 2 ** 50: the iterations -s..N - s

A call may pass any scalars, so a term is added to another only once it is known, or tested, to be far from overflowing.
"""

from __future__ import annotations

from collections.abc import Iterable, Set
from functools import reduce

from kgen import ir
from kgen.analysis.affine import Sum, as_expr
from kgen.analysis.ranges import Ranges, plus
from kgen.analysis.speculation import SMALL, Speculation
from kgen.ir import build
from kgen.ir.build import ONE, arithmetic

_LARGEST_SUM = 1 << 61
"""Of a form's terms, and of its constant."""


def variable_part(form: Sum) -> frozenset[tuple[ir.Expr, int]]:
    return frozenset((term, factor) for term, factor in form.items() if term != ONE)


def without(form: Sum, term: ir.Expr) -> Sum:
    return {other: factor for other, factor in form.items() if other != term}


def value_of(form: Sum) -> ir.Expr:
    return as_expr(form) if variable_part(form) else ir.Const(form.get(ONE, 0), ir.I64)


def as_test(form: Sum, term: ir.Expr | None = None) -> ir.Expr:
    """`form >= 0`, with one term alone on its side."""
    term = term or next((term for term in form if term != ONE), ONE)
    rest, alone = without(form, term), value_of({term: abs(form.get(term, 0))})
    if form.get(term, 0) > 0:
        return ir.Compare("<=", value_of(plus({}, rest, -1)), alone)
    if rest.get(ONE, 0) < 0:
        return ir.Compare("<", alone, value_of(plus(rest, {ONE: 1})))
    return ir.Compare("<=", alone, value_of(rest))


def _tightest(forms: Iterable[Sum]) -> list[Sum]:
    found: dict[object, Sum] = {}
    for form in forms:
        key = variable_part(form)
        found[key] = min(found.get(key, form), form, key=lambda one: one.get(ONE, 0))
    return list(found.values())


class Constraints:
    """Each is a form that must not be negative, over the loop's variable and terms that don't change in the loop."""

    def __init__(self, ahead: Ranges, variable: ir.Var, varying: set[ir.Var], unreadable: Set[ir.Array]) -> None:
        self.ahead, self.variable = Speculation(ahead, varying, unreadable), variable
        self.forms: list[Sum] = []
        self.limits: list[Sum] = []
        """Those that only keep a term from overflowing the arithmetic on it."""

    def hoisted(self, form: Sum) -> Sum | None:
        """With terms that can be evaluated ahead of the loop, and the loop's variable."""
        total: Sum = {}
        for term, factor in form.items():
            if (early := term if term == self.variable else self.ahead.value(term)) is None:
                return None
            total = plus(total, {early: factor})
        return total

    def limits_for(self, form: Sum) -> list[Sum] | None:
        """What keeps the form's arithmetic from overflowing, in any order."""
        weight = sum(abs(factor) for _, factor in variable_part(form))
        limit = min(SMALL, _LARGEST_SUM >> weight.bit_length())
        if abs(form.get(ONE, 0)) > _LARGEST_SUM or limit < 1 << 32:
            return None
        unbounded = (
            term for term in form if term != ONE and (term == self.variable or not self.ahead.is_bounded(term, limit))
        )
        return [{term: sign, ONE: limit} for term in unbounded for sign in (1, -1)]

    def limits_to_test(self, form: Sum) -> list[Sum] | None:
        """A term that stands alone on one side of a comparison needs none."""
        limits = self.limits_for(without(form, self.variable))
        if limits is None or abs(form.get(self.variable, 0)) > SMALL:
            return None
        return [] if self.variable not in form and self._lone_term(form) else limits

    def _lone_term(self, form: Sum) -> ir.Expr | None:
        """A term without which the rest of the form can't overflow."""
        units = sorted((term for term in form if term != ONE and abs(form[term]) == 1), key=form.__getitem__)
        return next((term for term in units if self.limits_for(without(form, term)) == []), None)

    def is_narrow(self) -> bool:
        """Whether two of them leave room for one value at most, so that the steady state would hardly ever run."""
        constants = {variable_part(form): form.get(ONE, 0) for form in _tightest(self.forms)}
        opposites = ((constant, frozenset((term, -n) for term, n in key)) for key, constant in constants.items())
        return any(key in constants and constant + constants[key] <= 0 for constant, key in opposites)

    def test(self) -> ir.Expr:
        """Of those that don't mention the loop's variable. Each part is safe once the earlier ones have passed."""
        forms = [form for form in _tightest(self.forms) if self.variable not in form]
        limits = _tightest(form for form in self.limits if self.variable not in form)
        safe = [(form, term) for form in forms if (term := self._lone_term(form))]
        rest = [(form, None) for form in (*limits, *forms) if form in limits or not self._lone_term(form)]
        known, tests = self.ahead.ranges, []
        for form, term in (*safe, *rest):
            test = as_test(form, term)
            if not (known.is_bounded(next(iter(form)), form[ONE]) if form in limits else known.proves(test)):
                tests.append(test)
                known = known.assuming(test)
        return build.both(*tests)

    def bounds(self) -> tuple[ir.Expr | None, ir.Expr | None]:
        """The start and stop that the others put on the loop's variable. They are safe once `test` has passed."""
        starts, stops = list[ir.Expr](), list[ir.Expr]()
        for form in _tightest(form for form in (*self.forms, *self.limits) if self.variable in form):
            factor, rest = form[self.variable], without(form, self.variable)
            dividend = plus({ONE: factor - 1}, rest, -1) if factor > 0 else plus(rest, {ONE: -factor})
            bound = value_of(dividend)
            if abs(factor) > 1:
                bound = arithmetic("//", bound, ir.Const(abs(factor), ir.I64))
            (starts if factor > 0 else stops).append(bound)
        return (
            reduce(lambda a, b: arithmetic("max", a, b), starts) if starts else None,
            reduce(lambda a, b: arithmetic("min", a, b), stops) if stops else None,
        )
