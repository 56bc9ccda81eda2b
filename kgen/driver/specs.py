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
from kgen.runtime.toolchain.cache import cached


class BuildError(Exception):
    """A problem with files or folders, rather than with what a spec says."""


class Spec(NamedTuple):
    path: Path
    name: str
    """What generated code and messages call it. It doesn't depend on the machine, or on the current folder."""


class BuiltOp(NamedTuple):
    name: str
    place: list[int]
    """The line and columns of its name."""
    files: dict[str, str]
    subscripts: list[int]
    arithmetic: list[int]
    """For subscripts and for arithmetic: how many checks were proved, tested on the host, and guarded."""


def find_specs(paths: Sequence[Path], output: Path) -> list[Spec]:
    found: dict[Path, Spec] = {}
    for given in paths:
        root = _absolute(given)
        base = _base_of_names(root if root.is_dir() else root.parent, _absolute(output))
        found |= {path: Spec(path, path.relative_to(base).as_posix()) for path in _files_in(root, given)}
    return sorted(found.values(), key=lambda spec: spec.name)


def _files_in(root: Path, given: Path) -> list[Path]:
    if not root.exists():
        raise BuildError(f"{given} doesn't exist")
    if not root.is_dir():
        if root.suffix.lower() != ".kg":
            raise BuildError(f"{given} is neither a folder nor a .kg file")
        files = [root]
    else:
        named = root.rglob("*.[kK][gG]")
        files = [path for path in named if not path.is_dir() and not _is_hidden(path.relative_to(root))]
    if not files:
        raise BuildError(f"{given} holds no .kg files")
    for path in files:
        if not path.is_file():
            raise BuildError(f"{path} is a broken link, or not a plain file")
    return sorted(files)


def _base_of_names(folder: Path, output: Path) -> Path:
    """The project's root, whose own name differs from one checkout to the next."""
    for ancestor in (folder, *folder.parents):
        if (ancestor / "pyproject.toml").is_file():
            return ancestor
    return folder if output.is_relative_to(folder) else folder.parent


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(repr([path.is_file() and path.read_bytes() for path in paths]).encode()).hexdigest()


@cache
def _compiler_digest() -> str:
    package = Path(kgen.__file__).parent
    return _digest(sorted((*package.rglob("*.py"), *package.rglob("*.lark"), *TEMPLATES.glob("*.j2"))))


def build_spec(spec: Spec) -> list[BuiltOp]:
    """An entry names the files that were read for it. If they have changed since, they are part of the next key."""
    key: tuple[object, ...] = (_compiler_digest(), str(spec.path), spec.name, _digest([spec.path]))
    while True:
        entry = json.loads(cached(key, ".json", lambda path: _compile(spec, path)).read_bytes())
        digest = _digest(map(Path, entry["read"]))
        if digest == entry["digest"]:
            return [BuiltOp(*fields) for fields in entry["ops"]]
        key = (*key, digest)


def _compile(spec: Spec, entry: Path) -> None:
    from kgen import ir
    from kgen.check import check_source
    from kgen.driver.pipeline import count_verdicts, files_of, proved_ops
    from kgen.syntax import read_source

    checked = check_source(read_source(spec.path, spec.name), spec.path.parent)
    read = (spec.path, *checked.imports)  # the spec too: it may have been saved since the key was made
    content: dict[str, Any] = {"read": list(map(str, read)), "digest": _digest(read)}
    content["ops"] = [
        BuiltOp(
            op.name,
            [op.span.line, op.span.column, op.span.end_column],
            files_of(op),
            count_verdicts(op, {"subscript"}),
            count_verdicts(op, ir.OBLIGATIONS - {"subscript"}),
        )
        for op in proved_ops(checked)
    ]
    entry.write_text(json.dumps(content))
