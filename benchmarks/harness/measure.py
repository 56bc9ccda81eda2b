"""The course of one case: draw it, check and probe every spelling, then time the contenders in shuffled rounds."""

from __future__ import annotations

import math
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases.exchange import bytes_in, store
from benchmarks.cases.model import Case
from benchmarks.harness.workers import RequestError, Worker, ask_each
from benchmarks.reporting.results import CHECKED, KGEN, Measurement, Run, Timing
from benchmarks.runtimes.base import Settings

_HOPELESS = 2.0
"""A library's spelling is dropped if its probe takes this many times the best one's."""
_SLOW_SECONDS = 0.2
_ROUNDS_IF_SLOW = 3


def begin(workers: Sequence[Worker], settings: Settings, rounds: int) -> tuple[Run, list[Worker]]:
    """A run with no cases yet, and the workers whose libraries are installed. The first is kgen's."""
    found = ask_each([(worker, (worker.name, settings)) for worker in workers], "start")
    hardware, bandwidth = workers[0].ask("describe_device")
    versions = {worker.name: version for worker, version in zip(workers, found, strict=True)}
    run = Run(settings.device, hardware, settings.threads, bandwidth, rounds, versions)
    return run, [worker for worker in workers if versions[worker.name]]


def measure(case: Case, workers: Sequence[Worker], rounds: int, device: str) -> Measurement:
    measurement = Measurement(case.benchmark.op, case.benchmark.group, case.variant, case.size)
    by_name = {worker.name: worker for worker in workers}
    try:
        _probe(case, by_name, device, measurement)
        _time(by_name, rounds, measurement)
        if case.size == "large":  # smaller results are lost in the size of a page
            measurement.peak_bytes = by_name[KGEN].ask("peak_bytes", CHECKED)
    except RequestError as error:
        measurement.failures.append(str(error))
    return measurement


def _probe(case: Case, workers: dict[str, Worker], device: str, measurement: Measurement) -> None:
    # Elsewhere a slow first call is more likely to be a library setting itself up.
    patience = _SLOW_SECONDS if (case.size, device) == ("large", "cpu") else math.inf
    workload = case.workload()
    with tempfile.TemporaryDirectory(prefix="kgen-benchmark-") as folder:
        request = (case.benchmark.op, store(workload.arguments, Path(folder), "argument"), case.benchmark.in_place)
        offered = ask_each([(worker, request) for worker in workers.values()], "load")
        expected, measurement.result_bytes = workers[KGEN].ask("save_results", CHECKED, Path(folder))
        measurement.argument_bytes, measurement.untouched_bytes = bytes_in(workload.arguments), workload.untouched
        for worker, spellings in zip(workers.values(), offered, strict=True):
            for spelling in spellings:
                try:
                    probe = worker.ask("probe", spelling, expected, patience)
                except RequestError as error:
                    measurement.failures.append(f"{spelling} in {error}")
                    continue
                if probe is None:
                    measurement.unimplemented.append(f"{worker.name} {spelling}")
                elif probe.mismatch:
                    measurement.failures.append(f"{worker.name} {spelling}: {probe.mismatch}")
                else:
                    measurement.timings.append(Timing(worker.name, spelling, *probe.reading))


def contenders(timings: Sequence[Timing]) -> list[Timing]:
    best = min((timing.probe for timing in timings if timing.is_library), default=math.inf)
    return [
        timing
        for timing in timings
        if not timing.is_library
        or timing.probe <= _HOPELESS * best
        or (timing.probe_disturbed and timing.probe < _SLOW_SECONDS)
    ]


def _time(workers: dict[str, Worker], rounds: int, measurement: Measurement) -> None:
    order = contenders(measurement.timings)
    for number in range(rounds):
        random.shuffle(order)
        for timing in order:
            if number < _ROUNDS_IF_SLOW or timing.seconds < _SLOW_SECONDS:
                reading = workers[timing.runtime].ask("sample", timing.spelling)
                timing.samples.append(reading.seconds)
                timing.disturbed_samples += reading.disturbed
