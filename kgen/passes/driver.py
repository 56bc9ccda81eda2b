"""Runs a list of passes, and has the verifier look at whatever each one changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, Literal

from kgen import ir
from kgen.analysis import effects, signature
from kgen.analysis.ranges import host_declarations
from kgen.ir import build
from kgen.ir.listing import kernel_as_block, plan_as_block
from kgen.ir.plan import (
    CAREFUL,
    THOROUGH,
    Branch,
    Count,
    Kernel,
    Plan,
    Repeat,
    Step,
    Steps,
    with_kernels,
)
from kgen.ir.walk import kept
from kgen.verify import Survey, Unproved, VerifierError, verify


@dataclass(frozen=True)
class Pass:
    function: Callable[..., Any]
    unit: Literal["op", "plan", "kernel", "loops"]
    """It takes and gives an op or a plan; or takes a plan and one of its kernels, and gives a step or a body."""
    note: str | None = None
    """What `kgen explain` says of a kernel that it changes."""
    is_optional: bool = False
    """Whether it is left out, and not the build failed, where the verifier can't show that its result is safe."""

    @property
    def name(self) -> str:
        return str(getattr(self.function, "func", self.function).__name__)


def on_op(function: Callable[[ir.Op], ir.Op], is_optional: bool = False) -> Pass:
    return Pass(function, "op", is_optional=is_optional)


def on_plan(function: Callable[[Plan], Plan], is_optional: bool = False) -> Pass:
    return Pass(function, "plan", is_optional=is_optional)


def on_kernels(function: Callable[[Plan, Kernel], Step], note: str | None = None) -> Pass:
    return Pass(function, "kernel", note)


def on_loops(function: Callable[[Plan, Kernel], ir.Block], note: str | None = None, is_optional: bool = False) -> Pass:
    return Pass(function, "loops", note, is_optional)


def run(passes: Iterable[Pass], plan: Plan) -> Iterator[tuple[Pass, Plan]]:
    """The plan after each pass."""
    driver = _Driver(plan)
    for one in passes:
        if one.unit in ("op", "plan"):
            driver.on_whole(one)
        else:
            driver.on_each_kernel(one)
        yield one, driver.plan


class _Driver:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.survey: Survey | None = None
        self.of_kernels: dict[int, tuple[Kernel, Survey]] = {}
        """By identity, since equality takes no notice of checks."""

    def on_whole(self, one: Pass) -> None:
        old = self.plan
        new = replace(old, op=one.function(old.op)) if one.unit == "op" else one.function(old)
        if new.op.body is not old.op.body or new.steps is not old.steps:
            before = self.survey or Survey(old.op, plan_as_block(old))
            block, host = plan_as_block(new), new.scalars.recomputed
            outer = {CAREFUL, THOROUGH, *signature.signature_variables(old.op), *(one.variable for one in host)}
            try:
                self.survey = verify(one.name, new.op, before, block, host, outer)
            except VerifierError as error:
                new = replace(old, left_out=(*old.left_out, _left_out(one, error)))
        self.plan = new

    def on_each_kernel(self, one: Pass) -> None:
        plan = self.plan
        assert plan.steps is not None, f"`{one.name}` must come after the kernels are outlined"
        declared = host_declarations(plan)
        tested = dict(_conditions(plan.steps, signature.signature_variables(plan.op)))
        outer = {CAREFUL, *signature.signature_variables(plan.op)} | plan.scalars.host | plan.scalars.static

        left_out: list[str] = []

        def attempt(old: Kernel) -> Step:
            try:
                return change(old)
            except VerifierError as error:
                left_out.append(_left_out(one, error))
                return old

        def change(old: Kernel) -> Step:
            made = one.function(plan, old)
            new: Step = _with_body(old, made) if one.unit == "loops" else made
            if new is old:
                return old
            host = (*declared, *tested.get(id(old), ()))
            _, before = self.of_kernels.pop(id(old), (old, None))
            if not isinstance(new, Kernel):
                block = plan_as_block(replace(plan, steps=(new,)))
                verify(one.name, plan.op, before or Survey(plan.op, kernel_as_block(old), host), block, host, outer)
                return new
            if (new.nest, new.holds_nest) != (old.nest, old.holds_nest) or not _has_same_code(new, old):
                before = before or Survey(plan.op, kernel_as_block(old), host)
                before = verify(one.name, plan.op, before, kernel_as_block(new), host, outer)
                new = replace(new, notes=(*new.notes, one.note)) if one.note and new.body != old.body else new
            if before:
                self.of_kernels[id(new)] = new, before
            return new

        steps = with_kernels(plan.steps, attempt)
        if steps is not plan.steps or left_out:
            self.plan, self.survey = replace(plan, steps=steps, left_out=(*plan.left_out, *left_out)), None


def _left_out(one: Pass, error: VerifierError) -> str:
    """Raises the error, unless the pass can be done without."""
    if not (one.is_optional and isinstance(error.invalid, Unproved)):
        raise error
    return f"`{one.name}` is left out: after it, on line {error.invalid.span.line}, {error.invalid.problem}"


def _conditions(steps: Steps, fixed: Set[ir.Var], *known: ir.Expr) -> Iterator[tuple[int, tuple[ir.Expr, ...]]]:
    """For each step, by identity, the conditions on `fixed` under which it runs."""
    for step in steps:
        yield id(step), known
        if isinstance(step, Branch):
            is_fixed = effects.depends_only_on(step.condition, fixed)
            yield from _conditions(step.then, fixed, *known, *[step.condition] * is_fixed)
            yield from _conditions(step.otherwise, fixed, *known, *[build.negation(step.condition)] * is_fixed)
        elif isinstance(step, Count | Repeat):
            yield from _conditions(step.body, fixed, *known)


def _with_body(kernel: Kernel, body: ir.Block) -> Kernel:
    return kernel if kept(kernel.body, body) is kernel.body else replace(kernel, body=body)


def _has_same_code(one: Kernel, other: Kernel) -> bool:
    return all(
        getattr(one, part) is getattr(other, part) for part in ("fused", "opening", "body", "closing", "carries")
    )
