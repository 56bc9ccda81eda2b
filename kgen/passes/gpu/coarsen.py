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
from kgen.ir.plan import Axis, Branch, Kernel, Plan, Step
from kgen.ir.walk import (
    Tree,
    arrays_written,
    assigned_in,
    blocks_of,
    find,
    header_of,
    moved,
    reads_in,
    walk,
    with_blocks,
    writes_in,
)
from kgen.passes.gpu.teams import is_team_loop
from kgen.passes.reuse_loads import Extractor


def coarsen_threads(plan: Plan, kernel: Kernel) -> Kernel:
    packing = _packing_of(plan.op, kernel)
    if not packing or not kernel.gpu:
        return kernel
    return dataclasses.replace(kernel, body=packing.body, gpu=dataclasses.replace(kernel.gpu, packing=packing))


def _packing_of(op: ir.Op, kernel: Kernel) -> Packing | None:
    assert kernel.gpu
    guarding = tuple(verify for verify in kernel.fused if verify.subject not in kernel.gpu.clamped)
    return pack(op, dataclasses.replace(kernel, fused=guarding), kernel.gpu.dropped, is_team_loop)


def version_flat_rows(plan: Plan, kernel: Kernel) -> Step:
    """Adds a kernel for large calls in which the last axis is a group of no axes: packs can follow the one before."""
    flat = _without_last_axis(plan.op, kernel)
    if not flat or not kernel.gpu or not flat.gpu or not _packing_of(plan.op, flat):
        return kernel
    is_flat = build.intrinsic("is_flat", kernel.nest[-1].stop)
    return Branch(
        is_flat,
        (dataclasses.replace(flat, gpu=dataclasses.replace(flat.gpu, only_if=is_flat)),),
        (dataclasses.replace(kernel, gpu=dataclasses.replace(kernel.gpu, only_if=build.negation(is_flat))),),
    )


def _without_last_axis(op: ir.Op, kernel: Kernel) -> Kernel | None:
    groups = {
        extent
        for parameter in op.parameters
        if isinstance(parameter, ir.ArrayParameter)
        for extent, group in zip(parameter.array.shape, parameter.groups, strict=True)
        if group
    }
    if len(kernel.nest) < 2 or kernel.nest[-1].start != build.ZERO or kernel.nest[-1].stop not in groups:
        return None
    if kernel.role != "loop":  # the compiler's own fills and copies aren't worth a second kernel
        return None
    *nest, last = kernel.nest
    gpu = kernel.gpu and dataclasses.replace(kernel.gpu, dropped=last)
    body = (ir.Declare(last.variable, build.ZERO, kernel.span), *moved(kernel.body, op))
    return dataclasses.replace(kernel, label=f"{kernel.label}_flat", nest=tuple(nest), body=body, gpu=gpu)


def pack(
    op: ir.Op, kernel: Kernel, dropped: Axis | None, is_shared_out: Callable[[ir.Statement], bool]
) -> Packing | None:
    if kernel.is_blocks or not kernel.nest or kernel.nest[-1].start != build.ZERO or effects.allocated_in(kernel.body):
        return None
    outer = effects.outer_assigned(kernel.body)
    if any(step.found not in outer for step in find(kernel.body, ir.ArgReduce)):
        return None
    if any(node.operator == "last" for _, node in effects.accumulations(kernel.body)):
        return None
    packing = Packing(op, kernel, dropped)
    repeated = tuple(s for s in packing.in_step(packing.body) if packing.is_repeated(s) and not packing.place_of(s))
    if any(effects.jumps_out_of(repeated)) or any(is_shared_out(loop) for loop in find(repeated, ir.Loop)):
        return None
    # Slot by slot, neighbouring threads would no longer store to neighbouring elements.
    if any(packing.variable in target.indices for target in writes_in(repeated)):
        return None
    return packing if packing.axes else None


class Packing:
    def __init__(self, op: ir.Op, kernel: Kernel, dropped: Axis | None) -> None:
        self.variable, self.dropped = kernel.nest[-1].variable, dropped
        self.written, self.outer = arrays_written(kernel.body), effects.outer_assigned(kernel.body)
        self.variables: set[ir.Var] = set()
        """Those with a value for each slot."""
        self.extractor = Extractor(op, kernel, "packs")
        self.find_variables(kernel.body)
        self.body = self.named(kernel.body)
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
            else isinstance(node, ir.Load | ir.ArrayRef) and node.array in self.written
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
            known, repeated = len(self.variables), []
            for statement in filter(self.is_repeated, self.in_step(body)):
                repeated.append(statement)
                declared = {statement.variable} if isinstance(statement, ir.Declare) else set()
                self.variables |= (declared | effects.outer_assigned(statement)) - self.outer
            if known == len(self.variables):
                # What a statement declares inside itself is made anew for each slot.
                self.variables -= effects.declared_in(tuple(s for s in repeated if blocks_of(s)))
                return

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
            if isinstance(check, ir.Check)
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
