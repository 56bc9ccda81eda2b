"""Compiles CUDA with CuPy's NVRTC binding, which needs no driver."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from kgen.folders import TEMPLATES
from kgen.runtime.cache import cached
from kgen.runtime.devices import Source
from kgen.runtime.errors import ToolchainError

_OPTIONS = (
    "--std=c++17",
    "--device-as-default-execution-space",
    "--fmad=false",  # kgen decides what is fused, alike on every target
    "--ptxas-options=-v",
    "--disable-warnings",
)
CURE = "install kgen with the extra `cuda13` or `cuda12`"
OLDEST = 70
"""Before it, lanes can't wait for each other's locks, or find those with equal words."""


class Compiled(NamedTuple):
    cubin: bytes
    log: str
    """Each kernel's registers, spills and shared bytes, from ptxas."""


def _binding() -> Any:
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise ToolchainError(f"compiling CUDA needs CuPy and NVRTC ({error}): {CURE}") from None
    return nvrtc


def version() -> tuple[int, ...]:
    return tuple(_binding().getVersion())


def architectures() -> list[str]:
    return [f"sm_{number}" for number in _binding().getSupportedArchs() if number >= OLDEST]


def compile_cubin(source: Source, architecture: str) -> Compiled:
    nvrtc, known = _binding(), architectures()
    if architecture not in known:
        raise ToolchainError(f"this NVRTC can't compile for {architecture}; it knows {', '.join(known)}")
    options = [
        *_OPTIONS,
        f"--gpu-architecture={architecture}",
        f"-I{TEMPLATES}",
        *(f"-D{macro}" for macro in source.macros),
    ]
    program = nvrtc.createProgram(source.text, "op.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        # The binding takes the last byte for a string's terminator, and drops it.
        return Compiled(nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError:
        raise ToolchainError(f"NVRTC failed on {source.name}:\n{nvrtc.getProgramLog(program)[:4000]}") from None
    finally:
        nvrtc.destroyProgram(program)


def cached_cubin(source: Source, architecture: str) -> Path:
    def make(path: Path) -> None:
        path.write_bytes(compile_cubin(source, architecture).cubin)

    return cached((source.text, source.macros, _OPTIONS, architecture, version()), ".cubin", make)
