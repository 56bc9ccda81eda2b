"""Puts the ops of many specs together, and brings a folder up to date with them."""

from __future__ import annotations

import difflib
import os
import signal
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from kgen.build.specs import BuildError, BuiltOp, Spec, build_spec
from kgen.diagnostics import Diagnostic, SpecError
from kgen.emit.package import is_generated, render_package
from kgen.runtime import nvrtc
from kgen.runtime.devices import Source

_INTERRUPTIONS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def build_ops(specs: Iterable[Spec]) -> list[BuiltOp]:
    ops: list[BuiltOp] = []
    diagnostics: list[Diagnostic] = []
    for spec in specs:
        try:
            ops += build_spec(spec)
        except SpecError as error:
            diagnostics += error.diagnostics
    if diagnostics:
        raise SpecError(diagnostics)
    # Each op is a file, and some file systems ignore case.
    seen: dict[str, BuiltOp] = {}
    for op in ops:
        first = seen.setdefault(op.name.casefold(), op)
        if first is not op:
            names = (
                f"two ops are named {op.name}"
                if first.name == op.name
                else f"{first.name} and {op.name} differ only in case"
            )
            raise BuildError(f"{names}, at {first.place} and {op.place}: rename one")
    return ops


def package_files(ops: Sequence[BuiltOp]) -> dict[str, str]:
    return {name: text for op in ops for name, text in op.files.items()} | render_package(op.name for op in ops)


def compile_for(ops: Sequence[BuiltOp], architectures: Sequence[str]) -> None:
    """Compiles the instance that each `.cu` file gives as it stands, which has all of its kernels."""
    sources = [Source(name, text, ()) for op in ops for name, text in op.files.items() if name.endswith(".cu")]
    with ThreadPoolExecutor() as pool:
        for job in [pool.submit(nvrtc.cached_cubin, source, one) for one in architectures for source in sources]:
            job.result()


class Change(NamedTuple):
    """None stands for no file."""

    path: Path
    old: str | None
    new: str | None

    def diff(self) -> Iterator[str]:
        old, new = ((text or "").splitlines(keepends=True) for text in (self.old, self.new))
        return difflib.unified_diff(old, new, str(self.path), f"{self.path} (rebuilt)")


def changes_to(folder: Path, files: dict[str, str]) -> list[Change]:
    if folder.exists() and not folder.is_dir():
        raise BuildError(f"{folder} is not a folder")
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    changes = []
    for name in sorted(present | set(files)):
        path, old = folder / name, None
        if name in present and path.suffix in (".py", ".cu", ".cpp") and path.is_file() and not path.is_symlink():
            old = path.read_text(encoding="utf-8", errors="replace")
        is_ours = old is not None and is_generated(name, old)
        if name in files and os.path.lexists(path) and not is_ours:
            raise BuildError(
                f"{path} is in the way, and kgen didn't write it: move it, or choose another folder with -o"
            )
        if (is_ours or name in files) and old != files.get(name):
            changes.append(Change(path, old, files.get(name)))
    return changes


def apply(folder: Path, changes: Sequence[Change]) -> None:
    """Writes everything aside first, and can't be interrupted while it moves it into place."""
    if not changes:
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kgen-", dir=folder) as aside:
        for change in changes:
            if change.new is not None:
                _write(Path(aside, change.path.name), change)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTIONS)
        try:
            # The package imports no module before it is there, or after it is gone.
            for change in sorted(changes, key=lambda change: (change.new is None, change.path.name == "__init__.py")):
                if change.new is None:
                    change.path.unlink()
                else:
                    Path(aside, change.path.name).replace(change.path)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _write(path: Path, change: Change) -> None:
    path.write_text(change.new or "", encoding="utf-8", newline="\n")
    # Python trusts its bytecode if a module's size and second are as they were.
    if change.old is not None and int(path.stat().st_mtime) <= (old_second := int(change.path.stat().st_mtime)):
        os.utime(path, (old_second + 1, old_second + 1))
