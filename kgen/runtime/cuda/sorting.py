"""The launches of a GPU's sort, which is templates/kgen/cuda_sort.h."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.core.devices import Source
from kgen.runtime.core.elements import element_of, is_float
from kgen.runtime.core.host_math import BLOCK_LIMIT, WARP, cdiv
from kgen.runtime.core.tracing import min

SHARED_BYTES = BLOCK_LIMIT * (8 + 4 * BLOCK_LIMIT // WARP)
MOST_ALONE = 8192
"""The most keys that one block sorts by itself, in one launch."""
_TILE, _BLOCKS_IN_GROUP, _MOST_BLOCKS = 8 * BLOCK_LIMIT, 32, 1024
_KERNELS = {
    "sort_alone": "sort.in_one_block();",
    "sort_survey": "sort.survey();",
    "sort_count": "if (sort.has_pass(sort.digit)) sort.count_values(sort.digit);",
    "sort_move": "if (sort.has_pass(sort.digit)) sort.move(sort.digit);",
}
_KERNEL = """
extern "C" __global__ void __launch_bounds__(kg::block_limit, 2) {0}(const kg::Sort<kg::type<0>> sort) {{ {1} }}
KG_KERNEL({0})
"""


class Schedule(NamedTuple):
    blocks: int
    launches: list[tuple[str, int]]
    """Each kernel, with its digit."""
    zeroed_words: int


@cache
def source(key_bytes: int) -> Source:
    kernels = "".join(_KERNEL.format(*kernel) for kernel in _KERNELS.items())
    text = f'#include "kgen/cuda_sort.h"\n\nnamespace sorting {{\n{kernels}\n}}  // namespace sorting\n'
    return Source("sort.cu", text, (f"KG_TYPES=u{8 * key_bytes}", "KG_SETTINGS=0"))


def schedule(count: int, key_bytes: int, most_blocks: int) -> Schedule:
    blocks, launches = 1, [("sort_alone", 0)]
    if count > MOST_ALONE:
        blocks = min(cdiv(count, _TILE), _MOST_BLOCKS, most_blocks)
        passes = [(kernel, digit) for digit in range(key_bytes) for kernel in ("sort_count", "sort_move")]
        launches = [("sort_survey", 0), *passes]
    return Schedule(blocks, launches, 1 + key_bytes * BLOCK_LIMIT * cdiv(blocks, _BLOCKS_IN_GROUP))


@cache
def sign_and_infinity(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Their bits in a key, as signed words, or 0 where the type has none."""
    element = element_of(dtype) or ""
    sign = 1 << 8 * dtype.itemsize - 1 if element[0] == "i" or is_float(element) else 0
    infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")) if is_float(element) else 0
    return sign - (sign >> 63 << 64), infinity
