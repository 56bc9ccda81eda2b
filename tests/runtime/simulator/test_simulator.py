"""The simulator refuses what a GPU would, and counts what it says it does."""

import struct

import numpy as np
import pytest

from kgen.runtime.core.devices import Grid, Source
from kgen.runtime.simulator.device import Simulator

KERNELS = {
    "copy": "args.to[kg::thread_index()] = args.from[kg::thread_index() * args.number];",
    "wide": "kg::store_pack(args.to[4 * threadIdx.x], kg::load_pack<4>(args.from[args.number]));",
    "walk": "for (i64 i = 0; i < args.number; ++i) args.to[8 * threadIdx.x + i] = i;",
    "first_blocks": "if (blockIdx.x < args.number) args.to[blockIdx.x] = 1;",
    "count": "atomicAdd(args.to, 1.0f);",
    "shuffle": "if (threadIdx.x < args.number) args.to[threadIdx.x] = kg::shuffle(~0u, 1.0f, 0);",
    "shuffle_from": "if (threadIdx.x < 16) args.to[threadIdx.x] = kg::shuffle(0xffffu, 1.0f, args.number);",
    "barrier": "if (threadIdx.x < args.number) __syncthreads();",
    "add": "if (threadIdx.x < args.number) *args.to += 1;",
    "pass_on": """
        const f32 mine = args.to[threadIdx.x ^ 1];
        if (args.number) __syncwarp(~0u); else kg::shuffle(~0u, mine, 0);
        args.to[threadIdx.x] = mine;""",
    "in_shared": """
        f32* const own = kg::SharedMemory().take<f32>(64);
        own[threadIdx.x] = 1;
        if (args.number) __syncthreads(); else __syncwarp(~0u);
        args.to[threadIdx.x] = own[threadIdx.x ^ 32];""",
    "last_reads": """
        args.to[1 + blockIdx.x] = 1;
        if (args.number & 1) __threadfence();
        if (atomicAdd(args.to, 1.0f) == 0) return;
        if (args.number & 2) __threadfence();
        args.to[3] = args.to[2 - blockIdx.x];""",
}
TEXT = '#include "kgen/cuda.h"\nstruct Arguments { f32* to; const f32* from; i64 number; };\n' + "".join(
    f'extern "C" __global__ void run_{name}(Arguments args) {{ {body} }}\nKG_KERNEL(run_{name})\n'
    for name, body in KERNELS.items()
)
WARP = Grid(1, 32)


def run(kernel, number=1, grid=WARP, host_pointer=False, extra=b""):
    simulator = Simulator(0, metered=True)
    to, source = np.zeros((2, 1024), np.float32)
    on_host = np.zeros(1024, np.float32)
    words = simulator.address(to), on_host.ctypes.data if host_pointer else simulator.address(source), number
    module = simulator.load(Source("controls", TEXT, ("KG_TYPES=bool", "KG_SETTINGS=0")))
    simulator.launch(module, f"run_{kernel}", grid, struct.pack("3q", *words) + extra)
    return simulator


@pytest.mark.parametrize(
    ("kernel", "fine", "refused", "reason"),
    [
        ("count", {"grid": Grid(1, 1024)}, {"grid": Grid(1, 1025)}, "illegal size"),
        ("count", {"grid": Grid(2, 1)}, {"grid": Grid(1 << 31, 1)}, "illegal size"),
        ("count", {"grid": Grid(1, 1, 227 << 10)}, {"grid": Grid(1, 1, 228 << 10)}, "too much shared memory"),
        ("count", {}, {"extra": bytes(8)}, "the arguments' size"),
        ("wide", {"number": 4}, {"number": 2}, "misaligned"),
        ("shuffle", {"number": 32}, {"number": 31}, "others never reach"),
        ("shuffle_from", {"number": 15}, {"number": 16}, "absent lane"),
        ("barrier", {"number": 32}, {"number": 31}, "others never reach"),
        ("copy", {}, {"host_pointer": True}, "isn't the device's"),
        ("add", {"number": 1}, {"number": 2}, "race"),
        ("add", {}, {"grid": Grid(2, 1)}, "race"),
        ("pass_on", {}, {"number": 0}, "race"),
        ("in_shared", {"grid": Grid(1, 64, 256)}, {"grid": Grid(1, 64, 256), "number": 0}, "race"),
        ("last_reads", {"grid": Grid(2, 1), "number": 3}, {"grid": Grid(2, 1), "number": 1}, "race"),
        ("last_reads", {"grid": Grid(2, 1), "number": 3}, {"grid": Grid(2, 1), "number": 2}, "race"),
    ],
)
def test_refusals(kernel, fine, refused, reason):
    assert run(kernel, **fine).launches == 1
    with pytest.raises(RuntimeError, match=f"a GPU would not have run run_{kernel}: .*{reason}"):
        run(kernel, **refused)


@pytest.mark.parametrize(("stride", "loaded"), [(0, 1), (1, 4), (2, 8), (8, 32), (16, 32)])
def test_sectors(stride, loaded):
    assert run("copy", stride).sectors == loaded + 4


@pytest.mark.parametrize(("stride", "loaded", "least"), [(0, 1, 1), (1, 4, 4), (2, 8, 4), (16, 32, 4)])
def test_the_sectors_of_requests(stride, loaded, least):
    """Each of two warps loads once, and stores four whole sectors."""
    simulator = run("copy", stride, Grid(1, 64))
    counts = simulator.requests, simulator.requested_sectors, simulator.least_requested_sectors
    assert counts == (4, 2 * (loaded + 4), 2 * (least + 4))


def test_a_pack_is_one_request():
    simulator = run("wide", 0)
    assert (simulator.requests, simulator.requested_sectors, simulator.least_requested_sectors) == (2, 17, 17)


def test_threads_that_each_walk_a_row_waste_requests_though_not_traffic():
    simulator = run("walk", 8)
    assert (simulator.sectors, simulator.requested_sectors, simulator.least_requested_sectors) == (32, 256, 32)


def test_a_block_is_busy_if_it_touches_an_array():
    assert run("first_blocks", 3, Grid(5, 1)).most_busy_blocks == 3


def test_atomics():
    assert run("count", grid=Grid(3, 40)).atomics == 120
