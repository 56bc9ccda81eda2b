"""The inside of a process that takes whole cases: all the runtimes share it, and so one context on the GPU.

`check` does all that is slow, while other such processes run. `time` is asked for when they have been stopped.
"""

from __future__ import annotations

import math
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from benchmarks.cases import BENCHMARKS
from benchmarks.cases.model import Case
from benchmarks.harness import measure
from benchmarks.harness.worker import Session, answer, serve
from benchmarks.harness.workers import Answerer, RequestError
from benchmarks.meters.device import DeviceClock, HostClock
from benchmarks.reporting.results import CHECKED, GRAPH, KERNEL_SUM, KGEN, Measurement, Run, Timing
from benchmarks.runtimes import ON_HOST
from benchmarks.runtimes.arrays import cupy_with_a_gpu
from benchmarks.runtimes.base import Call, Settings

_ROUNDS = 3
_SLOW_SECONDS = 0.04
"""A call that takes longer is timed once, since every other process is waiting."""
_HOST_SECONDS = 0.001
"""A spelling whose call is slower by this much may still be the fastest on the device."""


class DeviceSession(Session):
    """Also captures each spelling in a graph, and checks a replay's results too."""

    def __init__(self, clock: HostClock, name: str) -> None:
        super().__init__()
        self._clock, self._name = clock, name
        self._replays: dict[str, Call] = {}
        self.methods: Sequence[str] = ()

    def unload(self) -> None:
        super().unload()
        self._replays = {}

    def check(self, spelling: str, expected: list[Any]) -> str | None:
        if mismatch := super().check(spelling, expected):
            return mismatch
        call = self._calls[spelling]
        try:
            # kgen.deferred() itself refuses an op that waits.
            if GRAPH in self.methods and (self._name == KGEN or not self._clock.waits(call)):
                replay = self.runtime.captured(call)
                mismatch = self._difference(self._run_afresh(replay)[0], expected)
                if not mismatch:
                    self._replays[spelling] = replay
        except Exception as error:
            print(f"{self._name} {spelling} has no graph: {_one_line(error)}")
        if spelling not in self._replays and KERNEL_SUM in self.methods:
            with suppress(Exception):  # the profiler's first use takes seconds, which nobody else should wait for
                self._clock.warm_profiler()
        return f"in a graph, {mismatch}" if mismatch and self._name == KGEN else None

    def device_time(self, spelling: str, latency: float) -> tuple[str, list[float]]:
        if spelling in self._replays:
            return GRAPH, self._clock.replayed(self._replays[spelling])
        if KERNEL_SUM not in self.methods:
            raise RuntimeError("a process died in an earlier try, so this one went without the profiler")
        return KERNEL_SUM, self._clock.profiled(self._calls[spelling], latency)


class _Local(Answerer):
    """A session of this process, asked as a worker is."""

    def __init__(self, name: str, session: Session) -> None:
        self.name, self.session, self._answer = name, session, None

    def send(self, request: str, arguments: tuple[Any, ...]) -> None:
        self._answer = answer(self.session, request, arguments)

    def receive(self) -> Any:
        received, self._answer = self._answer, None
        return received


class Bench:
    """Its public methods are the requests."""

    def start(self, peers: Sequence[str], settings: Settings) -> None:
        self._clock = DeviceClock(cupy_with_a_gpu()) if settings.device == "cuda" else HostClock()
        self._settings = settings._replace(stream=self._clock.stream_pointer())
        self._sessions = {name: DeviceSession(self._clock, name) for name in (KGEN, *peers)}
        workers = [*map(_Local, self._sessions, self._sessions.values()), _Local(ON_HOST, Session())]
        self._versions, self._workers = measure.start(workers, self._settings)
        del self._versions[ON_HOST]

    def new_run(self) -> Run:
        self._clock.settle()
        return measure.new_run(self._workers[KGEN], self._settings, _ROUNDS, self._versions)

    def check(self, op: str, variant: str, size: str, scale: int, methods: Sequence[str]) -> None:
        for session in self._sessions.values():
            session.methods = methods
        case = Case(BENCHMARKS[op], variant, size, scale)
        self._measurement, self._agreeing = measure.unmeasured(case), []
        try:
            agreeing = measure.check(case, self._workers, None, self._measurement)
            self._agreeing = [(name, spelling) for name, spelling in agreeing if name != ON_HOST]
        except RequestError as error:
            self._measurement.failures.append(str(error))

    def time(self) -> tuple[Measurement, bool]:
        """Also says whether the process can go on: after a kernel has crashed, its context is lost."""
        measurement = self._measurement
        try:
            is_quiet = self._clock.settle()
            if (KGEN, CHECKED) in self._agreeing:
                measure.probe(self._agreeing, self._workers, math.inf, measurement)
            timings = measure.contenders(measurement.timings, _HOST_SECONDS)
            measure.time_in_rounds([each for each in timings if each.probe < _SLOW_SECONDS], self._workers, _ROUNDS)
            for timing in timings:
                timing.samples = timing.samples or [timing.probe]
                timing.disturbed_samples = timing.disturbed_samples if is_quiet else len(timing.samples)
                self._time_on_device(timing, measurement)
            for worker in self._workers.values():
                worker.ask("release")
        except Exception as error:
            measurement.failures.append(_one_line(error))
            return measurement, False
        return measurement, True

    def _time_on_device(self, timing: Timing, measurement: Measurement) -> None:
        try:
            session = self._sessions[timing.runtime]
            timing.method, timing.device_samples = session.device_time(timing.spelling, timing.seconds)
        except Exception as error:
            measurement.left_out.append(f"{timing.runtime} {timing.spelling} has no device time: {_one_line(error)}")


def _one_line(error: Exception) -> str:
    return " ".join(traceback.format_exception_only(error)[-1].split())[:300]


def main() -> None:
    serve(Bench())
