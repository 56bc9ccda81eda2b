"""scripts/gpu: a small rehearsal, and its verdicts on what only a GPU would print."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.cases import select
from benchmarks.gpu import speed
from benchmarks.gpu.suites import Job, judge
from benchmarks.gpu.turns import Turns
from benchmarks.reporting.results import GRAPH, KERNEL_SUM, Measurement, Run, Timing
from benchmarks.runtimes.base import Settings

ROOT = Path(__file__).parents[2]
PASSING = "[gw1] [ 50%] PASSED tests/a.py::test[gpu] \ntests/a.py::other[a b-gpu] PASSED [100%]\n"
OVERRUN = "========= Invalid __global__ read of size 4 bytes\n=========     at gather_loop_9+0x70\n"


def test_a_rehearsal_without_the_compiler(tmp_path):
    pytest.importorskip("cupy")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['z3'] = sys.modules['platformdirs'] = None\n")
    tests = "tests/runtime/cuda/test_deferred.py::test_only_the_bad_replay_reports,tests/prove/test_terms.py"
    aim = ["--only", "tests,benchmark", "--tests", tests, "--ops", "gather", "--variants", "1", "--peers", "numpy"]
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path), "KGEN_NUM_THREADS": "1"}
    command = [ROOT / "scripts" / "gpu", "--simulate", *aim, "--out", "logs"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for expected in ("4 passed", "1 of 1 cases", "needs lark and z3", "nothing ran on a GPU"):
        assert expected in done.stdout
    assert (tmp_path / "logs" / "table.txt").read_text() == done.stdout


@pytest.mark.parametrize(
    ("log", "status", "result", "verdict"),
    [
        (PASSING + "========= ERROR SUMMARY: 0 errors\n", 0, "2 passed, 0 findings", "met"),
        (PASSING + OVERRUN + "========= ERROR SUMMARY: 3 errors\n", 0, "3 findings", "FAILED"),
        (PASSING + "========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)\n", 0, "1 find", "FAILED"),
        (PASSING + "========= Error: Target application terminated before first", 255, "didn't run", "FAILED"),
        (PASSING + OVERRUN, None, "1 findings, out of time", "FAILED"),
        (PASSING, None, "0 findings, out of time", "unfinished"),
        (PASSING + "[gw0] [ 99%] FAILED tests/a.py::third\n", None, "2 passed, 1 failed", "FAILED"),
        ("tests/a.py::test SKIPPED (no CUDA device)\n========= ERROR SUMMARY: 0 errors\n", 0, "1 skipped", "FAILED"),
    ],
)
def test_a_sanitizer_s_verdict(log, status, result, verdict):
    row = judge("memcheck", log, status, is_sanitized=True)
    assert result in row.result and row.verdict == verdict


def test_a_job_is_ended_at_its_deadline(tmp_path):
    with Job(["sleep", "600"], tmp_path / "log") as job:
        assert job.finish(time.monotonic()) is None


def test_a_case_that_fails_costs_no_other_its_figures(tmp_path):
    gather, masked, science = select(["gather", "mask_select", "mandelbrot"], ["1"], ["tiny"])
    with (tmp_path / "log").open("w") as log:
        turns = Turns(["numpy"], Settings("simulator", 1, False, True), time.monotonic() + 300, log)
        run = turns.measured([replace(gather, variant="f128"), gather, masked, science], 2)
    broken, *others = run.measurements
    assert "f128 means nothing" in broken.failures[0]
    assert [(case.failures, case.kgen.method) for case in others] == [([], GRAPH), ([], ""), ([], GRAPH)]
    assert others[1].ratio and "has no device time" in others[1].left_out[0]


def test_a_profiler_that_kills_its_process_costs_only_the_device_time(tmp_path, monkeypatch):
    crash = "import os, benchmarks.meters.device as d\nd.HostClock.profiled = lambda *_: os._exit(9)\n"
    (tmp_path / "sitecustomize.py").write_text(crash)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    with (tmp_path / "log").open("w") as log:
        turns = Turns(["numpy"], Settings("simulator", 1, False, True), time.monotonic() + 300, log)
        (case,) = turns.measured(select(["mask_select"], ["1"], ["tiny"]), 1).measurements
    assert case.ratio and not case.on_device().ratio and "a process died" in case.left_out[0]


def test_a_kernel_without_arrays_isnt_timed_as_if_on_a_gpu():
    assert list(map(str, speed.cases_for(["monte_carlo", "lu"], [], False, True))) == ["lu large"]


def timed(op, group, library, failures=()):
    """In device time. Every call takes a second more."""
    seconds = {("kgen", "checked"): 1.01, ("kgen", "unchecked"): 1.0, ("cupy", "any"): library}
    timings = [
        Timing(*who, each + 1, samples=[each + 1], device_samples=[each], method=GRAPH)
        for who, each in seconds.items()
        if each
    ]
    return Measurement(op, group, "f32", "large", timings, argument_bytes=808, failures=list(failures))


def test_the_goals():
    cases = [
        timed("block_up", "library", 8.08, ["torch cat: result 0 is 1.0 at [0], but kgen's is 2.0"]),
        timed("gather", "first", 0.909),
        timed("bincount", "library", None, ["cupy bincount: result 0 is 1 at [0], but kgen's is 2"]),
        timed("moe_route", "learning", 3.03),
        timed("lu", "science", None),
    ]
    rows = {
        row.subject: (row.result, row.verdict) for row in speed.rows(Run("cuda", "", 1, 1000, 1, {}, cases), 6, True)
    }
    assert rows["results agree"] == ("4 of 6 cases, without 1 of the libraries' spellings", "FAILED")
    assert rows["  bincount"][0].startswith("failed")
    assert rows["  moe_route f32"][0] == "1.01 s, 3.00x; 2.01 s, 2.00x; cupy any"
    assert rows["streaming ops, of a copy"] == ("80%", "missed")
    assert rows["the least library op"] == ("0.90x, gather; 1 of 2 below", "missed")
    assert rows["fused kernels, vs PyTorch"] == ("3.00x, over 1 cases", "met")
    assert rows["checks in the library"] == rows["checks in users' kernels"] == ("+1.0%", "met")


def test_device_times_are_compared_only_where_that_is_fair():
    case = timed("gather", "first", 2.0)
    case.timings[1].method = KERNEL_SUM
    case.timings.append(Timing("torch", "quickest", 0.5, samples=[0.5]))
    on_device = case.on_device()
    assert (on_device.kgen.seconds, on_device.ratio, on_device.check_ratio) == (1.01, None, None)
