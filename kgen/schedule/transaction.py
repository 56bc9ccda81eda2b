"""Keeps `mut` arguments as they were when a call raises.

If nothing can fail from the first write on, there is nothing to do. If what can fail doesn't depend on the call's own
writes, those statements are rehearsed first, without their stores. Otherwise they work on copies.
"""

from __future__ import annotations

import itertools

from kgen import ir
from kgen.ir.walk import arrays_read, arrays_written, find, rewrite
from kgen.schedule import terms


def protect_arguments(op: ir.Op) -> ir.Block:
    written = arrays_written(op.body)
    changed = [p for p in op.parameters if isinstance(p, ir.ArrayParameter) and p.array in written]
    if not changed:
        return op.body
    arrays = {parameter.array for parameter in changed}
    first = next(index for index, statement in enumerate(op.body) if arrays & arrays_written(statement))
    before, rest = op.body[:first], op.body[first:]

    # A call that fails a test on the host is run on copies anyway.
    can_fault = any(op.findings.verdict(check).place == "kernel" for check in terms.live_checks(op, rest))
    allocates = _allocates(rest)
    if not can_fault and not allocates:
        return op.body
    shared = arrays_written(rest) - terms.allocated_in(rest)
    if (
        not allocates
        and not shared & arrays_read(rest)
        and not terms.outer_assigned(rest)
        and not find(rest, ir.Verify)
    ):
        return (*before, ir.If(terms.TRUE, _without_writes(rest, shared), (), op.span), *rest)

    opening: list[ir.Statement] = []
    closing: list[ir.Statement] = []
    for parameter in changed:
        array, span = parameter.array, parameter.span
        passed = ir.Present(parameter.name) if parameter.optional else terms.TRUE
        copy = ir.Array(f"{array.name}@copy", array.element, array.shape, "scratch")
        rest = terms.replace_array(rest, array, copy)
        opening += [ir.Allocate(copy, None, span), ir.If(passed, terms.copying(array, copy, span), (), span)]
        closing.append(ir.If(passed, terms.copying(copy, array, span), (), span))
    return (*before, *opening, *rest, *closing)


def _allocates(block: ir.Block) -> bool:
    return any(
        _allocates(statement.then + statement.otherwise)
        if isinstance(statement, ir.If)
        else isinstance(statement, ir.Allocate | ir.Offsets | ir.Argsort)
        for statement in block
    )


def _without_writes(block: ir.Block, arrays: set[ir.Array]) -> ir.Block:
    """Loading a target makes its checks, and the C++ compiler drops the load."""
    numbers = itertools.count()

    def change(node: object) -> object:
        if not isinstance(node, ir.Store | ir.Accumulate):
            return node
        if not isinstance(node.target, ir.Load) or node.target.array not in arrays:
            return node
        parts = (node.value, node.target) if isinstance(node, ir.Store) else (node.target, node.value)
        uses = tuple(ir.Declare(ir.Var(f"unused#{next(numbers)}", part.type), part, node.span) for part in parts)
        return ir.If(terms.TRUE, uses, (), node.span)

    return rewrite(block, change)
