"""Means over cases. A library op counts once however many variants it has, and a user's kernel once for each."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable

from benchmarks.reporting.results import Measurement

Figure = Callable[[Measurement], float | None]
IN_THE_MEAN = ("first", "library", "indexing")
"""The groups of the headline figure. The libraries' matmuls are at the processor's limit, and are shown apart."""
KERNEL_PEERS = {
    "science": "parallel, unchecked Numba",
    "learning": "the faster of eager and compiled PyTorch",
    "further": "parallel, unchecked Numba",
    "unseen": "parallel, unchecked Numba",
}


def among(measurements: Iterable[Measurement], groups: Iterable[str], size: str) -> list[Measurement]:
    return [case for case in measurements if case.group in groups and case.size == size]


def by_op(measurements: Iterable[Measurement], figure: Figure) -> dict[str, list[float]]:
    """Each op's figures. Cases without one are left out."""
    found = defaultdict(list)
    for case in measurements:
        if (value := figure(case)) is not None:
            found[case.op].append(value)
    return dict(found)


def mean_over_ops(measurements: Iterable[Measurement], figure: Figure) -> float | None:
    """The geometric mean over the ops, of the geometric mean over each op's variants."""
    means = [statistics.geometric_mean(values) for values in by_op(measurements, figure).values()]
    return statistics.geometric_mean(means) if means else None


def mean_over_cases(measurements: Iterable[Measurement], figure: Figure) -> float | None:
    values = [value for value, _ in ranked(measurements, figure)]
    return statistics.geometric_mean(values) if values else None


def ranked(measurements: Iterable[Measurement], figure: Figure) -> list[tuple[float, Measurement]]:
    """The cases that have the figure, lowest first."""
    return sorted(((value, case) for case in measurements if (value := figure(case)) is not None), key=lambda p: p[0])
