"""Maps a kernel to the CPU: a task runs a box of the nest as plain loops, which each rule may then rewrite."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.cost import Estimator
from kgen.ir import build
from kgen.ir.plan import Axis, Plan, Stage
from kgen.ir.walk import find
from kgen.passes.cpu.convert_f16 import stage_halves
from kgen.passes.cpu.edges import peel_edges
from kgen.passes.cpu.forward_copies import forward_copies
from kgen.passes.cpu.padding import hoist_padding_tests
from kgen.passes.cpu.precheck import screen
from kgen.passes.cpu.prefetch import add_prefetches
from kgen.passes.cpu.register_tile import keep_sums_in_registers
from kgen.passes.cpu.sharing import Sharing, share
from kgen.passes.cpu.transpose import pack_rows
from kgen.passes.cpu.vectorize_outer import Lanes
from kgen.passes.cpu.walk_bits import walk_set_bits
from kgen.passes.cpu.wrapping import cut_at_wraps
from kgen.passes.expand_private import by_thread, expand_private


@dataclass(frozen=True)
class CpuMapping:
    stage: Stage
    box: tuple[Axis, ...]
    """The nest, with variables in place of the bounds, for the kernel to define."""
    body: ir.Block
    work: ir.Expr
    is_unbounded: bool
    sharing: Sharing | None
    lanes: Lanes
    changes: tuple[str, ...]
    """What the rules did, in words."""


def map_to_cpu(plan: Plan, stage: Stage) -> CpuMapping:
    op, changes = plan.op, []
    estimator = Estimator(op, stage.like or stage, plan.scalars.host)
    work = estimator.on_cpu()
    body = expand_private(op, stage.body, by_thread)
    if (forwarded := forward_copies(plan, stage, body)) is not None:
        body = forwarded
        changes.append("reads elements where they came from, and needs no array of the block's")
        if not effects.holds(body, ir.Accumulate, ir.Math) and (stores := find(body, ir.Store)):
            work = estimator.of_copying(stores[0].target.array)
    sharing, body = share(op, stage, body)
    box = tuple(
        Axis(a.variable, ir.Var(f"{a.variable.name}@start"), ir.Var(f"{a.variable.name}@stop")) for a in stage.nest
    )
    lanes = Lanes(op, stage)
    rules: dict[str, Callable[[ir.Block], ir.Block]] = {
        "keeps a short nest's sums in registers": partial(keep_sums_in_registers, op),
        "screens elements in vectors, and looks closer only where one stands out": partial(screen, op, stage),
        "tests 64 conditions at once": partial(walk_set_bits, op, stage),
        "transposes the rows that it reads many times": partial(pack_rows, op, stage, lanes.unfilled),
        "runs iterations in step, as vector lanes": lanes.apply,
        "peels a loop's ends": partial(peel_edges, plan, stage),
        "goes round a ring without dividing": partial(cut_at_wraps, plan),
        "fetches indexed elements ahead, in large arrays": partial(add_prefetches, op),
        # After the prefetches, which must see the rows' loads.
        "converts f16 a row at a time": partial(stage_halves, op, stage, lanes),
        "tests for padding ahead of a loop": partial(hoist_padding_tests, op, stage),
    }
    loops = build.nested(box, body, stage.span)
    for words, rule in rules.items():
        before, loops = loops, rule(loops)
        changes += [words] * (loops != before)
    return CpuMapping(stage, box, loops, work, estimator.is_unbounded, sharing, lanes, tuple(changes))
