"""How the verifier fails a build."""

from __future__ import annotations

from kgen import ir
from kgen.diagnostics import Diagnostic, Span, SpecError


class Invalid(Exception):
    def __init__(self, span: Span, problem: str) -> None:
        self.span, self.problem = span, problem


class Unproved(Invalid):
    """The IR is well formed, and may be safe all the same: the verifier knows less than the prover."""


class VerifierError(SpecError):
    """A pass has broken the IR. The fault is the compiler's, not the spec's."""

    def __init__(self, op: ir.Op, name: str, invalid: Invalid) -> None:
        self.invalid = invalid
        message = f"after the compiler's pass `{name}`, {invalid.problem}"
        hint = f"this is a fault in kgen, and no code was written for `{op.name}`. Please report it, with the spec"
        super().__init__([Diagnostic(invalid.span, message, hint)])
