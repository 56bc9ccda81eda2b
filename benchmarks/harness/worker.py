"""The inside of a worker process: one runtime, one case at a time, and a loop that answers requests."""

from __future__ import annotations

import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import runtimes
from benchmarks.cases.exchange import Array, bytes_in, fetch, store
from benchmarks.harness.compare import difference
from benchmarks.meters import machine
from benchmarks.meters.timing import Reading, Stopwatch
from benchmarks.runtimes.base import Call, Runtime, Settings


class Failure(NamedTuple):
    """The answer to a request that raised."""

    message: str


class Probe(NamedTuple):
    reading: Reading
    mismatch: str | None


class Session:
    """Its public methods are the requests."""

    runtime: Runtime

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._stopwatches: dict[str, Stopwatch] = {}
        self._updated: tuple[Array, Any] | None = None
        """The argument that an op changes in place, and its stored original."""

    def start(self, name: str, settings: Settings) -> str | None:
        """The runtime's version, or None if it isn't installed."""
        try:
            self.runtime = runtimes.start(name, settings)
        except ModuleNotFoundError as error:
            if error.name != runtimes.RUNTIMES[name].package:
                raise
            return None
        machine.settle_allocator()
        return self.runtime.version

    def load(self, op: str, stored: list[Any], in_place: bool) -> list[str]:
        """Returns the names of the runtime's spellings."""
        self._calls, self._stopwatches, self._updated = {}, {}, None
        if self.runtime.offers(op):
            arguments = fetch(stored, self.runtime.upload)
            self._updated = (arguments[0], stored[0]) if in_place else None
            self._calls = dict(self.runtime.spellings(op, arguments))
        return list(self._calls)

    def save_results(self, spelling: str, folder: Path) -> tuple[list[Path], int]:
        """Also returns how many bytes the call allocated for them."""
        results, _ = self._run_afresh(spelling)
        return store(results, folder, "result"), 0 if self._updated else bytes_in(results)

    def probe(self, spelling: str, expected: list[Path], patience: float) -> Probe | None:
        """Checks a spelling and times it roughly, or gives None if the library turns out not to implement it.

        A first call that outlasts `patience` is taken at its word, unless the runtime compiles then.
        """
        try:
            results, seconds = self._run_afresh(spelling)
        except NotImplementedError:
            return None
        mismatch = difference(results, [np.load(path, mmap_mode="r") for path in expected])
        del results
        self._stopwatches[spelling] = stopwatch = Stopwatch(self._calls[spelling], self.runtime.wait)
        is_hopeful = seconds < patience or self.runtime.compiles
        return Probe(stopwatch.probe() if is_hopeful else Reading(seconds, disturbed=False), mismatch)

    def sample(self, spelling: str) -> Reading:
        return self._stopwatches[spelling].sample()

    def peak_bytes(self, spelling: str) -> int | None:
        return self.runtime.peak_bytes(self._calls[spelling])

    def describe_device(self) -> tuple[str, float]:
        return self.runtime.describe_device()

    def _run_afresh(self, spelling: str) -> tuple[list[Array], float]:
        if self._updated:
            target, original = self._updated
            target[...] = fetch(original, self.runtime.upload)
        self.runtime.wait()
        start = time.perf_counter()
        returned = self._calls[spelling]()
        self.runtime.wait()
        seconds = time.perf_counter() - start
        results = self._updated[:1] if self._updated else returned if isinstance(returned, tuple) else (returned,)
        return [self.runtime.download(result) for result in results], seconds


def serve(connection: Connection) -> None:
    session = Session()
    with suppress(EOFError, ConnectionError):
        while True:
            request, arguments = connection.recv()
            try:
                answer = getattr(session, request)(*arguments)
            except runtimes.NoDeviceError as error:
                answer = Failure(str(error))
            except Exception:  # the parent reports it, and goes on to the next case
                answer = Failure(traceback.format_exc(limit=-1))
            connection.send(answer)


def main() -> None:
    serve(Connection(int(sys.argv[1])))
