"""What the cache holds, and what leaves it. Only a miss or a command loads this module."""

from __future__ import annotations

import fcntl
import itertools
import os
import re
import shutil
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from kgen.runtime.core.errors import ToolchainError

HYPOTHESIS_FOLDER = "kgen-hypothesis"
_OWN_NAME = re.compile(rf"kgen-[0-9a-f]{{32}}\.\w+|{HYPOTHESIS_FOLDER}")
"""Matches the only names that are ever counted or deleted: KGEN_CACHE_DIR may hold other things too."""

_DEFAULT_LIMIT = "1GB"
_FULL = 0.9
"""Eviction stops at this fraction of the limit. The rest is for what is written between two scans."""
_FEW_FILES = 2000
_SCANS_PER_LIMIT = 100
_LOADING_SECONDS = 10
"""After a use, an entry stays this long: its user may not have opened it yet."""
_MAKING_SECONDS = 3600
"""An entry that is unfinished after this long was left by a process that died."""


def size_limit() -> int:
    text = os.environ.get("KGEN_CACHE_SIZE") or _DEFAULT_LIMIT
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])(I?))?B?", text.strip().upper()):
        number, prefix, binary = match.groups()
        unit = (1024 if binary else 1000) ** ("KMGT".index(prefix) + 1) if prefix else 1
        if limit := int(float(number) * unit):
            return limit
    raise ToolchainError(f"KGEN_CACHE_SIZE is {text!r}, but must be a positive size, such as 500MB or 2GiB")


def has_locks(folder: Path) -> bool:
    """Whether `flock` works here. Where it doesn't, as on some NFS, filelock fails or leaves stale marker files."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextmanager
def locked(lock: Path, wait: bool) -> Iterator[bool]:
    """Says whether the lock is held. Raises `filelock.Timeout` if another has it, and `wait` is false."""
    with ExitStack() as stack:
        is_held = False
        try:
            if has_locks(lock.parent):
                stack.enter_context(filelock.FileLock(lock, timeout=-1 if wait else 0))
                is_held = True
        except filelock.Timeout:
            raise
        except OSError:
            pass
        yield is_held


def staging_folder(entry: Path) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder in which this process builds an entry, before it moves it into place."""
    return tempfile.TemporaryDirectory(prefix=f"{entry.stem}.{os.getpid()}_", dir=entry.parent)


def remove_staging_folders(folder: Path, process: int) -> None:
    """Cleans up after a process that was stopped while it built entries."""
    for path in folder.glob(f"kgen-*.{process}_*"):
        if _OWN_NAME.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)


class _Part(NamedTuple):
    """An entry's file, checksum, lock or staging folder."""

    path: Path
    is_folder: bool
    files: int
    size: int
    used: float


def _measure(path: Path) -> _Part:
    """The files, bytes and last use under a path, which another process may be removing."""
    with suppress(FileNotFoundError):
        status = path.lstat()
        if not stat.S_ISDIR(status.st_mode):
            return _Part(path, False, 1, status.st_size, status.st_mtime)
        inside = list(map(_measure, path.iterdir()))
        return _Part(path, True, *_total(inside), max([status.st_mtime, *(part.used for part in inside)]))
    return _Part(path, False, 0, 0, 0)


def _total(parts: list[_Part]) -> tuple[int, int]:
    return sum(part.files for part in parts), sum(part.size for part in parts)


def _entries(folder: Path) -> list[list[_Part]]:
    by_stem: defaultdict[str, list[_Part]] = defaultdict(list)
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in filter(_OWN_NAME.fullmatch, os.listdir(folder)):
            by_stem[name.partition(".")[0]].append(_measure(folder / name))
    return list(by_stem.values())


def usage(folder: Path) -> tuple[int, int]:
    """How many files kgen has in the cache, and their bytes."""
    return _total([part for parts in _entries(folder) for part in parts])


def _remove(parts: list[_Part], now: float, is_forced: bool) -> list[_Part]:
    """Removes one entry, unless it is being made or, if not forced, loaded. Returns the parts that went."""
    lock, removed = parts[0].path.with_suffix(".lock"), []
    with suppress(filelock.Timeout), ExitStack() as stack:
        has_no_maker = stack.enter_context(locked(lock, wait=False)) if lock.exists() else has_locks(lock.parent)
        # A lock may be local to one of the machines that share the folder, so only a user's command trusts it.
        if not (is_forced and has_no_maker) and any(p.is_folder and now - p.used < _MAKING_SECONDS for p in parts):
            return []
        # The checksum goes first. A reader touches the entry before reading that, so it misses, or is seen here.
        for part in sorted(parts, key=lambda part: (part.path.suffix != ".sha256", part.path == lock)):
            if not is_forced and part.path != lock and now - _measure(part.path).used < _LOADING_SECONDS:
                break
            if part.is_folder:
                shutil.rmtree(part.path, ignore_errors=True)
            else:
                part.path.unlink(missing_ok=True)
            removed.append(part)
    return removed


def clear(folder: Path) -> tuple[int, int]:
    """Removes kgen's files, but for entries that are being made. Returns how many went, and their bytes."""
    entries = _entries(folder)
    now = _now(folder) if entries else 0
    return _total([part for parts in entries for part in _remove(parts, now, is_forced=True)])


def _now(folder: Path) -> float:
    """The time by the file system's clock, which may be another machine's."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        return os.fstat(probe.fileno()).st_mtime


def make_room(new: Path, limit: int) -> None:
    """Evicts the entries that were least recently used, and what dead processes left."""
    if not _is_scan_due(new, limit):
        return
    now, entries = _now(new.parent), _entries(new.parent)
    excess = sum(part.size for parts in entries for part in parts) - _FULL * limit
    for used, parts in sorted((max(part.used for part in parts), parts) for parts in entries):
        is_finished = any(part.path.suffix == ".sha256" or part.path.name == HYPOTHESIS_FOLDER for part in parts)
        if (excess > 0 and now - used >= _LOADING_SECONDS) or (not is_finished and now - used >= _MAKING_SECONDS):
            with suppress(OSError):  # another user's
                excess -= _total(_remove(parts, now, is_forced=False))[1]


def _is_scan_due(new: Path, limit: int) -> bool:
    """A large cache is scanned at random, in proportion to the bytes written. The entry's hash is the draw."""
    if int(new.stem[-8:], 16) / 16**8 < _SCANS_PER_LIMIT * new.stat().st_size / limit:
        return True
    with os.scandir(new.parent) as files:
        return next(itertools.islice(files, _FEW_FILES, None), None) is None
