"""Compiled code on disk, named by all that went into it.

An entry is moved into place whole, with a checksum beside it, so a process that is killed or a file that is damaged
costs only another compilation. Locks only save processes from making one entry twice.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from kgen.folders import TEMPLATES
from kgen.runtime.core.errors import ToolchainError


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


def _entry_for(inputs: object, suffix: str) -> Path:
    return cache_folder() / f"kgen-{_digest(repr((inputs, _headers_digest())).encode())[:32]}{suffix}"


def found(inputs: object, suffix: str) -> Path | None:
    """What `cached` would give, if that has been made."""
    entry = _entry_for(inputs, suffix)
    with suppress(OSError):
        os.utime(entry)  # marks it as used, which eviction must be able to see before the checksum is read
    return entry if _is_whole(entry, entry.with_suffix(".sha256")) else None


def cached(inputs: object, suffix: str, make: Callable[[Path], None]) -> Path:
    """The file that `make` writes, given `inputs` and the support headers."""
    if entry := found(inputs, suffix):
        return entry
    entry = _entry_for(inputs, suffix)
    checksum = entry.with_suffix(".sha256")

    from kgen.runtime.toolchain import cache_upkeep

    limit = cache_upkeep.size_limit()
    with (
        writing(),
        cache_upkeep.locked(entry.with_suffix(".lock"), wait=True),
        cache_upkeep.staging_folder(entry) as folder,
    ):
        if not _is_whole(entry, checksum):
            made, its_checksum = Path(folder, entry.name), Path(folder, checksum.name)
            make(made)
            its_checksum.write_bytes(_digest(made.read_bytes()).encode())
            if not _is_whole(entry, checksum):  # without locks, another process may have made and loaded it
                made.replace(entry)
                its_checksum.replace(checksum)
    with suppress(OSError):
        cache_upkeep.make_room(entry, limit)
        os.utime(entry)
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
