"""Tests a sorted argument in the first loop that reads it, if that loop only compares neighbours.

    parallel k in 1..N:
        if ids[k - 1] != ids[k]: ...

Such a loop may run before the whole array is known to be in order. An iteration first tests its own two elements.
If they pass, some valid array has the same two, so the iteration does what it would in a valid call, and what was
proved of it holds. Iterations may then meet in an array, but none reads it, and the call raises.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir import build
from kgen.ir.build import ONE, ZERO
from kgen.ir.plan import Plan
from kgen.ir.walk import arrays_read, arrays_written, find, reads_in, rewrite, unchecked
from kgen.passes import invariants


def fuse_order_tests(plan: Plan) -> Plan:
    body, carried = _with_tests(plan.op, plan.op.body)
    return dataclasses.replace(plan.with_body(body), carried=frozenset(carried))


def _with_tests(op: ir.Op, body: ir.Block) -> tuple[ir.Block, set[ir.Verify]]:
    """The new body, and the invariants that it tests."""
    position = next((index for index, statement in enumerate(body) if not _is_preamble(statement)), None)
    if position is None or not isinstance(loop := body[position], ir.Loop) or not _can_carry(loop):
        return body, set()
    opening, earlier, at = invariants.opening(op), find(body[:position], ir.Verify), loop.variable
    riding: set[ir.Verify] = set()
    tests: list[ir.Statement] = []
    work = loop.body if loop.start == ZERO else (ir.If(ir.Compare(">=", at, loop.start), loop.body, (), loop.span),)
    for order in opening:
        array = order.subject
        if order.check.kind != "sorted" or not isinstance(array, ir.Array) or not _reads_neighbours(loop, array):
            continue
        own = [verify for verify in earlier if verify.subject == array and verdicts.is_live(op, verify.check)]
        if order in own and all(verify in opening and verify.check.kind in ("range", "sorted") for verify in own):
            riding |= set(own)
            element, load = ir.Var(f"{ir.spelled(array.name)}_value#riding", array.element), build.element(array, at)
            tests += [ir.Declare(element, load, order.span), invariants.test_of_pair(own, array, at, element)]
            work = _with_value(work, load, element)
    carrier = dataclasses.replace(loop, start=ZERO, body=(*tests, *work)) if riding else loop
    return (*body[:position], carrier, *body[position + 1 :]), riding


def _with_value(block: ir.Block, load: ir.Load, value: ir.Var) -> ir.Block:
    return rewrite(block, lambda node: value if node == load else node)


def _is_preamble(statement: ir.Statement) -> bool:
    """What it finds out, and so what is proved from it, has nothing to do with any array's order."""
    return not effects.holds(statement, ir.Load, ir.Loop, ir.While, ir.Offsets, ir.Argsort)


def _can_carry(loop: ir.Loop) -> bool:
    written = arrays_written(loop)
    return (
        loop.kind == "parallel"
        and not effects.holds(loop.body, ir.Loop, ir.While)
        and not written & arrays_read(loop)
        and all(array.space != "argument" for array in written)
    )


def _reads_neighbours(loop: ir.Loop, array: ir.Array) -> bool:
    pair = (loop.variable, build.arithmetic("-", loop.variable, ONE))
    subscripts = [unchecked(load.indices[0]) for load in reads_in(loop) if load.array == array]
    spans_it = loop.start in (ZERO, ONE) and (loop.stop,) == array.shape
    return spans_it and bool(subscripts) and all(subscript in pair for subscript in subscripts)
