"""Fuses the test of a `sorted` argument into the op's first loop, if an iteration reads only its own neighbours.

    verify ids sorted                       parallel k in 0..N:
    parallel k in 1..N:                         if k > 0: require ids[k - 1] <= ids[k]
        if ids[k - 1] != ids[k]: ...            if k >= 1:
                                                    if ids[k - 1] != ids[k]: ...

The loop then runs before the whole array is known to be in order. An iteration first tests the elements that it may
read. If they pass, some valid array has the same ones, so the iteration does what it would in a valid call, and what
was proved of it holds. Two iterations may then write the same element, but none reads it, and the call raises.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.analysis.affine import constant_gap
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.build import ONE, TRUE, ZERO, arithmetic
from kgen.ir.plan import Plan
from kgen.ir.walk import arrays_read, arrays_written, find, header_of, rewrite
from kgen.passes import invariants


def fuse_order_tests(plan: Plan) -> Plan:
    op, body = plan.op, plan.op.body
    place = next((index for index, statement in enumerate(body) if not _is_preamble(statement)), None)
    if place is None or not isinstance(loop := body[place], ir.Loop) or not _can_carry(op, loop):
        return plan
    opening, earlier = invariants.opening(op), find(body[:place], ir.Verify)
    carried: set[ir.Verify] = set()
    tests: list[ir.Statement] = []
    work, length = loop.body, None
    for order in opening:
        if order.check.kind != "sorted" or not isinstance(array := order.subject, ir.Array):
            continue
        own = [verify for verify in earlier if verify.subject == array and verdicts.is_live(op, verify.check)]
        if order not in own or not all(one in opening and one.check.kind in ("range", "sorted") for one in own):
            continue
        if length not in (None, array.shape[0]) or (reach := _reach(op, loop, array)) is None:
            continue
        length = array.shape[0]
        carried |= set(own)
        element, test = _test_at(own, array, loop.variable, "value")
        tests += element, test
        work = rewrite(work, lambda node, element=element: _recalled(op, element, node))  # type: ignore[misc]
        if reach:
            following = arithmetic("+", loop.variable, ONE)
            tests.append(
                ir.If(ir.Compare("<", following, length), _test_at(own, array, following, "next"), (), order.span)
            )
    if length is None:
        return plan
    is_own = build.both(
        TRUE if loop.start == ZERO else ir.Compare(">=", loop.variable, loop.start),
        TRUE if constant_gap(loop.stop, length) == 0 else ir.Compare("<", loop.variable, loop.stop),
    )
    work = work if is_own == TRUE else (ir.If(is_own, work, (), loop.span),)
    carrier = replace(loop, start=ZERO, stop=length, body=(*tests, *work))
    return replace(plan.with_body((*body[:place], carrier, *body[place + 1 :])), carried=frozenset(carried))


def _test_at(verifies: list[ir.Verify], array: ir.Array, position: ir.Expr, role: str) -> tuple[ir.Declare, ir.If]:
    element = ir.Var(f"{ir.spelled(array.name)}_{role}#order", array.element)
    load = ir.Declare(element, build.element(array, position), verifies[-1].span)
    return load, invariants.test_of_pair(verifies, array, position, element)


def _recalled(op: ir.Op, element: ir.Declare, node: ir.Expr) -> ir.Expr:
    return element.variable if node == element.value and not verdicts.live_checks(op, node) else node


def _is_preamble(statement: ir.Statement) -> bool:
    """Whether a statement reads no array, so that nothing proved from it rests on an array's order."""
    return not effects.holds(statement, ir.Load, ir.Loop, ir.While, ir.Offsets, ir.Argsort)


def _can_carry(op: ir.Op, loop: ir.Loop) -> bool:
    """Whether the loop is sure to end, and does no lasting harm, on an array that is only sorted piece by piece."""
    written, bounds = arrays_written(loop), (loop.start, loop.stop)
    return (
        loop.kind == "parallel"
        and all(effects.depends_only_on(bound, signature.signature_variables(op)) for bound in bounds)
        and not verdicts.live_checks(op, bounds)
        and not effects.holds(loop.body, ir.Loop, ir.While)
        and not written & arrays_read(loop)
        and all(array.space != "argument" for array in written)
    )


def _reach(op: ir.Op, loop: ir.Loop, array: ir.Array) -> int | None:
    """0 if iteration `k` reads only elements `k - 1` and `k`, and 1 if `k + 1` too. `k` must lie inside the array."""
    at = loop.variable
    inside = Ranges.around(op, op.body).over(at, loop.start, loop.stop)
    subscripts = [
        (load.indices[0], ranges)
        for statement, ranges in inside.statements(loop.body)
        for load in find(header_of(statement), ir.Load)
        if load.array == array
    ]
    if not subscripts or not inside.is_within(at, array.shape[0]) or any(one.type != ir.I64 for one, _ in subscripts):
        return None
    first = arithmetic("-", at, ONE)
    for reach in (0, 1):
        window = ir.Const(reach + 2, ir.I64)
        if all(ranges.is_within(arithmetic("-", index, first), window) for index, ranges in subscripts):
            return reach
    return None
