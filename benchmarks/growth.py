"""How build time grows with the specs, and memory with the number of calls: `python -m benchmarks.growth`."""

from __future__ import annotations

import os
import re
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import kgen
from kgen import ops
from kgen.folders import LIBRARY_SPECS

_CALLS = 1_000_000


def library(copies: int) -> dict[str, str]:
    """Each copy's files and ops have names of their own."""
    specs = {path.stem: path.read_text(encoding="utf-8") for path in LIBRARY_SPECS.glob("*.kg")}
    names = re.compile(rf"\b({'|'.join(ops.__all__)})\b|(?<=^from )\w+", re.MULTILINE)
    return {f"{stem}{n}": names.sub(rf"\g<0>{n}", text) for stem, text in specs.items() for n in range(copies)}


def long_op(loops: int) -> dict[str, str]:
    head = "op long(x: f32[N], idx: i64[K] in 0..N) -> (out: f32[N]):\n"
    loop = "    parallel k in 0..K:\n        out[idx[k]] += x[(idx[k] + {}) % N]\n"
    return {"long": head + "".join(map(loop.format, range(loops)))}


def build_seconds(specs: dict[str, str]) -> float:
    """Processor time of `kgen build`, from an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        for stem, text in specs.items():
            Path(folder, f"{stem}.kg").write_text(text, encoding="utf-8")
        environment = os.environ | {"KGEN_CACHE_DIR": f"{folder}/.cache"}
        before = os.times()
        command = [sys.executable, "-m", "kgen", "build", folder, "-o", f"{folder}/generated"]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def peak_megabytes_after(calls: int) -> float:
    """Every other call raises."""
    x, indices = np.ones(4), (np.array([0, 3]), np.array([0, 4]))
    for number in range(calls):
        with suppress(kgen.BoundsError):
            ops.gather(x, indices[number % 2])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    for calls in (_CALLS // 1000, _CALLS):
        print(f"{calls:,} calls: peak memory {peak_megabytes_after(calls):.1f} MB", flush=True)
    for copies in (1, 10):
        print(f"the library x {copies}: built in {build_seconds(library(copies)):.1f} s", flush=True)
    for loops in (30, 300):
        print(f"one op of {loops} loops: built in {build_seconds(long_op(loops)):.1f} s", flush=True)


if __name__ == "__main__":
    main()
