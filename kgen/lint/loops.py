"""Which of a spec's loops may be where its time goes."""

from __future__ import annotations

from collections.abc import Iterator

from kgen import ir
from kgen.analysis.sums import Repeating, most_trips
from kgen.ir.walk import blocks_of

_SHORT_LOOP = 16


def long_nests(block: ir.Block, around: tuple[Repeating, ...] = ()) -> Iterator[tuple[Repeating, ...]]:
    """For each innermost loop that may be long, the long loops around it and then itself."""
    for statement in block:
        is_long, inside = False, around
        if isinstance(statement, Repeating) and most_trips(statement, {}) > _SHORT_LOOP:
            is_long, inside = True, (*around, statement)
        nests = [nest for inner in blocks_of(statement) for nest in long_nests(inner, inside)]
        yield from nests or [inside] * is_long
