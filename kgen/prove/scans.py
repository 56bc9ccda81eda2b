"""The laws of `offsets` and `argsort`."""

from __future__ import annotations

from kgen import ir
from kgen.prove.evaluate import Allowed, Evaluator
from kgen.prove.paths import Claim, Path
from kgen.prove.terms import ZERO, Copy, Symbol, Term, equal, implies, lift, within
from kgen.prove.values import fits, is_whole
from kgen.prove.verifying import distinct, in_order


class Terms:
    """The terms of a scan: `term` is the one at the position of the last range in `path`."""

    def __init__(self, term: Term, path: Path, mark: int) -> None:
        self.term, self.path, self.mark = term, path, mark
        self.count = path.ranges[-1].stop

    def is_term(self, value: Term, position: Term) -> Term:
        term = Copy(self.mark, {self.path.ranges[-1].counter: position})(self.term)
        return implies(within(position, 0, self.count), equal(value, term))


def offsets(check: ir.Check, terms: Terms, evaluator: Evaluator) -> Symbol:
    knowledge, term, count = evaluator.knowledge, terms.term, terms.count
    # No total is further from 0 than the count times the extreme term.
    evaluator.claims.append(
        Claim(check, terms.path.assuming(count <= ir.SIZE_LIMIT), fits(count * term, ir.I64), False)
    )
    rises = knowledge.proves(terms.path.facts, term >= 0)
    least, most = 0 if rises else min(term.low, 0), max(term.high, 0)
    totals = evaluator.unknown("offsets", ir.I64)

    def steps(total: Term) -> Term:
        (position,) = total.args
        bounded = implies(within(position, 0, count + 1), (total >= position * least) & (total <= position * most))
        after = terms.is_term(totals(position + 1) - total, position)
        return bounded & after & terms.is_term(total - totals(position - 1), position - 1)

    evaluator.state.assume(equal(totals(ZERO), 0) & knowledge.add_law(totals, steps))
    if rises:
        evaluator.state.assume(knowledge.add_pair_law(totals, lambda a, b: in_order(a, b, [count + 1])))
    return totals


def argsort(key_type: ir.Type, terms: Terms, evaluator: Evaluator) -> Symbol:
    knowledge, count = evaluator.knowledge, terms.count
    order = knowledge.symbol("argsort", ZERO, lift(ir.SIZE_LIMIT))
    keys = evaluator.unknown("sorted keys", key_type)

    def permutes(entry: Term) -> Term:
        known = entry < count
        if is_whole(key_type):
            known &= terms.is_term(keys(*entry.args), entry)
        return implies(within(entry.args[0], 0, count), known)

    evaluator.state.assume(
        knowledge.add_law(order, permutes)
        & knowledge.add_pair_law(order, lambda a, b: distinct(a, b, [count], Allowed(None, None, None)))
        & knowledge.add_pair_law(keys, lambda a, b: in_order(a, b, [count]))
    )
    return order
