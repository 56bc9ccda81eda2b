"""The system's C++ compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kgen.folders import TEMPLATES
from kgen.runtime.core.devices import Source
from kgen.runtime.core.errors import ToolchainError
from kgen.runtime.toolchain import cxx_flags
from kgen.runtime.toolchain.cache import cached

_STOPPING_SECONDS = 0.2


def compiler() -> list[str]:
    command = cxx_flags.from_environment("CXX")
    found = next(filter(None, map(shutil.which, command[:1] or ("c++", "g++", "clang++"))), None)
    if found is None:
        problem = (
            f"CXX is {os.environ['CXX']!r}, which is not a program" if command else "no C++ compiler is on the PATH"
        )
        cure = "Install one (`apt install g++`, `dnf install gcc-c++` or `xcode-select --install`), or set CXX to one"
        raise ToolchainError(f"kgen compiles ops at their first call, but {problem}. {cure}.")
    return [found, *command[1:]]


def _run(command: Sequence[str]) -> tuple[int, str]:
    """The exit status, and the messages. However this call or this process ends, the compiler's processes end too."""
    import signal
    from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

    # The watchdog leads their group, and its input ends when this process dies.
    watching = ["/bin/sh", "-c", "read line; kill -TERM 0"]
    with Popen(watching, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0) as watchdog:
        try:
            run = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE, process_group=watchdog.pid)
        except OSError:
            watchdog.kill()
            raise
        with run:
            try:
                messages = None
                while messages is None:  # NVRTC sets SA_RESTART, after which Ctrl-C doesn't end an untimed read
                    with suppress(TimeoutExpired):
                        messages = run.communicate(timeout=_STOPPING_SECONDS)[1]
            except BaseException:
                os.killpg(watchdog.pid, signal.SIGTERM)  # lets the compiler remove its temporary files
                with suppress(TimeoutExpired):
                    run.wait(_STOPPING_SECONDS)
                with suppress(OSError):
                    os.killpg(watchdog.pid, signal.SIGKILL)
                raise
        watchdog.kill()
    return run.returncode, messages.decode(errors="replace")


def shared_library(source: Source, flags: Sequence[str], also_depends_on: object = None) -> Path:
    program = compiler()
    command = [
        *program,
        *cxx_flags.LIBRARY,
        *cxx_flags.instruction_set(),
        *flags,
        *(f"-D{macro}" for macro in source.macros),
        *cxx_flags.from_environment("CXXFLAGS"),
        *cxx_flags.ARITHMETIC,
    ]
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]

    def make(library: Path) -> None:
        text = library.with_suffix(".cpp")
        text.write_text(source.text, encoding="utf-8")
        whole_command = [*command, f"-I{TEMPLATES}", str(text), "-o", str(library)]
        try:
            status, messages = _run(whole_command)
        except OSError as error:
            raise ToolchainError(f"can't run the C++ compiler {program[0]}: {error}") from None
        if status or not library.exists():
            raise ToolchainError(
                f"the C++ compiler failed on {source.name}:\n{shlex.join(whole_command)}\n{messages[:4000]}"
            )

    installed = os.stat(program[0])
    machine = sys.platform, os.uname().machine, installed.st_size, installed.st_mtime_ns
    return cached((source.text, command, machine, also_depends_on), ".so", make)
