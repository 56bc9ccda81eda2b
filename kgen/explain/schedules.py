"""The plan for a target, and each kernel's mapping to threads, in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kgen import ir
from kgen.ir import build
from kgen.ir import plan as steps
from kgen.ir.plan import THOROUGH, Kernel, Plan
from kgen.ir.printer import format_expr, format_type
from kgen.ir.schedules import GpuSchedule
from kgen.ir.walk import arrays_read, checks_in, find, rewrite
from kgen.lower.names import kernel_name
from kgen.passes.pipeline import GPU, Target, make_plan


@dataclass(frozen=True)
class Step:
    text: str
    notes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    """The steps nested under this one, if it is a branch or a loop on the host."""


def schedule_of(op: ir.Op, target: Target) -> tuple[Step, ...]:
    """The course of a call that meets no fault."""
    plan = make_plan(op, target)
    return (*map(Step, plan.left_out), *_Narrator(plan, target).sequence(plan.steps or ()))


def _name(thing: ir.Array | ir.Var) -> str:
    return ir.spelled(thing.name).removesuffix("@held").replace("@", " ")


def _names(things: Iterable[ir.Array]) -> str:
    return ", ".join(sorted(map(_name, things)))


def _declared(array: ir.Array) -> str:
    shape = f"[{', '.join(map(format_expr, array.shape))}]" if array.shape else ""
    return f"{_name(array)}: {format_type(array.element)}{shape}"


def _range(axis: steps.Axis) -> str:
    return f"{_name(axis.variable)} in {format_expr(axis.start)}..{format_expr(axis.stop)}"


def _without_faults(condition: ir.Expr) -> ir.Expr:
    """In an ordinary call, with no frozen argument."""

    def decided(node: ir.Expr) -> ir.Expr:
        if node == THOROUGH or (isinstance(node, ir.Intrinsic) and node.name in ("is_settled", "is_replay")):
            return build.FALSE
        if isinstance(node, ir.Logic):
            return (build.both if node.operator == "and" else build.either)(node.left, node.right)
        return build.folded(node)

    return rewrite(condition, decided)


@dataclass(frozen=True)
class _Narrator:
    plan: Plan
    target: Target

    def sequence(self, sequence: steps.Steps) -> tuple[Step, ...]:
        return tuple(told for step in sequence for told in self.step(step))

    def step(self, step: steps.Step) -> Iterator[Step]:
        """Describes one step. Arithmetic on the host and allocating scalars cost too little to mention."""
        match step:
            case Kernel():
                yield self.kernel(step)
            case steps.Branch():
                yield from self.branch(step)
            case steps.Count():
                yield Step(f"for {_range(step.axis)}:", steps=self.sequence(step.body))
            case steps.Repeat():
                yield Step("repeat:", steps=self.sequence(step.body))
            case steps.Reserve(array, zeroed):
                when = "" if zeroed == build.TRUE else f" if {format_expr(zeroed)}"
                yield Step(f"allocate {_declared(array)}{'' if zeroed == build.FALSE else f', zeroed{when}'}")
            case steps.Read():
                yield Step("read a scalar back" + ", and wait for it" * (self.target is GPU))
            case steps.Scan():
                yield Step(f"add up {_name(step.offsets.array)}")
            case steps.Counting():
                yield Step(f"add up {_name(step.offsets.array)} in one launch, and keep its terms as bits")
            case steps.Sort():
                yield Step(f"sort {_name(step.order)}")
            case steps.FindRepeats():
                yield Step(f"look for repeats in {_name(step.array)}")
            case steps.Tests():
                yield from self.tests(step)

    def tests(self, tests: steps.Tests) -> Iterator[Step]:
        notes = []
        for condition, test in tests.parts:
            if (condition := _without_faults(condition)) != build.FALSE:
                when = "" if condition == build.TRUE else f", if {format_expr(condition)}"
                if isinstance(test, Kernel):
                    kinds = dict.fromkeys(check.kind for check in checks_in((*test.fused, *test.body)))
                    notes.append(f"tests {_names(arrays_read(test.body))}: {', '.join(kinds)}{when}")
                else:
                    notes.append(f"looks for repeats in {_name(test.array)}{when}")
        if notes:
            yield Step(f"kernel {kernel_name(self.plan.op, tests.label)}", tuple(notes))

    def branch(self, branch: steps.Branch) -> Iterator[Step]:
        if isinstance(branch.condition, ir.Intrinsic) and branch.condition.name == "fits_a_block":
            yield Step("if the steps are small:", steps=self.sequence(branch.then))
            yield Step("else:", steps=self.sequence(branch.otherwise))
            return
        # The kernel for rows of one element is told with the general one.
        is_flat = isinstance(branch.condition, ir.Intrinsic) and branch.condition.name == "is_flat"
        condition = build.FALSE if is_flat else _without_faults(branch.condition)
        then, otherwise = self.sequence(branch.then), self.sequence(branch.otherwise)
        if isinstance(condition, ir.Const):
            yield from then if condition.value else otherwise
        elif then:
            yield Step(f"if {format_expr(condition)}:", steps=then)
            yield from [Step("else:", steps=otherwise)] if otherwise else ()
        elif otherwise:
            yield Step(f"unless {format_expr(condition)}:", steps=otherwise)

    def kernel(self, kernel: Kernel) -> Step:
        over = f" over {', '.join(map(_range, kernel.nest))}" if kernel.nest else ""
        notes = list(self.on_cuda(kernel, kernel.gpu) if kernel.gpu else self.on_cpu(kernel))
        fused = {one.subject for one in kernel.fused if isinstance(one.subject, ir.Array)} & arrays_read(kernel.body)
        if fused:
            notes.append(f"tests the range of {_names(fused)} as it loads")
        ordered = dict.fromkeys(check.subject for check in checks_in(kernel.body) if check.kind == "sorted")
        if ordered and kernel.role == "loop":
            notes.append(f"tests the order of {', '.join(map(str, ordered))} as it loads")
        return Step(f"kernel {kernel_name(self.plan.op, kernel.label)}{over}", tuple(notes))

    def on_cpu(self, kernel: Kernel) -> Iterator[str]:
        if not kernel.nest:
            yield "one thread"
        elif kernel.cpu and (sharing := kernel.cpu.privatization):
            ways = ["gets private copies"] * bool(sharing.copied) + ["owns some rows"] * (
                sharing.may_own != build.FALSE
            )
            how = f"in a large call each task {' or '.join(ways)}" if ways else "one task does it all"
            yield f"iterations contend for {_names(sharing.targets)}: {how}"
        else:
            yield "cut into tasks for the thread pool, if the call is large"
        yield from kernel.notes

    def on_cuda(self, kernel: Kernel, mapping: GpuSchedule) -> Iterator[str]:
        loops = (loop for loop in find(kernel.body, ir.Loop) if loop.variable in mapping.team_loops)
        inner = ", ".join(dict.fromkeys(_name(loop.variable) for loop in loops))
        team = {"lanes": "up to a warp" if mapping.spread else "up to a block"}.get(mapping.team, f"a {mapping.team}")
        sharing = f", whose threads share out {inner}" if inner else ""
        yield f"{team} for each iteration{sharing}" if kernel.nest else f"one {'block' if inner else 'thread'}{sharing}"
        if kernel.opening or kernel.closing:
            yield "also runs the scalar statements next to the loop"
        if mapping.shared:
            yield f"in shared memory: {', '.join(map(_declared, mapping.shared))}"
        if mapping.spread:
            yield f"spread over the team's registers: {_names(mapping.spread)}"
        if mapping.contended:
            yield f"iterations contend for {_names(mapping.contended)}: atomics"
        if mapping.copied:
            yield f"in a large call each block accumulates into a copy of {_names(mapping.copied)}, if that is small"
        if packing := mapping.coarsening:
            packed = _names({array for array, _ in packing.axes})
            along = ", ".join(dict.fromkeys(_name(axis.variable) for axis in packing.along))
            yield f"in a large call a thread runs several {along}, for wide accesses to {packed}"
        if mapping.cut:
            long = ", ".join(dict.fromkeys(map(_name, mapping.cut)))
            yield f"in a large call a second launch shares out each long loop over {long}"
