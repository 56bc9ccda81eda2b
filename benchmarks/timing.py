"""The clock. Every runtime's call is a function without arguments, and is timed by the same loop."""

from __future__ import annotations

import statistics
import time
import timeit
from collections.abc import Callable
from functools import cache

_BATCH_SECONDS = 0.001
_WARM_UP_SECONDS = 0.004
_SAMPLE_SECONDS = 0.006
_LONG_CALL_SECONDS = 0.04
"""Waking threads and filling caches are lost in a call this long, so it needs no warm-up each time."""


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

        self._timer = timeit.Timer(call, timer=clock)
        self._estimate = float("inf")

    def probe(self) -> float:
        """Seconds for a call, roughly, and erring low. It sizes the batches of `sample`."""
        self._estimate = self._timer.timeit(1)
        if self._estimate < _LONG_CALL_SECONDS:
            for _ in range(2):
                self._estimate = min(self._estimate, *self._batches(_BATCH_SECONDS))
        return self._estimate

    def sample(self) -> float:
        """Seconds for a call: the median of a few batches, after a warm-up."""
        if self._estimate < _LONG_CALL_SECONDS:
            self._batches(_WARM_UP_SECONDS)
        return statistics.median(self._batches(_SAMPLE_SECONDS))

    def _batches(self, seconds: float) -> list[float]:
        calls, overhead = max(round(_BATCH_SECONDS / self._estimate), 1), _loop_seconds()
        deadline = time.perf_counter() + seconds
        times: list[float] = []
        while not times or time.perf_counter() < deadline:
            times.append(self._timer.timeit(calls) / calls - overhead)
        return times
