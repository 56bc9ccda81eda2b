"""An op's entry in the benchmark, and the cases that it stands for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmarks.cases.draw import Draw
from benchmarks.cases.exchange import Array, View, bytes_in

Group = Literal["first", "library", "indexing", "matmul", "outside", "science", "learning", "further", "unseen"]
"""The four first ops, the library's others, kgen.indexing, the matmuls, six small specs, and the users' kernels."""
KERNELS: tuple[Group, ...] = ("science", "learning", "further", "unseen")
"""The users' kernels: specs as they were first written, each at one size. No pass was tuned on the unseen ones."""
Around = Callable[..., Any]
"""Takes an op and its arguments, and makes the call that is timed."""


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
    updates: tuple[int, ...] = ()
    """The arguments that a call changes. They are its results, unless it returns a tuple."""
    around: Around | None = None
    """For kgen's op and for its Numba twin."""
    tolerance: float | None = None
    """For floats, as a fraction of a result's largest. Without one they must be nearly exact."""

    @property
    def is_kernel(self) -> bool:
        return self.group in KERNELS


def benchmark(
    *variants: str, group: Group = "library", in_place: bool = False
) -> Callable[[Callable[[Draw], Workload]], Benchmark]:
    """Turns a function that is named after an op, and draws its arguments, into that op's entry."""
    return lambda make: Benchmark(make.__name__, group, variants, make, (0,) * in_place)


def kernel(
    group: Group, *variants: str, updates: tuple[int, ...] = (), around: Around | None = None, tolerance: float = 1e-9
) -> Callable[[Callable[[Draw], Workload]], Benchmark]:
    """The same for a user's kernel, whose spec is benchmarks/specs/GROUP/NAME.kg."""
    return lambda make: Benchmark(make.__name__, group, variants or ("",), make, updates, around, tolerance)


def on_copies(count: int) -> Around:
    """For an op that can't be repeated on what it leaves in its first `count` arguments. The copies are timed too."""

    def call(op: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
        copies = [argument.copy() for argument in arguments[:count]]
        returned = op(*copies, *arguments[count:])
        return (*copies, *(() if returned is None else returned if isinstance(returned, tuple) else (returned,)))

    return call


@dataclass(frozen=True)
class Case:
    benchmark: Benchmark
    variant: str
    size: str
    scale: int = 1
    """Multiplies the work, or the side of a matmul."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.benchmark.op, self.variant, self.size)))

    def workload(self) -> Workload:
        draw = Draw(self.variant, self.size, self.scale)
        workload = self.benchmark.make(draw)
        if draw.unused:
            raise ValueError(f"{self}: {', '.join(sorted(draw.unused))} means nothing to this op")
        return workload
