"""Float keys for a GPU's sort, which is CUB's radix sort: it orders NaNs by their bits, so some come first."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgen.runtime.core.devices import Source

KERNEL = "unify_nans"
_TEXT = f"""#include "kgen/cuda.h"

namespace sorting {{

struct Arguments {{
    kg::Launch launch;
    kg::type<0>* keys;
    i64 count;
}};

// Every NaN becomes the one with the highest bits, so that they sort last and keep their order.
extern "C" __global__ void {KERNEL}(const Arguments args) {{
    using Key = kg::type<0>;
    using Bits = kg::bits_of<Key>;
    for (i64 i = kg::thread_index(); i < args.count; i += kg::thread_count())
        if (args.keys[i] != args.keys[i]) args.keys[i] = kg::reinterpret<Key>(Bits(~Bits(0) >> 1));
}}
KG_KERNEL({KERNEL})

}}  // namespace sorting
"""


def nan_unifier(dtype: np.dtype[Any]) -> Source:
    return Source(f"{KERNEL}.cu", _TEXT, (f"KG_TYPES=f{8 * dtype.itemsize}", "KG_SETTINGS=0"))


def radix_argsort(keys: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """What CUB gives. Floats go by their sign and then their other bits, but the two zeros are equal."""
    if keys.dtype.kind == "f":
        bits = keys.view(f"i{keys.itemsize}")
        magnitudes = bits & np.iinfo(bits.dtype).max
        keys = np.where(bits < 0, -magnitudes, magnitudes)
    return np.argsort(keys, kind="stable")
