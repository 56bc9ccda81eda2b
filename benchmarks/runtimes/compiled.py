"""Ops that the benchmark compiles itself: the specs outside the library, and ops without their checks.

Only this file can make the latter. It needs the compiler, which a machine that only runs ops may lack.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import inspect
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import kgen
from kgen import ir
from kgen.check import check_source
from kgen.driver.in_memory import load
from kgen.driver.pipeline import proved_ops
from kgen.ir.walk import checks_in
from kgen.runtime.op import op_of
from kgen.syntax import read_source

_ROOT = Path(__file__).parents[2]


@cache
def _proved(name: str) -> ir.Op:
    paths = (*_ROOT.glob("specs/*.kg"), *_ROOT.glob("benchmarks/specs/**/*.kg"))
    path = next(path for path in paths if re.search(rf"^op {name}\b", path.read_text(encoding="utf-8"), re.MULTILINE))
    checked = check_source(read_source(path, path.relative_to(_ROOT).as_posix()), path.parent)
    (op,) = proved_ops(dataclasses.replace(checked, ops=tuple(op for op in checked.ops if op.name == name)))
    return op


@cache
def outside(name: str) -> Callable[..., Any]:
    return inspect.unwrap(load(_proved(name)))


@cache
def unchecked(name: str) -> Callable[..., Any]:
    """The op as it would be if every check, those of its invariants included, had been proved."""
    op = _proved(name)
    verdicts = {check.number: ir.Verdict("proved") for check in checks_in(op.body)}
    function = load(dataclasses.replace(op, findings=dataclasses.replace(op.findings, verdicts=verdicts)))
    if op_of(function).signature.sites:  # or the checks would seem to cost less than they do
        raise RuntimeError(f"the compiler kept a check of {name} although its verdict is proved")
    return inspect.unwrap(function)  # as bare as an op of a package


class _UncheckedOps:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        vars(self)[name] = unchecked(name)
        return unchecked(name)


@cache
def unchecked_indexing() -> Any:
    """A second copy of the module, over unchecked ops."""
    spec = kgen.indexing.__spec__
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["ops"] = _UncheckedOps()
    return module
