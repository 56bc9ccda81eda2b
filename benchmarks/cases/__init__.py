"""What is timed: every op, in a few variants that between them cover its types and patterns, at three sizes;
and the users' kernels.
"""

from __future__ import annotations

from collections.abc import Sequence

from benchmarks.cases import advanced, blocks, further, indexing, learning, outside, science, sparse, unseen
from benchmarks.cases.model import Benchmark, Case

BENCHMARKS = {
    entry.op: entry
    for module in (indexing, sparse, blocks, advanced, outside, science, learning, further, unseen)
    for entry in vars(module).values()
    if isinstance(entry, Benchmark)
}


def select(ops: Sequence[str], variants: Sequence[str], sizes: Sequence[str]) -> list[Case]:
    """`ops` are names of ops or groups. Each of `variants` is a position from 1, or words that a name must all hold.

    An empty list stands for all. A user's kernel has one case: its own size, which counts as large, or else a tiny one.
    """
    of_kernels = "large" if "large" in sizes else "tiny"
    return [
        Case(entry, variant, size)
        for size in sizes
        for entry in BENCHMARKS.values()
        if not entry.is_kernel or size == of_kernels
        if not ops or entry.op in ops or entry.group in ops
        for position, variant in enumerate(entry.variants, 1)
        if not variants or any(set(wanted.split("-")) <= {str(position), *variant.split("-")} for wanted in variants)
    ]
