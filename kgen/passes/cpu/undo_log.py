"""Saves the elements of a logged `mut` argument ahead of each write: as a box, outside as many loops as can be.

    parallel k in 0..K:                     parallel k in 0..K:
        parallel d in 0..D:                     back_up(table, ids[k], 1, 0, D)
            table[ids[k], d] += x[k, d]         parallel d in 0..D:
        counts[counts[k]] = 0                       table[ids[k], d] += x[k, d]
                                                index = counts[k]
                                                back_up_element(counts, index)
                                                counts[index] = 0

passes/transaction.py says which arrays are logged. To save more than is written, or outside the array, is harmless.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kgen import ir
from kgen.analysis import dependence, effects, signature, verdicts
from kgen.analysis.affine import slope
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import Foresight
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, TRUE, ZERO, intrinsic
from kgen.ir.plan import Hold, Kernel, Plan, logged_holds, steps_in
from kgen.ir.walk import arrays_written, blocks_of, header_of, substitute, variables_in, with_blocks

_WIDEST_STRIDE = 16


class _Side(NamedTuple):
    """A box on one axis."""

    start: ir.Expr
    length: ir.Expr = ONE


class _Backup(NamedTuple):
    number: ir.Expr
    is_due: ir.Expr


def log_writes(plan: Plan, kernel: Kernel) -> Kernel:
    backups = _backups(plan)
    if not backups.keys() & arrays_written(kernel.body):
        return kernel
    logger = _Logger(plan, kernel, backups)
    logger.place(kernel.body, ())
    # A task's loops stay one nest, for the passes that look for it.
    opening = logger.ahead.pop(id(kernel.body[0]), {}) if kernel.nest else {}
    return replace(kernel, opening=(*kernel.opening, *opening), body=logger.block(kernel.body))


def _backups(plan: Plan) -> dict[ir.Array, _Backup]:
    """For each name that a logged array may go by."""
    steps = plan.steps or ()
    found = {
        hold.held: _Backup(ir.Const(number, ir.I64), hold.is_logged or FALSE)
        for number, hold in enumerate(logged_holds(steps))
    }
    for hold in steps_in(steps):
        if isinstance(hold, Hold) and (backup := found.get(hold.array)):
            found[hold.held] = backup._replace(is_due=build.both(backup.is_due, build.negation(hold.is_new)))
    return {array: backup for array, backup in found.items() if backup.is_due != FALSE}


class _Peeking(Foresight):
    def loaded(self, load: ir.Load) -> ir.Expr:
        return intrinsic("peek", ir.ArrayRef(load.array), *load.indices)


class _Logger:
    def __init__(self, plan: Plan, kernel: Kernel, backups: dict[ir.Array, _Backup]) -> None:
        self.op, self.kernel, self.backups = plan.op, kernel, backups
        self.ranges, self.numbers = Ranges.around(plan.op, ()), itertools.count(1)
        self.ahead: defaultdict[int, dict[ir.Statement, None]] = defaultdict(dict)
        """By a statement's identity, what must come before it."""
        self.unforeseen: set[int] = set()
        """The writes, by identity, whose element is saved just before."""

    def place(self, block: ir.Block, around: tuple[ir.Statement, ...]) -> None:
        for statement in block:
            for inner in blocks_of(statement):
                self.place(inner, (*around, statement))
            for array in arrays_written(header_of(statement)) & self.backups.keys():  # by an intrinsic
                whole = [_Side(ZERO, extent) for extent in array.shape]
                self.ahead[id(self.kernel.body[0])][self.saving(array, whole)] = None
            target = statement.target if isinstance(statement, ir.Store | ir.Accumulate) else None
            if isinstance(target, ir.Load) and target.array in self.backups:
                if hoisted := list(self.hoisted(target, around)):
                    loop, box = hoisted[-1]
                    self.ahead[id(loop)][self.saving(target.array, box)] = None
                else:
                    self.unforeseen.add(id(statement))

    def hoisted(self, target: ir.Load, around: Sequence[ir.Statement]) -> Iterator[tuple[ir.Statement, list[_Side]]]:
        """From the inside out, the loops ahead of which all their writes to `target` are known, each with the box."""
        box: list[_Side] | None = [_Side(build.converted(index, ir.I64)) for index in target.indices]
        for outer in reversed(around):
            assert box is not None
            # A box that few iterations reach might cost far more than they do.
            is_conditional = outer.condition != TRUE if isinstance(outer, ir.If) else any(_jumps(outer))
            if is_conditional and any(side.length != ONE for side in box):
                return
            if isinstance(outer, ir.Loop | ir.While):
                if (box := _swept(box, outer)) is None or (safe := self.speculated(box, outer)) is None:
                    return
                yield outer, safe

    def speculated(self, box: Sequence[_Side], loop: ir.Loop | ir.While) -> list[_Side] | None:
        changing = dependence.changed_in((loop,)) | dependence.made_in((loop,)) | arrays_written(loop)
        changing |= signature.optional_arrays(self.op)
        varying = {subject for subject in changing if isinstance(subject, ir.Var)}
        speculation = _Peeking(self.ranges, varying, {one for one in changing if isinstance(one, ir.Array)})
        sides = [(speculation.value(side.start), speculation.value(side.length)) for side in box]
        safe = [_Side(start, length) for start, length in sides if start and length]
        return safe if len(safe) == len(box) else None

    def saving(self, array: ir.Array, box: Sequence[_Side]) -> ir.Statement:
        number, is_due = self.backups[array]
        if all(side.length == ONE for side in box):
            call = intrinsic("back_up_element", number, *(side.start for side in box))
        else:
            call = intrinsic("back_up", number, *itertools.chain(*box))
        saving = ir.Evaluate(call, self.kernel.span)
        return saving if is_due == TRUE else ir.If(is_due, (saving,), (), self.kernel.span)

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in block:
            result += self.ahead.get(id(statement), ())
            is_unforeseen = isinstance(statement, ir.Store | ir.Accumulate) and id(statement) in self.unforeseen
            result += self.saved_first(statement) if is_unforeseen else (with_blocks(statement, self.block),)  # type: ignore[arg-type]
        return tuple(result)

    def saved_first(self, write: ir.Store | ir.Accumulate) -> ir.Block:
        target, names = write.target, []
        assert isinstance(target, ir.Load)

        def named(value: ir.Expr, wish: str) -> ir.Expr:
            if isinstance(value, ir.Var | ir.Const):
                return value
            names.append(ir.Declare(ir.Var(f"{wish}#saved{next(self.numbers)}", value.type), value, write.span))
            return names[-1].variable

        if isinstance(write, ir.Store) and verdicts.has_guard(self.op, self.kernel, (write.value, *target.indices)):
            write = replace(write, value=named(write.value, "value"))  # whose guards come first
        indices = tuple(named(index, "index") for index in target.indices)
        saving = self.saving(target.array, [_Side(build.converted(index, ir.I64)) for index in indices])
        return (*names, saving, replace(write, target=replace(target, indices=indices)))


def _jumps(loop: ir.Statement) -> Iterator[ir.Statement]:
    return (jump for block in blocks_of(loop) for jump in effects.jumps_out_of(block))


def _swept(box: Sequence[_Side], loop: ir.Loop | ir.While) -> list[_Side] | None:
    """A box around those of all the loop's iterations, if its variable moves along one axis in small steps."""
    box = [_Side(*effects.spelled_out(tuple(side), effects.definitions_in(loop))) for side in box]
    variable = loop.variable if isinstance(loop, ir.Loop) else None
    moving = [side for side in box if variable in variables_in(tuple(side))]
    if not moving or not isinstance(loop, ir.Loop):
        return list(box)
    side, stride = moving[0], slope(moving[0].start, loop.variable)
    may_end_early = loop.step or any(isinstance(jump, ir.Break) for jump in _jumps(loop))
    if len(moving) > 1 or side.length != ONE or may_end_early or stride not in (-1, *range(1, _WIDEST_STRIDE + 1)):
        return None
    first, trips = substitute(side.start, {loop.variable: loop.start}), build.extent_of(build.axis_of(loop))
    if stride == -1:
        swept = _Side(build.arithmetic("+", build.arithmetic("-", first, trips), ONE), trips)
    else:
        swept = _Side(first, trips if stride == 1 else intrinsic("count", ir.Const(stride, ir.I64), trips))  # type: ignore[arg-type]
    return [swept if one is side else one for one in box]
