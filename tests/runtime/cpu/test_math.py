"""The CPU's math functions are within 2 ulp, and a vector's lanes get the bits of scalars."""

import shutil
import subprocess
from pathlib import Path

import pytest

from kgen.folders import TEMPLATES
from kgen.ir.expressions import MATH_ARITY
from kgen.runtime.toolchain import cxx_flags

PROBE = Path(__file__).with_name("math_probe.cpp")
CORRECTLY_ROUNDED = ("floor", "ceil", "trunc", "round", "fabs", "copysign", "fmod", "sqrt")
NATIVE = cxx_flags.instruction_set()
BUILDS = {
    "g++": (["g++", *NATIVE, f"-DBYTES={64 if '-march=skylake-avx512' in NATIVE else 32}"], [], 100_000),
    "baseline": (["g++", "-DBYTES=16"], [], 30_000),
    "clang++, in several registers": (["clang++", *NATIVE, "-DBYTES=128"], [], 30_000),
    "arm": (["aarch64-linux-gnu-g++", "-static", "-DBYTES=16"], ["qemu-aarch64"], 3_000),
}


@pytest.mark.parametrize("build", BUILDS)
def test_error_and_lanes(build, tmp_path):
    compiler, emulator, count = BUILDS[build]
    if missing := [program for program in (compiler[0], *emulator) if not shutil.which(program)]:
        pytest.skip(f"needs {missing[0]}")
    flags = ["-std=c++17", "-O1", "-w", f"-I{TEMPLATES}", *cxx_flags.ARITHMETIC]
    subprocess.run([*compiler, *flags, PROBE, "-o", tmp_path / "probe"], check=True)
    lines = subprocess.check_output([*emulator, tmp_path / "probe", str(count)], text=True).splitlines()

    assert {line.split()[0] for line in lines} >= {name for name in MATH_ARITY if not name.startswith("is")}
    for line in lines:
        name, _, error, _, _, unequal_lanes = line.split()
        assert float(error) <= (0.5 if name in CORRECTLY_ROUNDED else 2), line
        assert unequal_lanes == "0", line
