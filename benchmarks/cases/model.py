"""An op's entry in the benchmark, and the cases that it stands for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import Array, View, bytes_in

Group = Literal["first", "library", "indexing", "matmul", "outside"]
"""The four first ops, the library's others, kgen.indexing, the matmuls, and the specs that aren't in the library."""


class Workload:
    """The arguments of a call, with the bytes of them that it needn't touch."""

    def __init__(self, *arguments: Any, untouched: int = 0) -> None:
        self.arguments, self.untouched = arguments, untouched


def unvisited(table: Array | View, visits: Array, rows: int | None = None) -> int:
    """The bytes of the `rows` equal parts of `table` that `visits`, positions or a mask, leaves out."""
    left = np.ones(rows or table.shape[0], bool)
    left[visits] = False
    return bytes_in(table) // len(left) * int(np.count_nonzero(left))


@dataclass(frozen=True)
class Benchmark:
    op: str
    group: Group
    variants: tuple[str, ...]
    make: Callable[[Draw], Workload]
    in_place: bool
    """Whether the op's result is what becomes of its first argument."""


def benchmark(
    *variants: str, group: Group = "library", in_place: bool = False
) -> Callable[[Callable[[Draw], Workload]], Benchmark]:
    """Turns a function that is named after an op, and draws its arguments, into that op's entry."""
    return lambda make: Benchmark(make.__name__, group, variants, make, in_place)


@dataclass(frozen=True)
class Case:
    benchmark: Benchmark
    variant: str
    size: str
    scale: int = 1
    """Multiplies the work, or the side of a matmul."""

    def __str__(self) -> str:
        return f"{self.benchmark.op} {self.variant} {self.size}"

    def workload(self) -> Workload:
        draw = Draw(self.variant, self.size, self.scale)
        workload = self.benchmark.make(draw)
        if draw.unused:
            raise ValueError(f"{self}: {', '.join(sorted(draw.unused))} means nothing to this op")
        return workload
