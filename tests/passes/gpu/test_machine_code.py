"""What the rules come to in sm_90's machine code, for large calls."""

import re
from collections import Counter

import numpy as np
import pytest

from tests.support.cubins import instructions_of, source_for

COUNT = 1 << 15
ROWS, LIST, IDS = np.zeros((COUNT, 64), np.float32), np.zeros(COUNT, np.float32), np.zeros(COUNT, np.int32)
STARTS, SQUARE = IDS[:9], np.zeros((256, 256), np.float32)
WIDE_LOAD, WIDE_STORE = r"LDG\.E\.128", r"STG\.E\.128"


def main_kernel(name, *arguments, architecture="sm_90"):
    """Of the kernels that are the spec's own loops, the longest."""
    kernels = instructions_of(source_for(name, arguments), architecture)
    assert not any(count("LDL|STL", code) for code in kernels.values()), "a spill, or an array out of registers"
    return max((code for kernel, code in kernels.items() if "_loop_" in kernel), key=len)


def count(pattern, instructions):
    return sum(number for name, number in Counter(instructions).items() if re.match(pattern, name))


@pytest.mark.parametrize(
    ("name", "arguments", "wanted"),
    [
        ("gather", (ROWS, IDS), (WIDE_LOAD, WIDE_STORE)),
        ("gather", (np.zeros((COUNT, 300), np.float16), IDS), (WIDE_LOAD, WIDE_STORE)),
        ("gather", (LIST, IDS), (WIDE_LOAD, WIDE_STORE)),
        ("kv_cache_write", (ROWS.copy(), ROWS, IDS), (WIDE_LOAD, WIDE_STORE)),
        ("mask_select", (ROWS, IDS.astype(bool)), (WIDE_LOAD, WIDE_STORE)),
        ("scatter_add", (ROWS, IDS, 9), (WIDE_LOAD, r"REDG\.E\.ADD\.F32x4", "MATCH", "ATOMS")),
        ("bincount", (IDS, 9), (WIDE_LOAD, r"ATOMS\.(ADD|POPC)")),
    ],
)
def test_wide_accesses(name, arguments, wanted):
    instructions = main_kernel(name, *arguments)
    assert [pattern for pattern in wanted if not count(pattern, instructions)] == []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("embedding_bag", (ROWS, IDS, STARTS)),
        ("segment_reduce", (ROWS, IDS, 9)),
        ("csr_spmm", (STARTS, IDS, LIST, ROWS)),
    ],
)
def test_four_wide_loads_are_in_flight(name, arguments):
    instructions = main_kernel(name, *arguments)
    waits = [step for step in instructions if re.match(f"{WIDE_LOAD}|BRA|FADD|FFMA", step)]
    assert "LDG.E.128 " * 4 in " ".join(waits)
    assert count(WIDE_STORE, instructions)


def test_a_fused_range_costs_no_branch_or_call():
    instructions = main_kernel("gather", ROWS, IDS)
    wide_load = instructions.index("LDG.E.128")
    index_load = max(at for at in range(wide_load) if instructions[at] == "LDG.E")
    assert not count("BRA|EXIT", instructions[index_load:wide_load])
    assert not count("CALL", instructions), "a report, or a 64-bit division"


def test_older_gpus_get_scalar_atomics():
    instructions = main_kernel("scatter_add", ROWS, IDS, 9, architecture="sm_80")
    assert count(r"RED\.E\.ADD\.F32\.", instructions) and not count(".*F32x4", instructions)


def test_a_tile_stays_in_registers():
    instructions = main_kernel("matmul", SQUARE, SQUARE)
    assert count(r"LDS\.128", instructions) and count("FFMA", instructions) > 6 * count("LDS", instructions)
    assert count("BAR", instructions) == 4, "after the zeros, the inner or padded loads, and the products"
