"""Finds spec files, and what they compiled to before.

What a file compiles to is kept in the cache, so a build in which nothing changed doesn't even load the compiler.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import kgen
from kgen.folders import TEMPLATES
from kgen.runtime.toolchain.cache import cached, found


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
    warnings: list[str]


class Entry(NamedTuple):
    """What the cache holds for a spec."""

    read: list[str]
    digest: str
    """Of the files that were read, as they were then."""
    ops: list[BuiltOp]


def find_specs(paths: Sequence[Path], output: Path) -> list[Spec]:
    specs: dict[Path, Spec] = {}
    for given in paths:
        root = _absolute(given)
        base = _base_of_names(root if root.is_dir() else root.parent, _absolute(output))
        specs |= {path: Spec(path, path.relative_to(base).as_posix()) for path in _files_in(root, given)}
    return sorted(specs.values(), key=lambda spec: spec.name)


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


def digest_of(paths: Iterable[Path]) -> str:
    return hashlib.sha256(repr([path.is_file() and path.read_bytes() for path in paths]).encode()).hexdigest()


@cache
def _compiler_digest() -> str:
    package = Path(kgen.__file__).parent
    return digest_of(sorted((*package.rglob("*.py"), *package.rglob("*.lark"), *TEMPLATES.glob("*.j2"))))


def cached_ops(spec: Spec, compile_: Callable[[], Entry] | None = None) -> list[BuiltOp] | None:
    """None if the cache lacks them, and nothing is given to compile them.

    An entry names the files that were read for it. If they have changed since, they are part of the next key.
    """
    key: tuple[object, ...] = (_compiler_digest(), str(spec.path), spec.name, digest_of([spec.path]))
    while True:
        path = found(key, ".json") if compile_ is None else cached(key, ".json", partial(_write, compile_))
        if path is None:
            return None
        entry = Entry(*json.loads(path.read_bytes()))
        digest = digest_of(map(Path, entry.read))
        if digest == entry.digest:
            return [BuiltOp(*fields) for fields in entry.ops]
        key = (*key, digest)


def _write(compile_: Callable[[], Entry], path: Path) -> None:
    path.write_text(json.dumps(compile_()))
