"""Finds the loops over neighbouring elements that can run in whole vectors, the last of them masked.

    parallel k in first..stop:          for k in first..stop step 16:
        total += x[k]                       partials[:] += x[k : k + 16], where k + lane < stop
                                        total += the sum of partials

A loop as long as a row of data then has no scalar tail, and mostly no branch that depends on the row's length.
"""

from __future__ import annotations

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import slope
from kgen.analysis.cost import costly_calls
from kgen.ir.plan import Kernel
from kgen.ir.types import I128, kinds, possible
from kgen.ir.walk import arrays_read, arrays_written, find, reads_in, substitute, variables_in
from kgen.passes.cpu.prefetch import follows_indices


def ragged_variables(body: ir.Block) -> set[ir.Var]:
    """Those that come from data, or from cutting a loop where it wraps."""
    found: set[ir.Var] = set()
    for declare in find(body, ir.Declare):
        is_piece = any(call.name == "until_wrap" for call in find(declare, ir.Intrinsic))
        if is_piece or arrays_read(declare.value) or variables_in(declare.value) & found:
            found.add(declare.variable)
    return found


def vectors_for(op: ir.Op, kernel: Kernel, loop: ir.Loop, ragged: set[ir.Var]) -> ir.Vectors | None:
    unfit = (ir.Loop, ir.While, ir.Allocate, ir.ArgReduce, ir.Break, ir.Continue)
    if loop.step or effects.holds(loop.body, *unfit) or follows_indices(loop):
        return None
    if set(costly_calls(loop.body)) - {"exp"}:  # which alone is written to vectorise
        return None
    if arrays_read(loop.body) & {verify.subject for verify in kernel.fused}:
        return None
    # A guard on arithmetic vanishes from the instances for floats.
    if any(check.kind in ("subscript", "require", "range") for check in verdicts.live_checks(op, loop.body)):
        return None
    bounds = (loop.start, loop.stop)
    is_ragged = bool(reads_in(bounds) or variables_in(bounds) & ragged)
    outer = effects.outer_assigned(loop)
    reduction = next((step for step in find(loop.body, ir.Accumulate) if step.target in outer), None)
    is_exact = bool(reduction and I128 in possible(reduction.target.type))
    if (
        len(outer) > 1
        or (outer and not (reduction and (loop.is_parallel or _is_exact_sum(loop, reduction))))
        or not _is_independent(loop)
    ):
        return None
    if not is_ragged and not (reduction and ("float" in kinds(reduction.target.type) or is_exact)):
        return None

    walked: dict[tuple[ir.Array, int], None] = {}
    definitions, inner = effects.definitions_in(loop), effects.declared_in(loop.body)
    for load in find(loop.body, ir.Load):
        for axis, index in enumerate(load.indices):
            index = substitute(index, definitions)
            step = slope(index, loop.variable)
            if step not in (0, 1) or variables_in(index) & inner:
                return None
            walked |= {(load.array, axis): None} if step else {}
    return ir.Vectors(tuple(walked), reduction, is_ragged) if walked else None


def _is_exact_sum(loop: ir.Loop, reduction: ir.Accumulate) -> bool:
    """Of signed integers, so the order of its terms doesn't matter. Nothing reads it until it is settled."""
    steps = (step for step in find(loop.body, ir.Accumulate) if step.target == reduction.target)
    return possible(reduction.target.type) == {I128} and all(step.operator in ("+", "-") for step in steps)


def _is_independent(loop: ir.Loop) -> bool:
    """Each array that it writes is only touched at one place, which moves with the loop."""
    places = {array: {load for load in find(loop, ir.Load) if load.array == array} for array in arrays_written(loop)}
    return all(
        len(loads) == 1 and any(slope(index, loop.variable) == 1 for index in loads.pop().indices)
        for loads in places.values()
    )
