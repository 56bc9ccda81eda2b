"""`kgen doctor`. CUDA's driver and devices are stand-ins."""

import re
import sys
import sysconfig

import pytest

import kgen
from kgen.runtime.toolchain import nvrtc

DEVICE = {"name": b"Some GPU", "major": 9, "minor": 0, "totalGlobalMem": 80 << 30}


def findings(output):
    return {
        what: f"{status}: {text}" for status, what, text in re.findall(r"^(ok|problem) +(.+?)  +(.*)", output, re.M)
    }


@pytest.fixture
def without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def runtime(monkeypatch):
    runtime = pytest.importorskip("cupy").cuda.runtime
    monkeypatch.setattr(runtime, "runtimeGetVersion", lambda: 13000)
    monkeypatch.setattr(runtime, "driverGetVersion", lambda: 13020)
    monkeypatch.setattr(runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda number: DEVICE)
    return runtime


def test_the_version(project):
    assert project.kgen("--version") == f"kgen {kgen.__version__}\n"


def test_cuda_is_optional(project, without_cupy):
    output = project.kgen("doctor")
    found = findings(output)
    assert re.match("problem: .*install kgen with the extra `cuda13`", found.pop("CuPy"))
    assert list(found) == ["C++ compiler", "Python headers", "cache", "CPU runtime"]
    assert all(text.startswith("ok") for text in found.values())
    assert output.endswith("Ops can run on the CPU, and cannot on a GPU.\n")


@pytest.mark.parametrize(
    ("variable", "value", "what", "cure"),
    [
        ("CXX", "no-such-compiler", "C++ compiler", "apt install g++"),
        ("CXX", "false", "C++ compiler", "set CXX to g++"),
        ("KGEN_CACHE_DIR", "file/cache", "cache", "set KGEN_CACHE_DIR to another folder"),
        ("KGEN_NUM_THREADS", "many", "CPU runtime", "must be a positive integer"),
    ],
)
def test_what_stops_the_cpu(project, without_cupy, monkeypatch, variable, value, what, cure):
    project.write("file", "")
    monkeypatch.setenv(variable, value)
    found = findings(project.kgen("doctor", status=1))[what]
    assert found.startswith("problem") and cure in found


def test_missing_headers(project, without_cupy, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_paths", lambda: {"include": "nowhere"})
    assert "apt install python3-dev" in findings(project.kgen("doctor", status=1))["Python headers"]


def test_a_gpu(project, runtime):
    output = project.kgen("doctor")
    assert findings(output)["driver"] == "ok: for CUDA 13.2"
    assert findings(output)["devices"] == "ok: 0: Some GPU, sm_90, 80 GiB"
    assert findings(output)["NVRTC"].endswith(nvrtc.architectures()[-1])
    assert output.endswith("and can on a GPU.\n")


@pytest.mark.parametrize(
    ("function", "answer", "what", "cure"),
    [
        ("driverGetVersion", 0, "driver", "install NVIDIA's driver for CUDA 13"),
        ("driverGetVersion", 12040, "driver", "the extra `cuda12`"),
        ("getDeviceProperties", DEVICE | {"major": 3}, "devices", "sm_30, 80 GiB, which this NVRTC doesn't know"),
        ("getDeviceCount", None, "devices", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_what_stops_a_gpu(project, runtime, monkeypatch, function, answer, what, cure):
    def stand_in(*_):
        if answer is None:
            raise runtime.CUDARuntimeError(100)
        return answer

    monkeypatch.setattr(runtime, function, stand_in)
    output = project.kgen("doctor")
    assert findings(output)[what].startswith("problem") and cure in findings(output)[what]
    assert output.endswith("cannot on a GPU.\n")


def test_a_bad_thread_count_stops_kgen_test_with_a_message(project, monkeypatch):
    monkeypatch.setenv("KGEN_NUM_THREADS", "many")
    assert "must be a positive integer" in project.kgen("test", ".", status=1)
