"""Every pass, in order. docs/architecture.md says how to add one."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from kgen import ir
from kgen.analysis.claims import with_claims
from kgen.ir.plan import Plan
from kgen.ir.walk import once_per_op
from kgen.passes.carries import carry_long_sums
from kgen.passes.checked_sums import speculate_checked_sums
from kgen.passes.cpu import small_steps as cpu_steps
from kgen.passes.cpu import tasks
from kgen.passes.cpu.batch_products import batch_products
from kgen.passes.cpu.contract import tile_contractions
from kgen.passes.cpu.division import divide_by_invariants
from kgen.passes.cpu.forward_copies import forward_copies
from kgen.passes.cpu.loop_forms import choose_loop_forms
from kgen.passes.cpu.owners import list_owned_iterations
from kgen.passes.cpu.precheck import precheck
from kgen.passes.cpu.prefetch import add_prefetches
from kgen.passes.cpu.recurrences import forward_recurrences
from kgen.passes.cpu.register_tile import keep_sums_in_registers
from kgen.passes.cpu.share_uniform import share_uniform_work
from kgen.passes.cpu.skip_quiet import skip_quiet_stretches
from kgen.passes.cpu.split_range import split_ranges
from kgen.passes.cpu.stack import place_on_stack
from kgen.passes.cpu.straighten import straighten_branches
from kgen.passes.cpu.swap import swap_arrays
from kgen.passes.cpu.time_tiles import tile_time_steps
from kgen.passes.cpu.undo_log import log_writes
from kgen.passes.cpu.vectorize import vectorize
from kgen.passes.cpu.walk_bits import walk_set_bits
from kgen.passes.driver import Pass, on_kernels, on_loops, on_op, on_plan, run
from kgen.passes.expand_private import in_registers, in_thread_axes
from kgen.passes.fuse_products import fuse_products
from kgen.passes.gpu import small_steps as gpu_steps
from kgen.passes.gpu.atomics import select_atomics
from kgen.passes.gpu.barriers import place_barriers
from kgen.passes.gpu.clamp import clamp_ranges
from kgen.passes.gpu.coarsen import coarsen_rows, coarsen_threads, keep_faults_in_order, version_flat_rows
from kgen.passes.gpu.fuse_order_test import fuse_order_tests
from kgen.passes.gpu.last_stores import elect_last_stores
from kgen.passes.gpu.merge_launches import merge_launches, merge_tests
from kgen.passes.gpu.narrow import narrow_scratch
from kgen.passes.gpu.poll import poll_for_faults
from kgen.passes.gpu.teams import map_to_teams
from kgen.passes.gpu.unroll import unroll_loops
from kgen.passes.guards import guard_host, guard_kernels
from kgen.passes.invariants import fuse_range_tests
from kgen.passes.local_totals import widen_local_totals
from kgen.passes.normalize import AFTER_PROOF, RESTRUCTURING
from kgen.passes.outline import Outlining, name_kernels, outline_kernels
from kgen.passes.partition import partition_loops
from kgen.passes.privatize import privatize
from kgen.passes.reorder_guarded import reorder_guarded_nests
from kgen.passes.reuse_loads import reuse_loads
from kgen.passes.scalar_totals import settle_scalars
from kgen.passes.scans import replace_scans
from kgen.passes.scans.bit_vector import rank_in_bits
from kgen.passes.scans.fusion import fuse_into_loops
from kgen.passes.totals import widen_totals
from kgen.passes.transaction import protect_arguments
from kgen.passes.widen import hold_halves_in_f32
from kgen.passes.zeros import skip_shared_zeros, skip_zeros


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    passes: tuple[Pass, ...]


COMMON = (
    *(on_op(one, is_optional=one in RESTRUCTURING) for one in AFTER_PROOF),
    on_op(fuse_products),
    on_plan(fuse_range_tests),
    # After the ranges are fused, since either version loads all that the loop did.
    on_plan(speculate_checked_sums),
    on_op(settle_scalars),
    on_op(widen_local_totals),
)
_AFTER_TOTALS = (on_op(hold_halves_in_f32), on_op(skip_zeros))

CPU = Target(
    "cpu",
    (
        on_op(partial(widen_totals, can_read_back=True)),
        on_op(partial(protect_arguments, can_log=True)),
        *_AFTER_TOTALS,
        on_plan(partial(replace_scans, fuse_into_loops)),
        on_plan(partial(outline_kernels, Outlining(sorts_in_place=True, tests_ends_apart=True, small_steps=cpu_steps))),
        on_plan(swap_arrays, is_optional=True),
        on_plan(tile_time_steps, is_optional=True),
        on_plan(reorder_guarded_nests),
        on_plan(tile_contractions, is_optional=True),
        on_plan(name_kernels),
        on_loops(reuse_loads),
        on_kernels(tasks.estimate_work),
        on_loops(in_thread_axes),
        on_kernels(forward_copies, "reads elements where they came from, and needs no array of the block's"),
        on_kernels(privatize),
        on_kernels(tasks.split_into_tasks),
        on_kernels(log_writes, "saves what it overwrites, in case the call raises"),
        on_loops(list_owned_iterations),
        on_loops(batch_products, "batches its tiles' products", is_optional=True),
        on_loops(keep_sums_in_registers, "keeps a short nest's sums in registers"),
        on_loops(precheck, "screens elements in vectors, and looks closer only where one stands out"),
        on_loops(skip_quiet_stretches, "skips the stretches in which a rare branch isn't taken", is_optional=True),
        on_loops(split_ranges, "cuts a loop around the iteration that the others depend on", is_optional=True),
        on_loops(walk_set_bits, "tests 64 conditions at once"),
        on_kernels(share_uniform_work, "does once what a loop's iterations have in common"),
        on_loops(add_prefetches, "fetches indexed elements ahead, in large arrays"),
        # After the prefetches, which know a task's or a tile's loop by its bounds.
        on_loops(
            partition_loops,
            "runs a loop's steady state apart, without its tests, clamps or remainders",
            is_optional=True,
        ),
        on_loops(forward_recurrences, "keeps a recurrence's last element in a register", is_optional=True),
        on_loops(choose_loop_forms),
        on_kernels(guard_kernels),
        on_kernels(vectorize),
        on_loops(straighten_branches, "decides on data without branches", is_optional=True),
        on_loops(divide_by_invariants, is_optional=True),
        on_kernels(carry_long_sums),
        on_kernels(place_on_stack),
        on_plan(guard_host),
    ),
)

GPU = Target(
    "cuda",
    (
        on_op(partial(widen_totals, can_read_back=False)),
        on_op(partial(protect_arguments, can_log=False)),
        *_AFTER_TOTALS,
        on_op(narrow_scratch),
        on_plan(elect_last_stores),
        on_plan(partial(replace_scans, rank_in_bits)),
        on_plan(fuse_order_tests),
        on_plan(
            partial(
                outline_kernels, Outlining(clamps=True, diagnoses=True, finds_own_bounds=True, small_steps=gpu_steps)
            )
        ),
        on_plan(reorder_guarded_nests),
        on_loops(reuse_loads),
        on_plan(merge_launches),
        on_plan(merge_tests),
        on_plan(name_kernels),
        on_loops(split_ranges, is_optional=True),
        on_kernels(clamp_ranges),
        on_kernels(version_flat_rows),
        on_kernels(coarsen_threads),
        on_loops(skip_shared_zeros),
        on_loops(in_registers),
        on_loops(partition_loops, is_optional=True),
        on_kernels(map_to_teams),
        on_kernels(coarsen_rows),
        on_kernels(poll_for_faults),
        on_kernels(guard_kernels),
        on_kernels(keep_faults_in_order),
        on_loops(select_atomics),
        on_loops(place_barriers),
        on_loops(unroll_loops),
        on_kernels(carry_long_sums),
        on_plan(guard_host),
    ),
)


def _last(passes: Iterable[Pass], plan: Plan) -> Plan:
    return deque(run(passes, plan), maxlen=1)[0][1]


@once_per_op
def _common_plan(op: ir.Op) -> Plan:
    return _last(COMMON, Plan(with_claims(op)))


def make_plan(op: ir.Op, target: Target) -> Plan:
    return _last(target.passes, _common_plan(op))
