"""The ops to test, each with what the Python file beside its spec has for it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from kgen import ir
from kgen.check import check_source
from kgen.diagnostics import Diagnostic, SpecError
from kgen.driver.in_memory import load
from kgen.driver.pipeline import proved
from kgen.driver.specs import BuildError, find_specs
from kgen.syntax import read_source


@dataclass
class Subject:
    """Nothing is proved, compiled or imported until it is asked for, so finding ops is quick."""

    path: Path
    checked: ir.Op

    @property
    def name(self) -> str:
        return self.checked.name

    @cached_property
    def op(self) -> ir.Op:
        return proved(self.checked)

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        return load(self.op)

    @property
    def reference(self) -> Callable[..., Any] | None:
        return self.beside.get(self.name)

    @property
    def inputs(self) -> Callable[..., Any] | None:
        return self.beside.get(f"{self.name}_inputs")

    @property
    def tolerance(self) -> float:
        return float(self.beside.get(f"{self.name}_tolerance", 0))

    @cached_property
    def beside(self) -> dict[str, Any]:
        """The names of the reference file. It may import its neighbours, but they hide no installed module."""
        file = self.path.with_suffix(".py")
        if not file.is_file():
            return {}
        name, folder = f"kgen_reference_{file.stem}", str(file.parent)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        sys.path.append(folder)
        try:
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        finally:
            sys.path.remove(folder)
        return vars(module)


def find_ops(*paths: str | PathLike[str]) -> dict[str, Subject]:
    """The ops in these spec files, or folders of them, by name. Raises `kgen.SpecError` if a spec has mistakes."""
    subjects: dict[str, Subject] = {}
    diagnostics: list[Diagnostic] = []
    # Files are named as in a default build, so that the two share compiled instances.
    for spec in find_specs(list(map(Path, paths)), Path("generated")):
        checked = check_source(read_source(spec.path, spec.name), spec.path.parent)
        diagnostics += checked.diagnostics
        for op in checked.ops:
            first = subjects.setdefault(op.name, Subject(spec.path, op))
            if first.checked is not op:
                raise BuildError(f"two ops are named {op.name}, in {first.path} and {spec.path}: rename one")
    if diagnostics:
        raise SpecError(diagnostics)
    return subjects
