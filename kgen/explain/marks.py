"""The prover's verdicts, with their reasons, in the spec's own words."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir.printer import format_expr
from kgen.ir.walk import checks_in, find
from kgen.prove.reasons import Reasons

Verdict = Literal["proved", "host", "guarded"]
VERDICTS: dict[str, Verdict] = {"proved": "proved", "host": "host", "kernel": "guarded"}


@dataclass(frozen=True)
class Mark:
    """One obligation. Lines and columns count from 1, and `end_column` is excluded."""

    file: str
    line: int
    column: int
    end_column: int
    text: str
    kind: str
    array: str | None
    axis: int | None
    verdict: Verdict
    invariants: tuple[str, ...] = ()
    """The invariants that its proof needs."""
    after_guard: bool = False
    """Whether its proof needs an earlier check to have passed."""
    test: str | None = None
    """What the host tests."""
    remedy: str | None = None
    """An invariant with which it would be proved."""

    @property
    def is_plain(self) -> bool:
        """Whether it is proved from shapes, types, loop bounds and branches alone."""
        return self.verdict == "proved" and not self.invariants and not self.after_guard

    @property
    def remark(self) -> str:
        what = f"axis {self.axis} of {self.array}" if self.kind == "subscript" else self.kind
        if self.verdict == "host":
            return f"host, {what}: tested before the launch: {self.test}"
        if self.verdict == "guarded":
            return f"guarded, {what}" + (f": `{self.remedy}` would prove it" if self.remedy else "")
        grounds = [f"`{invariant}`" for invariant in self.invariants] + ["an earlier check"] * self.after_guard
        return f"proved, {what}: from {' and '.join(grounds) or 'shapes and control flow'}"


def marks_of(op: ir.Op) -> list[Mark]:
    """A mark for each obligation, in source order. Code that is inlined twice has two in each place."""
    reasons = Reasons(op)
    wording = {verify.check: _spelled(verify) for verify in find(op.body, ir.Verify)}
    marks = []
    for check in (check for check in checks_in(op.body) if check.kind in ir.OBLIGATIONS):
        span, verdict = check.span, op.findings.verdict(check)
        reason = reasons.reason(check) if verdict.place == "proved" else None
        remedy = reasons.remedy(check) if verdict.place == "kernel" else None
        invariants = (wording.get(one) or _requirement(one.span) for one in (reason.invariants if reason else ()))
        marks.append(
            Mark(
                span.source.name,
                span.line,
                span.column,
                span.end_column,
                span.text,
                check.kind,
                check.subject and ir.spelled(check.subject),
                check.axis,
                VERDICTS[verdict.place],
                tuple(dict.fromkeys(invariants)),
                bool(reason and reason.after_guard),
                format_expr(verdict.test) if verdict.test else None,
                _spelled(remedy) if remedy else None,
            )
        )
    return sorted(marks, key=lambda mark: (mark.file, mark.line, mark.column))


def _requirement(span: Span) -> str:
    """A `require` as it was written, without its message."""
    return re.sub(r"""^(require )?(.*?)(, *("[^"]*"|'[^']*'))?$""", r"require \2", span.text)


def _spelled(verify: ir.Verify) -> str:
    name, kind = verify.check.subject, verify.check.kind
    if kind in ("sorted", "unique"):
        return f"{kind} {name}"
    low, high, padding = (format_expr(end) if end else "" for end in (verify.low, verify.high, verify.padding))
    return f"{name} {'in' if kind == 'range' else kind} {low}..{high}{padding and f' or {padding}'}"
