"""Lowers a loop that runs in vector lanes, over templates/kgen/simd_loops.h. Its body becomes a function of a mask.

A branch on a varying condition runs both arms, each under its own mask. A loop that lanes leave at different times goes
round until none is left. Uniform code runs as it would in a scalar loop, but only while some lane is active.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from kgen import ir
from kgen.analysis import effects, lanes
from kgen.analysis.cost import costly_calls
from kgen.analysis.divergence import Divergence
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.types import U64
from kgen.ir.walk import find, variables_in, walk
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.expressions import NONE
from kgen.lower.kernel import reductions_in
from kgen.lower.simd_expressions import AGAIN, Mask, Vector
from kgen.lower.simd_statements import FAILED, LaneStatements

_DONE = code.Jump("return simd::done")
_LONGEST_UNTESTED = 40
"""In nodes. A shorter block is run even for no lane, since the test might be mispredicted."""


class _Exits(NamedTuple):
    """The masks of a loop whose jumps are masked."""

    left: code.Name
    """The lanes that have jumped in this turn."""
    running: code.Name | None


def _not_const(statement: code.Statement) -> code.Statement:
    """GCC keeps a const struct in memory."""
    return replace(statement, changes=True) if isinstance(statement, code.Let) and not statement.type else statement


class LaneLowerer(LaneStatements):
    def __init__(self, context: Context, plan: Plan, kernel: Kernel) -> None:
        super().__init__(context, plan, kernel)
        self.depth = 0
        """How many loops in lanes are around what is being lowered."""
        self.own_arrays: dict[ir.Array, tuple[code.Name, code.Name]] = {}
        """Those that have an axis for the lanes, each with its extent and the lane that scalar code is run for."""
        self.exits: _Exits | None = None

    def leave(self) -> code.Statement:
        return FAILED if self.depth else super().leave()

    def extents(self, array: ir.Array) -> list[code.Expr]:
        return [*super().extents(array), *self.own_arrays.get(array, ())[:1]]

    def element(self, load: ir.Load) -> code.Expr:
        place = super().element(load)
        assert isinstance(place, code.Call)
        return call(place.function, *place.arguments, *self.outer_lane(load.array))

    def outer_lane(self, array: ir.Array) -> tuple[code.Name, ...]:
        return self.own_arrays.get(array, ())[1:]

    def in_lanes(self, loop: ir.Loop, form: ir.Lanes) -> None:
        position, width = self.variable(loop.variable).text, self.variable(form.width)
        start = self.evaluated_once(loop.start, f"{position}_start")
        stop = self.evaluated_once(loop.stop, f"{position}_stop")
        roles = ("active", "width", "doubt", "lane", "turns")
        active, own_width, doubt, lane, turns = (code.Name(self.names.fresh(role)) for role in roles)
        shape = Divergence(loop, form.varying)
        vector = Vector(shape, own_width, active, lane, turns, Mask(active), doubt if form.has_whole else None)
        vector.narrow = lanes.narrow_variables(shape) if form.has_whole else set()
        reductions = reductions_in(loop.body)
        for one in reductions:
            name = vector.partials[one.variable] = code.Name(self.names.fresh(f"{ir.spelled(one.variable.name)}_lanes"))
            held = one.step.best.type if isinstance(one.step, ir.ArgReduce) else one.variable.type
            kind = code.Name(one.operator.function)  # type: ignore[union-attr]
            self.emit(code.Let(name.text, call("simd::Partial", types=(kind, held, width)), changes=True))

        outer = getattr(self, "vector", vector), self.exits, dict(self.own_arrays)
        self.vector, self.depth = vector, self.depth + 1
        with self.collecting() as body:
            self.turn(loop.body, None)
        (self.vector, self.exits, self.own_arrays), self.depth = outer, self.depth - 1

        opening = [code.Let(own_width.text, code.Name(f"simd::width_of<decltype({active.text})>"), ir.I64)]
        opening += [code.Let(doubt.text, call("simd::doubt", active), changes=True)] * vector.may_repeat
        if limits := any(one.name == "limit_wait" for one in find(loop, ir.Intrinsic)):
            opening.append(code.Let(turns.text, code.Literal(0), ir.I64, changes=True))
        parameters = (f"i64 {position}", f"auto {active.text}")
        closure = code.Closure(
            self.names.fresh(f"from_{position}"), parameters, code.rewrite((*opening, *body, _DONE), _not_const), True
        )
        ways = {name: getattr(form, name) for name in ("has_whole", "may_overlap", "ends_narrow")}
        ways["may_repeat"] = vector.may_repeat or limits
        way = code.Name(" | ".join(f"simd::{name}" for name, applies in ways.items() if applies) or "simd::masked")
        settings = (width, *(bare(self.expr(one)) for one in (form.element_bits, form.length)), way)
        failed = call("simd::fails_in_lanes", bare(start), bare(stop), code.Name(closure.name), types=settings)
        self.emit(closure, self.noticing(loop, failed))
        for one in reductions:
            total = call(f"{vector.partials[one.variable].text}.total")
            if one.variable in self.partials:
                self.emit(code.Do(call("kg::update", one.operator, self.partials[one.variable], total)))
            else:
                self.commit(one, total)

    def noticing(self, loop: ir.Loop, failed: code.Expr) -> code.Statement:
        if not find(loop.body, ir.Guard):
            return code.Do(failed)
        report = call("task.fail", code.Name("kg::somewhere"), NONE, NONE, NONE)
        return code.Guard(failed, (code.Do(report), self.leave()), "the careful instance finds where")

    def turn(self, body: ir.Block, running: code.Name | None) -> None:
        """One iteration of a loop whose jumps are masked."""
        outer, self.exits = self.exits, None
        if any(effects.jumps_out_of(body)):
            self.exits = _Exits(code.Name(self.names.fresh("jumped")), running)
            self.emit(code.Let(self.exits.left.text, self.lane_variable(ir.BOOL, code.Literal(False)), changes=True))
        self.lane_block(body)
        self.exits = outer

    def lane_block(self, block: ir.Block) -> None:
        # The fields of one lane's own array lie apart, with the other lanes' between them.
        records = (
            one for one in lanes.store_groups(self.vector.shape, block) if not self.outer_lane(one[0].target.array)
        )
        groups = {id(store): group for group in records for store in group}
        waiting: dict[int, code.Expr] = {}
        for place, statement in enumerate(block):
            if id(statement) in groups:
                self.store_in_group(statement, groups[id(statement)], waiting)
                continue
            self.lane_statement(statement)
            if self.exits and block[place + 1 :] and any(effects.jumps_out_of((statement,))):
                self.masked_block(block[place + 1 :], self.narrowed("without", self.exits.left))
                break
        self.settle_doubt()

    def masked_block(self, block: ir.Block, mask: Mask) -> None:
        is_tested = self.is_worth_skipping(block)
        with self.collecting() as statements, self.under(mask._replace(may_be_empty=not is_tested)):
            self.lane_block(block)
        self.emit(
            code.If(call("simd::any", mask.name), tuple(statements)) if is_tested else code.Scope(tuple(statements))
        )

    def is_worth_skipping(self, block: ir.Block) -> bool:
        """Or whether it must be, since it has uniform code that can't be run for no lane."""
        shape = self.vector.shape
        return (
            effects.holds(block, ir.Loop, ir.While, ir.Allocate, ir.Evaluate, ir.ForEachSlot)
            or sum(1 for _ in walk(block)) > _LONGEST_UNTESTED
            or bool(costly_calls(block))
            or any(load.array in shape.varying for load in find(block, ir.Load))
        )

    def lane_statement(self, statement: ir.Statement) -> None:
        shape = self.vector.shape
        match statement:
            case ir.Declare(variable, value):
                self.declare(variable, value)
            case ir.Assign(variable, value) if variable in shape.varying:
                self.change("assign", statement, variable, self.variable(variable), self.operand(value))
            case ir.Assign(variable, value):
                self.emit(code.Set(self.variable(variable), self.uniform(value)))
            case ir.Store() | ir.Accumulate(target=ir.Load()):
                self.lane_write(statement)
            case ir.Accumulate() | ir.ArgReduce():
                self.lane_reduction(statement)
            case ir.Allocate(array):
                self.own_arrays[array] = self.vector.width, self.vector.lane
                self.allocate(statement)
            case ir.If():
                self.lane_branch(statement)
            case ir.Loop() | ir.While():
                with self.effect(statement):
                    pass
                self.lane_loop(statement)
            case ir.Break() | ir.Continue() if self.exits:
                mask, (left, running) = self.vector.mask.name, self.exits
                self.emit(code.Set(left, call("simd::one_of", left, mask)))
                if running and isinstance(statement, ir.Break):
                    self.emit(code.Set(running, call("simd::without", running, mask)))
            case ir.Guard():
                self.lane_guard(statement)
            case ir.ForEachSlot():
                self.by_lane(statement)
            case ir.Evaluate(ir.Intrinsic("limit_wait")):
                masks = self.vector.mask.name, self.vector.whole
                self.emit(code.If(call("simd::has_waited", self.vector.turns, *masks), (AGAIN,)))
            case ir.Evaluate(ir.Intrinsic("forget", (ir.Var(name), subject))) if subject in shape.varying:
                self.emit(code.Do(call(f"{self.names[name]}.forget", self.vector.mask.name)))
            case _:
                self.settle_doubt()
                self.statement(statement)

    def lane_branch(self, branch: ir.If) -> None:
        if self.vector.shape.varies(branch.condition):
            taken = self.named(self.operand(branch.condition), "taken")
            for arm, function in ((branch.then, "both"), (branch.otherwise, "without")):
                if arm:
                    self.masked_block(arm, self.narrowed(function, taken))
            return
        self.settle_doubt()
        arms = []
        for arm in (branch.then, branch.otherwise):
            with self.collecting() as statements:
                self.lane_block(arm)
            arms.append(tuple(statements))
        is_scope = branch.condition == build.TRUE
        self.emit(code.Scope(arms[0]) if is_scope else code.If(self.uniform(branch.condition), *arms))

    def lane_loop(self, loop: ir.Loop | ir.While) -> None:
        shape = self.vector.shape
        varying = tuple(one for one in loop.carries if one.subject in shape.varying)
        for carry in varying:
            place = self.carried[carry] = self.expr(carry.subject)  # type: ignore[arg-type]
            totals = code.Name(self.names.fresh(f"{ir.spelled(carry.subject.name)}_totals"))
            self.emit(code.Let(totals.text, call("simd::Totals", place), changes=True))
            self.emit(code.Let(self.names[carry.variable.name], call("simd::Carries", totals), changes=True))
        with self.carrying(tuple(one for one in loop.carries if one not in varying)):
            if shape.diverges(loop):
                self.divergent_loop(loop)
            elif isinstance(loop, ir.Loop) and shape.slides(loop):
                self.sliding_loop(loop)
            else:
                self.uniform_loop(loop)
        self.emit(*(code.Do(call(f"{self.names[one.variable.name]}.finish", self.carried[one])) for one in varying))

    def in_step(self, body: ir.Block) -> code.Block:
        """The body of a loop whose jumps all lanes take together."""
        outer, self.exits = self.exits, None
        with self.collecting() as statements:
            self.lane_block(body)
        self.exits = outer
        return tuple(statements)

    def uniform_loop(self, loop: ir.Loop | ir.While) -> None:
        if isinstance(loop, ir.While):
            self.emit(code.While(self.expr(loop.condition), self.in_step(loop.body)))
        else:
            header = self.loop_header(loop.variable, loop.start, loop.stop, loop.step)
            self.emit(replace(header, body=self.in_step(loop.body)))

    def sliding_loop(self, loop: ir.Loop) -> None:
        name = self.variable(loop.variable).text
        ends = (call("simd::at_first", self.vector.mask.name, self.operand(end)) for end in (loop.start, loop.stop))
        length = self.named(call("kg::extent", *ends), f"{name}_length")
        first, turn = code.Name(self.names.fresh(f"{name}_first")), self.names.fresh(f"{name}_turn")
        self.emit(code.Let(first.text, self.first_lane(loop.start), ir.I64))
        counter = code.Let(name, call("kg::add", first, code.Name(turn)), ir.I64)
        self.emit(code.For(turn, code.Literal(0), length, (counter, *self.in_step(loop.body))))

    def divergent_loop(self, loop: ir.Loop | ir.While) -> None:
        running = code.Name(self.names.fresh("running"))
        with self.collecting() as scope:
            self.emit(code.Let(running.text, self.lane_variable(ir.BOOL, self.vector.mask.name), changes=True))
            advance = self.counting(loop, running) if isinstance(loop, ir.Loop) else ()
            with self.collecting() as body:
                if isinstance(loop, ir.While):
                    with self.under(Mask(running, may_be_empty=any(effects.jumps_out_of(loop.body)))):
                        holds = self.operand(loop.condition)
                        self.settle_doubt()
                    self.emit(code.Set(running, call("simd::both", running, holds)))
                self.emit(code.If(code.negated(call("simd::any", running)), (code.Jump("break"),)))
                active = code.Name(self.names.fresh("active"))
                self.emit(code.Let(active.text, running))
                with self.under(Mask(active)):
                    self.turn(loop.body, running)
                self.emit(*advance)
            self.emit(code.While(code.Literal(True), tuple(body)))
        self.emit(code.Scope(tuple(scope)))

    def counting(self, loop: ir.Loop, running: code.Name) -> code.Block:
        """Starts a loop whose bounds vary, and gives the statements that go on to its next turn."""
        shape, counter = self.vector.shape, self.variable(loop.variable)
        is_scalar = loop.variable in shape.slopes or loop.variable not in shape.varying
        start = self.first_lane(loop.start) if is_scalar else self.lane_variable(ir.I64, self.operand(loop.start))
        self.emit(code.Let(counter.text, start, ir.I64 if is_scalar else None, changes=True))
        stop, step = (code.Name(self.names.fresh(f"{counter.text}_{role}")) for role in ("stop", "step"))
        self.emit(code.Let(stop.text, self.lane_variable(ir.I64, self.operand(loop.stop))))
        self.emit(code.Let(step.text, self.operand(loop.step or build.ONE)))
        self.settle_doubt()

        def keep(test: code.Expr) -> code.Statement:
            return code.Set(running, call("simd::both", running, test))

        now = self.operand(loop.variable)
        is_before = keep(call("simd::less", now, stop, types=(ir.I64,)))
        self.emit(is_before)
        onward = code.Set(counter, call("kg::add" if is_scalar else "simd::add", counter, step, types=(ir.I64,)))
        if not loop.step:
            return onward, is_before
        rest = call("simd::subtract", stop, now, types=(ir.I64,))
        return keep(call("simd::less", step, rest, types=(U64,))), onward

    def by_lane(self, part: ir.ForEachSlot) -> None:
        """Scalar code sees each varying variable by its own name, with one lane's value."""
        with self.effect(part):
            pass
        shape, lane = self.vector.shape, self.vector.lane
        positions = {one for guard in find(part, ir.Guard) if guard.check for one in guard.check.position}
        wanted = (variables_in(part) | positions) & shape.varying - effects.declared_in(part)
        variables = sorted(wanted, key=lambda one: one.name)
        copies = [code.Name(self.names.fresh(f"{self.variable(one).text}_lanes")) for one in variables]
        bits = code.Name(self.names.fresh("lanes_left"))
        opening = (code.Let(copy.text, self.operand(one)) for one, copy in zip(variables, copies, strict=True))
        self.emit(*opening, code.Let(bits.text, call("simd::bits_in", self.vector.mask.name), changes=True))
        with self.collecting() as body:
            self.emit(code.Let(lane.text, call("simd::take_lane", bits), ir.I64))
            for variable, copy in zip(variables, copies, strict=True):
                self.emit(code.Let(self.variable(variable).text, call("simd::lane_of", copy, lane), variable.type))
            self.emit(*self.block(part.body))
        self.emit(code.While(bits, tuple(body)))
