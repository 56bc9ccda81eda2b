"""Keeps `mut` arguments as they were when a call raises, for a fault or for want of memory.

    parallel i in 0..N:                 parallel i in 0..N:
        state[i] = x[idx[i]]                evaluate x[idx[i]]
                                        parallel i in 0..N:
                                            state[i] = x[idx[i]]

If nothing can fail from the first write on, there is nothing to do. If what can fail doesn't depend on the call's own
writes, those statements are rehearsed first, without their stores. Otherwise the CPU keeps an undo log of what they
write (passes/cpu/undo_log.py), and a GPU has them work on copies. All this is done only with the types and sizes for
which something can fail.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable

from kgen import ir
from kgen.analysis import dependence, effects, signature, verdicts
from kgen.analysis.placement import is_computable, needs_host
from kgen.ir import build, types
from kgen.ir.build import FALSE, TRUE
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    checks_in,
    find,
    own_checks,
    regions,
    replace_array,
    rewrite,
    unchecked,
    walk,
    with_blocks,
)

# In elements of up to 16 bytes: see templates/kgen/cpu_memory.h.
_ON_THE_STACK, _ON_THE_STACK_IF_NOT_FIXED = ir.Const(8192, ir.I64), ir.Const(64, ir.I64)


def protect_arguments(op: ir.Op, can_log: bool) -> ir.Op:
    return dataclasses.replace(op, body=_Protector(op, can_log).block(op.body))


class _Protector:
    def __init__(self, op: ir.Op, can_log: bool) -> None:
        self.undoable = self.logged if can_log else self.on_copies
        self.op, self.known = op, signature.signature_variables(op)
        self.mutable = {p.array: p for p in op.parameters if isinstance(p, ir.ArrayParameter) and p.mutable}
        self.numbers = itertools.count(1)

    def block(self, block: ir.Block) -> ir.Block:
        groups = [(statement, *settles) for statement, settles in regions(block)]
        first = next((index for index, group in enumerate(groups) if arrays_written(group) & self.mutable.keys()), None)
        if first is None:
            return block
        # What the first statement's `Settle`s need is allocated ahead of it.
        risks = [
            (self.faults(group), self.shortage(group[: 1 if index == first else None]))
            for index, group in enumerate(groups)
            if index >= first
        ]
        while risks and risks[-1] == (FALSE, FALSE):
            risks.pop()
        if not risks:
            return block
        before, exposed, after = (
            tuple(itertools.chain(*part))
            for part in (groups[:first], groups[first : first + len(risks)], groups[first + len(risks) :])
        )
        if len(exposed) == 1 and isinstance(exposed[0], ir.If) and needs_host(exposed[0]):
            return (*before, with_blocks(exposed[0], self.block), *after)
        faults, shortage = (build.either(*each) for each in zip(*risks, strict=True))
        shared = arrays_written(exposed) - effects.allocated_in(exposed)
        can_rehearse = (
            not shared & arrays_read(exposed) and not effects.outer_assigned(exposed) and not find(exposed, ir.Verify)
        )
        if can_rehearse and shortage != TRUE:
            rehearsal = (ir.If(faults, _without_writes(exposed, shared), (), self.op.span),) if faults != FALSE else ()
            return (*before, *rehearsal, *self.undoable(exposed, shortage), *after)
        return (*before, *self.undoable(exposed, build.either(faults, shortage)), *after)

    def logged(self, block: ir.Block, condition: ir.Expr) -> ir.Block:
        if condition == FALSE:
            return block
        opening = []
        for array in [array for array in self.mutable if array in arrays_written(block)]:
            parameter, logged = self.mutable[array], build.stand_in(array, f"logged#{next(self.numbers)}")
            is_due = build.both(condition, ir.Present(parameter.name) if parameter.optional else TRUE)
            opening.append(ir.Allocate(logged, None, parameter.span, alias=array, is_new=FALSE, is_logged=is_due))
            block = replace_array(block, array, logged)
        return (*opening, *block)

    def on_copies(self, block: ir.Block, condition: ir.Expr) -> ir.Block:
        if condition == FALSE:
            return block
        opening: list[ir.Statement] = []
        closing: list[ir.Statement] = []
        for array in [array for array in self.mutable if array in arrays_written(block)]:
            parameter, role = self.mutable[array], f"copy#{next(self.numbers)}"
            copy, span = ir.Array(f"{array.name}@{role}", array.element, array.shape, "scratch"), parameter.span
            allocation = ir.Allocate(copy, None, span)
            if condition != TRUE:
                copy = build.stand_in(array, role)
                allocation = ir.Allocate(copy, None, span, alias=array, is_new=condition)
            is_due = build.both(condition, ir.Present(parameter.name) if parameter.optional else TRUE)
            block = replace_array(block, array, copy)
            opening += [
                allocation,
                ir.If(is_due, build.copying(array, copy, span, "copy"), (), span),
            ]
            closing.append(ir.If(is_due, build.copying(copy, array, span, "commit"), (), span))
        return (*opening, *block, *closing)

    def faults(self, block: ir.Block) -> ir.Expr:
        """When a guard may fail. A call that fails a test on the host is run on copies anyway."""
        conditions = []
        for statement in block:
            nodes = walk(statement.condition if isinstance(statement, ir.If) else statement)
            conditions += [
                build.both(verdicts.types_that_fail(node, check), verdicts.is_unsettled(self.op, check))
                for node in nodes
                for check in own_checks(node)
                if verdicts.is_live(self.op, check) and self.op.findings.verdict(check).place == "kernel"
            ]
            if isinstance(statement, ir.If):
                conditions.append(self.in_arms(statement, self.faults))
        return build.either(*conditions)

    def in_arms(self, branch: ir.If, risk: Callable[[ir.Block], ir.Expr]) -> ir.Expr:
        then, otherwise = risk(branch.then), risk(branch.otherwise)
        if then == otherwise or not is_computable(branch.condition, self.known) or checks_in(branch.condition):
            return build.either(then, otherwise)
        return build.either(build.both(branch.condition, then), build.both(build.negation(branch.condition), otherwise))

    def shortage(self, block: ir.Block) -> ir.Expr:
        """When memory is asked for."""
        conditions = []
        for statement in block:
            match statement:
                case ir.If():
                    conditions.append(self.in_arms(statement, self.shortage))
                case ir.Settle(subject=ir.Array() as array):
                    conditions.append(build.is_among(array.element, types.HALVES))
                case ir.Loop(is_parallel=True):
                    conditions.append(self.outgrows_stack(statement))
                case ir.Loop() | ir.While():
                    conditions.append(self.shortage(statement.body))
                case ir.Allocate() | ir.Offsets() | ir.Argsort():
                    conditions.append(TRUE)
                case ir.Verify() if statement.check.kind == "unique":
                    conditions.append(TRUE)
        return build.either(*conditions)

    def outgrows_stack(self, kernel: ir.Loop) -> ir.Expr:
        threads = [dependence.rectangle(self.op, loop)[0] for loop in find(kernel, ir.Loop) if loop.kind == "threads"]
        static = signature.static_variables(self.op)
        conditions = []
        for array in (allocation.array for allocation in find(kernel, ir.Allocate)):
            for copies in map(build.iterations, threads) if array.space == "private" else [build.ONE]:
                elements = build.intrinsic("count", copies, *array.shape)
                limit = _ON_THE_STACK if effects.depends_only_on(elements, static) else _ON_THE_STACK_IF_NOT_FIXED
                is_known = is_computable(elements, self.known)
                conditions.append(ir.Compare(">", unchecked(elements), limit) if is_known else TRUE)
        return build.either(*conditions)


def _without_writes(block: ir.Block, arrays: set[ir.Array]) -> ir.Block:
    """Evaluating a target makes its checks."""

    def change(node: object) -> object:
        if isinstance(node, ir.Settle):
            return ()
        if not isinstance(node, ir.Store | ir.Accumulate):
            return node
        if not isinstance(node.target, ir.Load) or node.target.array not in arrays:
            return node
        parts = (node.value, node.target) if isinstance(node, ir.Store) else (node.target, node.value)
        return tuple(ir.Evaluate(part, node.span) for part in parts)

    return rewrite(block, change)
