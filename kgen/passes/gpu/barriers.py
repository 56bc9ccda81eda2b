"""Drops the barriers that a team doesn't need.

A team waits after each team loop or fill that touches an array through which its members could see each other's work.
Where the next one is independent of all since the last barrier, one barrier after both will do.
"""

from __future__ import annotations

from collections.abc import Callable, Set

from kgen import ir
from kgen.analysis import effects
from kgen.ir.walk import arrays_read, arrays_written, blocks_of


def covered_by_the_next(
    block: ir.Block, is_region: Callable[[ir.Statement], bool], hazards: Set[ir.Array]
) -> set[ir.Var | ir.Array]:
    """The variables of the team loops, and the arrays of the fills, that need no barrier of their own."""
    covered: set[ir.Var | ir.Array] = set()
    read: set[ir.Array] = set()
    written: set[ir.Array] = set()
    last: ir.Var | ir.Array | None = None
    for statement in block:
        reads = arrays_read(statement) & hazards
        writes = (arrays_written(statement) | effects.allocated_in(statement)) & hazards
        if is_region(statement) and (reads or writes):
            if last and not writes & (read | written) and not reads & written:
                covered.add(last)
                read, written = read | reads, written | writes
            else:
                read, written = reads, writes
            assert isinstance(statement, ir.Loop | ir.Allocate)
            last = statement.variable if isinstance(statement, ir.Loop) else statement.array
        elif reads or writes or not (is_region(statement) or isinstance(statement, ir.Declare | ir.Allocate)):
            last = None
            for inner in blocks_of(statement):
                covered |= covered_by_the_next(inner, is_region, hazards)
    return covered
