"""The system's C++ compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found,unused-ignore]

from kgen.folders import TEMPLATES
from kgen.runtime.cache import cached
from kgen.runtime.devices import Source
from kgen.runtime.errors import ToolchainError

_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-pipe", "-w")
_FLOAT_FLAGS = ("-fno-math-errno", "-fno-trapping-math", "-fopenmp-simd")


def compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", ""))
    found = next(filter(None, map(shutil.which, command[:1] or ("c++", "g++", "clang++"))), None)
    if found is None:
        problem = (
            f"CXX is {os.environ['CXX']!r}, which is not a program" if command else "no C++ compiler is on the PATH"
        )
        cure = "Install one (`apt install g++`, `dnf install gcc-c++` or `xcode-select --install`), or set CXX to one"
        raise ToolchainError(f"kgen compiles ops at their first call, but {problem}. {cure}.")
    return [found, *command[1:]]


def _instruction_flags() -> list[str]:
    """Named outright, not as `native`, so that machines can share a cache."""
    if all(__cpu_features__.get(feature) for feature in ("AVX2", "AVX512_SKX")):
        return ["-march=skylake-avx512", "-mtune=generic", "-mprefer-vector-width=512"]
    if all(__cpu_features__.get(feature) for feature in ("AVX2", "FMA3", "F16C")):
        return ["-march=haswell", "-mtune=generic"]
    return []


def shared_library(source: Source, flags: Sequence[str], also_depends_on: object = None) -> Path:
    program = compiler()
    command = [
        *program,
        *_FLAGS,
        *_FLOAT_FLAGS,
        *_instruction_flags(),
        *flags,
        *(f"-D{macro}" for macro in source.macros),
    ]
    command += shlex.split(os.environ.get("CXXFLAGS", ""))
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]

    def make(library: Path) -> None:
        import subprocess

        text = library.with_suffix(".cpp")
        text.write_text(source.text, encoding="utf-8")
        whole_command = [*command, f"-I{TEMPLATES}", str(text), "-o", str(library)]
        try:
            run = subprocess.run(
                whole_command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise ToolchainError(f"can't run the C++ compiler {program[0]}: {error}") from None
        if run.returncode or not library.exists():
            raise ToolchainError(
                f"the C++ compiler failed on {source.name}:\n{shlex.join(whole_command)}\n{run.stderr[:4000]}"
            )

    installed = os.stat(program[0])
    machine = sys.platform, os.uname().machine, installed.st_size, installed.st_mtime_ns
    return cached((source.text, command, machine, also_depends_on), ".so", make)
