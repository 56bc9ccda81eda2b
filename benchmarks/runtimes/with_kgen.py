"""kgen itself, called as a user would, and without its checks."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import Context
from typing import Any, NoReturn

import kgen
from benchmarks.cases import BENCHMARKS
from benchmarks.reporting.results import CHECKED, UNCHECKED
from benchmarks.runtimes.arrays import ArrayRuntime
from benchmarks.runtimes.base import Call, Runtime, Settings, Spellings, calling, calling_as


class Kgen(ArrayRuntime):
    compiles = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.version = kgen.__version__
        self._modes, self._graphs = ExitStack(), ExitStack()
        if settings.device == "simulator":
            self._modes.enter_context(kgen.simulate())  # for the rest of this process's life

    def offers(self, op: str) -> bool:
        return True

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        benchmark = BENCHMARKS[op]
        if benchmark.is_kernel or benchmark.group == "outside":
            function = _compiled().outside(op)
        else:
            function = getattr(kgen.indexing if benchmark.group == "indexing" else kgen.ops, op)
        yield CHECKED, calling_as(op, function, *arguments)
        if self.settings.checks:
            try:
                is_indexing = benchmark.group == "indexing"
                function = getattr(_compiled().unchecked_indexing(), op) if is_indexing else _compiled().unchecked(op)
            except Exception as error:  # it is raised when this spelling is checked, and spares the other
                yield UNCHECKED, calling(_raise, error)
            else:
                yield UNCHECKED, calling_as(op, function, *arguments)

    def captured(self, call: Call) -> Call:
        with kgen.deferred():
            call()  # which compiles, or raises if the op must wait
        with kgen.deferred() as errors:
            self._graphs.callback(errors.release)
            return super().captured(call)

    def release(self) -> None:
        self._graphs.close()
        super().release()

    def peak_bytes(self, call: Call) -> int | None:
        kgen.empty_pool()
        return super().peak_bytes(call)


class KgenOnHost(Runtime):
    """What a GPU's results are compared with, for the kernels whose peer has only the CPU."""

    version = kgen.__version__

    def offers(self, op: str) -> bool:
        return BENCHMARKS[op].group in ("science", "further", "unseen")

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        # An empty context is outside this process's kgen.simulate().
        yield CHECKED, calling(Context().run, calling_as(op, _compiled().outside(op), *arguments))


def _raise(error: Exception) -> NoReturn:
    raise error


def _compiled() -> Any:
    return importlib.import_module("benchmarks.runtimes.compiled")
