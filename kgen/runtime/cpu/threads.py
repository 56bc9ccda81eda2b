"""How many threads CPU calls use, unless `kgen.set_num_threads` says."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def thread_count() -> int:
    if chosen := os.environ.get("KGEN_NUM_THREADS"):
        if (count := _positive(chosen)) is None:
            raise ValueError(f"KGEN_NUM_THREADS is {chosen!r}, but must be a positive integer")
        return count
    # A list, by depth of nesting. OpenMP's own runtimes carry on after a value that they can't read.
    return _positive(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]) or usable_cores()


def _positive(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*\+?[0-9]{1,10}\s*", text) and 1 <= int(text) < 1 << 31 else None


def usable_cores() -> int:
    """Those that the process may run on, or fewer if a CPU quota pays for fewer. Part of a core counts as one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        return min((cores, *filter(None, map(_quota, _control_groups()))))
    return cores


def _control_groups() -> Iterator[Path]:
    """The folders of the process's cgroups, of v1 and v2, and of those above them, whose limits hold too."""
    paths: dict[str, PurePosixPath] = {}
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        controller = "" if system[0] == "cgroup2" else "cpu"
        if controller in paths and (not controller or (system[0] == "cgroup" and "cpu" in system[-1].split(","))):
            root, folder = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in mount[3:5])
            # A container may see its own group at the top of the mount, under the name that it has outside.
            own = paths[controller]
            inside = own.relative_to(root) if own.is_relative_to(root) and ".." not in own.parts else PurePosixPath()
            yield from (Path(folder, group) for group in (inside, *inside.parents))


def _lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).strip("\n").split("\n")


def _quota(group: Path) -> int | None:
    for files in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
        with suppress(OSError, ValueError):  # no limit is spelled `max`, or -1
            quota, period = (int(word) for file in files for word in (group / file).read_text().split())
            return -(-quota // period) if quota > 0 and period > 0 else None
    return None
