"""Time tiling: takes a band of rows through several steps of a stencil while it is in the cache.

    for t in 0..steps:                  for each few steps:
        parallel i in 1..N - 1: ...         parallel for each tile of rows:
        parallel i in 1..N - 1: ...             those steps, on rows that draw in by the stencil's reach at each sweep
                                            parallel for each seam between two tiles:
                                                those steps, on the rows that the tiles left out

Every element gets the same values in the same order. The host picks the loop as it was for arrays that are cached
anyway, or whose rows are too long or too few.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce

from kgen import ir
from kgen.analysis import signature, verdicts
from kgen.analysis.sweeps import Sweep, Sweeps, sweeps_of
from kgen.diagnostics import Span
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import CAREFUL, Axis, Branch, Compute, Count, Kernel, Plan, Step, Steps, with_steps
from kgen.ir.walk import kept, variables_in

_FARTHEST = 64
"""In rows, for one whole step."""


def tile_time_steps(plan: Plan) -> Plan:
    assert plan.steps is not None
    host: set[ir.Var] = set()

    def change(step: Step) -> Step:
        if not (isinstance(step, Count) and (found := sweeps_of(plan, step)) and _suits(plan, step, found)):
            return with_steps(step, visit)
        tiling = _Tiling(step, found, len(host))
        host.update(tiling.host)
        return tiling.versions()

    def visit(steps: Steps) -> Steps:
        return kept(steps, tuple(map(change, steps)))

    steps = visit(plan.steps)
    return replace(plan, steps=steps, scalars=replace(plan.scalars, host=plan.scalars.host | host)) if host else plan


def _suits(plan: Plan, loop: Count, found: Sweeps) -> bool:
    """The host must be able to work out any sweep's rows, whether or not the sweep is made."""
    rows = tuple(sweep.rows for sweep in found.sweeps if not isinstance(sweep.rows, Axis))
    bounds = tuple(end for sweep in found.sweeps for axis in sweep.kernel.nest for end in (axis.start, axis.stop))
    return (
        found.reach * len(found.sweeps) <= _FARTHEST
        and loop.axis.variable not in variables_in(bounds)
        and not verdicts.live_checks(plan.op, rows)
        and not any(array in signature.optional_arrays(plan.op) for array in found.arrays)
    )


class _Tiling:
    def __init__(self, loop: Count, found: Sweeps, number: int) -> None:
        self.loop, self.found, self.number = loop, found, number
        self.span: Span = found.sweeps[0].kernel.span
        self.host = [self.variable(name) for name in ("tile_rows", "tiles", "steps_at_once", "first_step", "is_seam")]
        self.length, self.tiles, self.steps, self.first_step, self.phase = self.host
        self.slope = ir.Const(found.reach * len(found.sweeps), ir.I64)
        """How far a tile's edges move in a step."""

    def variable(self, name: str) -> ir.Var:
        return ir.Var(f"{name}#time{self.number}")

    def versions(self) -> Step:
        axis, arrays = self.loop.axis, self.found.arrays
        rows = arrays[0].shape[0]
        row_bits: Iterable[ir.Expr] = (
            intrinsic("count", intrinsic("width", build.converted(ZERO, one.element)), *one.shape[1:]) for one in arrays
        )
        length = intrinsic(
            "stencil_rows",
            intrinsic("threads"),
            rows,
            reduce(partial(arithmetic, "max"), row_bits),
            ir.Const(len(arrays), ir.I64),
            self.slope,
        )
        declared = {
            self.length: length,
            self.tiles: arithmetic("cdiv", rows, self.length),
            self.steps: intrinsic("stencil_steps", self.length, self.slope),
        }
        phases = Count(Axis(self.phase, ZERO, ir.Const(2, ir.I64)), None, (self.kernel(),))
        bands = Count(Axis(self.first_step, axis.start, axis.stop), self.steps, (phases,))
        tiled: Steps = (*(Compute(ir.Declare(name, value, self.span)) for name, value in declared.items()), bands)
        has_steps = ir.Compare(">", build.extent_of(axis), ONE)
        return Branch(
            build.both(build.negation(CAREFUL), has_steps, ir.Compare(">", length, ZERO)), tiled, (self.loop,)
        )

    def kernel(self) -> Kernel:
        axis, span, sweeps = self.loop.axis, self.span, self.found.sweeps
        tile, top, drift = map(self.variable, ("tile", "top", "drift"))
        step = (
            ir.Declare(drift, arithmetic("*", arithmetic("-", axis.variable, self.first_step), self.slope), span),
            *(one for at, sweep in enumerate(sweeps) for one in self.sweep(sweep, at, tile, top, drift)),
        )
        # The `max` changes nothing, but shows the verifier that these steps are among the loop's.
        band = (
            arithmetic("max", self.first_step, axis.start),
            intrinsic("advance", self.first_step, self.steps, axis.stop),
        )
        body = (
            ir.Declare(top, arithmetic("*", tile, self.length), span),
            ir.Loop("for", axis.variable, *band, step, span, origin=axis.origin),
        )
        widest = max((sweep.kernel for sweep in sweeps), key=lambda kernel: len(kernel.nest))
        like = replace(widest, nest=(Axis(axis.variable, ZERO, self.steps), *widest.nest))
        fused = tuple(dict.fromkeys(verify for sweep in sweeps for verify in sweep.kernel.fused))
        notes = ("takes tiles of rows through several time steps at once",)
        return Kernel(
            f"steps_{span.line}", span, (Axis(tile, self.phase, self.tiles),), body, fused, like=like, notes=notes
        )

    def sweep(self, sweep: Sweep, at: int, tile: ir.Var, top: ir.Var, drift: ir.Var) -> ir.Block:
        """The first and the last tile have no outer edge."""
        span, rows = sweep.kernel.span, sweep.rows
        first, last = self.variable(f"first_row{at}"), self.variable(f"last_row{at}")
        moved = arithmetic("+", drift, ir.Const(at * self.found.reach, ir.I64))
        below, above = arithmetic("+", top, moved), arithmetic("-", top, moved)
        is_seam, is_last = ir.Compare("==", self.phase, ONE), ir.Compare("==", arithmetic("+", tile, ONE), self.tiles)
        start = ir.Select(ir.Compare("==", tile, ZERO), ir.Limit(False, ir.I64), below, ir.I64)
        stop = ir.Select(is_last, ir.Limit(True, ir.I64), arithmetic("+", above, self.length), ir.I64)
        ends = (
            ir.Declare(first, ir.Select(is_seam, above, start, ir.I64), span),
            ir.Declare(last, ir.Select(is_seam, below, stop, ir.I64), span),
        )
        if not isinstance(rows, Axis):
            is_here = build.both(ir.Compare("<=", first, rows), ir.Compare("<", rows, last))
            return (*ends, ir.If(is_here, sweep.body, (), span))
        part = replace(rows, start=arithmetic("max", first, rows.start), stop=arithmetic("min", last, rows.stop))
        return (*ends, *build.nested((part,), sweep.body, span))
