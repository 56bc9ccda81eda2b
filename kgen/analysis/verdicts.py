"""Which checks are left for run time."""

from __future__ import annotations

from collections.abc import Iterable

from kgen import ir
from kgen.ir import build, types
from kgen.ir.plan import Kernel
from kgen.ir.walk import Tree, checks_in, reads_in


def is_live(op: ir.Op, check: ir.Check) -> bool:
    return op.findings.verdict(check).place != "proved"


def live_checks(op: ir.Op, tree: Tree) -> list[ir.Check]:
    return [check for check in checks_in(tree) if is_live(op, check)]


def is_unsettled(op: ir.Op, check: ir.Check) -> ir.Expr:
    """A condition on the instance: that no frozen argument shows the check to pass."""
    if check.number not in op.findings.claimed:
        return build.TRUE
    return build.negation(build.intrinsic("is_settled", ir.Const(check.number, ir.I64)))


def total_check(op: ir.Op, settle: ir.Settle) -> ir.Check | None:
    """That a signed total fits, unless it is proved."""
    return settle.check if settle.check and is_live(op, settle.check) else None


def has_guard(op: ir.Op, kernel: Kernel, tree: Tree) -> bool:
    fused = {verify.subject for verify in kernel.fused}
    return bool(live_checks(op, tree)) or any(load.array in fused for load in reads_in(tree))


def fails_in_kernel(op: ir.Op, check: ir.Check | None) -> bool:
    """Whether an ordinary instance has a guard for it. Only the careful one has those of `host` verdicts."""
    return check is not None and op.findings.verdict(check).place == "kernel"


def can_fail(op: ir.Op, guards: Iterable[ir.Guard]) -> ir.Expr:
    """A condition on the instance, without which an ordinary one passes all these guards."""
    return build.either(*(guard.can_fail for guard in guards if fails_in_kernel(op, guard.check)))


def types_that_fail(node: ir.Expr | ir.Statement, check: ir.Check) -> ir.Expr:
    """A condition on the types, without which the node's check can't fail."""
    if not isinstance(node, ir.Unary | ir.Binary | ir.Cast):
        return build.TRUE
    type_ = node.left.type if isinstance(node, ir.Binary) else node.type
    return build.is_among(type_, types.SIGNED if check.kind in ("overflow", "total") else types.INTEGERS)
