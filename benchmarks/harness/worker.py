"""The inside of a worker process: one runtime, one case at a time, and a loop that answers requests."""

from __future__ import annotations

import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import runtimes
from benchmarks.cases import BENCHMARKS
from benchmarks.cases.exchange import Array, bytes_in, fetch, opened, store
from benchmarks.harness.compare import difference
from benchmarks.meters import machine
from benchmarks.meters.timing import Reading, Stopwatch
from benchmarks.runtimes.base import Call, Runtime, Settings


class Failure(NamedTuple):
    """The answer to a request that raised."""

    message: str
    is_unimplemented: bool = False


class Session:
    """Its public methods are the requests."""

    runtime: Runtime

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._stopwatches: dict[str, Stopwatch] = {}
        self._first_seconds: dict[str, float] = {}
        self._updated: list[tuple[Array, Any]] = []
        """The arguments that an op changes in place, each with its stored original."""
        self._tolerance: float | None = None

    def start(self, name: str, settings: Settings) -> str | None:
        """The runtime's version, or None if it isn't installed."""
        try:
            self.runtime = runtimes.start(name, settings)
        except ModuleNotFoundError as error:
            if error.name != runtimes.RUNTIMES[name].package:
                raise
            return None
        if settings.kernels:
            machine.keep_freed_memory()
        else:
            machine.settle_allocator()
        return self.runtime.version

    def load(self, op: str, stored: list[Any]) -> list[str]:
        """Returns the names of the runtime's spellings."""
        self.unload()
        if self.runtime.offers(op):
            arguments, benchmark = fetch(stored, self.runtime.upload), BENCHMARKS[op]
            self._updated = [(arguments[position], stored[position]) for position in benchmark.updates]
            self._tolerance = benchmark.tolerance
            self._calls = dict(self.runtime.spellings(op, arguments))
        return list(self._calls)

    def unload(self) -> None:
        self._calls, self._stopwatches, self._updated = {}, {}, []

    def release(self) -> None:
        """Lets go of the case, and of the device's memory."""
        self.unload()
        self.runtime.release()

    def save_results(self, spelling: str, folder: Path | None) -> tuple[list[Any], int]:
        """Also returns how many bytes the call allocated for them."""
        results, _ = self._run_afresh(self._calls[spelling])
        return store(results, folder, "result"), 0 if self._updated else bytes_in(results)

    def check(self, spelling: str, expected: list[Any]) -> str | None:
        """How a spelling's results differ from kgen's, if they do."""
        results, self._first_seconds[spelling] = self._run_afresh(self._calls[spelling])
        return self._difference(results, expected)

    def probe(self, spelling: str, patience: float) -> Reading:
        """A rough time. A first call that outlasted `patience` is taken at its word, unless the runtime compiles."""
        self._stopwatches[spelling] = stopwatch = Stopwatch(self._calls[spelling], self.runtime.wait)
        seconds = self._first_seconds[spelling]
        return stopwatch.probe() if seconds < patience or self.runtime.compiles else Reading(seconds, disturbed=False)

    def sample(self, spelling: str) -> Reading:
        return self._stopwatches[spelling].sample()

    def peak_bytes(self, spelling: str) -> int | None:
        return self.runtime.peak_bytes(self._calls[spelling])

    def describe_device(self) -> tuple[str, float]:
        return self.runtime.describe_device()

    def _difference(self, results: list[Array], expected: list[Any]) -> str | None:
        return difference(results, list(map(opened, expected)), self._tolerance)

    def _run_afresh(self, call: Call) -> tuple[list[Array], float]:
        for target, original in self._updated:
            target[...] = fetch(original, self.runtime.upload)
        self.runtime.wait()
        start = time.perf_counter()
        returned = call()
        self.runtime.wait()
        seconds = time.perf_counter() - start
        results = returned if isinstance(returned, tuple) else [target for target, _ in self._updated] or [returned]
        return [self.runtime.download(result) for result in results], seconds


def answer(server: object, request: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(server, request)(*arguments)
    except runtimes.NoDeviceError as error:
        return Failure(str(error))
    except Exception as error:  # the parent reports it, and goes on to the next case
        return Failure(traceback.format_exc(limit=-1), isinstance(error, NotImplementedError))


def serve(server: object) -> None:
    """Answers on the connection that the command line names."""
    connection = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(answer(server, *connection.recv()))


def main() -> None:
    serve(Session())
