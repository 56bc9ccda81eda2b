"""The rules for a loop that runs in vector lanes. Its accesses are held to the same account as a scalar loop's."""

from __future__ import annotations

from kgen import ir
from kgen.analysis import lanes
from kgen.analysis.divergence import Divergence
from kgen.verify.errors import Invalid


def check_lanes(loop: ir.Loop, form: ir.Lanes) -> None:
    shape = Divergence(loop, form.varying)
    if missing := shape.varying - form.varying:
        raise Invalid(loop.span, f"`{min(one.name for one in missing)}` is uniform, but differs between lanes")
    if problem := lanes.loop_obstacle(shape) or lanes.obstacle(shape, loop.body):
        raise Invalid(loop.span, f"a loop runs in vector lanes, though {problem}")
    if not lanes.can_start_afresh(loop):
        raise Invalid(loop.span, "a vector may start afresh after it has had an effect")
    if form.may_overlap and not lanes.can_repeat(loop):
        raise Invalid(loop.span, "vectors overlap, though an iteration's effect can't be repeated")
