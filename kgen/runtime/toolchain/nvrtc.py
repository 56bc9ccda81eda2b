"""Compiles CUDA with CuPy's NVRTC binding, which needs no driver."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kgen.folders import TEMPLATES
from kgen.runtime.core.devices import Source
from kgen.runtime.core.errors import ToolchainError
from kgen.runtime.toolchain.cache import cached

_OPTIONS = (
    "--std=c++17",
    "--device-as-default-execution-space",
    "--device-int128",
    "--fmad=false",  # kgen decides what is fused, alike on every target
    "--ptxas-options=-v",
    "--disable-warnings",
)
CURE = "install kgen with the extra `cuda13` or `cuda12`"
OLDEST = 70
"""The oldest architecture: kernels need independent thread scheduling and `__match_any_sync`."""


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


def target_for(architecture: str) -> str:
    """What NVRTC compiles for, to run on this GPU: itself, or else the nearest older PTX, which the driver compiles."""
    known = architectures()
    if architecture in known:
        return architecture
    older = [number for name in known if (number := _number(name)) < _number(architecture)]
    if not older:
        raise _unknown(architecture)
    return f"compute_{max(older)}"


def _number(architecture: str) -> int:
    return int(architecture.removeprefix("sm_"))


def _unknown(architecture: str) -> ToolchainError:
    return ToolchainError(f"this NVRTC can't compile for {architecture}; it knows {', '.join(architectures())}")


@contextmanager
def _compiled(source: Source, target: str) -> Iterator[Any]:
    nvrtc = _binding()
    options = [*_OPTIONS, f"--gpu-architecture={target}", f"-I{TEMPLATES}", *(f"-D{macro}" for macro in source.macros)]
    program = nvrtc.createProgram(source.text, "op.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        yield program
    except nvrtc.NVRTCError:
        raise ToolchainError(f"NVRTC failed on {source.name}:\n{nvrtc.getProgramLog(program)[:4000]}") from None
    finally:
        nvrtc.destroyProgram(program)


def compile_cubin(source: Source, architecture: str) -> Compiled:
    if architecture not in architectures():
        raise _unknown(architecture)
    with _compiled(source, architecture) as program:
        # The binding takes the last byte for a string's terminator, and drops it.
        return Compiled(_binding().getCUBIN(program) + b"\0", _binding().getProgramLog(program))


def _compile_ptx(source: Source, target: str) -> bytes:
    with _compiled(source, target) as program:
        return bytes(_binding().getPTX(program))


def _cached(source: Source, target: str, suffix: str, content: Callable[[], bytes]) -> Path:
    def make(path: Path) -> None:
        path.write_bytes(content())

    return cached((source.text, source.macros, _OPTIONS, target, version()), suffix, make)


def cached_cubin(source: Source, architecture: str) -> Path:
    return _cached(source, architecture, ".cubin", lambda: compile_cubin(source, architecture).cubin)


def cached_module(source: Source, architecture: str) -> Path:
    """A file that this GPU's driver can load."""
    target = target_for(architecture)
    if target == architecture:
        return cached_cubin(source, architecture)
    return _cached(source, target, ".ptx", lambda: _compile_ptx(source, target))
