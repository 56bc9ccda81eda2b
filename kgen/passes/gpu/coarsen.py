"""Thread coarsening: a thread runs a *pack* of neighbouring iterations in step, each in its own *slot*.

    kernel over k in 0..K, d in 0..D:       kernel over k in 0..K, and packs of d:
        out[k, d] = 2 * x[idx[k], d]            j = idx[k]
                                                x_values = x[j, d], in one wide load
                                                for each slot: pack = 2 * x_values
                                                out[k, d] = pack, in one wide store

What is uniform is done once. How wide a pack is depends on the instance: see templates/kgen/cuda_packs.h.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Set

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.affine import as_expr, as_sum
from kgen.analysis.placement import is_computable, known_ahead
from kgen.analysis.termination import hides_a_fault
from kgen.analysis.uniformity import Uniformity
from kgen.ir import build
from kgen.ir.plan import Axis, Branch, Kernel, Plan, Step
from kgen.ir.schedules import Coarsening
from kgen.ir.walk import assigned_in, blocks_of, find, header_of, reads_in, unchecked, with_blocks, writes_in
from kgen.passes.gpu.teams import is_team_loop, only_if
from kgen.passes.reuse_loads import Extractor

_WIDEST_PACK = 16


def coarsen_threads(plan: Plan, kernel: Kernel) -> Kernel:
    fixed = known_ahead(kernel.body, plan.scalars.host)
    if not kernel.gpu or not (coarsener := coarsener_of(plan.op, kernel, fixed, is_team_loop)):
        return kernel
    team_loops = tuple(filter(is_team_loop, find(coarsener.body, ir.Loop)))
    if team_loops and not any(map(coarsener.is_pack, find(team_loops, ir.Load))):
        return kernel  # most of the traffic is in those loops, which may have packs of their own
    body = coarsener.in_slots(coarsener.body)
    keeps_order = build.FALSE if hides_a_fault(plan.op, kernel.body) else build.TRUE
    packed = frozenset(coarsener.packed)
    coarsening = Coarsening(kernel.nest[-1:], packed, coarsener.axes, coarsener.types, keeps_order, coarsener.shifts)
    return dataclasses.replace(kernel, body=body, gpu=dataclasses.replace(kernel.gpu, coarsening=coarsening))


def coarsen_rows(plan: Plan, kernel: Kernel) -> Kernel:
    """The same for the team loops that walk whole rows. All have one width, so that a lane keeps its columns."""
    op, gpu = plan.op, kernel.gpu
    if not gpu or gpu.team != "lanes" or gpu.coarsening:
        return kernel
    fixed = known_ahead(kernel.body, plan.scalars.host)
    coarseners: dict[Axis, _Coarsener] = {}
    left_out: list[ir.Loop] = []

    def coarsened(loop: ir.Loop) -> ir.Loop:
        nest, body = dependence.rectangle(op, loop)
        is_row = is_computable(nest[-1].stop, fixed) and not verdicts.live_checks(op, nest[-1].stop)
        # Wide atomics are for global memory.
        is_row &= not any(array in gpu.contended and array in gpu.shared for array, _ in effects.accumulations(body))
        row = dataclasses.replace(kernel, nest=nest, body=body)
        coarsener = is_row and coarsener_of(op, row, fixed, lambda _: False, f"row{len(coarseners)}_")
        if not coarsener or hides_a_fault(op, body):
            left_out.append(loop)
            return loop
        coarseners[nest[-1]] = coarsener
        return with_body(loop, len(nest), coarsener.in_slots(coarsener.body))

    def visit(block: ir.Block) -> ir.Block:
        return tuple(
            coarsened(one)
            if isinstance(one, ir.Loop) and one.variable in gpu.team_loops - gpu.grouped
            else with_blocks(one, visit)
            for one in block
        )

    body, found = visit(kernel.body), coarseners.values()
    apart = {one.variable for one in left_out} & {axis.variable for axis in coarseners}
    if not found or apart or any(load.array in gpu.spread for load in find(tuple(left_out), ir.Load)):
        return kernel
    coarsening = Coarsening(
        tuple(coarseners),
        frozenset().union(*(one.packed for one in found)),
        tuple(dict.fromkeys(axis for one in found for axis in one.axes)),
        tuple(dict.fromkeys(type_ for one in found for type_ in one.types)),
        build.TRUE,
        tuple(dict.fromkeys(shift for one in found for shift in one.shifts)),
    )
    return dataclasses.replace(kernel, body=body, gpu=dataclasses.replace(gpu, coarsening=coarsening))


def with_body(loop: ir.Loop, depth: int, body: ir.Block) -> ir.Loop:
    """With another body inside a rectangle of so many loops."""
    inner = loop.body[0]
    if depth > 1 and isinstance(inner, ir.Loop):
        body = (with_body(inner, depth - 1, body),)
    return dataclasses.replace(loop, body=body)


def version_flat_rows(plan: Plan, kernel: Kernel) -> Step:
    """Adds a kernel for large calls in which the last axis is a group of no axes: packs can follow the one before."""
    flat = _without_last_axis(plan.op, kernel)
    if not flat or coarsen_threads(plan, flat) is flat:
        return kernel
    is_flat = build.intrinsic("is_flat", kernel.nest[-1].stop)
    return Branch(is_flat, (only_if(flat, is_flat),), (only_if(kernel, build.negation(is_flat)),))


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
    body = (ir.Declare(last.variable, build.ZERO, kernel.span), *kernel.body)
    return dataclasses.replace(kernel, label=f"{kernel.label}_flat", nest=tuple(nest), body=body, gpu=gpu)


def coarsener_of(
    op: ir.Op, kernel: Kernel, fixed: Set[ir.Var], is_shared_out: Callable[[ir.Statement], bool], role: str = ""
) -> _Coarsener | None:
    """None if the kernel can't be coarsened, or would have no wide access."""
    if kernel.is_blocks or not kernel.nest or kernel.nest[-1].start != build.ZERO or effects.allocated_in(kernel.body):
        return None
    outer = effects.outer_assigned(kernel.body)
    if any(step.found not in outer for step in find(kernel.body, ir.ArgReduce)):
        return None
    if any(node.operator == "last" for _, node in effects.accumulations(kernel.body)):
        return None
    coarsener = _Coarsener(op, kernel, fixed, role)
    uniformity = coarsener.uniformity
    repeated = tuple(
        s for s in uniformity.in_step(coarsener.body) if uniformity.is_repeated(s) and not coarsener.pack_of(s)
    )
    if any(effects.jumps_out_of(repeated)) or any(is_shared_out(loop) for loop in find(repeated, ir.Loop)):
        return None
    # Slot by slot, neighbouring threads would no longer store to neighbouring elements.
    if any(uniformity.is_consecutive(index) for target in writes_in(repeated) for index in target.indices):
        return None
    return coarsener if coarsener.axes else None


class _Coarsener:
    def __init__(self, op: ir.Op, kernel: Kernel, fixed: Set[ir.Var], role: str) -> None:
        """`fixed` are the same in the whole launch. `role` keeps its names apart from those of other coarseners."""
        self.fixed = fixed
        self.op, self.role, self.numbers = op, role, itertools.count(1)
        self.dropped = kernel.gpu.dropped if kernel.gpu else None
        guarding = tuple(
            verify for verify in kernel.fused if not kernel.gpu or verify.subject not in kernel.gpu.clamped
        )
        self.extractor = Extractor(op, dataclasses.replace(kernel, fused=guarding), f"{role}packs")
        variable = kernel.nest[-1].variable
        self.uniformity = Uniformity(variable, kernel.body)
        self.body = self.with_loads_named(kernel.body)
        self.uniformity = Uniformity(variable, self.body)
        self.packed = set(self.uniformity.own_variables)
        packs = filter(None, map(self.pack_of, self.uniformity.in_step(self.body)))
        places = [(pack.array, *along) for pack in packs if (along := self.along(pack))]
        self.axes = tuple(dict.fromkeys((array, axis) for array, axis, _ in places))
        self.shifts = tuple(dict.fromkeys(shift for _, _, shift in places if shift != build.ZERO))
        carried = sorted(self.packed & assigned_in(self.body), key=lambda one: one.name)
        self.types = tuple(dict.fromkeys((*(array.element for array, _ in self.axes), *(one.type for one in carried))))

    def along(self, load: ir.Load) -> tuple[int, ir.Expr] | None:
        """The axis on which the slots' subscripts are consecutive, and by how much they are shifted from the variable.

        The shift must be the same in the whole launch, and isn't a small constant, which would misalign every pack.
        """
        variable = self.uniformity.variable
        for axis, index in enumerate(load.indices):
            terms = as_sum(index)
            if terms.pop(variable, 0) == 1 and terms.get(build.ONE, 0) % _WIDEST_PACK == 0:
                shift = unchecked(as_expr(terms))
                return (axis, shift) if is_computable(shift, self.fixed) else None
        return None

    def is_pack(self, load: object) -> bool:
        """Whether the slots' elements are neighbours, in a dense array."""
        if not isinstance(load, ir.Load) or not (along := self.along(load)):
            return False
        axis = along[0]
        after = set(zip(load.indices[axis + 1 :], load.array.shape[axis + 1 :], strict=True))
        ones = {(self.dropped.variable, self.dropped.stop)} if self.dropped else set()
        is_guarded = isinstance(check := load.checks[axis], ir.Check) and verdicts.fails_in_kernel(self.op, check)
        is_guarded |= verdicts.has_guard(self.op, self.extractor.kernel, load.indices[axis])
        return after <= ones and not is_guarded and not self.uniformity.is_divergent(load.indices[:axis])

    def pack_of(self, statement: ir.Statement) -> ir.Load | None:
        """The pack that a statement loads or writes."""
        match statement:
            case ir.Declare(value=ir.Load() as load) | ir.Store(target=load) | ir.Accumulate(target=ir.Load() as load):
                return load if self.is_pack(load) else None
        return None

    def as_branch(self, statement: ir.Statement) -> ir.Statement:
        """A choice that all slots make alike becomes an `if`, in which its arms' packs can be loaded."""
        if not isinstance(statement, ir.Store):
            return statement
        value = statement.value
        choice = value.operand if isinstance(value, ir.Cast) else value
        if not isinstance(choice, ir.Select) or self.uniformity.is_divergent(choice.condition):
            return statement
        if not any(map(self.is_pack, find((choice.then, choice.otherwise), ir.Load))):
            return statement
        arms = (
            dataclasses.replace(value, operand=arm) if isinstance(value, ir.Cast) else arm
            for arm in header_of(choice)[1:]
        )
        then, otherwise = ((dataclasses.replace(statement, value=arm),) for arm in arms)
        return ir.If(choice.condition, then, otherwise, statement.span, origin=choice.origin)

    def with_loads_named(self, block: ir.Block) -> ir.Block:
        """Each pack that is loaded, and each load that all slots share, gets a statement of its own."""
        uniformity, result = self.uniformity, list[ir.Statement]()
        for statement in map(self.as_branch, block):
            if uniformity.has_uniform_control(statement):
                statement = with_blocks(statement, self.with_loads_named)
            elif uniformity.is_divergent(statement) and not (
                isinstance(statement, ir.Declare) and self.pack_of(statement)
            ):
                declarations, statement = self.extractor.extract(
                    statement,
                    lambda expr: self.is_pack(expr) or (bool(reads_in(expr)) and not uniformity.is_divergent(expr)),
                )
                result += declarations
            result.append(statement)
        return tuple(result)

    def in_slots(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in block:
            if not self.uniformity.is_repeated(statement):
                is_entered = self.uniformity.has_uniform_control(statement)
                result.append(with_blocks(statement, self.in_slots) if is_entered else statement)
            elif not (pack := self.pack_of(statement)):
                result.append(ir.ForEachSlot((statement,), statement.span))
            elif isinstance(statement, ir.Store):
                filling, values = self.new_pack(statement.value, statement)
                result += [filling, dataclasses.replace(statement, value=values)]
            elif isinstance(statement, ir.Accumulate):
                if verdicts.live_checks(self.op, pack):  # which come before the value's
                    result.append(ir.Evaluate(pack, statement.span))
                    pack = unchecked(pack)
                filling, values = self.new_pack(build.added_term(statement), statement)
                operator = "+" if statement.operator == "-" else statement.operator
                result += [filling, ir.Accumulate(pack, operator, values, statement.span)]
            else:
                result.append(statement)
        return tuple(result)

    def new_pack(self, value: ir.Expr, statement: ir.Statement) -> tuple[ir.Statement, ir.Var]:
        variable = ir.Var(f"pack#{self.role}{next(self.numbers)}", value.type)
        self.packed.add(variable)
        return ir.ForEachSlot((ir.Declare(variable, value, statement.span),), statement.span), variable


def keep_faults_in_order(plan: Plan, kernel: Kernel) -> Kernel:
    """A later slot passes one `ForEachSlot` before an earlier comes to the next, so only the last guards may be in one.

    With the types for which an earlier guard can fail, a pack is left with one slot.
    """
    if not kernel.gpu or not (coarsening := kernel.gpu.coarsening):
        return kernel
    fused = {verify.check for verify in kernel.fused}  # a call in which they fail is repeated anyway
    disordered: list[ir.Guard] = []
    rows = {axis.variable for axis in coarsening.along}

    def counts(guard: ir.Guard) -> bool:
        return verdicts.fails_in_kernel(plan.op, guard.check) and guard.check not in fused

    def visit(block: ir.Block, earlier: list[ir.Guard], is_in_loop: bool) -> list[ir.Guard]:
        """Gives the guards in slots that no other has followed yet."""
        for statement in block:
            if isinstance(statement, ir.If):
                earlier = [guard for arm in blocks_of(statement) for guard in visit(arm, earlier, is_in_loop)]
            elif isinstance(statement, ir.Loop) and statement.variable in rows:
                visit(statement.body, [], False)
            elif isinstance(statement, ir.Loop | ir.While):
                earlier = visit(statement.body, earlier, True)
            elif guards := list(filter(counts, find(statement, ir.Guard))):
                in_slots = guards if isinstance(statement, ir.ForEachSlot) else []
                disordered.extend(earlier + in_slots * is_in_loop)
                earlier = in_slots
            earlier = list({id(guard): guard for guard in earlier}.values())
        return earlier

    visit(kernel.body, [], False)
    keeps_order = build.both(coarsening.keeps_order, build.negation(build.either(*(g.can_fail for g in disordered))))
    coarsening = dataclasses.replace(coarsening, keeps_order=keeps_order)
    return dataclasses.replace(kernel, gpu=dataclasses.replace(kernel.gpu, coarsening=coarsening))
