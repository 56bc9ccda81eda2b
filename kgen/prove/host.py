"""Host tests: checks that sizes and scalars alone decide.

If a check passes wherever it is reached, it does at the ends of its loops' ranges, and where a branch on a loop's
variable begins or ends. Each such instance that mentions only inputs is necessary by construction: if it is false, the
call raises. If the solver shows that together they are also sufficient, they are the test.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from kgen import ir
from kgen.ir.expressions import Comparison, Operator
from kgen.prove.knowledge import Knowledge
from kgen.prove.paths import Claim, Range
from kgen.prove.terms import TRUE, ZERO, Term, all_of, any_of, applications, implies, linear, parts_of, subterms

_MOST_CLAUSES = 32
_MOST_NODES = 400
_OPERATORS: dict[str, Operator] = {"*": "*", "//": "//", "%": "%", "cdiv": "cdiv", "min": "min", "max": "max"}


def depends_on_sizes_alone(formula: Term, ranges: Sequence[Range] = ()) -> bool:
    counters = {range_.counter for range_ in ranges}
    return all(part.symbol.source is not None or part in counters for part in applications(formula))


def necessary_clauses(claim: Claim) -> list[Term]:
    """Formulas over sizes and scalars, each of which holds in any call that doesn't raise."""
    if not claim.exact:
        return []
    ranges = claim.path.ranges
    clauses = [implies(claim.path.reach, part) for part in parts_of("and", claim.goal)]
    clauses = [clause for clause in clauses if depends_on_sizes_alone(clause, ranges)]
    for range_ in reversed(ranges):
        instances = (range_.at(clause, point) for clause in clauses for point in _corners(range_, claim.path.reach))
        clauses = [clause for clause in dict.fromkeys(instances) if clause is not TRUE][:_MOST_CLAUSES]
    return [clause for clause in clauses if depends_on_sizes_alone(clause) and _is_printable(clause)]


def _corners(range_: Range, reach: Term) -> Iterator[Term]:
    yield from (range_.start, range_.stop - 1)
    for comparison in subterms([reach]):
        if comparison.op in (">=0", "==0"):
            factor = comparison.args[0].polynomial[0].get(range_.counter, 0)
            rest = comparison.args[0] - range_.counter * factor
            if factor and rest.age < range_.counter.age:
                edge = rest // -factor if factor < 0 else -(rest // factor)
                yield edge
                if comparison not in parts_of("and", reach):  # the side that is reached may be the other
                    yield from (edge - 1, edge + 1)


def _is_printable(formula: Term) -> bool:
    nodes: dict[Term, int] = {}
    for term in subterms([formula]):
        numbers = term.payload if isinstance(term.payload, tuple) else ()
        if term.op in ("&", "|", "^") or any(abs(number) > 1 << 63 for number in numbers):
            return False
        nodes[term] = 1 + sum(nodes[arg] for arg in term.args)
    return nodes[formula] <= _MOST_NODES


def host_test(claim: Claim, clauses: Sequence[Term], given: Sequence[Term], knowledge: Knowledge) -> ir.Expr | None:
    """The shortest test found among `clauses`, if they suffice. `given` is what holds once a call is bound."""

    def suffice(some: Sequence[Term]) -> bool:
        return knowledge.proves([*claim.path.facts, *some], claim.goal)

    if not clauses or not suffice(clauses):
        return None
    kept = list(clauses)
    for clause in reversed(clauses):
        others = [other for other in kept if other is not clause]
        if others and suffice(others):
            kept = others
    return _formula(all_of(_shortened(clause, given, knowledge) for clause in kept))


def _shortened(clause: Term, given: Sequence[Term], knowledge: Knowledge) -> Term:
    """An equivalent clause without the alternatives that others cover."""
    kept = list(parts_of("or", clause))
    for alternative in tuple(kept):
        others = [other for other in kept if other is not alternative]
        if others and knowledge.proves([*given, alternative], any_of(others)):
            kept = others
    return any_of(kept)


def _formula(term: Term) -> ir.Expr:
    match term.op:
        case "and" | "or" if not term.args:
            return ir.Const(term is TRUE, ir.BOOL)
        case "and" | "or":
            parts = map(_formula, term.args)
            return reduce(lambda a, b: ir.Logic("and" if term.op == "and" else "or", a, b), parts)
        case "not" if term.args[0].op == "==0":
            return _comparison("!=", term.args[0].args[0])
        case "not":
            return ir.Unary("not", _formula(term.args[0]), ir.BOOL)
    return _comparison(">=" if term.op == ">=0" else "==", term.args[0])


def _comparison(operator: Comparison, difference: Term) -> ir.Expr:
    """`difference <operator> 0`, with each monomial on the side where it is positive."""
    monomials, constant = difference.polynomial
    (first, factor), *others = monomials.items()
    source = first.symbol.source if first.op == "apply" else None
    if operator == ">=" and not others and source and source.type == ir.BOOL:
        return source if factor > 0 else ir.Unary("not", source, ir.BOOL)
    if operator == ">=" and first.op == "%" and first.low == 0 and difference in (-first, first - 1):
        return ir.Compare("==" if factor < 0 else "!=", _number(first), _constant(0))
    larger = linear((monomial, factor) for monomial, factor in monomials.items() if factor > 0)
    smaller = larger + constant - difference
    if operator == ">=" and constant == ir.I64.bounds[1]:  # which no i64 holds, and the host's fast test has no other
        return ir.Compare("<=", _number(smaller - larger - 1), _constant(constant - 1))
    if operator != ">=" or smaller is ZERO:
        return ir.Compare(operator, _number(larger), _number(smaller - constant))
    if constant == -1 and larger is not ZERO:
        return ir.Compare("<", _number(smaller), _number(larger))
    if constant < 0 and larger is not ZERO:
        return ir.Compare("<=", _number(smaller - constant), _number(larger))
    return ir.Compare("<=", _number(smaller), _number(larger + constant))


def _number(term: Term) -> ir.Expr:
    match term.op:
        case "apply":
            source = term.symbol.source
            assert source is not None
            return source if source.type == ir.I64 else ir.Select(source, _constant(1), _constant(0), ir.I64)
        case "select":
            return ir.Select(_formula(term.args[0]), _number(term.args[1]), _number(term.args[2]), ir.I64)
        case "+":
            return _sum(term)
    return reduce(lambda a, b: ir.Binary(_OPERATORS[term.op], a, b, ir.I64), map(_number, term.args))


def _constant(value: int) -> ir.Expr:
    if value == ir.I64.bounds[1]:
        return ir.Binary("+", _constant(value - 1), _constant(1), ir.I64)
    return ir.Const(value, ir.I64)


def _sum(term: Term) -> ir.Expr:
    monomials, constant = term.polynomial
    if not monomials:
        return _constant(constant)
    parts = [
        (factor > 0, ir.Binary("*", _constant(abs(factor)), _number(m), ir.I64) if abs(factor) > 1 else _number(m))
        for m, factor in monomials.items()
    ]
    parts += [(constant > 0, _constant(abs(constant)))] if constant else []
    (positive, total), *others = sorted(parts, key=lambda part: not part[0])
    total = total if positive else ir.Unary("-", total, ir.I64)
    for added, part in others:
        total = ir.Binary("+" if added else "-", total, part, ir.I64)
    return total
