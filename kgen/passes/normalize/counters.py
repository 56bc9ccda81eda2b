"""Turns a `while` that only counts up to a fixed bound into a `for`.

k = first                           k = first
while k < stop:                     for k2 in k..stop:
    total += x[k]                       total += x[k2]
    k += 1
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from kgen import ir
from kgen.analysis.affine import constant_gap
from kgen.analysis.dependence import changed_in, has_own_row, sources_of
from kgen.analysis.effects import jumps_out_of
from kgen.ir.walk import arrays_written, find, reads_in, substitute, variables_in
from kgen.passes.normalize.copies import propagate_copies
from kgen.passes.normalize.operands import order_operands
from kgen.passes.normalize.rewriting import Loops, may_fail, rewrite_blocks


def count_with_for(op: ir.Op) -> ir.Op:
    apart = set(op.findings.apart)

    def change(block: ir.Block, _: Loops) -> ir.Block:
        if not any(isinstance(one, ir.While) for one in block):
            return block
        result: list[ir.Statement] = []
        declared: set[ir.Var] = set()
        later = Counter(find(block, ir.Var))
        for statement in block:
            later.subtract(find(statement, ir.Var))
            match statement:
                case ir.Declare(variable):
                    declared.add(variable)
                case ir.While(ir.Compare("<", ir.Var(type=ir.I64) as counter, stop)) if counter in declared:
                    if not later[counter] and _only_counts(op, statement, counter, stop):
                        variable = ir.Var(f"{counter.name}#counted")
                        body = substitute(statement.body[:-1], {counter: variable})
                        statement = ir.Loop(
                            "for", variable, counter, stop, body, statement.span, origin=statement.origin
                        )
                        own = (array for array in arrays_written(body) if has_own_row(variable, array, body))
                        apart.update((variable.name, array.name) for array in own)
            result.append(statement)
        return tuple(result)

    changed = rewrite_blocks(op, change)
    if changed is op:
        return op
    return order_operands(propagate_copies(replace(changed, findings=replace(op.findings, apart=frozenset(apart)))))


def _only_counts(op: ir.Op, loop: ir.While, counter: ir.Var, stop: ir.Expr) -> bool:
    match loop.body:
        case (*rest, ir.Assign(variable, value)) if variable == counter and constant_gap(value, counter) == 1:
            body = tuple(rest)
            changed = changed_in(body)
            is_fixed = counter not in changed and sources_of(stop).isdisjoint({counter, *changed})
            skips = any(isinstance(jump, ir.Continue) for jump in jumps_out_of(body))
            # A search, whose next load hangs on this turn's, is run in step with others only as a `while`.
            searches = any(not changed.isdisjoint(variables_in(load)) for load in reads_in(body))
            return is_fixed and not skips and not searches and not may_fail(op, (value, stop))
    return False
