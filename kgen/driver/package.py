"""Puts the ops of many specs together, and brings a folder up to date with them."""

from __future__ import annotations

import difflib
import os
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kgen.diagnostics import Diagnostic, Span, SpecError
from kgen.driver.interrupts import in_threads
from kgen.driver.specs import BuildError, BuiltOp, Spec, cached_ops
from kgen.emit.package import is_generated, render_package
from kgen.runtime.core.devices import Source
from kgen.runtime.toolchain import nvrtc

_INTERRUPTIONS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def build_ops(
    specs: Sequence[Spec], jobs: int = 1, track: Callable[[Iterable[Spec]], Iterable[Spec]] = iter
) -> list[BuiltOp]:
    """Up to `jobs` ops are compiled at once. `track` sees the specs go by."""
    known = {spec: cached_ops(spec) for spec in specs}
    built: list[tuple[Spec, BuiltOp]] = []
    diagnostics: list[Diagnostic] = []
    with _compiling([spec for spec in specs if known[spec] is None], jobs) as entry_of:
        for spec in track(specs):
            try:
                ops = cached_ops(spec, partial(entry_of, spec)) if known[spec] is None else known[spec]
                built += [(spec, op) for op in ops or ()]
            except SpecError as error:
                diagnostics += error.diagnostics
    diagnostics += _clashes(built)
    if diagnostics:
        raise SpecError(diagnostics)
    return [op for _, op in built]


def _compiling(stale: Sequence[Spec], jobs: int) -> AbstractContextManager[Any]:
    if not stale:
        return nullcontext()
    from kgen.driver.batch import compiling

    return compiling(stale, jobs)


def _clashes(built: Iterable[tuple[Spec, BuiltOp]]) -> Iterator[Diagnostic]:
    """Each op is a file of one folder, and some file systems ignore case."""
    seen: dict[str, tuple[Spec, BuiltOp]] = {}
    for spec, op in built:
        first_spec, first = seen.setdefault(op.name.casefold(), (spec, op))
        if first is not op:
            from kgen.syntax import read_source

            is_same = first.name == op.name
            yield Diagnostic(
                Span(read_source(spec.path, spec.name), *op.place),
                f"two ops are named `{op.name}`" if is_same else f"`{op.name}` and `{first.name}` differ only in case",
                "rename one of them: each op is a file of the package",
                (f"the other is at {first_spec.name}:{first.place[0]}",),
            )


def package_files(ops: Sequence[BuiltOp]) -> dict[str, str]:
    if not ops:
        raise BuildError("these specs hold no op, so there is nothing to build")
    return {name: text for op in ops for name, text in op.files.items()} | render_package(op.name for op in ops)


def compile_for(ops: Sequence[BuiltOp], architecture: str) -> Iterator[Path]:
    """Compiles the instance that each `.cu` file gives as it stands, which has all of its kernels."""
    sources = [Source(name, text, ()) for op in ops for name, text in op.files.items() if name.endswith(".cu")]
    return in_threads(partial(nvrtc.cached_cubin, architecture=architecture), sources)


class Change(NamedTuple):
    """A file's text before and after a build. None stands for no file."""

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
    """Writes everything aside first, so that a full disk changes nothing."""
    if not changes:
        return
    folder.mkdir(parents=True, exist_ok=True)
    with _uninterrupted(), tempfile.TemporaryDirectory(prefix=".kgen-", dir=folder) as aside:
        for change in changes:
            if change.new is not None:
                _write(Path(aside, change.path.name), change)
        # The package imports no module before it is there, or after it is gone.
        for change in sorted(changes, key=lambda change: (change.new is None, change.path.name == "__init__.py")):
            if change.new is None:
                change.path.unlink()
            else:
                Path(aside, change.path.name).replace(change.path)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Puts signals off until the block ends. A mask wouldn't do: it would send them to NumPy's threads."""
    received: list[int] = []
    handlers = {number: signal.signal(number, lambda got, _: received.append(got)) for number in _INTERRUPTIONS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _write(path: Path, change: Change) -> None:
    path.write_text(change.new or "", encoding="utf-8", newline="\n")
    # Python trusts its bytecode if a module's size and second are as they were.
    if change.old is not None and int(path.stat().st_mtime) <= (old_second := int(change.path.stat().st_mtime)):
        os.utime(path, (old_second + 1, old_second + 1))
