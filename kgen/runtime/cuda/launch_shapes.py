"""The choices that are made from a call's sizes, on a GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from kgen.runtime.binding import widths
from kgen.runtime.binding.binder import CAREFUL, DETERMINISTIC, LARGE, SHORT_OFFSETS, Binding
from kgen.runtime.core.host_math import WARP, WIDEST_ACCESS, cdiv
from kgen.runtime.core.spans import reach
from kgen.runtime.core.tracing import max, min, opaque

IN_FLIGHT = 4
"""How many trips of a reduction a thread makes at once, in a large call."""
MULTIPROCESSORS = 132
RESIDENT_THREADS = 1 << 18
"""About as many as a large GPU runs at once."""
SHORTEST_PIECE = 32
"""The fewest trips that a team makes in one piece of a load-balanced loop."""
PIECE_WORDS = 8
MOST_LOCAL_BYTES = 500 * 1024
"""For a thread's own arrays. CUDA refuses a launch whose stack needs more than about 512 KiB."""
SHORT_SPAN = (1 << 31) - 1
_BUSY_THREADS = 1 << 15
_LANES_OF_A_SECTOR = 8
_WORK_OF_A_LAUNCH, _WORK_OF_A_WAIT = 1 << 12, 1 << 14
_SHARED_BYTES = 40 * 1024
_UPDATES_PER_COPIED_ELEMENT = 4


class Pieces(NamedTuple):
    """How long loops are cut up: see templates/kgen/cuda_pieces.h. Without capacity, none is."""

    capacity: int = 0
    longest_whole: int = 0
    log2_shortest: int = 0
    lanes: int = 0
    """How many lanes of a warp run each piece."""


def with_size_flags(binding: Binding, flags: int) -> int:
    """Adds LARGE and SHORT_OFFSETS. Careful and deterministic calls are never LARGE, which regroups sums."""
    arrays = (binding.values[index] for index in binding.shapes)
    spans = (reach(a.shape, a.strides) // a.itemsize for a in arrays if not a.flags.c_contiguous and a.size)
    widest_row = max((shape[-1] for shape in binding.shapes.values() if len(shape) > 1), default=0)
    flags |= LARGE * bool(widths.is_large_call(binding, widest_row) and not flags & (CAREFUL | DETERMINISTIC))
    return flags | SHORT_OFFSETS * bool(max((binding.largest(), *spans)) <= SHORT_SPAN)


def shared_bytes(sizes: Sequence[int]) -> int:
    """The shared memory for arrays of these bytes, aligned as `kg::SharedMemory` does."""
    used = 0
    for size in sizes:
        used = cdiv(used, WIDEST_ACCESS) * WIDEST_ACCESS + size
    return used


def pack_width(sizes: Sequence[int], count: int, row: int) -> int:
    """How many iterations a coarsened thread runs if the arrays are aligned, as in `kg::pack_width`."""
    width = min(WIDEST_ACCESS // min(sizes), 2 * WIDEST_ACCESS // max(sizes))
    return width if row == count else opaque(math.gcd)(width, row)


def _power_of_two_below(value: int) -> int:
    return 1 << max(value, 1).bit_length() - 1


def lanes(iterations: int, trips: float, coalesced: float, longest_cut: float, fewest: int, most: int) -> int:
    """How many threads share an iteration whose inner loops have about so many trips: part of a warp, or a block.

    If neighbouring iterations read neighbouring elements anyway, lanes only help to fill the GPU. So does a block, and
    a loop that is very long and can be cut does better in pieces. A block has from `fewest` to `most` threads.
    """
    useful = min(most, 1 << max(math.ceil(trips) - 1, 0).bit_length())
    if coalesced >= WARP // 4:
        return min(useful, WARP, _power_of_two_below(_BUSY_THREADS // max(iterations, 1)))
    size = min(useful, _power_of_two_below(RESIDENT_THREADS // max(iterations, 1)))
    if size <= WARP or longest_cut > 2 * SHORTEST_PIECE * size:
        return min(useful, WARP)
    return max(size, fewest)


def group_lanes(row: float, at_once: int) -> int:
    """How many lanes walk a row together: enough to use all of each sector, but with several trips for each."""
    trips = math.trunc(row / at_once)
    enough = min(max(_LANES_OF_A_SECTOR // at_once, 2), trips // 2)
    return min(WARP, _power_of_two_below(max(enough, trips // 4)))


def block_size(threads: int, team: int, fewest: int, most: int) -> int:
    """Few threads come in small blocks, so that every multiprocessor gets some."""
    if team > WARP:
        return team
    return min(max(_power_of_two_below(threads // MULTIPROCESSORS), team, fewest), most)


def teams_sharing(block: int, team: int, size: int) -> int:
    """How many teams of a block there is shared memory for, at so many bytes each."""
    return min(block // team, _power_of_two_below(_SHARED_BYTES // max(size, 1)))


def fits_a_block(step: float, has_waits: bool) -> bool:
    """Whether one block does so much work sooner than the host can launch a kernel, and perhaps wait for it."""
    return step <= (_WORK_OF_A_WAIT if has_waits else _WORK_OF_A_LAUNCH)


def pieces(iterations: int, team: int, length: float, longest: float, coalesced: float) -> Pieces:
    """Load balancing: cuts the loops that would take a team over twice a resident thread's share of the work."""
    work = iterations * length
    trips = max(SHORTEST_PIECE, math.trunc(work / RESIDENT_THREADS))
    if team > WARP or longest <= 2 * trips * team:
        return Pieces()
    piece_lanes = 1 if coalesced >= WARP // 4 else WARP
    log2_shortest = (trips * piece_lanes - 1).bit_length()
    # Each long loop may round up to one more piece.
    capacity = math.trunc(work / 2**log2_shortest + work / (2 * trips * team)) + 1
    return Pieces(capacity, 2 * trips * team, log2_shortest, piece_lanes)


def blocks_with_copies(plain: int, threads: int, updates: float, elements: int, size: int) -> int:
    """How many blocks should each accumulate into copies of these elements and bytes; 0 if copies wouldn't pay."""
    repaid = math.trunc(updates / _UPDATES_PER_COPIED_ELEMENT / max(elements, 1))
    if size > _SHARED_BYTES or repaid < min(plain, MULTIPROCESSORS):
        return 0
    return min(plain, repaid, RESIDENT_THREADS // threads)
