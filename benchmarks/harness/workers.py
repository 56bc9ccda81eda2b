"""A process for each runtime. It runs only while it answers a request, and is stopped otherwise.

Thread pools spin for a while after a call, and would take cores from whichever runtime is timed next.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from benchmarks.harness.worker import Failure

_THREAD_VARIABLES = ("KGEN", "OMP", "MKL", "OPENBLAS", "NUMBA")


class RequestError(Exception):
    """A request raised. The worker can take the next one."""


class WorkerDiedError(Exception):
    pass


class Worker:
    def __init__(self, name: str, threads: int) -> None:
        self.name = name
        self._connection, theirs = Pipe()
        # In a group of its own, Ctrl-C reaches only the parent; and if the parent is killed outright,
        # the system hangs up on the stopped group that it leaves.
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", "from benchmarks.harness.worker import main; main()", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                cwd=Path(__file__).parents[2],
                env=os.environ | {f"{prefix}_NUM_THREADS": str(threads) for prefix in _THREAD_VARIABLES},
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def ask(self, request: str, *arguments: Any) -> Any:
        return ask_each([(self, arguments)], request)[0]

    def send(self, request: str, arguments: tuple[Any, ...]) -> None:
        self.process.send_signal(signal.SIGCONT)
        with self._noticing_death():
            self._connection.send((request, arguments))

    def receive(self) -> Any:
        with self._noticing_death():
            answer = self._connection.recv()
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        return answer

    @contextmanager
    def _noticing_death(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            status = self.process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerDiedError(f"the {self.name} process died ({cause})") from None

    def end(self) -> None:
        """Ends the whole group, which may hold a compiler."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGTERM)
                os.killpg(self.process.pid, signal.SIGCONT)
        self._connection.close()
        self.process.wait()


def ask_each(requests: Sequence[tuple[Worker, tuple[Any, ...]]], request: str) -> list[Any]:
    """Lets several workers run at once, for what isn't timed."""
    for worker, arguments in requests:
        worker.send(request, arguments)
    answers = [worker.receive() for worker, _ in requests]
    for (worker, _), answer in zip(requests, answers, strict=True):
        if isinstance(answer, Failure):
            raise RequestError(f"{worker.name}: {answer.message.rstrip()}")
    return answers


@contextmanager
def running(names: Sequence[str], threads: int) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        workers = []
        for name in names:
            workers.append(Worker(name, threads))
            stack.callback(workers[-1].end)
        yield workers
