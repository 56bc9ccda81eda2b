"""A build leaves the last good output or the whole new one, and touches no file but its own."""

import errno
import shutil
import signal
from pathlib import Path

import pytest

from kgen.driver import package

# Sends a signal at each call of a function, as if it came from outside just then.
INTERRUPTED_BUILD = """
import os, pathlib, signal, sys, threading, time
from kgen.driver import batch
from kgen.cli import main

def interrupted(*arguments):
    os.kill(os.getpid(), signal.{signal})
    time.sleep(0.01)
    return original(*arguments)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=threading.Event().wait, daemon=True).start()
original, {function} = {function}, interrupted
main(["build", "specs"])
"""


@pytest.fixture
def last_good(project):
    project.write_op("specs/a.kg", "a")
    project.write_op("specs/b.kg", "b")
    project.build()
    project.write_op("specs/a.kg", "a", "3 * x[i]")
    return project.files()


def test_a_failed_build(project, last_good):
    project.write_op("specs/b.kg", "b", "x[i + 1]")
    project.build(fails=True)
    assert project.files() == last_good


def test_a_full_disk(project, last_good, monkeypatch):
    write = package._write

    def write_until_full(path, change):
        if path.suffix == ".py":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, change)

    monkeypatch.setattr(package, "_write", write_until_full)
    assert "No space left" in project.build(fails=True)
    assert project.files() == last_good


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 1), ("SIGKILL", -signal.SIGKILL)])
def test_a_signal_while_compiling(project, last_good, name, status):
    output = project.python("-c", INTERRUPTED_BUILD.format(signal=name, function="batch._outcome"), status=status)
    assert "Traceback" not in output
    assert project.files() == last_good
    assert "wrote 3 files" in project.build()


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 1), ("SIGTERM", -signal.SIGTERM)])
def test_a_signal_while_moving_files_waits_for_the_last(project, last_good, name, status):
    project.build("specs", "-o", "expected")
    project.python("-c", INTERRUPTED_BUILD.format(signal=name, function="pathlib.Path.replace"), status=status)
    assert project.files() == project.files("expected") != last_good


def test_a_removed_op_takes_only_its_own_files(project, last_good):
    shutil.copy("generated/b.cu", "generated/my_copy.cu")
    for name in ("notes.txt", "helper.py", "b.h", "inner/b.py"):
        project.write(f"generated/{name}", b"mine \xff")
    Path("generated/link.py").symlink_to("a.py")
    Path("specs/b.kg").unlink()
    assert "removed 3." in project.build()
    mine = {"my_copy.cu", "notes.txt", "helper.py", "b.h", "inner", "link.py"}
    assert set(project.files()) == {"__init__.py", "a.py", "a.cu", "a.cpp", *mine}
    assert project.load().__all__ == ["a"]


@pytest.mark.parametrize("name", ["__init__.py", "double.py", "double.cu"])
@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("elsewhere")])
def test_a_foreign_file_in_the_way_stops_the_build(project, name, make):
    project.write_op("specs/a.kg")
    Path("generated").mkdir()
    make(Path("generated", name))
    before = project.files()
    assert f"generated/{name} is in the way, and kgen didn't write it" in project.build(fails=True)
    assert project.files() == before


def test_a_rebuild_within_the_second_is_not_hidden_by_bytecode(project, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for name in ("x", "y"):
        project.write("specs/a.kg", f"op f({name}: f64[N]):\n    pass\n")
        project.build()
        assert f"op f({name}: " in project.load().f.__doc__
