"""The IR after each pass."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kgen import ir
from kgen.ir.listing import format_plan
from kgen.ir.plan import Plan
from kgen.passes.driver import run
from kgen.passes.pipeline import COMMON, CPU, GPU


class Change(NamedTuple):
    targets: str
    name: str
    before: str
    after: str


def changes(op: ir.Op) -> Iterator[Change]:
    """One for each pass: those that the targets have in common, and then each target's own."""
    start = Plan(op)
    for targets, passes in (("all targets", COMMON), (CPU.name, CPU.passes), (GPU.name, GPU.passes)):
        plan, before = start, format_plan(start)
        for one, plan in run(passes, start):
            after = format_plan(plan)
            yield Change(targets, one.name, before, after)
            before = after
        if passes is COMMON:
            start = plan


def after_each_pass(op: ir.Op) -> Iterator[str]:
    yield f"==== {op.name}, as proved\n{format_plan(Plan(op))}"
    for change in changes(op):
        title = f"==== {op.name}, {change.targets}, after {change.name}"
        yield f"{title}: no change" if change.after == change.before else f"{title}\n{change.after}"
