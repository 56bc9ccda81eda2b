"""kgen itself, called as a user would; and the same ops without their checks, which only this file can make."""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import kgen
from benchmarks.cases import BENCHMARKS
from benchmarks.results import CHECKED, UNCHECKED
from benchmarks.runtimes.arrays import ArrayRuntime
from benchmarks.runtimes.base import Call, Settings, Spellings, calling
from kgen import ir
from kgen.build.in_memory import load
from kgen.build.pipeline import proved_ops
from kgen.check import check_source
from kgen.ir.walk import checks_in
from kgen.runtime.op import op_of
from kgen.syntax import read_source

_ROOT = Path(__file__).parents[2]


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
            yield CHECKED, calling(_outside(op), *arguments)
        else:
            yield CHECKED, calling(getattr(kgen.indexing if group == "indexing" else kgen.ops, op), *arguments)
        if self.settings.checks:
            function = getattr(_unchecked_indexing(), op) if group == "indexing" else unchecked(op)
            yield UNCHECKED, calling(function, *arguments)

    def peak_bytes(self, call: Call) -> int | None:
        kgen.empty_pool()
        return super().peak_bytes(call)


@cache
def _ops_in(path: Path) -> dict[str, ir.Op]:
    source = read_source(path, path.relative_to(_ROOT).as_posix())
    return {op.name: op for op in proved_ops(check_source(source, path.parent))}


def _proved(name: str) -> ir.Op:
    paths = (*_ROOT.glob("specs/*.kg"), *_ROOT.glob("benchmarks/specs/*.kg"))
    mentions = (path for path in paths if f"op {name}" in path.read_text(encoding="utf-8"))
    return next(ops[name] for ops in map(_ops_in, mentions) if name in ops)


@cache
def _outside(name: str) -> Callable[..., Any]:
    return load(_proved(name))


@cache
def unchecked(name: str) -> Callable[..., Any]:
    """The op as it would be if every check, those of its invariants included, had been proved."""
    op = _proved(name)
    verdicts = {check.number: ir.Verdict("proved") for check in checks_in(op.body)}
    function = load(dataclasses.replace(op, findings=dataclasses.replace(op.findings, verdicts=verdicts)))
    if op_of(function).signature.sites:  # or the checks would seem to cost less than they do
        raise RuntimeError(f"the compiler kept a check of {name} although its verdict is proved")
    return function


class _UncheckedOps:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        vars(self)[name] = unchecked(name)
        return unchecked(name)


@cache
def _unchecked_indexing() -> Any:
    """A second copy of the module, over unchecked ops."""
    spec = kgen.indexing.__spec__
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["ops"] = _UncheckedOps()
    return module
