"""How many of an H100's warps a launch can keep resident, as NVIDIA's occupancy calculator works it out."""

from __future__ import annotations

from kgen.runtime.core.host_math import WARP, cdiv
from kgen.runtime.cuda.launch_shapes import MULTIPROCESSORS as MULTIPROCESSORS

_WARPS, _BLOCKS, _SHARED_BYTES = 64, 32, 228 * 1024
"""Of a multiprocessor."""
_PARTITIONS, _REGISTERS_OF_A_PARTITION = 4, 16384
_REGISTER_GRAIN, _SHARED_GRAIN, _SHARED_BYTES_OF_THE_SYSTEM = 256, 128, 1024


def occupancy(blocks: int, threads: int, registers: int, shared_bytes: int) -> float:
    warps = cdiv(threads, WARP)
    registers_of_a_warp = cdiv(registers * WARP, _REGISTER_GRAIN) * _REGISTER_GRAIN
    fitting_warps = min(_WARPS, _PARTITIONS * (_REGISTERS_OF_A_PARTITION // registers_of_a_warp))
    shared_of_a_block = cdiv(shared_bytes, _SHARED_GRAIN) * _SHARED_GRAIN + _SHARED_BYTES_OF_THE_SYSTEM
    resident = min(_BLOCKS, fitting_warps // warps, _SHARED_BYTES // shared_of_a_block)
    return min(blocks, resident * MULTIPROCESSORS) * warps / (_WARPS * MULTIPROCESSORS)
