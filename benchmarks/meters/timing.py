"""The clock. Every runtime's call is a function without arguments, and is timed by the same loop.

When a thread has to queue for a core, a pool that spins at a barrier can lose a thousandfold, and kgen's loses
little. That would flatter kgen, so such a reading is taken again, and is marked if the queueing goes on.
"""

from __future__ import annotations

import math
import statistics
import time
import timeit
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from benchmarks.meters import machine

_BATCH_SECONDS = 0.001
_WARM_UP_SECONDS = 0.004
_SAMPLE_SECONDS = 0.006
_LONG_CALL_SECONDS = 0.04
"""Waking threads and filling caches are lost in a call this long, so it needs no warm-up each time."""
_TOLERATED_QUEUEING = 0.15
_RETRY_SECONDS = 0.04


class Reading(NamedTuple):
    seconds: float
    """For one call."""
    disturbed: bool


@cache
def _loop_seconds() -> float:
    """What the loop and the function around a call cost. It is the same for everyone, and is taken off."""
    return min(timeit.repeat(lambda: None, number=10_000, repeat=20)) / 10_000


class Stopwatch:
    def __init__(self, call: Callable[[], object], wait: Callable[[], object]) -> None:
        """`wait` returns when the device has finished. A result is freed before the next call, within the time."""

        def clock() -> float:
            wait()
            return time.perf_counter()

        self._timer, self._overhead = timeit.Timer(call, timer=clock), _loop_seconds()
        self._least = math.inf
        """The least time of a call so far, which sizes the batches."""

    def probe(self) -> Reading:
        """A quick reading that errs low, so that no contender is dropped."""
        reading = self._read(0)
        if reading.seconds < _LONG_CALL_SECONDS:
            reading = self._read(_WARM_UP_SECONDS)
        return Reading(self._least, reading.disturbed)

    def sample(self) -> Reading:
        if self._least < _LONG_CALL_SECONDS:
            self._batches(_WARM_UP_SECONDS)
        return self._read(_SAMPLE_SECONDS)

    def _read(self, seconds: float) -> Reading:
        """The median of the batches that fill `seconds`."""
        deadline = time.perf_counter() + _RETRY_SECONDS
        while True:
            queued, start = machine.seconds_queued(), time.perf_counter()
            median = statistics.median(self._batches(seconds))
            end = time.perf_counter()
            disturbed = machine.seconds_queued() - queued > _TOLERATED_QUEUEING * (end - start)
            if not disturbed or end > deadline:
                return Reading(median, disturbed)

    def _batches(self, seconds: float) -> list[float]:
        deadline = time.perf_counter() + seconds
        times: list[float] = []
        while not times or time.perf_counter() < deadline:
            calls = max(round(_BATCH_SECONDS / self._least), 1)
            each = self._timer.timeit(calls) / calls
            self._least = min(self._least, each)
            times.append(each - self._overhead)
        return times
