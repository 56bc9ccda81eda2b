"""The prover's errors, other than races: checks that always fail, broken `@proved`, and invariants nothing meets."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import ir
from kgen.diagnostics import Diagnostic
from kgen.interpret import Fault
from kgen.prove.examples import confirmed_failure
from kgen.prove.execute import Execution
from kgen.prove.host import depends_on_sizes_alone, necessary_clauses
from kgen.prove.paths import Claim
from kgen.prove.terms import FALSE, Term, all_of, implies

_HINTS = {
    "subscript": "narrow the loop, test the subscript with `if`, or use a padded load such as `(x[i] ?? 0)`",
    "overflow": "keep the result within 64 bits, or compute in an unsigned type, which wraps",
    "division": "divide by something else, or test the divisor with `if`",
    "shift": "keep the count from 0 up to, but not including, the type's width",
    "exponent": "cast the base to a float type for a negative power",
    "cast": "use a wider type",
}
_NO_WRAPPING = "negative subscripts never wrap: count from the extent, as in `x[len(x) - 1]`"


def _subject(check: ir.Check) -> str:
    if check.kind == "subscript":
        return f"this subscript of `{ir.spelled(check.subject or '')}`"
    return "this operation" if check.kind == "overflow" else f"this {check.kind}"


def _failure(fault: Fault) -> str:
    match fault.check.kind:
        case "overflow":
            return "the result doesn't fit in 64 bits"
        case "division":
            return "the divisor is 0"
        case "exponent":
            return f"the exponent is {fault.value}"
    low, high = fault.bounds or (None, None)
    axis = f" on axis {fault.check.axis}" if fault.check.axis else ""
    return f"{fault.value} is outside {low}..{high}{axis}"


def refutation(op: ir.Op, execution: Execution, claim: Claim, clauses: Sequence[Term]) -> Diagnostic | None:
    """The error for an obligation that sizes alone make fail in every call that reaches it."""
    check = claim.check
    if check.kind not in ir.OBLIGATIONS or not claim.exact or not depends_on_sizes_alone(claim.goal, claim.path.ranges):
        return None
    if not execution.knowledge.rules_out(claim.path.facts, all_of([claim.goal, *clauses])):
        return None
    if (failure := confirmed_failure(op, execution, claim)) is None:
        return None
    fault, call = failure
    position = [
        f"{ir.spelled(v.name)} = {value}" for v, value in zip(check.position, fault.position or (), strict=False)
    ]
    when = f" when {', '.join(call + position)}" if call + position else ""
    message = f"{_subject(check)} fails in every call that reaches it"
    counts_from_the_end = check.kind == "subscript" and claim.goal is FALSE and (fault.value or 0) < 0
    return Diagnostic(
        check.span, message, _NO_WRAPPING if counts_from_the_end else _HINTS[check.kind], (_failure(fault) + when,)
    )


def unproved(op: ir.Op, check: ir.Check) -> Diagnostic:
    what = "may overflow, and " if check.kind == "overflow" else ""
    message = f"`{op.name}` is `@proved`, but {_subject(check)} {what}needs a check in the kernel"
    hint = "state what makes it safe, as an `in` range, a `require` or an `if`; or remove `@proved`"
    return Diagnostic(check.span, message, hint)


def unmeetable(execution: Execution) -> Diagnostic | None:
    """The error for the first demand that, with those before it, leaves no call that could succeed."""
    needs = [(verified.check, verified.needs) for verified in execution.verified]
    for claim in execution.claims:
        if claim.check.kind not in ir.OBLIGATIONS and claim.exact:
            in_loop = all_of(necessary_clauses(claim))
            needs.append((claim.check, in_loop if claim.path.ranges else implies(claim.path.reach, claim.goal)))
    needs.sort(key=lambda need: need[0].number)

    def is_impossible(formulas: Sequence[Term]) -> bool:
        return execution.knowledge.rules_out(execution.signature.facts, all_of(formulas))

    formulas = [formula for _, formula in needs]
    if not needs or not is_impossible(formulas):
        return None
    last = next(number for number in range(len(needs)) if is_impossible(formulas[: number + 1]))
    with_others = "" if is_impossible([formulas[last]]) else ", together with those before it"
    message = f"no input can meet this invariant{with_others}"
    return Diagnostic(needs[last][0].span, message, "every call would raise: loosen or remove it")
