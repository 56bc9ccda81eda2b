"""Finds an op's deepest loops that do float arithmetic, and whose form keeps them out of a CPU's vectors.

One that stays scalar since vectors would gain nothing, as with loads through an index, is no cliff.
"""

from __future__ import annotations

from collections.abc import Iterator

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.cost import costly_calls
from kgen.analysis.divergence import divergence_of
from kgen.analysis.lanes import loop_obstacle
from kgen.diagnostics import Diagnostic
from kgen.ir.plan import Kernel, Plan, steps_in
from kgen.ir.types import kinds
from kgen.ir.walk import find, walk
from kgen.lint.loops import long_nests

_FEWEST_OPERATIONS = 2


def scalar_loops(op: ir.Op, plan: Plan) -> Iterator[Diagnostic]:
    nests = list(long_nests(op.as_written().body))
    depth = max(map(len, nests), default=0)
    hot = {nest[-1].span: nest for nest in nests if len(nest) == depth}
    for kernel in steps_in(plan.steps or ()):
        for loop in find(kernel.body, ir.Loop) if isinstance(kernel, Kernel) else ():
            is_cliff = loop.form.why_scalar and loop.span in hot and _computes(loop)
            if is_cliff and (obstacle := loop_obstacle(divergence_of(loop))):
                message = f"this loop runs without a CPU's vectors: {obstacle}"
                yield Diagnostic(loop.span, message, _cure(loop, hot[loop.span][:-1]), warning="scalar")


def _computes(loop: ir.Loop) -> bool:
    operations = [one for one in walk(loop.body) if isinstance(one, ir.Binary | ir.Math) and "float" in kinds(one.type)]
    return len(operations) >= _FEWEST_OPERATIONS or bool(costly_calls(loop.body))


def _cure(loop: ir.Loop, around: tuple[ir.Loop | ir.While, ...]) -> str:
    if loop.step:
        return "count by ones in a `parallel` loop, and multiply by the step"
    if any(isinstance(jump, ir.Break) for jump in effects.jumps_out_of(loop.body)):
        return "find where it would stop first, with `argmax` or `min`, and then loop up to there"
    if loop.is_parallel:
        return "store each element once, with `=`"
    if outer := [one.variable for one in around if isinstance(one, ir.Loop) and one.is_parallel]:
        return f"vectors can go along `{ir.spelled(outer[-1].name)}` instead, if that is each array's last subscript"
    return (
        "if its iterations are independent, write `parallel`. If not, run many such loops at once, in a `parallel` one"
    )
