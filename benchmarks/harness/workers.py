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
from typing import Any, Protocol, TextIO

from benchmarks.harness.worker import Failure

_THREAD_VARIABLES = ("KGEN", "OMP", "MKL", "OPENBLAS", "NUMBA")
_ONE_COMPILER = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
"""Or torch.compile would start a pool of processes, which would run on while others are timed."""


class RequestError(Exception):
    """A request raised. The worker can take the next one."""

    def __init__(self, name: str, failure: Failure) -> None:
        super().__init__(f"{name}: {failure.message.rstrip()}")
        self.is_unimplemented = failure.is_unimplemented


class WorkerDiedError(Exception):
    pass


class Answerer(Protocol):
    name: str

    def send(self, request: str, arguments: tuple[Any, ...]) -> None: ...

    def receive(self) -> Any: ...

    def ask(self, request: str, *arguments: Any) -> Any:
        return ask_each([(self, arguments)], request)[0]


class Worker(Answerer):
    def __init__(
        self, name: str, threads: int, module: str = "benchmarks.harness.worker", output: TextIO | None = None
    ) -> None:
        self.name = name
        self._connection, theirs = Pipe()
        # In a group of its own, Ctrl-C reaches only the parent; and if the parent is killed outright,
        # the system hangs up on the stopped group that it leaves.
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", f"from {module} import main; main()", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=Path(__file__).parents[2],
                env=os.environ
                | _ONE_COMPILER
                | {f"{prefix}_NUM_THREADS": str(threads) for prefix in _THREAD_VARIABLES},
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def fileno(self) -> int:
        """Readable when there is an answer to receive."""
        return self._connection.fileno()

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

    def signal_group(self, number: int) -> None:
        """The group may hold a compiler."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def end(self) -> None:
        self.signal_group(signal.SIGTERM)
        self.signal_group(signal.SIGCONT)
        self._connection.close()
        self.process.wait()


def answers_of(requests: Sequence[tuple[Answerer, tuple[Any, ...]]], request: str) -> list[Any]:
    """Lets several workers run at once, for what isn't timed. One that failed has a `RequestError` as its answer."""
    for worker, arguments in requests:
        worker.send(request, arguments)
    answers = [(worker.name, worker.receive()) for worker, _ in requests]
    return [RequestError(name, answer) if isinstance(answer, Failure) else answer for name, answer in answers]


def ask_each(requests: Sequence[tuple[Answerer, tuple[Any, ...]]], request: str) -> list[Any]:
    answers = answers_of(requests, request)
    for answer in answers:
        if isinstance(answer, RequestError):
            raise answer
    return answers


@contextmanager
def running(names: Sequence[str], threads: int) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        workers = []
        for name in names:
            workers.append(Worker(name, threads))
            stack.callback(workers[-1].end)
        yield workers
