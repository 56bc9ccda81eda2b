"""The whole compiler, in order: parse and check, normalise, prove, then schedule, lower and print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from kgen import ir
from kgen.check import Checked
from kgen.diagnostics import Diagnostic, SpecError
from kgen.emit.files import render_lowered
from kgen.ir.walk import checks_in
from kgen.lint import warnings_of
from kgen.lower import Lowered, lower
from kgen.passes.normalize import BEFORE_PROOF
from kgen.prove import prove


def proved(checked: ir.Op) -> ir.Op:
    op = replace(checked, written=checked.body)
    for normalize in BEFORE_PROOF:
        op = normalize(op)
    return prove(op)


def proved_ops(checked: Checked) -> list[ir.Op]:
    """Raises with all of a file's mistakes at once: the ops that have none of their own are still proved."""
    ops, diagnostics = [], list(checked.diagnostics)
    for op in checked.ops:
        try:
            with _refusing_depth(op):
                ops.append(proved(op))
        except SpecError as error:
            diagnostics += error.diagnostics
    if diagnostics:
        raise SpecError(diagnostics)
    return ops


def files_of(op: ir.Op) -> dict[str, str]:
    return _printed(op)[0]


def files_and_warnings(op: ir.Op) -> tuple[dict[str, str], list[Diagnostic]]:
    files, lowered = _printed(op)
    return files, warnings_of(op, *lowered.plans)


def _printed(op: ir.Op) -> tuple[dict[str, str], Lowered]:
    """A proved op's files, by name. Python has accepted its module."""
    with _refusing_depth(op):
        lowered = lower(op)
        files = render_lowered(lowered)
        compile(files[f"{op.name}.py"], f"{op.name}.py", "exec")
    return files, lowered


@contextmanager
def _refusing_depth(op: ir.Op) -> Iterator[None]:
    try:
        yield
    except (RecursionError, SyntaxError) as error:
        message = f"`{op.name}` is too deep for Python: {error}"
        raise SpecError([Diagnostic(op.span, message, "split it into smaller loops or ops")]) from error


def count_verdicts(op: ir.Op, kinds: Iterable[str]) -> list[int]:
    """How many checks of these kinds are proved, tested on the host, and guarded."""
    places = Counter(op.findings.verdict(check).place for check in checks_in(op.body) if check.kind in kinds)
    return [places["proved"], places["host"], places["kernel"]]
