"""kgen itself, called as a user would, and without its checks."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import kgen
from benchmarks.cases import BENCHMARKS
from benchmarks.reporting.results import CHECKED, UNCHECKED
from benchmarks.runtimes.arrays import ArrayRuntime
from benchmarks.runtimes.base import Call, Settings, Spellings, calling


class Kgen(ArrayRuntime):
    compiles = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.version = kgen.__version__
        self._modes = ExitStack()
        if settings.device == "simulator":
            self._modes.enter_context(kgen.simulate())  # for the rest of this process's life

    def offers(self, op: str) -> bool:
        return True

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        group = BENCHMARKS[op].group
        if group == "outside":
            yield CHECKED, calling(_compiled().outside(op), *arguments)
        else:
            yield CHECKED, calling(getattr(kgen.indexing if group == "indexing" else kgen.ops, op), *arguments)
        if self.settings.checks:
            function = (
                getattr(_compiled().unchecked_indexing(), op) if group == "indexing" else _compiled().unchecked(op)
            )
            yield UNCHECKED, calling(function, *arguments)

    def peak_bytes(self, call: Call) -> int | None:
        kgen.empty_pool()
        return super().peak_bytes(call)


def _compiled() -> Any:
    return importlib.import_module("benchmarks.runtimes.compiled")
