"""Which of an argument's axes each axis of the body stands for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from kgen.runtime.core.errors import refusal
from kgen.runtime.core.signature import ArrayArgument, RankArgument, Signature


class Run(NamedTuple):
    """Consecutive axes of one argument."""

    argument: int
    first: int
    length: int

    def of(self, shape_or_strides: Sequence[int]) -> tuple[int, ...]:
        return tuple(shape_or_strides[self.first : self.first + self.length])


class Split(NamedTuple):
    runs: dict[int, tuple[Run, ...]]
    """For each array that was passed, by its index: one run for each axis of the body."""
    groups: dict[str, Run]
    """Where each group, with its star, first occurs."""
    pairs: list[tuple[Run, Run]]
    """A group's first occurrence with each later one. Their shapes must agree."""


def split_axes(signature: Signature, values: Sequence[Any]) -> Split:
    arrays = [(index, argument) for index, argument in signature.arrays() if values[index] is not None]
    ranks = _given_ranks(signature, values, arrays)
    pending = list(arrays)
    while pending:
        index, argument = min(pending, key=lambda entry: len(_unknown(entry[1], ranks)) > 1)
        pending.remove((index, argument))
        _solve(signature, index, argument, values[index].ndim, ranks)

    split = Split({}, {}, [])
    for index, argument in arrays:
        runs, first = [], 0
        for axis in argument.axes:
            runs.append(run := Run(index, first, ranks.get(axis, 1)))
            first += run.length
            if axis in ranks and split.groups.setdefault(axis, run) is not run:
                split.pairs.append((split.groups[axis], run))
        split.runs[index] = tuple(runs)
    return split


def _unknown(argument: ArrayArgument, ranks: dict[str, int]) -> list[str]:
    return [axis for axis in dict.fromkeys(argument.axes) if axis.startswith("*") and axis not in ranks]


def _given_ranks(
    signature: Signature, values: Sequence[Any], arrays: list[tuple[int, ArrayArgument]]
) -> dict[str, int]:
    ranks = {}
    for index, argument in enumerate(signature.arguments):
        if not isinstance(argument, RankArgument):
            continue
        group, axis = f"*{argument.group}", values[index]
        for array_index, array in arrays:
            ndim, plain = values[array_index].ndim, sum(not size.startswith("*") for size in array.axes)
            if group in array.axes and group not in ranks:
                before = array.axes[: array.axes.index(group)]
                # From the end, an axis says where the group stops, not how long it is.
                reach = ndim - (0 if any(size.startswith("*") for size in before) else len(before))
                ranks[group] = axis + reach if axis < 0 else axis
                if ndim < plain:
                    ranks[group] = 0  # the array is at fault, which is said later
                elif not 0 <= ranks[group] <= ndim - plain:
                    problem = f"is {axis}, but {array.name} has {_axes(ndim)}"
                    raise refusal(
                        signature, index, "invalid_value", problem, value=axis, bounds=(-reach, ndim - plain + 1)
                    )
    return ranks


def _solve(signature: Signature, index: int, argument: ArrayArgument, ndim: int, ranks: dict[str, int]) -> None:
    unknown = _unknown(argument, ranks)
    # Only an argument that wasn't passed can leave a second group open.
    ranks |= dict.fromkeys(unknown[1:], 0)
    known = sum(ranks.get(axis, 1) for axis in argument.axes if axis not in unknown[:1])
    if unknown and ndim >= known and (ndim - known) % argument.axes.count(unknown[0]) == 0:
        ranks[unknown[0]] = (ndim - known) // argument.axes.count(unknown[0])
    elif unknown or ndim != known:
        wanted = f"{'at least ' * bool(unknown)}{known}"
        problem = f"has {_axes(ndim)}, but needs {wanted} for [{', '.join(argument.axes)}]"
        raise refusal(signature, index, "invalid_size", problem, value=ndim)


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def dense_strides(extents: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(extents[axis + 1 :]) for axis in range(len(extents)))


def is_addressable(array: Any, runs: Sequence[Run]) -> bool:
    """Whether a kernel can step along each of the body's axes with one stride."""
    return array.flags.c_contiguous or collapsed_strides(array, runs) is not None


def collapsed_strides(array: Any, runs: Sequence[Run]) -> tuple[int, ...] | None:
    """One stride, in elements, for each run of axes. None if some run's axes aren't evenly spaced."""
    strides = []
    for run in runs:
        extent, stride = 1, 0
        for length, step in zip(reversed(run.of(array.shape)), reversed(run.of(array.strides)), strict=True):
            if length > 1 and extent == 1:
                stride = step
            elif length > 1 and step != stride * extent and array.size:
                return None
            extent *= length
        strides.append(stride // array.itemsize)
    return tuple(strides)
