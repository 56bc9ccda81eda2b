"""`kgen doctor`. Each examination returns what it found, or raises a `ToolchainError` with the cure."""

from __future__ import annotations

import importlib
import platform
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import click
import numpy as np

import kgen
from kgen.cli.cache import summary
from kgen.cli.console import counted
from kgen.runtime.core.errors import ToolchainError
from kgen.runtime.cpu import op as cpu
from kgen.runtime.toolchain import cache, cxx, nvrtc


@click.command()
def doctor() -> None:
    """Reports the compilers, CUDA and the cache, with the cure for whatever is missing.

    The exit status is 1 if ops can't run on the CPU. A GPU is optional.
    """
    click.echo(f"kgen {kgen.__version__}, Python {platform.python_version()}, NumPy {np.__version__}\n")
    basics = [_report("C++ compiler", _compiler), _report("Python headers", _headers), _report("cache", _cache)]
    on_cpu = all(basics) and _report("CPU runtime", _runtime)
    has_cupy = _report("CuPy", _cupy_version)
    compiles = has_cupy and _report("NVRTC", _nvrtc)
    on_gpu = has_cupy and _report("driver", _driver) and _report("devices", _devices) and compiles
    click.echo(f"\nOps {'can' if on_cpu else 'cannot'} run on the CPU, and {'can' if on_gpu else 'cannot'} on a GPU.")
    sys.exit(0 if on_cpu else 1)


def _report(what: str, examine: Callable[[], str]) -> bool:
    try:
        found, is_well = examine(), True
    except (RuntimeError, OSError, ValueError) as error:
        found, is_well = str(error), False
    status = click.style("ok     ", fg="green") if is_well else click.style("problem", fg="yellow")
    click.echo(f"{status}  {what:14}  " + found.strip().replace("\n", "\n" + " " * 25))
    return is_well


def _compiler() -> str:
    command = cxx.compiler()
    run = subprocess.run([*command, "--version"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if run.returncode:
        raise ToolchainError(f"{command[0]} doesn't run: set CXX to g++ or clang++\n{run.stderr}")
    return ": ".join([command[0], *run.stdout.splitlines()[:1]])


def _headers() -> str:
    return str(cpu.python_headers())


def _cache() -> str:
    from kgen.runtime.toolchain.cache_upkeep import has_locks

    with cache.writing() as folder:
        is_locking = has_locks(folder)
    return summary() + "\nno file locks here, so processes that start together may each compile" * (not is_locking)


def _runtime() -> str:
    cpu.native()
    return f"compiles and loads; {counted(cpu.thread_count(), 'thread')}"


def _cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise ToolchainError(f"{str(error).strip()}: {nvrtc.CURE}") from None


def _cupy_version() -> str:
    return str(_cupy().__version__)


def _nvrtc() -> str:
    known = nvrtc.architectures()
    return f"{'.'.join(map(str, nvrtc.version()))}, for {known[0]} to {known[-1]}"


def _driver() -> str:
    runtime = _cupy().cuda.runtime
    supported, needed = runtime.driverGetVersion(), runtime.runtimeGetVersion() // 1000
    if not supported:
        raise ToolchainError(f"none is installed: on a machine with a GPU, install NVIDIA's driver for CUDA {needed}")
    found = f"for CUDA {supported // 1000}.{supported % 1000 // 10}"
    if supported // 1000 < needed:
        other = ", or uninstall this CuPy and install kgen with the extra `cuda12`" * (supported // 1000 == 12)
        raise ToolchainError(f"{found}, but this CuPy needs CUDA {needed}: update the driver{other}")
    return found


def _devices() -> str:
    runtime = _cupy().cuda.runtime
    try:
        devices = [runtime.getDeviceProperties(number) for number in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        cure = "see that `nvidia-smi` lists one, and that CUDA_VISIBLE_DEVICES doesn't hide it"
        raise ToolchainError(f"{error}: {cure}") from None
    found = []
    for number, device in enumerate(devices):
        name, architecture = device["name"].decode(), f"sm_{device['major']}{device['minor']}"
        found.append(f"{number}: {name}, {architecture}, {device['totalGlobalMem'] / 2**30:.0f} GiB")
        try:
            nvrtc.target_for(architecture)
        except ToolchainError:
            cure = f"older GPUs need the extra `cuda12`, and kgen needs sm_{nvrtc.OLDEST} or later"
            raise ToolchainError(f"{found[-1]}, which this NVRTC doesn't know: {cure}") from None
    return "\n".join(found)
