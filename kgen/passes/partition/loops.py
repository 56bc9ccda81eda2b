"""Chooses the loops to partition, and builds their prologues, steady states and epilogues.

Only a steady state is partitioned again, for an inner loop. So a nest of depth d has at most 2d + 1 copies of its body.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import constant_gap
from kgen.analysis.ranges import Ranges
from kgen.ir import build
from kgen.ir.build import TRUE, arithmetic
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.walk import assigned_in, blocks_of, find, kept, reads_in, substitute, variables_in, walk
from kgen.passes.cpu.prefetch import follows_indices
from kgen.passes.partition.rings import split_at_wraps
from kgen.passes.partition.steady_state import Site, SteadyState, is_clamp_or_remainder

_LARGEST_BODY = 2000
"""In nodes."""
_WORTH_UNSWITCHING = 4
"""A C++ compiler unswitches a loop on fewer conditions than this by itself."""
_LONGEST_MASKED = 256
"""A constant loop up to this length is quicker with masks than in parts whose lengths vary."""
_UNFIT = (ir.While, ir.Allocate, ir.ArgReduce, ir.Break)


def partition_loops(plan: Plan, kernel: Kernel) -> ir.Block:
    if not (kernel.cpu or kernel.is_blocks) or not _has_candidates(kernel.body):
        return kernel.body
    site = Site(plan.op, kernel, Ranges.in_kernel(plan, kernel), kernel.nest)
    return _Partitioner(plan, kernel).block(kernel.body, site)


def _has_candidates(tree: ir.Block) -> bool:
    return any(is_clamp_or_remainder(n) or (isinstance(n, ir.Compare) and n.left.type == ir.I64) for n in walk(tree))


class _Partitioner:
    def __init__(self, plan: Plan, kernel: Kernel) -> None:
        self.op, self.kernel, self.static = plan.op, kernel, plan.scalars.static
        self.changing = assigned_in(kernel.body)

    def block(self, block: ir.Block, site: Site) -> ir.Block:
        result: list[ir.Statement] = []
        versions: list[tuple[ir.Loop, SteadyState]] = []
        for statement, ranges in site.ranges.along(block):
            here = site._replace(ranges=ranges)
            if isinstance(statement, ir.Loop) and (steady := self.interior(statement, here)):
                versions.append((statement, steady))
                continue
            if not (isinstance(statement, ir.Declare) and self.is_plain(statement.value)):
                result += _versioned(versions)
                versions = []
            parts = self.partitioned(statement, here) if isinstance(statement, ir.Loop) and self.kernel.cpu else None
            result += parts or (self.inside(statement, here),)
        return kept(block, (*result, *_versioned(versions)))

    def inside(self, statement: ir.Statement, site: Site) -> ir.Statement:
        if isinstance(statement, ir.Loop):
            if statement.is_parallel and not self.kernel.cpu:
                return statement
            site = site._replace(axes=(*site.axes, build.axis_of(statement)))
        return site.ranges.with_blocks(statement, lambda block, ranges: self.block(block, site._replace(ranges=ranges)))

    def is_plain(self, expr: ir.Expr) -> bool:
        """Whether it may be evaluated earlier, or again."""
        return not (reads_in(expr) or verdicts.live_checks(self.op, expr) or variables_in(expr) & self.changing)

    def whole_axis(self, loop: ir.Loop) -> Axis:
        """The loop may run only a task's part of it."""
        return next((axis for axis in self.kernel.nest if axis.variable == loop.variable), build.axis_of(loop))

    def is_static(self, loop: ir.Loop | Axis) -> bool:
        return all(effects.depends_only_on(bound, self.static) for bound in (loop.start, loop.stop))

    def is_fit(self, loop: ir.Loop) -> bool:
        nodes = list(walk(loop.body))
        is_simple = len(nodes) <= _LARGEST_BODY and not any(isinstance(node, _UNFIT) for node in nodes)
        return is_simple and _has_candidates(loop.body)

    def interior(self, loop: ir.Loop, site: Site) -> SteadyState | None:
        """The steady state of a `threads` nest for a tile away from the edges. On the CPU, other loops are split."""
        is_tile = isinstance(loop.start, ir.Const) and isinstance(loop.stop, ir.Const)
        if loop.kind != "threads" or (self.kernel.cpu and not is_tile) or not self.is_fit(loop):
            return None
        steady = SteadyState(site, loop, "version")
        # On a GPU, a test around a store costs next to nothing, but one around a load keeps others from overlapping it.
        is_worth_it = steady.decided and (self.kernel.cpu or steady.removes(ir.Select))
        return steady if is_worth_it and not steady.constraints.is_narrow() else None

    def partitioned(self, loop: ir.Loop, site: Site) -> ir.Block | None:
        """Applies to a loop whose inner loops are constant, or go over a window that moves along a row with it."""
        inner = [one for one in find(loop.body, ir.Loop) if not self.is_static(one)]
        if (inner and not self.has_windows(loop, inner)) or not self.is_fit(loop):
            return None
        steady = self.steady_state(loop, site)
        if steady is None:
            return None
        bounds = {}
        for part, bound in (("start", loop.start), ("stop", loop.stop)):
            if not self.is_plain(bound):
                bounds[part] = ir.Declare(ir.Var(f"{loop.variable.name}@whole_{part}"), bound, loop.span)
        whole = dataclasses.replace(loop, **{part: declare.variable for part, declare in bounds.items()})  # type: ignore[arg-type]
        parts = (*bounds.values(), *self.parts(whole, steady, site))
        return parts if len(parts) == 1 else (ir.If(TRUE, parts, (), loop.span),)

    def has_windows(self, loop: ir.Loop, inner: list[ir.Loop]) -> bool:
        """Whether the inner loops depend on nothing but the loop's variable, and one goes along a row near it."""
        bounds = tuple(bound for one in inner for bound in (one.start, one.stop))
        is_plain = all(map(self.is_plain, bounds)) and not variables_in(bounds) & effects.declared_in(loop.body)
        if not (loop.is_parallel and is_plain):
            return False
        definitions = effects.definitions_in(loop)
        lasts = [variables_in(substitute(load.indices[-1], definitions)) for load in reads_in(loop) if load.indices]
        is_sliding = (all(loop.variable in variables_in(end) for end in (one.start, one.stop)) for one in inner)
        return any(
            one.variable in last and (slides or loop.variable in last)
            for one, slides in zip(inner, is_sliding, strict=True)
            for last in lasts
        )

    def steady_state(self, loop: ir.Loop, site: Site) -> SteadyState | None:
        """Splitting pays if the steady state vectorises, and a short constant loop is unrolled anyway."""
        is_unrolled = not loop.is_parallel and self.is_static(loop)
        if not (loop.step or is_unrolled or follows_indices(loop)):
            steady = SteadyState(site, loop, "split")
            if not steady.is_split and steady.could_guess:
                steady = SteadyState(site, loop, "split", guesses=True)
            if steady.is_split and self.gains_by_splitting(steady) and not steady.constraints.is_narrow():
                return steady
            if not (steady.decided or steady.rings or steady.hoisted):
                return None
        steady = SteadyState(site, loop, "unswitch")
        is_worth_it = steady.rings or steady.hoisted or len(steady.decided) >= _WORTH_UNSWITCHING
        return steady if is_worth_it and not steady.constraints.is_narrow() else None

    def gains_by_splitting(self, steady: SteadyState) -> bool:
        """Whether the steady state is likely to vectorise, and better than the loop."""
        whole = self.whole_axis(steady.loop)
        is_long = (constant_gap(whole.stop, whole.start) or 0) > _LONGEST_MASKED
        moves = not all(effects.depends_only_on(end, self.static) for end in steady.constraints.bounds() if end)
        if self.is_static(whole) and moves and not is_long:
            return False
        branches = [branch for branch in find(steady.body, ir.If) if branch.condition != TRUE]
        is_masked_reduction = branches and effects.outer_assigned(steady.body)
        is_guarded = verdicts.has_guard(self.op, self.kernel, steady.body)
        return steady.removes(ir.If, ir.Select, ir.Logic) and not (is_guarded or is_masked_reduction)

    def parts(self, loop: ir.Loop, steady: SteadyState, site: Site) -> Iterator[ir.Statement]:
        name, span = loop.variable.name, loop.span
        test, (low, high) = steady.constraints.test(), steady.constraints.bounds()

        def simplified(start: ir.Expr, stop: ir.Expr) -> ir.Block:
            inner = dataclasses.replace(loop, start=start, stop=stop, body=steady.body)
            if steady.rings:
                return split_at_wraps(inner, self.whole_axis(loop), list(steady.rings.values()), self.static)
            # Its inner loops are partitioned over the whole range, since nothing is known here of the new bounds.
            nest = self.inside(dataclasses.replace(loop, body=steady.body), site)
            return (dataclasses.replace(inner, body=blocks_of(nest)[0]),)

        yield from (ir.Declare(variable, value, span) for value, variable in steady.hoisted.items())
        if low is None and high is None:
            whole = simplified(loop.start, loop.stop)
            yield from whole if test == TRUE else (ir.If(test, whole, (loop,), span),)
            return
        if test != TRUE:
            yield ir.Declare(is_steady := ir.Var(f"{name}@is_steady", ir.BOOL), test, span)
            test = is_steady
            # With no steady state, the prologue or the epilogue is the whole loop.
            low = low and ir.Select(test, low, loop.stop, ir.I64)
            high = high and ir.Select(test, high, loop.start, ir.I64)
        start, stop = loop.start, loop.stop
        if low:
            yield ir.Declare(first := ir.Var(f"{name}@steady_start"), low, span)
            yield dataclasses.replace(loop, stop=arithmetic("min", first, loop.stop))
            start = arithmetic("max", first, loop.start)
        if high:
            yield ir.Declare(last := ir.Var(f"{name}@steady_stop"), high, span)
            stop = arithmetic("min", last, loop.stop)
        middle = simplified(start, stop)
        yield from middle if test == TRUE else (ir.If(test, middle, (), span),)
        if high:
            yield dataclasses.replace(loop, start=arithmetic("max", last, start))


def _versioned(versions: list[tuple[ir.Loop, SteadyState]]) -> ir.Block:
    """Neighbouring loops share one test, so that a GPU can have all their loads in flight together."""
    if not versions:
        return ()
    test = build.both(*(steady.constraints.test() for _, steady in versions))
    interior = tuple(dataclasses.replace(loop, body=steady.body) for loop, steady in versions)
    return (ir.If(test, interior, tuple(loop for loop, _ in versions), interior[0].span),)
