"""The time that a GPU spends on a call, without the host's part in it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.meters.timing import Stopwatch

Call = Callable[[], object]
_SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""
_CYCLES_A_SECOND = 2e9
_SAMPLES, _SAMPLE_SECONDS, _MOST_REPEATS = 5, 0.002, 40
_LONG_CALL_SECONDS = 0.02
_LAUNCH_SECONDS = 20e-6
"""More than the host takes to launch a graph."""
_QUIET_LAUNCHES, _QUIET_SECONDS = 20, 0.005
"""Beside another process's kernel, each launch would wait a time slice: a millisecond or more."""
_PATIENCE_SECONDS = 3.0


class HostClock:
    """For a rehearsal, in which a graph is only its call."""

    def stream_pointer(self) -> int | None:
        return None

    def waits(self, call: Call) -> bool:
        return False

    def settle(self) -> bool:
        return True

    def replayed(self, replay: Call) -> list[float]:
        return [Stopwatch(replay, lambda: None).probe().seconds]

    def warm_profiler(self) -> None:
        pass

    def profiled(self, call: Call, latency: float) -> list[float]:
        raise RuntimeError("the simulator has no profiler")


class DeviceClock(HostClock):
    """Makes a stream of its own CuPy's current one, for good: the default stream can't be captured."""

    def __init__(self, cupy: Any) -> None:
        self._cuda, self._stream = cupy.cuda, cupy.cuda.Stream(non_blocking=True)
        self._stream.__enter__()
        self._kernel, self._patience = cupy.RawKernel(_SPIN, "spin"), _PATIENCE_SECONDS
        self._has_profiled = False
        self._spin(0)

    def stream_pointer(self) -> int | None:
        return int(self._stream.ptr)

    def waits(self, call: Call) -> bool:
        """Whether a call waits for the stream. Finding out by capturing it can abort the process, in C++."""
        for seconds in (0.002, 0.004, 0.008):  # the host may only have been slow
            self._spin(seconds)
            spun = self._stream.record()
            call()
            has_returned_first = not spun.done
            self._stream.synchronize()
            if has_returned_first:
                return False
        return True

    def settle(self) -> bool:
        """Waits for the kernels that other processes have left running, and says whether they have ended."""
        while self._round_trips() > _QUIET_SECONDS and self._patience > 0:
            pass
        return self._round_trips() <= _QUIET_SECONDS

    def replayed(self, replay: Call) -> list[float]:
        """Samples of the seconds that a graph takes, replayed back to back between two events."""
        once = self._between_events(replay, 1)
        if once > _LONG_CALL_SECONDS:
            return [once]
        return [self._between_events(replay, _repeats(once)) for _ in range(_SAMPLES)]

    def warm_profiler(self) -> None:
        if not self._has_profiled:
            self._has_profiled = True
            self.profiled(lambda: self._spin(0), _SAMPLE_SECONDS)

    def profiled(self, call: Call, latency: float) -> list[float]:
        """The sum of the times of a call's kernels and copies, whichever library launches them."""
        from torch.autograd import DeviceType
        from torch.profiler import ProfilerActivity, profile

        repeats = _repeats(latency / 2)
        with profile(activities=[ProfilerActivity.CUDA]) as profiler:
            for _ in range(repeats):
                call()
            self._stream.synchronize()
        events = profiler.profiler.kineto_results.events()  # `profiler.events()` takes seconds over many launches
        nanoseconds = sum(
            event.duration_ns()
            for event in events
            if event.device_type() == DeviceType.CUDA and not event.is_user_annotation()
        )
        if not nanoseconds:
            raise RuntimeError("the profiler saw no kernel")
        return [nanoseconds / 1e9 / repeats]

    def _spin(self, seconds: float) -> None:
        self._kernel((1,), (1,), (np.int64(seconds * _CYCLES_A_SECOND),))

    def _round_trips(self) -> float:
        start = time.perf_counter()
        for _ in range(_QUIET_LAUNCHES):
            self._spin(0)
            self._stream.synchronize()
        seconds = time.perf_counter() - start
        self._patience -= seconds * (seconds > _QUIET_SECONDS)
        return seconds

    def _between_events(self, replay: Call, repeats: int) -> float:
        start, end = self._cuda.Event(), self._cuda.Event()
        self._spin((repeats + 2) * _LAUNCH_SECONDS)  # meanwhile the host queues them all
        self._stream.record(start)
        for _ in range(repeats):
            replay()
        self._stream.record(end)
        end.synchronize()
        return float(self._cuda.get_elapsed_time(start, end)) / 1e3 / repeats


def _repeats(seconds: float) -> int:
    return min(max(round(_SAMPLE_SECONDS / max(seconds, 1e-6)), 1), _MOST_REPEATS)
