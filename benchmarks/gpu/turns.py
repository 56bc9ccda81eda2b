"""Many processes draw, compile and check cases at once. Only the timings take turns, with all the others stopped."""

from __future__ import annotations

import re
import signal
import time
from collections import Counter, deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any, NamedTuple, TextIO

from benchmarks.cases.model import Case
from benchmarks.harness.measure import unmeasured
from benchmarks.harness.worker import Failure
from benchmarks.harness.workers import RequestError, Worker, WorkerDiedError
from benchmarks.reporting.results import GRAPH, KERNEL_SUM, Measurement, Run
from benchmarks.runtimes.base import Settings

_CHECK_SECONDS, _TURN_SECONDS = 150, 15
"""A process that takes longer has hung, and is ended."""
_METHODS = ((GRAPH, KERNEL_SUM), (GRAPH,), ())
"""The ways to a device time that a case may use, by how many processes it has killed."""
_OUT_OF_MEMORY = re.compile(r"out of memory|MemoryError", re.IGNORECASE)


class _Task(NamedTuple):
    case: Case | None
    """None while the process starts."""
    since: float


class Turns:
    """A case that raises or hangs fails alone. One that lacked memory or killed its process is tried again."""

    def __init__(self, peers: Sequence[str], settings: Settings, deadline: float, log: TextIO) -> None:
        self._peers, self._settings, self._deadline, self._log = peers, settings, deadline, log
        self._tasks: dict[Worker, _Task] = {}
        self._left: deque[Case] = deque()
        self._measured: dict[Case, Measurement] = {}
        self._deaths: Counter[Case] = Counter()
        self._run: Run | None = None
        self.trouble = "out of time"
        """Why there is no run, if there is none."""

    def measured(self, cases: Sequence[Case], processes: int) -> Run | None:
        self._left.extend(cases)
        try:
            for _ in range(min(processes, len(cases))):
                self._start()
            while self._tasks and time.monotonic() < self._deadline:
                ready = wait(list(self._tasks), 0.2)  # type: ignore[arg-type]
                for worker, task in list(self._tasks.items()):
                    if worker in ready or time.monotonic() > task.since + _CHECK_SECONDS:
                        self._attend(worker, task)
        finally:
            for worker, task in self._tasks.items():
                self._note(f"{task.case or 'starting'}: out of time")
                worker.signal_group(signal.SIGKILL)
            for worker in self._tasks:
                worker.end()
        if self._run:
            self._run.measurements = [self._measured[case] for case in cases if case in self._measured]
        return self._run

    def _start(self) -> None:
        worker = Worker("benchmark", self._settings.threads, "benchmarks.gpu.bench", self._log)
        self._tasks[worker] = _Task(None, time.monotonic())
        worker.send("start", (self._peers, self._settings))

    def _attend(self, worker: Worker, task: _Task) -> None:
        start, can_go_on = time.monotonic(), True
        try:
            self._answer(worker, 0)
            if task.case:
                measurement, can_go_on = self._alone(worker, "time")
                self._record(task.case, measurement)
            elif not self._run:
                self._run = self._alone(worker, "new_run")
        except (RequestError, WorkerDiedError) as error:
            if time.monotonic() > self._deadline:
                return
            self._note(str(error))
            self.trouble, can_go_on = str(error).splitlines()[-1], False
            if task.case:
                self._record(task.case, unmeasured(task.case, str(error)))
                self._deaths[task.case] += 1
                is_hung = start > task.since + _CHECK_SECONDS
                if isinstance(error, WorkerDiedError) and not is_hung and self._deaths[task.case] < len(_METHODS):
                    self._left.append(task.case)
        took = f"{start - task.since:.1f} s, and {time.monotonic() - start:.2f} s alone"
        self._note(f"{task.case or 'starting'}: {took}")
        if can_go_on and self._left:
            case = self._left.popleft()
            self._tasks[worker] = _Task(case, time.monotonic())
            methods = _METHODS[min(self._deaths[case], len(_METHODS) - 1)]
            worker.send("check", (case.benchmark.op, case.variant, case.size, case.scale, methods))
            return
        del self._tasks[worker]
        worker.signal_group(signal.SIGKILL)
        worker.end()
        if task.case and self._left:
            self._start()

    def _record(self, case: Case, measurement: Measurement) -> None:
        if case not in self._measured and _OUT_OF_MEMORY.search(" ".join(measurement.failures + measurement.left_out)):
            self._left.append(case)
        self._measured[case] = measurement

    def _alone(self, worker: Worker, request: str) -> Any:
        others = [other for other in self._tasks if other is not worker]
        try:
            for other in others:
                other.signal_group(signal.SIGSTOP)
            worker.send(request, ())
            return self._answer(worker, min(_TURN_SECONDS, self._deadline - time.monotonic()))
        finally:
            for other in others:
                other.signal_group(signal.SIGCONT)

    def _answer(self, worker: Worker, seconds: float) -> Any:
        if not wait([worker], max(seconds, 0)):  # type: ignore[list-item]
            raise WorkerDiedError("it took too long, and was ended")
        answer = worker.receive()
        if isinstance(answer, Failure):
            raise RequestError(worker.name, answer)
        return answer

    def _note(self, line: str) -> None:
        print(line, file=self._log, flush=True)
