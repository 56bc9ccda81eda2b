"""Finds spec files, and compiles those that have changed.

What a file compiles to is kept in the cache, so a build in which nothing changed doesn't even load the compiler.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import kgen
from kgen.folders import TEMPLATES
from kgen.runtime.cache import cached

_COMPILER = ("build", "check", "emit", "interpret", "ir", "lower", "prove", "runtime", "schedule", "syntax")


class BuildError(Exception):
    """A problem with files or folders, rather than with what a spec says."""


class Spec(NamedTuple):
    path: Path
    name: str
    """What generated code and messages call it. It doesn't depend on the machine, or on the current folder."""


class BuiltOp(NamedTuple):
    name: str
    place: str
    files: dict[str, str]
    subscripts: list[int]
    arithmetic: list[int]
    """How many were proved, tested on the host, and guarded."""


def find_specs(paths: Sequence[Path], output: Path) -> list[Spec]:
    project, found = _absolute(output).parent, {}
    for given in paths:
        root = _absolute(given)
        if root.is_dir():
            files = sorted(
                path for path in root.rglob("*.kg") if path.is_file() and not _is_hidden(path.relative_to(root))
            )
            if not files:
                raise BuildError(f"{given} holds no .kg files")
        elif root.is_file():
            files = [root]
        else:
            raise BuildError(f"{given} doesn't exist")
        for path in files:
            base = project if path.is_relative_to(project) and project != project.parent else root.parent
            found[path] = Spec(path, path.relative_to(base).as_posix())
    return sorted(found.values(), key=lambda spec: spec.name)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(repr([path.is_file() and path.read_bytes() for path in paths]).encode()).hexdigest()


@cache
def _compiler_digest() -> str:
    package = Path(kgen.__file__).parent
    sources = (path for folder in _COMPILER for path in (package / folder).iterdir())
    return _digest(sorted((*sources, *package.glob("*.py"), *TEMPLATES.glob("*.j2"))))


def build_spec(spec: Spec) -> list[BuiltOp]:
    """An entry names the files that the spec imported. If they have changed since, they are part of the next key."""
    key: tuple[object, ...] = (_compiler_digest(), str(spec.path), spec.name, _digest([spec.path]))
    while True:
        entry = json.loads(cached(key, ".json", lambda path: _compile(spec, path)).read_bytes())
        imported = _digest(map(Path, entry["imports"]))
        if imported == entry["imported"]:
            return [BuiltOp(*fields) for fields in entry["ops"]]
        key = (*key, imported)


def _compile(spec: Spec, entry: Path) -> None:
    from kgen import ir
    from kgen.build.pipeline import count_verdicts, proved_ops
    from kgen.check import check_source
    from kgen.emit.files import render_op
    from kgen.syntax import read_source

    checked = check_source(read_source(spec.path, spec.name), spec.path.parent)
    content: dict[str, Any] = {"imports": list(map(str, checked.imports)), "imported": _digest(checked.imports)}
    content["ops"] = [
        BuiltOp(
            op.name,
            f"{spec.name}:{op.span.line}",
            render_op(op),
            count_verdicts(op, {"subscript"}),
            count_verdicts(op, ir.OBLIGATIONS - {"subscript"}),
        )
        for op in proved_ops(checked)
    ]
    entry.write_text(json.dumps(content))
