"""What a finished loop leaves known: about what it changed, and about what it required in every iteration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from kgen import ir
from kgen.ir.types import kinds
from kgen.prove.knowledge import Knowledge
from kgen.prove.paths import Access, Path, Range, Run
from kgen.prove.terms import (
    FALSE,
    TRUE,
    ZERO,
    Copy,
    Symbol,
    Term,
    all_of,
    any_of,
    applications,
    equal,
    extreme,
    implies,
    lift,
    parts_of,
    product,
)
from kgen.prove.values import bounds, fits, holds_by_instance
from kgen.prove.verifying import same_position

_MOST_WITNESSES = 8


def required(run: Run, knowledge: Knowledge) -> Term:
    """The flags of the laws that `require` in a finished loop amounts to."""
    claims = (claim for claim in run.claims if claim.check.kind == "require")
    return all_of(_for_all(run, claim.path, claim.goal, knowledge) for claim in claims)


def _is_closed(run: Run, path: Path, *terms: Term, but: Term | None = None) -> bool:
    """Whether `terms`, and the reaching of `path`, vary from iteration to iteration with the counters alone."""
    ranges = run.inner_ranges(path)
    allowed = {but, *(range_.counter for range_ in ranges)}
    parts = applications(path.reach, *terms, *(end for range_ in ranges for end in (range_.start, range_.stop)))
    return all(part.symbol.serial <= run.mark or part in allowed for part in parts)


def _in_iteration(ranges: Sequence[Range], formula: Term, points: dict[Term, Term]) -> Term:
    """`formula` where the counters have those values, or else their first."""
    for range_ in reversed(ranges):
        formula = range_.at(formula, points.get(range_.counter, range_.start))
    return formula


def _for_all(run: Run, path: Path, formula: Term, knowledge: Knowledge, result: Term | None = None) -> Term:
    """Makes laws of a formula that held wherever `path` was reached, to fire at the loads that it mentions."""
    if not _is_closed(run, path, formula, but=result):
        return TRUE
    ranges = run.inner_ranges(path)

    def at(shifts: dict[Term, tuple[int, Term]], element: Term) -> Term:
        points = {counter: element.args[axis] - shift for counter, (axis, shift) in shifts.items()}
        return _in_iteration(ranges, implies(path.reach, formula), points)

    flags = []
    for load in applications(formula):
        shifts = {
            range_.counter: (axis, index - range_.counter)
            for range_ in ranges
            for axis, index in enumerate(load.args)
            if (index - range_.counter).age <= run.mark
        }
        if shifts:
            flags.append(knowledge.add_law(load.symbol, partial(at, shifts)))
    return all_of(flags)


def changed(
    run: Run, target: ir.Array | ir.Var, before: Callable[..., Term], after: Symbol, knowledge: Knowledge
) -> Term:
    """The flags of the laws that relate an integer variable or array after a loop to what it was before."""
    type_ = target.element if isinstance(target, ir.Array) else target.type
    updates = [access for access in run.accesses if access.target == target and access.operator != "load"]
    aliases = {"last": "store", "-": "+"} | ({"|": "max", "&": "min"} if kinds(type_) == {"bool"} else {})
    operators = {aliases.get(update.operator, update.operator) for update in updates}
    if operators == {"+"}:
        return knowledge.add_law(after, lambda element: _added(run, updates, before(*element.args), element))
    if len(operators) != 1 or not operators <= {"store", "min", "max"} or len(updates) > _MOST_WITNESSES:
        return TRUE
    (operator,) = operators

    def witnessed(element: Term) -> Term:
        """The element is as it was, or as some iteration that really ran made it."""
        old = before(*element.args)
        options = [equal(element, old) & ~any_of(_surely_runs(run, update) for update in updates)]
        for update in updates:
            copy = Copy(run.mark)
            learned = parts_of("and", update.path.since(run.entry.path))
            happened = copy(knowledge.self_contained(learned, [*update.indices, update.value], run.mark))
            value = copy(update.value) if operator == "store" else extreme(operator, old, copy(update.value))
            options.append(happened & same_position(element.args, [*map(copy, update.indices)]) & equal(element, value))
        return any_of(options)

    flags = [knowledge.add_law(after, witnessed)]
    if isinstance(target, ir.Var) and operator != "store":
        for update in updates:
            beats = after() <= update.value if operator == "min" else after() >= update.value
            flags.append(_for_all(run, update.path, beats, knowledge, after()))
    return all_of(flags)


def _surely_runs(run: Run, update: Access) -> Term:
    """A condition under which the first iteration makes this update to a variable."""
    if update.indices or not _is_closed(run, update.path):
        return FALSE
    return ~_in_iteration(run.inner_ranges(update.path), ~update.path.reach, {})


def _sum_bounds(run: Run, updates: Sequence[Access], old: Term) -> tuple[Term, Term]:
    """Bounds on a sum and on each partial sum, from the number of its terms and their intervals."""
    least = most = old
    for update in updates:
        trips = [range_.stop - range_.start for range_ in run.inner_ranges(update.path)]
        count = product(extreme("max", n if n.age <= run.mark else lift(n.high), ZERO) for n in trips)
        amount = -update.value if update.operator == "-" else update.value
        least, most = least + count * min(amount.low, 0), most + count * max(amount.high, 0)
    return least, most


def _added(run: Run, updates: Sequence[Access], old: Term, new: Term) -> Term:
    least, most = _sum_bounds(run, updates, old)
    never_wraps = (least >= new.symbol.low) & (most <= new.symbol.high)
    return implies(never_wraps, (new >= least) & (new <= most))


def total_fits(run: Run, subject: ir.Array | ir.Var, knowledge: Knowledge) -> Term:
    """A condition under which no signed total that `run` leaves in `subject`, or passes through, is out of range."""
    updates = [access for access in run.accesses if access.target == subject and access.operator != "load"]
    if any(update.operator not in ("+", "-") for update in updates):
        return knowledge.unknown_formula()
    if isinstance(subject, ir.Var):
        type_, old = subject.type, run.entry.values[subject]
    else:
        anywhere = (knowledge.symbol("element", *bounds(ir.I64))() for _ in subject.shape)
        type_, old = subject.element, run.entry.contents[subject](*anywhere)
    least, most = _sum_bounds(run, updates, old)
    return holds_by_instance(lambda e: fits(least, e) & fits(most, e) if e.kind == "signed" else TRUE, type_)
