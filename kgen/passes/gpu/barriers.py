"""Makes a team's threads wait for each other where one could see another's work, and leaves its stores to the first.

    threads t in 0..B:                  threads t in 0..B:
        tile[t] = x[g, t]                   tile[t] = x[g, t]
    out[g] = tile[0]                    barrier
                                        if is_leader(): out[g] = tile[0]
                                        barrier

A *region* is a team loop, or the fill of a shared array. Where the next region is independent of all since the last
barrier, one barrier after both will do. A team loop with guards needs none: its team meets at its end anyway.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Set

from kgen import ir
from kgen.analysis import effects
from kgen.ir import build
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import arrays_read, arrays_written, blocks_of, header_of, with_blocks


def team_statements(block: ir.Block, team_loops: Set[ir.Var]) -> Iterator[ir.Statement]:
    """Those that every thread of a team runs. The team loops are among them, but not what they hold."""
    for statement in block:
        yield statement
        if not (isinstance(statement, ir.Loop) and statement.variable in team_loops):
            for inner in blocks_of(statement):
                yield from team_statements(inner, team_loops)


def hazards_in(body: ir.Block, team_loops: Set[ir.Var], shared: Sequence[ir.Array]) -> set[ir.Array]:
    """The arrays through which one thread of a team may see another's work."""
    writers: Counter[ir.Array] = Counter()
    hazards, own = set(shared) | (arrays_written(body) & arrays_read(body)), set[ir.Array]()
    for statement in team_statements(body, team_loops):
        if isinstance(statement, ir.Loop) and statement.variable in team_loops:
            writers.update(arrays_written(statement))
            own |= effects.allocated_in(statement)
        elif isinstance(statement, ir.Store | ir.Accumulate):
            writers.update(arrays_written(statement))
        elif isinstance(statement, ir.Loop | ir.While):
            hazards |= arrays_written(statement)
    hazards |= {array for array, count in writers.items() if count > 1}
    return {array for array in hazards if array.space != "private"} - own


def place_barriers(_: Plan, kernel: Kernel) -> ir.Block:
    if not kernel.gpu or kernel.gpu.team == "thread":
        return kernel.body
    return _Barriers(kernel, kernel.body, kernel.gpu.shared).block(kernel.body)


class _Barriers:
    def __init__(self, kernel: Kernel, body: ir.Block, shared: Sequence[ir.Array] = ()) -> None:
        """`body` is what a team runs, or a group."""
        assert kernel.gpu
        self.kernel, self.shared = kernel, shared
        self.team_loops, self.grouped = kernel.gpu.team_loops, kernel.gpu.grouped
        self.reduced = effects.outer_assigned(kernel.body) if kernel.nest else set()
        self.hazards = hazards_in(body, self.team_loops, shared) - kernel.gpu.spread
        evaluated = (
            s if isinstance(s, ir.Store | ir.Accumulate) else header_of(s)
            for s in team_statements(body, self.team_loops)
        )
        self.read_by_all = (arrays_written(body) | set(shared)) & set().union(*map(arrays_read, evaluated))

    def is_region(self, statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Allocate):
            return statement.array in self.shared and statement.zeroed != build.FALSE
        return isinstance(statement, ir.Loop) and statement.variable in self.team_loops

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        covered = self.covered(block)
        for place, statement in enumerate(block):
            barrier, is_region = ir.Barrier(statement.span), self.is_region(statement)
            is_write = isinstance(statement, ir.Store | ir.Accumulate)
            if is_write and (isinstance(statement.target, ir.Load) or statement.target in self.reduced):  # type: ignore[union-attr]
                # Each thread keeps the team's own variables, but memory and the grid's sums must get a term once.
                placed: ir.Statement = ir.If(build.intrinsic("is_leader"), (statement,), (), statement.span)
                is_region = isinstance(statement.target, ir.Load)  # type: ignore[union-attr]
            elif isinstance(statement, ir.Loop) and statement.variable in self.grouped:
                placed = with_blocks(statement, _Barriers(self.kernel, statement.body).block)
            else:
                placed = statement if is_region else with_blocks(statement, self.block)
            written = arrays_written(statement) | effects.allocated_in(statement) if is_region else set()
            waits_after = is_region and bool((written | arrays_read(statement)) & self.hazards)
            needs_none = place in covered or effects.holds(statement, ir.Guard)
            result += [
                *[barrier] * bool(written & self.read_by_all),
                placed,
                *[barrier] * (waits_after and not needs_none),
            ]
        return tuple(result)

    def covered(self, block: ir.Block) -> set[int]:
        """The places of the regions whose barrier is left to the next."""
        covered: set[int] = set()
        read: set[ir.Array] = set()
        written: set[ir.Array] = set()
        last = None
        for place, statement in enumerate(block):
            reads = arrays_read(statement) & self.hazards
            writes = (arrays_written(statement) | effects.allocated_in(statement)) & self.hazards
            if self.is_region(statement) and (reads or writes):
                if last is not None and not writes & (read | written) and not reads & written:
                    covered.add(last)
                    reads, writes = read | reads, written | writes
                read, written, last = reads, writes, place
            elif (
                reads
                or writes
                or not (self.is_region(statement) or isinstance(statement, ir.Declare | ir.Allocate | ir.Guard))
            ):
                last = None
        return covered
