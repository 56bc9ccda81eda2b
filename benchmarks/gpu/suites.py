"""Runs the tests that are marked `gpu`, plainly or under compute-sanitizer, until a deadline."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.gpu import FAILED, Row

_ROOT = Path(__file__).parents[2]
_SECONDS_TO_LEAVE = 10
# A line of `pytest -v`, with xdist or without. These are there even if the run is cut short.
_OUTCOME = re.compile(r"^(?:\[gw\d+\] (?:\[ *\d+%\] )?|tests/\S+::.* )(PASSED|FAILED|ERROR|SKIPPED)\b", re.MULTILINE)
_SUMMARY = re.compile(r"^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+) ", re.MULTILINE)


class Job:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command, cwd=_ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, process_group=0
            )

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def finish(self, deadline: float) -> int | None:
        """Its exit status, or None if it had to be ended."""
        try:
            return self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self.end()
            return None

    def end(self) -> None:
        """An interrupt first, so that pytest and the sanitizer can sum up."""
        if self._process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, signal.SIGINT)
                self._process.wait(_SECONDS_TO_LEAVE)
            with suppress(ProcessLookupError):  # a worker that hangs in a kernel would disturb the benchmark
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def pytest_command(paths: Sequence[str], processes: int, simulate: bool) -> list[str]:
    options = ["-m", "gpu", "-v", "--tb=short", "--color=no", "--continue-on-collection-errors"]
    options += ["--fake-gpu"] * simulate
    if processes > 1:
        options += ["-p", "xdist.plugin", "-n", str(processes)]
    return [sys.executable, "-m", "pytest", *options, *paths]


def find_sanitizer() -> str | None:
    homes = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [*os.get_exec_path(), *(f"{home}/bin" for home in homes if home)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def sanitizer_command(sanitizer: str, tool: str) -> list[str]:
    options = ["--target-processes", "all", "--launch-timeout", "0", "--print-limit", "20"]
    # Tests ask for more memory than there is, on purpose.
    return [sanitizer, "--tool", tool, *options, "--report-api-errors", "no"]


def judge(subject: str, log: str, status: int | None, is_sanitized: bool) -> Row:
    counts = Counter(outcome.lower() for outcome in _OUTCOME.findall(log))
    parts = [f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "error", "skipped") if counts[outcome]]
    is_bad = bool(counts["failed"] or counts["error"] or not counts["passed"] or status)
    if is_sanitized:
        summaries = _SUMMARY.findall(log)
        # A sanitizer that was ended has no summary, but has printed each finding with its place.
        found = sum(map(int, summaries)) if summaries else len(re.findall(r"^=+ .*\bat \S+\+0x", log, re.MULTILINE))
        parts.append(f"{found} findings" if summaries or status is None else "the sanitizer didn't run")
        is_bad = is_bad or bool(found) or (not summaries and status is not None)
    if status != 0:
        parts.append("out of time" if status is None else f"exit status {status}")
    return Row(subject, ", ".join(parts), "clean", FAILED if is_bad else "met" if status == 0 else "unfinished")
