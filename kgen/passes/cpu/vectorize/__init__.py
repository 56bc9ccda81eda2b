"""Vectorisation: runs a loop's iterations in step, each in a vector *lane*, whatever its body does.

    parallel j in 0..W:                 if j@lanes > 1:
        n = 0                               parallel j in 0..W:  # in j@lanes lanes, varying j n
        while n < most and f(j, n):             ... the same, with a mask of the lanes that are still in the `while`
            n += 1                      else:
        count[j] = n                        parallel j in 0..W: ... as it was

Of each nest it picks the loop, inner or outer, that `costs` expects most of. The number of lanes is a constant of the
instance, and is 1 where the types or a short fixed extent don't suit. The scalar version then picks its own loop.

| module | its job |
| --- | --- |
| `costs` | estimates a loop's time in lanes, and without |
| `invariants` | takes varying loads out of the inner loops that repeat them |
| `stores` | reshapes stores, so that whole vectors can be stored |
| `narrowing` | does arithmetic on bytes in 16 bits |
| `versions` | makes a loop's version in lanes, and the condition for it |
"""

from __future__ import annotations

from dataclasses import replace

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.divergence import divergence_of
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import blocks_of, find, kept
from kgen.passes.cpu.vectorize.costs import Costs, Short
from kgen.passes.cpu.vectorize.versions import Place, Version, Versioner

LEAST_GAIN = 1.2
_FEW, _FEW_GAIN = 4, 1.5


def vectorize(plan: Plan, kernel: Kernel) -> Kernel:
    if not kernel.cpu or not effects.holds(kernel.body, ir.Loop, ir.While):
        return kernel
    chooser = _Chooser(plan, kernel)
    body = kept(kernel.body, chooser.block(kernel.body, Place(Ranges.in_kernel(plan, kernel))))
    chosen = [loop for loop in find(body, ir.Loop) if loop.form.lanes]
    axes = {axis.variable for axis in kernel.nest}
    is_tiled = len(axes) == 1 and any(
        one.variable in axes and effects.holds(one.body, ir.Loop, ir.While) for one in chosen
    )
    cpu = replace(kernel.cpu, is_tiled=kernel.cpu.is_tiled or is_tiled)
    names = dict.fromkeys(ir.spelled(loop.variable.name).partition("@")[0] for loop in chosen)
    notes = (f"runs {', '.join(names)} in vector lanes",) if names else ()
    return replace(kernel, body=body, cpu=cpu, notes=(*kernel.notes, *notes))


class _Chooser:
    def __init__(self, plan: Plan, kernel: Kernel) -> None:
        self.costs = Costs(kernel)
        rows = (one.array.shape for one in plan.op.parameters if isinstance(one, ir.ArrayParameter))
        self.widths = {size for shape in rows for size in shape[1:] if isinstance(size, ir.Var)} | plan.scalars.static
        """The sizes that an instance may fix."""
        self.versioner = Versioner(plan, kernel, self.costs, self.time, self.block)
        self.versions: dict[tuple[int, Short], tuple[ir.Loop, Version | str]] = {}

    def version(self, loop: ir.Loop, place: Place) -> Version | str:
        """The loop in lanes if that is the best plan for it, or else why it isn't."""
        key = id(loop), place.short
        if key not in self.versions:
            version = self.versioner.version(loop, place)
            if isinstance(version, Version):
                scalar = self.scalar_time(loop, place)
                is_better = version.time * LEAST_GAIN < scalar
                version = version._replace(gain=scalar / version.time) if is_better else version.drawback
            self.versions[key] = loop, version
        return self.versions[key][1]

    def for_few(self, loop: ir.Loop, place: Place) -> Version | None:
        """The loop in lanes, if that is best for the instances in which its inner loops are too short for theirs."""
        inner = (one for one in find(loop.body, ir.Loop) if not find(one.body, ir.Loop))
        lengths = (length for one in inner for length in self.costs.caps(one))
        few = tuple(one for one in dict.fromkeys(lengths) if one in self.widths - dict(place.short).keys())
        if not few or place.is_fallback:
            return None
        short = place.short | {(size, _FEW) for size in few}
        version = self.version(loop, place._replace(short=short))
        if not isinstance(version, Version) or version.gain < _FEW_GAIN:
            return None
        shape = divergence_of(version.loop)
        steps = {self.costs.step(shape, load, short) for load in self.costs.scattered(shape, short)}
        return version._replace(few=few) if steps <= {2, 3, 4} else None  # type: ignore[arg-type]

    def time(self, statement: ir.Statement, place: Place) -> float:
        """With the best plan for its loops."""
        version = self.version(statement, place) if isinstance(statement, ir.Loop) else None
        return version.time if isinstance(version, Version) else self.scalar_time(statement, place)

    def scalar_time(self, statement: ir.Statement, place: Place) -> float:
        inside = (
            sum(self.time(one, here) for one, here in within.along(block))
            for block, within in zip(blocks_of(statement), place.inside(statement), strict=True)
        )
        return self.costs.scalar(statement, list(inside), place.short, place.around[-1] if place.around else None)

    def block(self, block: ir.Block, place: Place) -> ir.Block:
        return tuple(new for statement, here in place.along(block) for new in self.statement(statement, here))

    def statement(self, statement: ir.Statement, place: Place) -> ir.Block:
        version = self.version(statement, place) if isinstance(statement, ir.Loop) else None
        if isinstance(version, Version):
            return self.versioned(version, place)
        if isinstance(statement, ir.Loop) and version and (other := self.for_few(statement, place)):
            return self.versioned(other, place)
        new = place.with_blocks(statement, self.block)
        if isinstance(new, ir.Loop) and version and not place.is_fallback and not find(new.body, ir.Loop):
            new = replace(new, form=new.form._replace(why_scalar=version))
        return (new,)

    def versioned(self, version: Version, place: Place) -> ir.Block:
        width, condition, in_lanes = self.versioner.finish(version, place)
        is_chosen = ir.Compare(">", width.variable, build.ONE)
        short = place.short | {(self.costs.length(version.scalar), 1)}
        fallback = place if version.few else place._replace(is_fallback=True, short=short)
        if condition == build.TRUE:  # then what is in the other arm need not be compiled
            fallback = fallback._replace(is_wanted=build.both(place.is_wanted, build.negation(is_chosen)))
        scalar = fallback.with_blocks(version.scalar, self.block)
        return width, ir.If(build.both(is_chosen, condition), (in_lanes,), (scalar,), in_lanes.span)
