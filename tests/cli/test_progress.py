"""A terminal gets a bar and colours. A pipe gets plain lines, whatever the other stream is."""

import contextlib
import os
import pty
import subprocess
import sys

import pytest

COMMANDS = {
    "Building": (["build", "a.kg"], "generated: 1 op"),
    "Explaining": (["explain", "a.kg"], "---- proved"),
    "Testing": (["test", "a.kg", "--target", "cpu", "--instances", "1", "--examples", "2"], "length passed"),
}


@pytest.fixture(autouse=True)
def spec(project):
    project.write("a.kg", "op length(x: f64[1]) -> (y: f64):\n    y = x[0]\n")


def on_terminal(arguments, is_piped):
    """Returns what the terminal showed, and what went down the pipe."""
    screen, terminal = pty.openpty()
    streams = {"stdout": subprocess.PIPE if is_piped else terminal, "stderr": terminal}
    command, shown = [sys.executable, "-m", "kgen", *arguments], b""
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, text=True, **streams) as process:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):  # how Linux says that it closed
            while more := reader.read(4096):
                shown += more
        piped, _ = process.communicate()
    assert process.returncode == 0, shown
    return shown.decode(), piped


@pytest.mark.parametrize("activity", COMMANDS)
def test_the_bar_stays_out_of_a_pipe(project, activity):
    arguments, result = COMMANDS[activity]
    shown, piped = on_terminal(arguments, is_piped=True)
    assert activity in shown and "1/1" in shown and result not in shown
    assert result in piped and "\x1b" not in piped


def test_with_no_terminal_there_is_no_bar(project):
    assert project.build("a.kg").split()[:2] == ["accesses", "arithmetic"]


def test_a_terminal_gets_colours():
    shown, _ = on_terminal(["explain", "a.kg"], is_piped=False)
    assert "---- proved\x1b[0m" in shown


def test_a_reader_that_leaves_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([sys.executable, "-m", "kgen", "explain", "a.kg"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert run.stderr == b""
