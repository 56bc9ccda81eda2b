"""Compiled code on disk, named by all that went into it.

An entry is moved into place whole, with a checksum beside it, so a process that is killed or a file that is damaged
costs only another compilation.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

from kgen.folders import TEMPLATES
from kgen.runtime.errors import ToolchainError

HYPOTHESIS_FOLDER = "kgen-hypothesis"
_OWN_NAME = re.compile(rf"kgen-[0-9a-f]{{32}}\.\w+|{HYPOTHESIS_FOLDER}")
"""KGEN_CACHE_DIR may be a folder that holds other things too."""


def cache_folder() -> Path:
    if chosen := os.environ.get("KGEN_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    import platformdirs

    return platformdirs.user_cache_path("kgen")


@cache
def _headers_digest() -> str:
    headers = sorted(path for suffix in ("h", "cpp") for path in TEMPLATES.glob(f"*/*.{suffix}"))
    return _digest(b"\0".join(path.read_bytes() for path in headers))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_whole(entry: Path, checksum: Path) -> bool:
    try:
        return checksum.read_bytes() == _digest(entry.read_bytes()).encode()
    except OSError:
        return False


def cached(inputs: object, suffix: str, make: Callable[[Path], None]) -> Path:
    """The file that `make` writes, given `inputs` and the support headers."""
    entry = cache_folder() / f"kgen-{_digest(repr((inputs, _headers_digest())).encode())[:32]}{suffix}"
    checksum = entry.with_suffix(".sha256")
    if _is_whole(entry, checksum):
        return entry

    import tempfile

    import filelock

    with (
        writing() as parent,
        filelock.FileLock(entry.with_suffix(".lock")),
        tempfile.TemporaryDirectory(prefix=f"{entry.stem}.", dir=parent) as folder,
    ):
        if not _is_whole(entry, checksum):
            made, its_checksum = Path(folder, entry.name), Path(folder, checksum.name)
            make(made)
            its_checksum.write_bytes(_digest(made.read_bytes()).encode())
            made.replace(entry)
            its_checksum.replace(checksum)
    return entry


@contextmanager
def writing() -> Iterator[Path]:
    """Makes the folder, and gives the cure for a write that fails."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        yield folder
    except OSError as error:
        raise ToolchainError(
            f"can't write to the cache in {folder} ({error}): set KGEN_CACHE_DIR to another folder"
        ) from None


def _own_paths() -> list[Path]:
    return sorted(path for path in cache_folder().glob("kgen-*") if _OWN_NAME.fullmatch(path.name))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _sizes(path: Path) -> list[int]:
    """Of the file, or of those in the folder. Another process may be removing them."""
    with suppress(FileNotFoundError):
        return [size for one in path.iterdir() for size in _sizes(one)] if _is_folder(path) else [path.lstat().st_size]
    return []


def usage() -> tuple[int, int]:
    """How many files kgen has in the cache, and their bytes."""
    sizes = [size for path in _own_paths() for size in _sizes(path)]
    return len(sizes), sum(sizes)


def clear() -> tuple[int, int]:
    """Removes kgen's files, but for entries that are being made. Returns how many went, and their bytes."""
    import shutil

    import filelock

    sizes: list[int] = []
    # An entry's lock goes last.
    for path in sorted(_own_paths(), key=lambda path: path.suffix == ".lock"):
        lock = path.with_suffix(".lock")
        with suppress(filelock.Timeout), filelock.FileLock(lock, timeout=0) if lock.exists() else nullcontext():
            sizes += _sizes(path)
            if _is_folder(path):
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    return len(sizes), sum(sizes)
