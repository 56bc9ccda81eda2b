"""The normal form: specs that differ only in spelling reach the other passes as the same loops.

Every pass keeps the faults, their order and their positions. Floats keep their bits, but for the grouping of a sum's
terms and for constant powers.

| passes | what comes out one way |
| --- | --- |
| `jumps`, `counters`, `branches` | control flow |
| `copies`, `hoisting`, `common_values` | which values have names |
| `operands`, `powers` | expressions |
| `accumulations`, `stores`, `counts` | updates and sums |
| `parallelize`, `unflatten`, `shift`, `interchange` | loops |

The prover reads through names and operands by itself, so only jumps are rewritten ahead of it. The other passes move
expressions, which is safe only for those that can't fail, and so wait for its verdicts.
"""

from collections.abc import Callable

from kgen import ir
from kgen.passes.normalize.accumulations import recognize_accumulations
from kgen.passes.normalize.branches import simplify_branches
from kgen.passes.normalize.common_values import name_common_values
from kgen.passes.normalize.copies import propagate_copies
from kgen.passes.normalize.counters import count_with_for
from kgen.passes.normalize.counts import count_without_branches
from kgen.passes.normalize.hoisting import hoist_costly_values
from kgen.passes.normalize.interchange import order_loops
from kgen.passes.normalize.jumps import structure_jumps
from kgen.passes.normalize.operands import order_operands
from kgen.passes.normalize.parallelize import parallelize_loops, serialize_short_loops
from kgen.passes.normalize.powers import expand_powers
from kgen.passes.normalize.shift import shift_ranges
from kgen.passes.normalize.stores import store_uncontended
from kgen.passes.normalize.unflatten import unflatten_loops
from kgen.passes.promote import promote_accumulators

Pass = Callable[[ir.Op], ir.Op]

BEFORE_PROOF: tuple[Pass, ...] = (structure_jumps,)
"""Each check stays, once, so that the verdicts also serve the op as it was written."""

RESTRUCTURING: frozenset[Pass] = frozenset(
    (structure_jumps, simplify_branches, order_operands, count_with_for, unflatten_loops, shift_ranges, order_loops)
)
"""These merge or reorder the branches and loops that proofs were made in, and are left out if that loses one."""

AFTER_PROOF: tuple[Pass, ...] = (
    propagate_copies,
    structure_jumps,
    simplify_branches,
    expand_powers,
    order_operands,
    count_with_for,
    recognize_accumulations,
    parallelize_loops,
    unflatten_loops,
    shift_ranges,
    serialize_short_loops,
    order_loops,
    promote_accumulators,
    store_uncontended,
    count_without_branches,
    hoist_costly_values,
    name_common_values,
)
