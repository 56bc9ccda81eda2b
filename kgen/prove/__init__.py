"""Decides where each check of an op is made, and that its parallel loops don't race.

| module | job |
| --- | --- |
| `terms`, `lemmas`, `solver` | formulas with intervals; help with products; Z3 |
| `knowledge` | laws of whole arrays, instantiated at the loads in a question |
| `values`, `arithmetic` | what types and operators mean, in every instance at once |
| `signature`, `evaluate`, `execute`, `paths` | one symbolic pass over the op, which collects claims and accesses |
| `verifying`, `scans`, `invariants`, `summaries` | the facts that invariants, scans and loops give |
| `host`, `races`, `mistakes`, `examples` | host tests, independence, and errors with their counterexamples |
| `reasons` | for `kgen explain`: what a proof needs, and what would remove a guard |

What the prover can't model is an unknown symbol, and what the solver can't settle is not proved: the check stays.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.diagnostics import Diagnostic, SpecError
from kgen.ir.printer import format_expr
from kgen.ir.walk import checks_in
from kgen.prove import mistakes
from kgen.prove.execute import Execution
from kgen.prove.host import host_test, necessary_clauses
from kgen.prove.paths import Claim
from kgen.prove.races import apart_in_sequence, independence

__all__ = ["format_verdicts", "prove"]


def prove(op: ir.Op) -> ir.Op:
    """`op` with its findings. Raises `SpecError` with all of its proof errors."""
    execution = Execution(op)
    parallel = independence(execution)
    errors = list(parallel.races)
    verdicts = {check.number: ir.Verdict("kernel") for check in checks_in(op.body)}
    for claim in execution.claims:
        outcome = _decide(op, execution, claim)
        if isinstance(outcome, Diagnostic):
            errors.append(outcome)
        else:
            verdicts[claim.check.number] = outcome
            if op.must_prove and outcome.place == "kernel" and claim.check.kind in ir.OBLIGATIONS - {"total"}:
                errors.append(mistakes.unproved(op, claim.check))
    if unmeetable := mistakes.unmeetable(execution):
        errors.append(unmeetable)
    if errors:
        raise SpecError(errors)
    findings = ir.Findings(
        verdicts, parallel.uncontended, apart_in_sequence(execution), stored_apart=parallel.stored_apart
    )
    return replace(op, findings=findings)


def _decide(op: ir.Op, execution: Execution, claim: Claim) -> ir.Verdict | Diagnostic:
    if claim.must_run:
        return ir.Verdict("kernel")
    if execution.knowledge.proves(claim.path.facts, claim.goal):
        return ir.Verdict("proved")
    clauses = necessary_clauses(claim)
    if refutation := mistakes.refutation(op, execution, claim, clauses):
        return refutation
    test = host_test(claim, clauses, execution.signature.facts, execution.knowledge)
    return ir.Verdict("kernel") if test is None else ir.Verdict("host", test)


def format_verdicts(op: ir.Op) -> str:
    """One line for each check of a proved op, in the order of the source."""
    lines = []
    for check in sorted(checks_in(op.body), key=lambda c: (c.span.source.name, c.span.line, c.span.column, c.number)):
        span, verdict = check.span, op.findings.verdict(check)
        file = "" if span.source == op.span.source else f"{span.source.name}:"
        axis = f" (axis {check.axis})" if check.kind == "subscript" and check.axis is not None else ""
        test = "" if verdict.test is None else f"  if {format_expr(verdict.test)}"
        lines.append(f"{verdict.place:<6} {check.kind:<10} {file}{span.line}:{span.column} {span.text}{axis}{test}\n")
    return "".join(lines)
