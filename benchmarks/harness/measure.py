"""The course of one case: draw it, check and probe every spelling, then time the contenders in shuffled rounds."""

from __future__ import annotations

import math
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases.exchange import bytes_in, store
from benchmarks.cases.model import Case
from benchmarks.harness.workers import Answerer, RequestError, answers_of, ask_each
from benchmarks.reporting.results import CHECKED, KGEN, UNCHECKED, Measurement, Run, Timing
from benchmarks.runtimes.base import Settings

_HOPELESS = 2.0
"""A library's spelling is dropped if its probe takes this many times the best one's."""
_SLOW_SECONDS = 0.2
_ROUNDS_IF_SLOW = 3
Workers = dict[str, Answerer]
"""By the name of their runtime. The first is kgen's."""


def start(workers: Sequence[Answerer], settings: Settings) -> tuple[dict[str, str | None], Workers]:
    """Each runtime's version, and the workers whose libraries are installed."""
    found = ask_each([(worker, (worker.name, settings)) for worker in workers], "start")
    versions = {worker.name: version for worker, version in zip(workers, found, strict=True)}
    return versions, {worker.name: worker for worker in workers if versions[worker.name]}


def new_run(ours: Answerer, settings: Settings, rounds: int, versions: dict[str, str | None]) -> Run:
    hardware, bandwidth = ours.ask("describe_device")
    return Run(settings.device, hardware, settings.threads, bandwidth, rounds, versions)


def unmeasured(case: Case, *failures: str) -> Measurement:
    return Measurement(case.benchmark.op, case.benchmark.group, case.variant, case.size, failures=list(failures))


def measure(case: Case, workers: Workers, rounds: int, device: str) -> Measurement:
    # Elsewhere a slow first call is more likely to be a library setting itself up.
    is_patient = (case.size, device) != ("large", "cpu") or case.benchmark.is_kernel
    measurement = unmeasured(case)
    try:
        with tempfile.TemporaryDirectory(prefix="kgen-benchmark-") as folder:
            agreeing = check(case, workers, Path(folder), measurement)
        probe(agreeing, workers, math.inf if is_patient else _SLOW_SECONDS, measurement)
        time_in_rounds(contenders(measurement.timings), workers, rounds)
        if case.size == "large":  # smaller results are lost in the size of a page
            measurement.peak_bytes = workers[KGEN].ask("peak_bytes", CHECKED)
    except RequestError as error:
        measurement.failures.append(str(error))
    return measurement


def check(case: Case, workers: Workers, folder: Path | None, measurement: Measurement) -> list[tuple[str, str]]:
    """Loads a case, and gives the runtime and the name of each spelling whose results are kgen's."""
    workload, agreeing = case.workload(), []
    request = (case.benchmark.op, store(workload.arguments, folder, "argument"))
    offered = dict(zip(workers, answers_of([(worker, request) for worker in workers.values()], "load"), strict=True))
    if isinstance(offered[KGEN], RequestError):
        raise offered[KGEN]
    expected, measurement.result_bytes = workers[KGEN].ask("save_results", CHECKED, folder)
    measurement.argument_bytes, measurement.untouched_bytes = bytes_in(workload.arguments), workload.untouched
    for name, spellings in offered.items():
        if isinstance(spellings, RequestError):
            measurement.failures.append(str(spellings))
            continue
        for spelling in spellings:
            # Without the unchecked op, only the cost of the checks is unknown.
            troubles = measurement.left_out if (name, spelling) == (KGEN, UNCHECKED) else measurement.failures
            try:
                if mismatch := workers[name].ask("check", spelling, expected):
                    troubles.append(f"{name} {spelling}: {mismatch}")
                else:
                    agreeing.append((name, spelling))
            except RequestError as error:
                if error.is_unimplemented:
                    measurement.left_out.append(f"{name} {spelling}: not implemented")
                else:
                    troubles.append(f"{error} (in {spelling})")
    return agreeing


def probe(spellings: Sequence[tuple[str, str]], workers: Workers, patience: float, measurement: Measurement) -> None:
    for name, spelling in spellings:
        try:
            measurement.timings.append(Timing(name, spelling, *workers[name].ask("probe", spelling, patience)))
        except RequestError as error:
            measurement.failures.append(f"{error} (in {spelling})")


def contenders(timings: Sequence[Timing], slack: float = 0) -> list[Timing]:
    """`slack` is in seconds."""
    best = min((timing.probe for timing in timings if timing.is_library), default=math.inf)
    return [
        timing
        for timing in timings
        if not timing.is_library
        or timing.probe <= _HOPELESS * best + slack
        or (timing.probe_disturbed and timing.probe < _SLOW_SECONDS)
    ]


def time_in_rounds(timings: Sequence[Timing], workers: Workers, rounds: int) -> None:
    order = list(timings)
    for number in range(rounds):
        random.shuffle(order)
        for timing in order:
            if number < _ROUNDS_IF_SLOW or timing.seconds < _SLOW_SECONDS:
                reading = workers[timing.runtime].ask("sample", timing.spelling)
                timing.samples.append(reading.seconds)
                timing.disturbed_samples += reading.disturbed
