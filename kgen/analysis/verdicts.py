"""Which checks are left for run time."""

from __future__ import annotations

from kgen import ir
from kgen.ir.plan import Kernel
from kgen.ir.walk import Tree, checks_in, reads_in


def is_live(op: ir.Op, check: ir.Check) -> bool:
    return op.findings.verdict(check).place != "proved"


def live_checks(op: ir.Op, tree: Tree) -> list[ir.Check]:
    return [check for check in checks_in(tree) if is_live(op, check)]


def total_check(op: ir.Op, settle: ir.Settle) -> ir.Check | None:
    """That a signed total fits, unless it is proved."""
    return settle.check if settle.check and is_live(op, settle.check) else None


def has_guard(op: ir.Op, kernel: Kernel, tree: Tree) -> bool:
    fused = {verify.subject for verify in kernel.fused}
    return bool(live_checks(op, tree)) or any(load.array in fused for load in reads_in(tree))
