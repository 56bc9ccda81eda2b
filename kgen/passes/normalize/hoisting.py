"""Loop-invariant code motion: a costly function of values that a loop doesn't change is computed before it.

    parallel k in 0..K:                     log = log(base)
        total += x[k] / log(base)           parallel k in 0..K:
                                                total += x[k] / log

It is then computed even if the loop is empty, so it must be safe anywhere. Nothing is put between the loops of a nest.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import signature
from kgen.analysis.affine import intervals_of
from kgen.analysis.cost import costly_calls
from kgen.analysis.dependence import changed_in, made_in, sources_of
from kgen.ir import build
from kgen.ir.walk import map_children, own_checks, rewrite, walk
from kgen.passes.normalize.rewriting import Loops, is_in_blocks, may_fail, rewrite_blocks


def hoist_costly_values(op: ir.Op) -> ir.Op:
    if not costly_calls(op.body):
        return op
    numbers = itertools.count(1)
    optional = {one.variable for one in op.parameters if isinstance(one, ir.ScalarParameter) and one.optional}

    def is_safe(node: Any) -> bool:
        if not isinstance(node, ir.Load):
            return not own_checks(node) and node not in optional
        is_there = node.array.space == "argument" and node.array not in signature.optional_arrays(op)
        return is_there and intervals_of(op).is_inside(node) and not may_fail(op, node)

    def hoisted(loop: ir.Statement) -> ir.Block:
        if not isinstance(loop, ir.Loop) or loop.kind == "blocks" or not costly_calls(loop.body):
            return (loop,)
        changing = changed_in(loop.body) | made_in((loop,))
        names: dict[ir.Expr, ir.Var] = {}

        def change(node: Any) -> Any:
            is_costly = isinstance(node, ir.Math) and node.function in costly_calls((ir.Evaluate(node, loop.span),))
            if not is_costly or not changing.isdisjoint(sources_of(node)):
                return map_children(node, change)
            if not all(is_safe(part) for part in walk(node)):
                return node
            return names.setdefault(node, ir.Var(f"{node.function}#hoisted{next(numbers)}", node.type))

        loop = replace(loop, body=body) if (body := map_children(loop.body, change)) is not loop.body else loop
        return (*(ir.Declare(name, rewrite(value, _in_range), loop.span) for value, name in names.items()), loop)

    def change(block: ir.Block, loops: Loops) -> ir.Block:
        is_nest = len(block) == 1 and bool(loops) and getattr(loops[-1], "is_parallel", False)
        if is_nest or is_in_blocks(loops):
            return block
        return tuple(part for statement in block for part in hoisted(statement))

    return rewrite_blocks(op, change, outer_first=True)


def _in_range(node: Any) -> Any:
    return build.element(node.array, *node.indices) if isinstance(node, ir.Load) else node
