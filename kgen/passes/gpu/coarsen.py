"""Gives a GPU thread several neighbouring iterations of the nest's last axis, which it runs in step.

What is the same for all of them (an index, its guard, an inner loop's bounds) is done once. Elements that follow the
axis are loaded and stored as one *pack*. Every other statement is repeated for each *slot* of the pack.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.ir import build
from kgen.ir.plan import Axis, Stage
from kgen.ir.walk import (
    Tree,
    arrays_written,
    assigned_in,
    blocks_of,
    find,
    header_of,
    reads_in,
    walk,
    with_blocks,
    writes_in,
)
from kgen.passes.reuse_loads import Extractor


def without_last_axis(op: ir.Op, stage: Stage) -> Stage | None:
    """The stage for calls in which its last axis is a group of no axes, so that packs can follow the one before."""
    groups = {
        extent
        for parameter in op.parameters
        if isinstance(parameter, ir.ArrayParameter)
        for extent, group in zip(parameter.array.shape, parameter.groups, strict=True)
        if group
    }
    if len(stage.nest) < 2 or stage.nest[-1].start != build.ZERO or stage.nest[-1].stop not in groups:
        return None
    if not stage.label.startswith("loop"):  # the compiler's own fills and copies aren't worth a second kernel
        return None
    *nest, last = stage.nest
    body = (ir.Declare(last.variable, build.ZERO, stage.span), *stage.body)
    return dataclasses.replace(stage, label=f"{stage.label}_flat", nest=tuple(nest), body=body)


def pack(op: ir.Op, stage: Stage, dropped: Axis | None, is_team_loop: Callable[[ir.Statement], bool]) -> Packing | None:
    if stage.is_blocks or not stage.nest or stage.nest[-1].start != build.ZERO or effects.allocated_in(stage.body):
        return None
    outer = effects.outer_assigned(stage.body)
    if any(step.found not in outer for step in find(stage.body, ir.Compete)):
        return None
    if any(node.operator == "last" for _, node in effects.accumulations(stage.body)):
        return None
    packing = Packing(op, stage, dropped)
    repeated = tuple(s for s in packing.in_step(packing.body) if packing.is_repeated(s) and not packing.place_of(s))
    if any(effects.jumps_out_of(repeated)) or any(is_team_loop(loop) for loop in find(repeated, ir.Loop)):
        return None
    # Slot by slot, neighbouring threads would no longer store to neighbouring elements.
    if any(packing.variable in target.indices for target in writes_in(repeated)):
        return None
    return packing if packing.axes else None


class Packing:
    def __init__(self, op: ir.Op, stage: Stage, dropped: Axis | None) -> None:
        self.variable, self.dropped = stage.nest[-1].variable, dropped
        self.written, self.outer = arrays_written(stage.body), effects.outer_assigned(stage.body)
        self.variables: set[ir.Var] = set()
        """Those with a value for each slot."""
        self.extractor = Extractor(op, stage, "packs")
        self.find_variables(stage.body)
        self.body = self.named(stage.body)
        self.find_variables(self.body)
        places = filter(None, map(self.place_of, self.in_step(self.body)))
        self.axes = list(dict.fromkeys((place.array, place.indices.index(self.variable)) for place in places))
        """The arrays that are accessed in packs, and along which axis."""
        carried = sorted(self.variables & assigned_in(self.body), key=lambda variable: variable.name)
        self.types = tuple(dict.fromkeys((*(array.element for array, _ in self.axes), *(v.type for v in carried))))
        """What the width depends on."""

    def varies(self, tree: Tree) -> bool:
        return any(
            node == self.variable or node in self.variables or node in self.outer
            if isinstance(node, ir.Var)
            else isinstance(node, ir.Load) and node.array in self.written
            for node in walk(tree)
        )

    def keeps_step(self, statement: ir.Statement) -> bool:
        """Whether all slots take the same way through a compound statement."""
        if not isinstance(statement, ir.If | ir.Loop | ir.While) or self.varies(header_of(statement)):
            return False
        return isinstance(statement, ir.If) or not any(effects.jumps_out_of(statement.body))

    def is_repeated(self, statement: ir.Statement) -> bool:
        return not self.keeps_step(statement) and self.varies(statement)

    def in_step(self, block: ir.Block) -> Iterator[ir.Statement]:
        for statement in block:
            yield statement
            if self.keeps_step(statement):
                for inner in blocks_of(statement):
                    yield from self.in_step(inner)

    def find_variables(self, body: ir.Block) -> None:
        while True:
            repeated = [statement for statement in self.in_step(body) if self.is_repeated(statement)]
            found = {statement.variable for statement in repeated if isinstance(statement, ir.Declare)}
            found = found.union(*map(effects.outer_assigned, repeated)) - self.outer
            if found <= self.variables:
                # What a statement declares inside itself is made anew for each slot.
                self.variables -= effects.declared_in(tuple(s for s in repeated if blocks_of(s)))
                return
            self.variables |= found

    def is_place(self, load: object) -> bool:
        """Whether the slots' elements are neighbours, in a dense array."""
        if not isinstance(load, ir.Load) or self.variable not in load.indices:
            return False
        axis = load.indices.index(self.variable)
        after = set(zip(load.indices[axis + 1 :], load.array.shape[axis + 1 :], strict=True))
        ones = {(self.dropped.variable, self.dropped.stop)} if self.dropped else set()
        is_guarded = any(
            verdicts.is_live(self.extractor.op, check) and self.extractor.op.findings.verdict(check).place == "kernel"
            for check in load.checks[axis : axis + 1]
        )
        return after <= ones and not is_guarded and not self.varies(load.indices[:axis])

    def place_of(self, statement: ir.Statement) -> ir.Load | None:
        """The pack that a statement loads or writes."""
        match statement:
            case ir.Declare(value=ir.Load() as load) | ir.Store(target=load) | ir.Accumulate(target=ir.Load() as load):
                return load if self.is_place(load) else None
        return None

    def named(self, block: ir.Block) -> ir.Block:
        """Each pack that is loaded, and each load that all slots share, gets a statement of its own."""
        result: list[ir.Statement] = []
        for statement in block:
            if self.keeps_step(statement):
                statement = with_blocks(statement, self.named)
            elif self.varies(statement) and not (isinstance(statement, ir.Declare) and self.place_of(statement)):
                declarations, statement = self.extractor.extract(
                    statement, lambda expr: self.is_place(expr) or (bool(reads_in(expr)) and not self.varies(expr))
                )
                result += declarations
            result.append(statement)
        return tuple(result)
