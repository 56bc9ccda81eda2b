"""Fuses a multiplication with an addition only where it makes the terms of a sum, which may round in any way.

    parallel k in 0..K:                 parallel k in 0..K:
        total += a[k] * b[k]                total = multiply_add(a[k], b[k], total)

Two products that a loop adds to one total stay apart, so that equal ones cancel.
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.sums import Addition, Subject, additions_in, is_sum, separates, subject_of
from kgen.ir.walk import find, with_blocks


def fuse_products(op: ir.Op) -> ir.Op:
    fusing: set[int] = set()
    loops: list[ir.Loop | ir.While] = [*find(op.body, ir.Loop), *find(op.body, ir.While)]
    for loop in loops:
        by_subject: dict[Subject, list[Addition]] = {}
        for addition in additions_in((loop,)):
            by_subject.setdefault(subject_of(addition.target), []).append(addition)
        own = effects.declared_in(loop) | effects.allocated_in(loop) if by_subject else set()
        for subject, (addition, *others) in by_subject.items():
            if not others and subject not in own and not separates(op, loop, addition.target) and is_sum(loop, subject):
                fusing.add(id(addition.statement))

    def visit(block: ir.Block) -> ir.Block:
        return tuple(
            dataclasses.replace(one, fuses=True)
            if id(one) in fusing and isinstance(one, ir.Accumulate)
            else with_blocks(one, visit)
            for one in block
        )

    return dataclasses.replace(op, body=visit(op.body)) if fusing else op
