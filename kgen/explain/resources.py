"""What each kernel takes of a GPU, as its assembler reports it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

from kgen.driver.interrupts import in_threads
from kgen.runtime.core.devices import Source
from kgen.runtime.toolchain import nvrtc


@dataclass(frozen=True)
class Resources:
    architecture: str
    kernel: str
    registers: int
    shared_bytes: int
    """Static shared memory only. The spec's `shared` arrays are sized at the launch, and come on top."""
    spilled_bytes: int


def resources_of(source: Source, architecture: str) -> list[Resources]:
    """Each kernel's. Without macros, they are those of the instance that the `.cu` text gives as it stands."""
    (compiled,) = in_threads(partial(nvrtc.compile_cubin, architecture=architecture), [source])
    found = []
    for report in compiled.log.split("Compiling entry function '")[1:]:
        units = ("registers", "bytes smem", "bytes spill stores")
        amounts = (sum(map(int, re.findall(rf"(\d+) {unit}", report))) for unit in units)
        found.append(Resources(architecture, report.partition("'")[0], *amounts))
    return sorted(found, key=lambda one: source.text.find(f" {one.kernel}("))
