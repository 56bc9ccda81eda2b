"""The checks that a frozen argument can settle before anything runs.

Each makes a *claim* about all the elements of an argument that the op doesn't write, in terms of the call's sizes. The
binder holds the claim against the array's facts (kgen/runtime/core/frozen.py), and picks an instance without the check
if it holds. A claim that doesn't hold says nothing: the check is then made as usual.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.ir.build import ZERO
from kgen.ir.types import kinds
from kgen.ir.walk import find, once_per_op, rewrite, unchecked, walk

MOST_CLAIMS = 32
"""Each is a bit of an instance's flags."""
_EXACT = ("+", "-", "*", "//", "%", "cdiv", "min", "max")


@once_per_op
def claims_of(op: ir.Op) -> tuple[ir.Verify, ...]:
    """The arguments' invariants, then the subscripts that are an argument's element. Bounds are exact expressions."""
    constant = signature.constant_arrays(op)
    definitions, known = effects.definitions_in(op.body), signature.signature_variables(op)

    def spelled_out(expr: ir.Expr) -> ir.Expr:
        return rewrite(unchecked(expr), lambda n: spelled_out(definitions[n]) if n in definitions else n)

    def is_exact(node: object) -> bool:
        is_allowed = isinstance(node, ir.Const) or node in known or getattr(node, "operator", None) in _EXACT
        return is_allowed and isinstance(node, ir.Expr) and node.type == ir.I64

    candidates = find(op.body, ir.Verify)
    for load in find(op.body, ir.Load):
        for index, check, extent in zip(load.indices, load.checks, load.array.shape, strict=True):
            if isinstance(check, ir.Check) and verdicts.fails_in_kernel(op, check):
                match spelled_out(index):
                    case ir.Cast(ir.Load(array), ir.I64) | ir.Load(array) if "float" not in kinds(array.element):
                        candidates.append(ir.Verify(array, check, check.span, ZERO, extent))
    claims = {}
    for one in candidates:
        if one.subject in constant and verdicts.is_live(op, one.check):
            low, high, padding = bounds = [bound and spelled_out(bound) for bound in (one.low, one.high, one.padding)]
            if all(map(is_exact, walk(tuple(filter(None, bounds))))):
                claims[one.check.number] = replace(one, low=low, high=high, padding=padding)
    return tuple(claims.values())[:MOST_CLAIMS]


def with_claims(op: ir.Op) -> ir.Op:
    numbers = frozenset(claim.check.number for claim in claims_of(op))
    return replace(op, findings=replace(op.findings, claimed=numbers))
