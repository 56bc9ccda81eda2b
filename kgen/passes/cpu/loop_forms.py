"""Chooses how each loop is written for the C++ compiler: as independent iterations, or unrolled.

parallel k in first..stop:          parallel k in first..stop:  # unroll, staggers total
    total += x[indices[k]]              total += x[indices[k]]
"""

from __future__ import annotations

import dataclasses

from kgen import ir
from kgen.analysis import dependence, effects, sums, verdicts
from kgen.ir import build, types
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import find, reads_in, walk, with_blocks, writes_in
from kgen.passes.cpu.prefetch import follows_indices

_LONG_BODY = 150
"""In nodes. Unrolling gains such a loop nothing."""
_SHORT_LOOP = 16


def choose_loop_forms(plan: Plan, kernel: Kernel) -> ir.Block:
    return _Chooser(plan, kernel).block(kernel.body)


def _float_sums(loop: ir.Loop) -> tuple[ir.Var, ...]:
    """A C++ compiler regroups integer sums unasked, but must be told that it may regroup these."""
    outer = effects.outer_assigned(loop) if loop.is_parallel else set()
    steps = (step for step in find(loop, ir.Accumulate) if step.target in outer and step.operator in ("+", "-"))
    return tuple(
        dict.fromkeys(s.target for s in steps if isinstance(s.target, ir.Var) and "float" in types.kinds(s.target.type))
    )


class _Chooser:
    def __init__(self, plan: Plan, kernel: Kernel) -> None:
        self.op, self.kernel, self.static = plan.op, kernel, plan.scalars.static
        self.has_tiles = any(one.name == "tile" for one in find(kernel.opening, ir.Intrinsic))

    def block(self, block: ir.Block) -> ir.Block:
        inner = (with_blocks(statement, self.block) for statement in block)
        return tuple(
            dataclasses.replace(one, form=self.form(one)) if isinstance(one, ir.Loop) else one for one in inner
        )

    def is_static(self, loop: ir.Loop) -> bool:
        return all(effects.depends_only_on(end, self.static) for end in (loop.start, loop.stop))

    def form(self, loop: ir.Loop) -> ir.LoopForm:
        inner, has_while = find(loop.body, ir.Loop), effects.holds(loop.body, ir.While)
        form = ir.LoopForm(is_scalar=bool(inner) or has_while)
        if follows_indices(loop):
            is_ragged = bool(reads_in((loop.start, loop.stop)))
            is_nest = len({other.variable for other in inner}) > 1 or has_while
            is_plain = not (self.has_tiles or is_nest or sum(1 for _ in walk(loop)) > _LONG_BODY)
            return ir.LoopForm(
                unroll=("ragged_turns" if is_ragged else "turns") if is_plain else None,
                staggered=() if form.is_scalar else _float_sums(loop),
                is_ragged=is_ragged,
                is_scalar=True,
            )
        # Short inner loops are unrolled, and leave the one around them innermost.
        if loop.kind == "for" and not inner and self.is_static(loop) and effects.holds(loop.body, ir.Select):
            return form._replace(unroll=_SHORT_LOOP)
        if not self.is_independent(loop, inner):
            return form
        regrouped = () if inner else _float_sums(loop)
        is_free = set(regrouped) == effects.outer_assigned(loop)
        return form._replace(is_independent=True, regrouped=regrouped) if is_free else form

    def is_independent(self, loop: ir.Loop, inner: list[ir.Loop]) -> bool:
        return (
            loop.is_parallel
            and not verdicts.has_guard(self.op, self.kernel, loop.body)
            and all(map(self.is_static, inner))
            and not effects.holds(loop.body, ir.While, ir.Allocate)
            and not any(self.may_meet(loop, step) for _, step in effects.accumulations(loop))
        )

    def may_meet(self, loop: ir.Loop, step: ir.Accumulate) -> bool:
        assert isinstance(step.target, ir.Load)
        targets = [one for one in writes_in(loop) if one.array == step.target.array]
        columns = zip(*(one.indices for one in targets), strict=True)
        common = tuple(column[0] if len(set(column)) == 1 else build.ZERO for column in columns)
        is_apart = sums.separates(self.op, loop, dataclasses.replace(step.target, indices=common))
        return dependence.is_contended(self.op, loop.variable, step.target.array) and not is_apart
