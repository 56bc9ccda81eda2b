"""Ctrl-C stops a build wherever it lands, and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import z3

import kgen
from kgen.driver import interrupts
from kgen.prove import solver

HANG = 120
"""Seconds after which something is taken to hang."""

# The C++ compiler, or NVRTC. It says through a named pipe that it has begun, and holds the pipe while it lives.
# NVRTC also makes the calls that a signal interrupts start again.
STALLING_COMPILER = f"#!/bin/sh\nexec > alive\necho begun\nsleep {2 * HANG} &\nwait\n"
STALLING_NVRTC = f"""
import os, signal, time
from kgen.cli import main
from kgen.runtime.toolchain import nvrtc

signal.signal = lambda *given, install=signal.signal: (install(*given), signal.siginterrupt(given[0], False))[0]

def stall(*_, **__):
    os.write(os.open("alive", os.O_WRONLY), b"begun\\n")
    time.sleep({2 * HANG})

nvrtc.compile_cubin, nvrtc.version = stall, tuple
main()
"""
FIRST_CALL = "import signal, kgen.ops; signal.siginterrupt(signal.SIGINT, False); kgen.ops.gather([1.0], [0])"


@pytest.fixture(autouse=True)
def default_handler():
    """A shell's background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_a_cancelled_query_gives_no_answer(monkeypatch):
    pigeons = [f"p{n}" for n in range(30)]
    script = "".join(f"(declare-const {p} Int)(assert (< 0 {p} 30))" for p in pigeons)
    script += f"(assert (distinct {' '.join(pigeons)}))"
    check, results = z3.Solver.check, []

    def interrupted_check(self):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        results.append(check(self))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(z3.Solver, "check", lambda self: interrupted_check(self) or results[0])
        solver._ask(script, 0, 2**31)
    assert results == [z3.unknown]
    monkeypatch.setattr(solver, "_check", lambda *_: "asked again")
    assert solver._ask(script, 0, 2**31) == "asked again"
    solver._ask.cache_clear()


class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


def swallowed():
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def disguised():
    swallowed()
    raise RuntimeError


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("lose", [Finaliser, swallowed, disguised])
def test_an_interrupt_that_is_lost_comes_again(monkeypatch, lose):
    finished = []

    def long_proof(_):
        lose()
        for _ in range(HANG * 100):
            time.sleep(0.01)
        finished.append(True)

    monkeypatch.setattr("kgen.driver.pipeline.prove", long_proof)
    with pytest.raises(KeyboardInterrupt):
        kgen.compile("op f(): pass")
    assert not finished


def test_cleaning_up_is_not_interrupted():
    cleaned = []
    with pytest.raises(KeyboardInterrupt), interrupts.insisting():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGINT)
            cleaned.append(True)
    assert cleaned


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        (["-c", FIRST_CALL], signal.SIGINT),
        (["-c", FIRST_CALL], signal.SIGKILL),
        (["-m", "kgen", "test", "specs", "--target", "cpu", "-j", "2"], signal.SIGINT),
        (["-c", STALLING_NVRTC, "build", "specs", "--arch", "sm_90"], signal.SIGINT),
        (["-c", STALLING_NVRTC, "explain", "specs/a.kg", "--arch", "sm_90"], signal.SIGINT),
    ],
    ids=["call", "killed", "test", "build", "explain"],
)
def test_a_compiler_ends_with_its_caller(project, arguments, number):
    project.write_op("specs/a.kg", "first")
    if "test" in arguments:
        project.write_op("specs/b.kg", "second")
    project.write("c++", STALLING_COMPILER).chmod(0o755)
    os.mkfifo("alive")
    environment = os.environ | {"CXX": "./c++", "KGEN_CACHE_DIR": "cache"}
    with (
        subprocess.Popen(["cat", "alive"], stdout=subprocess.PIPE) as watcher,
        subprocess.Popen([sys.executable, *arguments], env=environment) as process,
    ):
        assert watcher.stdout.readline() == b"begun\n"
        process.send_signal(number)
        assert process.wait(HANG) != 0
        assert watcher.wait(HANG) == 0
    assert not (project.root / "generated").exists()
    if number == signal.SIGINT:
        assert {path.suffix for path in project.root.glob("cache/kgen-*.*")} <= {".lock", ".json", ".sha256"}
