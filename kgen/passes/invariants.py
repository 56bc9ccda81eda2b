"""Invariants as ordinary loops, and the fusion of a range's test into the op's own loads.

    verify idx range 0..N                   parallel k in 0..K:
    parallel k in 0..K:                         value = idx[k]
        out[k] = x[idx[k]]                      require 0 <= value < N
                                                out[k] = x[value]

Fusion needs a statement that loads every element. The pass only notes the ranges in `Plan.fused`, and each load of
their arrays is lowered with the test. A fault may then come out of order, so a call that meets one is replayed with the
separate test, to report the first. A deferred call can't be: see templates/kgen/cuda_diagnosis.h.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from kgen import ir
from kgen.analysis import signature, verdicts
from kgen.analysis.coverage import reads_all
from kgen.analysis.termination import endless_loops
from kgen.ir import build, types
from kgen.ir.build import FALSE, ONE, ZERO, intrinsic
from kgen.ir.plan import Axis, Plan
from kgen.ir.printer import format_expr
from kgen.ir.walk import arrays_written


def violation(op: ir.Op, verify: ir.Verify, value: ir.Expr) -> ir.Expr:
    """Whether `value` breaks a range."""
    low, high = verify.low, verify.high
    sizes = signature.size_variables(op)
    if low == ZERO and high is not None and (high in sizes or (isinstance(high, ir.Const) and high.value >= 0)):
        outside: ir.Expr = intrinsic("outside", value, high)
    else:
        outside = build.either(
            FALSE if low is None else intrinsic("below", value, low),
            FALSE if high is None else build.negation(intrinsic("below", value, high)),
        )
    if verify.padding is None:
        return outside
    return build.both(outside, intrinsic("differs", value, verify.padding))


def fuse_range_tests(plan: Plan) -> Plan:
    fused = _fusions(plan.op)
    return dataclasses.replace(plan, fused=fused, tests_late=bool(fused))


def _fusions(op: ir.Op) -> dict[ir.Verify, ir.Expr]:
    """The arguments' ranges that the body tests as it loads, each with the condition that it then tests them all.

    An op that writes to an argument must know of a fault before it starts, and fuses nothing. Nor does one with a loop
    that may never end, and so never reach the load.
    """
    if any(array.space == "argument" for array in arrays_written(op.body)) or endless_loops(op, op.body):
        return {}
    found = {}
    for verify in opening(op):
        if verify.check.kind == "range" and isinstance(verify.subject, ir.Array) and verdicts.is_live(op, verify.check):
            # A sort may read its keys where they are, and test nothing.
            readers = (statement for statement in op.body if not isinstance(statement, ir.Argsort))
            covered = build.either(*(reads_all(op, statement, verify.subject) for statement in readers))
            if covered != FALSE:
                found[verify] = covered
    return found


def admits_a_value(verify: ir.Verify) -> ir.Expr:
    """A fused range must: the prover takes that for granted after a load, which a pass may since have moved."""
    if verify.low is None or verify.high is None or verify.padding is not None:
        return build.TRUE
    return build.folded(ir.Compare("<", verify.low, verify.high))


def is_decided_by_ends(op: ir.Op, verify: ir.Verify) -> bool:
    """Whether this is the range of a sorted argument, whose first and last elements then decide it."""
    own = opening(op)
    is_sorted = any(other.subject == verify.subject and other.check.kind == "sorted" for other in own)
    return verify in own and verify.check.kind == "range" and verify.padding is None and is_sorted


def order_is_tested(op: ir.Op, array: ir.Array) -> bool:
    return any(v.subject == array and v.check.kind == "sorted" and verdicts.is_live(op, v.check) for v in opening(op))


def opening(op: ir.Op) -> list[ir.Verify]:
    """The invariants of the arguments that are always passed."""
    declared = {parameter.span for parameter in op.parameters}
    return [verify for verify in op.body if isinstance(verify, ir.Verify) and verify.check.span in declared]


def _element(array: ir.Array, role: str, *indices: ir.Expr) -> tuple[ir.Var, ir.Expr]:
    value = build.converted(build.element(array, *indices), types.wide(array.element))
    return ir.Var(f"{role}#invariant", value.type), value


def _in_range(verify: ir.Verify, array: ir.Array, at: tuple[ir.Var, ...]) -> ir.Block:
    variable, value = _element(array, "value", *at)
    check = dataclasses.replace(verify.check, position=at)
    return ir.Declare(variable, value, verify.span), dataclasses.replace(verify, subject=variable, check=check)


def test_of_ends(verify: ir.Verify, array: ir.Array) -> ir.Block:
    """A range, tested on the first and the last element only."""
    at, last = ir.Var("end#invariant"), build.arithmetic("-", array.shape[0], ONE)
    stride = build.arithmetic("max", last, ONE)
    return (ir.Loop("for", at, ZERO, array.shape[0], _in_range(verify, array, (at,)), verify.span, stride),)


def test_of_pair(verifies: Sequence[ir.Verify], array: ir.Array, position: ir.Expr, element: ir.Var) -> ir.If:
    """Tests `element`, from `position`, and the one before it. A fault is reported by the diagnostic replay."""
    previous, loaded = _element(array, "previous", build.arithmetic("-", position, ONE))
    value, span = ir.Var("value#invariant", previous.type), verifies[0].span
    own: list[ir.Statement] = [ir.Declare(value, build.converted(element, value.type), span)]
    before: list[ir.Statement] = [ir.Declare(previous, loaded, span)]
    for verify in verifies:
        if verify.check.kind == "range":
            own.append(dataclasses.replace(verify, subject=value))
            before.append(dataclasses.replace(verify, subject=previous))
        else:
            before.append(ir.Require(_in_order(previous, value), verify.check, span, value))
    # One statement, since thread coarsening refuses a body in which several can fail.
    return ir.If(ir.Compare(">", position, ZERO), (*own, *before), tuple(own), span)


def _in_order(previous: ir.Expr, value: ir.Expr) -> ir.Expr:
    return build.negation(intrinsic("precedes", value, previous))


def test_of(verify: ir.Verify, array: ir.Array, ends_apart: bool) -> ir.Block:
    """A `range`, `sorted` or `partitions` invariant, spelled out."""
    span = verify.span
    nest, at = build.whole(array, "p")
    if verify.check.kind == "range":
        return build.nested(nest, _in_range(verify, array, at), span)

    (position,), (length,) = at, array.shape
    value, loaded = _element(array, "value", position)
    previous, loaded_before = _element(array, "previous", build.arithmetic("-", position, ONE))

    def demand(condition: ir.Expr, message: str) -> ir.Require:
        return ir.Require(condition, dataclasses.replace(verify.check, position=at, message=message), span, value)

    fetch = ir.Declare(value, loaded, span)
    order = (ir.Declare(previous, loaded_before, span), demand(_in_order(previous, value), "it must be non-decreasing"))
    ordered = build.nested([Axis(position, ONE, length)], (fetch, *order), span)
    if verify.check.kind == "sorted":  # a GPU loads every element, from an aligned start
        whole = build.nested(nest, (fetch, ir.If(ir.Compare(">", position, ZERO), order, (), span)), span)
        return ordered if ends_apart else whole

    def end(which: str, wanted: ir.Expr | None) -> ir.Require:
        assert wanted is not None
        agrees = build.negation(intrinsic("differs", value, wanted))
        return demand(agrees, f"the {which} element must be {format_expr(wanted)}")

    first, last, last_position = end("first", verify.low), end("last", verify.high), build.arithmetic("-", length, ONE)
    if ends_apart:  # so that the long loop vectorises
        return (
            ir.Loop("for", position, ZERO, build.arithmetic("min", length, ONE), (fetch, first), span),
            *ordered,
            ir.Loop("for", position, build.arithmetic("max", last_position, ZERO), length, (fetch, last), span),
        )
    body = (
        fetch,
        ir.If(ir.Compare("==", position, ZERO), (first,), order, span),
        ir.If(ir.Compare("==", position, last_position), (last,), (), span),
    )
    return build.nested(nest, body, span)
