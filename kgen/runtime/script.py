"""What a host program did, written down so that the next call like it can skip the program.

Unless it reads a number from the device, a host program's allocations and launches follow from the arguments' shapes
and scalars. Only addresses differ between such calls. So a launch's arguments are picked from a list of words: the
record and the call's number, an address for each argument and each allocation, and from the far end the constants.

A script follows the way that the program took at each condition. If one turns out otherwise, the program takes over.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.devices import Device, Grid
from kgen.runtime.faults import Faulted
from kgen.runtime.records import Record

FIRST_ARGUMENT = 2
_LONGEST = 64
"""A script holds all its arrays at once, which a long loop on the host doesn't."""
_BOOL = np.dtype(bool)
_Launch = tuple[Any, str, Grid, Callable[..., bytes], Callable[[list[int]], Any]]


class Buffer(NamedTuple):
    """An array, with the words of its `kg::Buffer`."""

    array: Any
    address: int
    strides: tuple[int, ...]
    slot: int
    """Where the address stands among a script's words."""


class _Pause(NamedTuple):
    """Between launches: an argsort of one allocation into another, or a look at the condition in one."""

    launches_before: int
    allocations_before: int
    source: int
    order: int | None = None
    holds: bool = False


class Diverged(Exception):
    """How far a script came: the arrays that the host program would have allocated, and the conditions it read."""

    def __init__(self, arrays: list[Any], conditions: list[bool]) -> None:
        self.arrays, self.conditions = arrays, conditions


class Script:
    def __init__(self, arguments: int, results: int) -> None:
        self.first_allocation = FIRST_ARGUMENT + arguments
        self.allocations: list[tuple[Sequence[int], np.dtype[Any], bool, int | None]] = []
        """Each with the result that it is."""
        self.launches: list[_Launch] = []
        self.constants: list[int] = []
        self.result_count = results
        self.pauses: list[_Pause] = []
        self.can_fail = False
        """After its last look at a condition."""
        self.is_whole = True

    def has_room(self) -> bool:
        self.is_whole = self.is_whole and len(self.allocations) + len(self.launches) + len(self.pauses) < _LONGEST
        return self.is_whole

    def note_allocation(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool, result: int | None) -> int:
        if self.has_room():
            self.allocations.append((shape, dtype, zeroed, result))
        return self.first_allocation + len(self.allocations) - 1

    def note_launch(self, module: Any, kernel: str, grid: Grid, arguments: Sequence[Buffer | int]) -> None:
        if not self.has_room():
            return
        slots = list(range(FIRST_ARGUMENT))
        for argument in arguments:
            if isinstance(argument, Buffer):
                slots += (argument.slot, *map(self.constant, argument.strides))
            else:
                slots.append(self.constant(argument))
        self.launches.append((module, kernel, grid, struct.Struct(f"{len(slots)}q").pack, itemgetter(*slots)))

    def note_pause(self, source: Buffer, order: Buffer | None = None, holds: bool = False) -> None:
        first = self.first_allocation
        self.is_whole = self.is_whole and source.slot >= first and (not order or order.slot >= first)
        if self.has_room():
            counts = len(self.launches), len(self.allocations)
            self.pauses.append(_Pause(*counts, source.slot - first, order and order.slot - first, holds))

    def constant(self, value: int) -> int:
        if value not in self.constants:
            self.constants.insert(0, value)
        return self.constants.index(value) - len(self.constants)

    def play(self, device: Device, words: list[int], used: list[Any], record: Record | None = None) -> list[Any]:
        """`words` reach as far as the arguments. Adds the allocations to `used`, and returns the results.

        A script with pauses needs a record, and `used` empty.
        """
        results: list[Any] = [None] * self.result_count
        for shape, dtype, zeroed, result in self.allocations:
            used.append(array := device.allocate(shape, dtype, zeroed))
            words.append(device.address(array))
            if result is not None:
                results[result] = array
        words += self.constants
        for module, kernel, grid, pack, pick in self.paused(device, used, record) if self.pauses else self.launches:
            device.launch(module, kernel, grid, pack(*pick(words)))
        return results

    def paused(self, device: Device, arrays: list[Any], record: Record | None) -> Iterator[_Launch]:
        """The launches, with the pauses made between them."""
        assert record
        done, conditions = 0, []
        for launches, allocations, source, order, holds in self.pauses:
            yield from self.launches[done:launches]
            done = launches
            if order is not None:
                device.argsort(arrays[source], arrays[order])
                continue
            failed_launch, found = record.read_with(device.stream(), device.address(arrays[source]), _BOOL)
            if failed_launch:
                raise Faulted(record.take_fault())
            conditions.append(found)
            if found != holds:
                raise Diverged(arrays[:allocations], conditions)
        yield from self.launches[done:]
