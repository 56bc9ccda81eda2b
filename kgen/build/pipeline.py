"""The whole compiler, in order: parse and check, prove, then schedule, lower and print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from kgen import ir
from kgen.check import Checked
from kgen.diagnostics import SpecError
from kgen.ir.walk import checks_in
from kgen.prove import prove


def proved_ops(checked: Checked) -> list[ir.Op]:
    """Raises with all of a file's mistakes at once: the ops that have none of their own are still proved."""
    ops, diagnostics = [], list(checked.diagnostics)
    for op in checked.ops:
        try:
            ops.append(prove(op))
        except SpecError as error:
            diagnostics += error.diagnostics
    if diagnostics:
        raise SpecError(diagnostics)
    return ops


def count_verdicts(op: ir.Op, kinds: Iterable[str]) -> list[int]:
    """How many checks of these kinds are proved, tested on the host, and guarded."""
    places = Counter(op.findings.verdict(check).place for check in checks_in(op.body) if check.kind in kinds)
    return [places["proved"], places["host"], places["kernel"]]
