"""Common subexpressions: float arithmetic that a kernel repeats is computed once.

    parallel i in 0..N:                                 parallel i in 0..N:
        out[i] = exp(x[i]) / (1 + exp(x[i]))                exp = exp(x[i])
                                                            out[i] = exp / (1 + exp)

A value is named ahead of a statement that was sure to compute it, and serves until something that it reads changes.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from kgen import ir
from kgen.analysis import sums
from kgen.analysis.dependence import Subject, changed_in, sources_of, statements_in
from kgen.ir.types import kinds
from kgen.ir.walk import checks_in, children, header_of, map_children, regions
from kgen.passes.normalize.copies import evaluation_order, propagate_copies
from kgen.passes.normalize.rewriting import Loops, is_in_kernel, map_blocks, may_fail, rewrite_blocks

_PLAIN = ir.Declare | ir.Assign | ir.Store | ir.Accumulate | ir.If | ir.ArgReduce


def name_common_values(op: ir.Op) -> ir.Op:
    numbers = itertools.count(1)

    def change(block: ir.Block, loops: Loops) -> ir.Block:
        repeated = _repeated_in(block) if is_in_kernel(loops) else None
        return tuple(_named(op, block, repeated, numbers)) if repeated else block

    named = rewrite_blocks(op, change, outer_first=True)
    return op if named is op else propagate_copies(named)


def _is_arithmetic(node: Any) -> bool:
    return isinstance(node, ir.Binary | ir.Math) and kinds(node.type) == {"float"}


def _repeated_in(block: ir.Block) -> set[ir.Expr]:
    """Without the parts that repeat only because a larger value does, and without the steps of sums."""
    counts: Counter[ir.Expr] = Counter()
    statements = list(statements_in(block))
    pending: list[Any] = [expr for statement in statements for expr in header_of(statement)]
    while pending:
        if _is_arithmetic(node := pending.pop()):
            counts[node] += 1
            if counts[node] > 1:
                continue
        pending += children(node)
    repeated = {expr for expr, count in counts.items() if count > 1}
    if not repeated:
        return repeated
    steps = (one for one in statements if isinstance(one, ir.Assign | ir.Store) and sums.term_of(one))
    totals = {sums.subject_of(sums.target_of(step)) for step in steps}
    return {expr for expr in repeated if totals.isdisjoint(sources_of(expr))}


def _named(op: ir.Op, block: ir.Block, repeated: set[ir.Expr], numbers: Iterator[int]) -> Iterator[ir.Statement]:
    known: dict[ir.Expr, ir.Var] = {}
    readers: defaultdict[Subject, list[ir.Expr]] = defaultdict(list)
    changing = changed_in(block)

    def remember(expr: ir.Expr, variable: ir.Var) -> None:
        known[expr] = variable
        for source in sources_of(expr):
            readers[source].append(expr)

    def recall(node: Any) -> Any:
        is_known = _is_arithmetic(node) and node in known and not may_fail(op, node)
        return known[node] if is_known else map_children(node, recall)

    def in_header(node: Any) -> Any:
        return recall(node) if isinstance(node, ir.Expr) else node

    for statement, settles in regions(block):
        declared: dict[ir.Expr, ir.Var] = {}
        if isinstance(statement, _PLAIN):
            # A guard in the statement may be what makes a proved load safe.
            is_guarded = may_fail(op, header_of(statement))
            for node, is_sure in evaluation_order(statement):
                if not (is_sure and _is_arithmetic(node) and node in repeated) or node in known:
                    continue
                if isinstance(statement, ir.Declare) and node is statement.value and statement.variable not in changing:
                    declared = {node: statement.variable}
                elif not (is_guarded and checks_in(node)):
                    name = node.function if isinstance(node, ir.Math) else "common"
                    variable = ir.Var(f"{name}#common{next(numbers)}", node.type)
                    yield ir.Declare(variable, recall(node), statement.span)
                    remember(node, variable)
            statement = map_children(statement, in_header)
        for expr, variable in declared.items():
            remember(expr, variable)
        for subject in changed_in((statement, *settles)):
            for expr in readers.pop(subject, ()):
                known.pop(expr, None)
        yield map_blocks(statement, (), lambda inner, _: recall(inner)) if known else statement
        yield from settles
