"""The operations on vector lanes give what scalars do, with each compiler and instruction set."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from kgen.folders import TEMPLATES
from kgen.runtime.toolchain import cxx_flags

PROBE = Path(__file__).with_name("simd_probe.cpp")
FLAGS = ["-std=c++17", "-w", "-Dalways_inline=", f"-I{TEMPLATES}", *cxx_flags.ARITHMETIC]
NATIVE = cxx_flags.instruction_set()
BUILDS = {
    "g++, in part of a register": (["g++", *NATIVE, "-DWIDTH=2"], []),
    "clang++, in several registers": (["clang++", *NATIVE, "-DWIDTH=32"], []),
    "arm": (["aarch64-linux-gnu-g++", "-static", "-DWIDTH=8"], ["qemu-aarch64"]),
}


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {missing[0]}")


@pytest.mark.parametrize("build", BUILDS)
def test_lanes_agree_with_scalars(build, tmp_path):
    compiler, emulator = BUILDS[build]
    need(compiler[0], *emulator)
    subprocess.run([*compiler, *FLAGS, PROBE, "-o", tmp_path / "probe"], check=True)
    *differences, count = subprocess.check_output([*emulator, tmp_path / "probe"], text=True).splitlines()
    assert not sorted(set(differences))
    assert int(count.split()[1]) > 50_000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="is for x86")
def test_avx512_builtins_exist():
    """For machines that can't run them."""
    need("g++")
    subprocess.run(["g++", "-march=skylake-avx512", "-DWIDTH=16", "-fsyntax-only", *FLAGS, PROBE], check=True)
