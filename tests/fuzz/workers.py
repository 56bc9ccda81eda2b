"""Runs cases in another process, so that a crash, a hang or a sanitizer's report is put down to its spec."""

import faulthandler
import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import kgen
from kgen import ir
from kgen.runtime.toolchain import cxx
from tests.fuzz import streams, trials
from tests.fuzz.cases import Failure

_PRELOADED = ("libasan.so", "libubsan.so", "libstdc++.so")
_SANITIZERS = (
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    # These three make an optimised build four times as quick. AddressSanitizer still sees a bad pointer in use.
    "-fno-sanitize=vptr,null,pointer-overflow,object-size,alignment",
    "-fno-sanitize-address-use-after-scope",
    "--param=asan-instrumentation-with-call-threshold=0",
)
_TURN = "now running turn "
_SECONDS_PER_TURN, _SECONDS_TO_COMPILE = 60, 900
_BATCHES_PER_PROCESS = 200
"""A process never unloads the libraries that it compiled."""


@contextmanager
def environment(sanitize=False, races=False):
    """What workers inherit."""
    # Provers are forked from a process without the sanitizers, under which Z3 is several times slower.
    multiprocessing.forkserver.ensure_running()
    variables = {"OPENBLAS_NUM_THREADS": "1", trials.METERED: "1" * races}
    if sanitize:
        variables |= {
            "CXXFLAGS": f"{' '.join(_SANITIZERS)} {os.environ.get('CXXFLAGS', '')}",
            # Without the preload, AddressSanitizer runs and misses overflows.
            "LD_PRELOAD": " ".join(map(_library, _PRELOADED)),
            "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=16",
        }
    with mock.patch.dict(os.environ, variables):
        yield


def can_sanitize():
    return all(Path(_library(name)).is_absolute() for name in _PRELOADED)


def _library(name):
    return subprocess.check_output([*cxx.compiler(), f"-print-file-name={name}"], text=True).strip()


class Worker:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "stderr")
        self._prover = ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))
        self._runner = self._new_runner()

    def _new_runner(self):
        spawning = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, spawning, _start, (self._log,), max_tasks_per_child=_BATCHES_PER_PROCESS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._prover.shutdown()
        self._runner.shutdown()
        self._folder.cleanup()

    def run(self, cases, context=nullcontext):
        """A report on each case, built and run inside `context()`."""
        ops = self._prover.submit(_prove, cases, context).result()
        proved = [(case, op) for case, op in zip(cases, ops, strict=True) if isinstance(op, ir.Op)]
        with tempfile.TemporaryDirectory(dir=self._folder.name) as cache:
            reports = iter(self._run(proved, context, cache, {}))
        return [next(reports) if isinstance(op, ir.Op) else op for op in ops]

    def _run(self, proved, context, cache, crashes):
        """After a crash all is run again, up to that turn as it was, so that `cache` has the batches."""
        try:
            return self._runner.submit(_run, proved, context, cache, crashes).result()
        except BrokenProcessPool:
            self._runner.shutdown()
            self._runner = self._new_runner()
        log = self._log.read_text(errors="replace")
        turn, _, last_words = log.rpartition(_TURN)[2].partition("\n")
        if _TURN not in log or not turn.isdecimal():
            raise RuntimeError(f"the worker ended outside any case:\n{log[-4000:]}")
        return self._run(proved, context, cache, crashes | {int(turn): Failure("a crash", last_words[:2000])})


def _prove(cases, context):
    with context():
        return list(map(trials.prove, cases))


def _start(log):
    with log.open("wb") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    # Compilers need no sanitizer, and are slow under one.
    if not os.environ.pop("LD_PRELOAD", None):
        faulthandler.enable()
    tempfile.tempdir = str(log.parent)

    # The runtime's own libraries are built now, with the ordinary flags and into the ordinary cache.
    op = kgen.compile("op start(x: i64[N]) -> (y: i64):\n    y = N\n").start
    op([1])
    with kgen.simulate() as simulator:
        streams.fail_beside(simulator)


def _announce(turn):
    print(f"{_TURN}{turn}", file=sys.stderr, flush=True)
    faulthandler.dump_traceback_later(_SECONDS_TO_COMPILE if turn is None else _SECONDS_PER_TURN, exit=True)


def _run(proved, context, cache, crashes):
    with context(), mock.patch.dict(os.environ, KGEN_CACHE_DIR=cache):
        reports = trials.run(proved, _announce, crashes)
    faulthandler.cancel_dump_traceback_later()
    return reports
