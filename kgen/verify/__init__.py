"""Holds each pass to account. What it makes must be well formed, and as safe as what it was given.

| module | what it demands |
| --- | --- |
| `types` | every node is of a known kind, and its operands have the types that it takes |
| `lanes` | a loop in vector lanes has independent iterations, and nothing uniform in it depends on the lane |
| `survey` | nothing: it lists a block's accesses, checks and free names, each with the place where it stands |
| `safety` | every live check is still made, and every subscript is justified where it now stands |
"""

from __future__ import annotations

from collections.abc import Sequence, Set

from kgen import ir
from kgen.verify.errors import Invalid, Unproved, VerifierError
from kgen.verify.safety import check_safety
from kgen.verify.survey import Survey

__all__ = ["Survey", "Unproved", "VerifierError", "verify"]


def verify(
    name: str,
    op: ir.Op,
    before: Survey,
    block: ir.Block,
    host: Sequence[ir.Declare | ir.Expr] = (),
    outer: Set[object] = frozenset(),
) -> Survey:
    """Surveys what the pass `name` made of the block that `before` surveys. `outer` are names that it may use too."""
    try:
        after = Survey(op, block, host)
        if unknown := after.free - before.free - outer:
            raise Invalid(block[0].span, f"`{min(one.name for one in unknown)}` is used where it isn't declared")
        check_safety(op, before, after)
    except Invalid as invalid:
        raise VerifierError(op, name, invalid) from None
    return after
