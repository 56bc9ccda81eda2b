"""Moves the test of an integer total into its term, where it costs no branch.

parallel i in 0..N:                 parallel i in 0..N:
    if x[i] < 0.5:                      count += i64(x[i] < 0.5)
        count += 1
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.ir import build, types
from kgen.passes.normalize.rewriting import Loops, rewrite_blocks


def count_without_branches(op: ir.Op) -> ir.Op:
    def change(block: ir.Block, _: Loops) -> ir.Block:
        return tuple(map(_unconditional, block))

    return rewrite_blocks(op, change)


def _unconditional(branch: ir.Statement) -> ir.Statement:
    match branch:
        case ir.If(condition, (ir.Accumulate(ir.Var(), "+" | "-" | "|", term) as step,), ()):
            type_ = term.type
            if "float" in types.kinds(type_):
                return branch
            if term == ir.Const(1, type_):
                return replace(step, value=build.converted(condition, type_))
            nothing = build.FALSE if type_ == ir.BOOL else ir.Const(0, type_)
            return replace(step, value=ir.Select(condition, term, nothing, type_, origin=branch.origin))
    return branch
