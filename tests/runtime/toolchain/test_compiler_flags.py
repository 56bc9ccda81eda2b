"""No flag in CXX or CXXFLAGS changes a result, or the float mode of the process."""

import ctypes
import shutil

import pytest

import kgen
from kgen.runtime.core.devices import Source
from kgen.runtime.toolchain import cxx

PROBE = """
struct Pair { char small; double large; };
extern "C" __attribute__((visibility("default")))
const char* first_wrong(double nan, double one, double big, double negative, double near_one, double three) {
    if (nan == nan) return "NaN";
    if ((one + big) - big != 0) return "association, or excess precision";
    if (!__builtin_signbit(negative * 0.0)) return "signed zero";
    if (near_one * near_one - one != 0x1p-29) return "contraction";
    if (three / 10 != 0.3) return "reciprocal, or constant";
    if (char(255) > 0) return "char";
    if (sizeof(Pair) != 16) return "packing";
    return "";
}
"""
ARGUMENTS = (float("nan"), 1.0, 2.0**55, -1.0, 1 + 2.0**-30, 3.0)
SUBNORMAL = 5e-324


@pytest.fixture(params=["g++", "clang++"])
def compiler(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    monkeypatch.setenv("CXX", request.param)
    return request.param


def assert_ieee():
    probe = ctypes.CDLL(str(cxx.shared_library(Source("probe", PROBE, ()), ["-O3"]))).first_wrong
    probe.restype = ctypes.c_char_p
    assert probe(*map(ctypes.c_double, ARGUMENTS)) == b""
    assert (SUBNORMAL * 2).hex() == "0x0.0000000000002p-1022"


def wrapper(folder, line):
    script = folder / "c++"
    script.write_text(f"#!/bin/sh\nexec {line}\n")
    script.chmod(0o755)
    return str(script)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-ffast-math",
        "-Ofast",
        "-ffinite-math-only -fno-honor-nans",
        "-funsafe-math-optimizations -mdaz-ftz",
        "-fassociative-math -freciprocal-math -fno-signed-zeros",
        "-ffp-contract=fast",
        "-ffp-model=fast",
        "-Xclang -menable-no-nans",
        "-mfpmath=387",
        "-fsingle-precision-constant",
        "-funsigned-char -fpack-struct",
    ],
)
@pytest.mark.parametrize("variable", ["CXX", "CXXFLAGS"])
def test_flags_change_nothing(compiler, monkeypatch, variable, flags):
    monkeypatch.setenv(variable, f"{compiler} {flags}" if variable == "CXX" else flags)
    assert_ieee()


def test_flags_in_a_response_file(compiler, monkeypatch, tmp_path):
    (tmp_path / "flags").write_text("-Ofast\n-fsingle-precision-constant\n")
    monkeypatch.setenv("CXXFLAGS", f"@{tmp_path / 'flags'}")
    assert_ieee()


@pytest.mark.parametrize("flags", ["-Ofast", "-ffast-math", "-funsafe-math-optimizations -ffinite-math-only"])
def test_a_script_that_puts_flags_first_is_overridden(compiler, monkeypatch, tmp_path, flags):
    monkeypatch.setenv("CXX", wrapper(tmp_path, f'{compiler} {flags} "$@"'))
    assert_ieee()


def test_a_script_that_puts_flags_last_is_refused(compiler, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", wrapper(tmp_path, f'{compiler} "$@" -ffast-math'))
    with pytest.raises(kgen.ToolchainError, match="kgen needs IEEE arithmetic"):
        assert_ieee()


def test_flags_that_are_not_words(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DNAME='open")
    with pytest.raises(kgen.ToolchainError, match=r"can't read the flags in CXXFLAGS=.*No closing quotation"):
        assert_ieee()
