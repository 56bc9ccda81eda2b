"""A build in several processes gives what one gives, and leaves none of them behind."""

import os
import signal
import subprocess
import sys

import pytest

from kgen.driver import batch, forks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there does a build fork")

# Each worker says through a named pipe that it has begun, and holds the pipe while it lives.
STALLING_BUILD = """
import os, signal, time
from kgen.cli import main
from kgen.driver import batch

def stall(_, caller=os.getpid()):
    os.write(os.open("alive", os.O_WRONLY), b"begun\\n")
    while os.getppid() == caller:
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
batch._outcome, batch._NODES_PER_WORKER = stall, 1
main(["build", "specs", "-j", "2"])
"""


@pytest.fixture
def workers(monkeypatch):
    """The size of each pool. Even a small build gets one."""
    counts, in_forks = [], forks.in_forks
    monkeypatch.setattr(batch, "_NODES_PER_WORKER", 1)
    monkeypatch.setattr(forks, "in_forks", lambda *given: (counts.append(given[2]), in_forks(*given))[1])
    return counts


def built_afresh(project, monkeypatch, jobs, **how):
    monkeypatch.setenv("KGEN_CACHE_DIR", f"cache{jobs}")
    return project.build("specs", "-j", jobs, "-o", f"out{jobs}", **how)


def test_the_files_are_the_same(project, monkeypatch, workers):
    for number, name in enumerate("abc"):
        project.write_op(f"specs/{name}.kg", name, f"sum(x[k] for k in {number}..N)")
    for jobs in (1, 2):
        built_afresh(project, monkeypatch, jobs)
    assert workers == [2]
    assert project.files("out1") == project.files("out2")


def test_the_mistakes_are_the_same(project, monkeypatch, workers):
    for name, value in zip("abcd", ("x[i + 1]", "x[i]", "y[i]", "x[i - 1]"), strict=True):
        project.write_op(f"specs/{name}.kg", name, value)
    alone, shared = (built_afresh(project, monkeypatch, jobs, fails=True) for jobs in (1, 3))
    assert workers == [3]
    assert alone == shared
    assert "3 errors" in shared


def test_the_work_of_a_worker_that_fails_is_done_again():
    caller = os.getpid()

    def half(number):
        if number == 2 and os.getpid() != caller:
            os.kill(os.getpid(), signal.SIGKILL)
        return 12 // number, os.getpid() == caller

    with forks.in_forks(half, [1, 2, 3, 0, 4], 2) as result:
        assert [result(position) for position in (0, 1, 2, 4)] == [(12, False), (6, True), (4, False), (3, True)]
        with pytest.raises(ZeroDivisionError):
            result(3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_caller(project, number):
    for name in "ab":
        project.write_op(f"specs/{name}.kg", name)
    os.mkfifo("alive")
    environment = os.environ | {"KGEN_CACHE_DIR": "cache"}
    with (
        subprocess.Popen(["cat", "alive"], stdout=subprocess.PIPE) as watcher,
        subprocess.Popen([sys.executable, "-c", STALLING_BUILD], env=environment) as process,
    ):
        assert [watcher.stdout.readline() for _ in "ab"] == [b"begun\n"] * 2
        process.send_signal(number)
        assert process.wait(120) != 0
        assert watcher.wait(120) == 0
    assert not (project.root / "generated").exists()
