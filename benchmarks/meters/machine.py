"""What the host is, how fast and how busy it is, and how much memory a call takes."""

from __future__ import annotations

import ctypes
import platform
import re
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

COPY_BYTES = 256 << 20
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def processor_name() -> str:
    description = Path("/proc/cpuinfo")
    found = description.exists() and re.search(r"^model name\s*: (.*)", description.read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def copy_bandwidth(threads: int) -> float:
    """Bytes read and written in a second, at best, by threads that each copy a part of an array."""
    source, target = (np.array_split(np.ones(COPY_BYTES, np.uint8), threads) for _ in range(2))
    with ThreadPoolExecutor(threads) as pool:
        seconds = min(timeit.repeat(lambda: list(pool.map(np.copyto, target, source)), number=1, repeat=9))
    return 2 * COPY_BYTES / seconds


def seconds_queued() -> float:
    """How long this process's threads have been ready to run but without a core. Only Linux can tell."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            nanoseconds += int(path.read_bytes().split()[1])
    return nanoseconds / 1e9


def settle_allocator() -> None:
    """glibc maps each large block afresh until it has seen a larger one freed, up to 32 MB.

    Freeing one now gives every case the allocator of a long-running program, whichever cases came before it.
    """
    np.empty(31 << 20, np.uint8)


def keep_freed_memory() -> None:
    """From now on glibc gives nothing back, so that a peer is spared the page faults that kgen's pool spares it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def peak_growth(call: Callable[[], object]) -> int | None:
    """The most resident bytes that a call adds to the process. Only Linux with glibc can tell."""
    if platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status_bytes("VmRSS")
    held = call()
    peak = _status_bytes("VmHWM")
    del held
    return max(peak - before, 0)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])
