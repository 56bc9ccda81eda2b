"""Shares work out to copies of this process, which find the compiler loaded and need no IR sent to them."""

from __future__ import annotations

import ctypes
import gc
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Generic, NoReturn, TypeVar, cast

_T = TypeVar("_T")
_R = TypeVar("_R")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in malloc.h
_KEPT_BYTES = 32 << 20


@contextmanager
def in_forks(function: Callable[[_T], _R], items: Sequence[_T], count: int) -> Iterator[Callable[[int], _R]]:
    """Gives a function from an item's position to its result. The `count` workers are killed when the block ends.

    An item whose worker fails or dies is done again by the caller, so its error is just as without workers.
    """
    pool = _Pool(function, items)
    try:
        with suppress(OSError):  # no more processes are allowed
            for _ in range(count):
                pool.add_worker()
        yield pool.result
    finally:
        pool.close()


def _spare_page_faults() -> None:
    gc.freeze()  # or each collection would copy the pages that are shared with the caller
    # Z3 takes and frees megabytes for each question, which glibc would give back to the system each time.
    with suppress(AttributeError):
        for option in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, _KEPT_BYTES)


class _Pool(Generic[_T, _R]):
    def __init__(self, function: Callable[[_T], _R], items: Sequence[_T]) -> None:
        self.function, self.items, self.waiting = function, items, iter(range(len(items)))
        self.workers: dict[Connection, int] = {}
        self.doing: dict[Connection, int] = {}
        self.results: dict[int, _R] = {}

    def add_worker(self) -> None:
        ours, theirs = Pipe()
        # A worker never sees Ctrl-C, which a terminal sends to it too.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                # Python warns of other threads' locks. A worker only computes, and needs none of them.
                if not (process := os.fork()):
                    self.serve(theirs, ours)
                self.workers[ours] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.hand_out(ours)

    def serve(self, own: Connection, other_end: Connection) -> NoReturn:
        try:
            # With the caller's ends closed, a worker finds out when the caller is gone.
            for connection in (other_end, *self.workers):
                connection.close()
            _spare_page_faults()
            while True:
                own.send(self.function(self.items[own.recv()]))
        finally:
            os._exit(0)

    def hand_out(self, worker: Connection) -> None:
        if (position := next(self.waiting, None)) is not None:
            worker.send(position)
            self.doing[worker] = position

    def result(self, position: int) -> _R:
        while position not in self.results and self.doing:
            for worker in cast(list[Any], wait(list(self.doing))):
                done = self.doing.pop(worker)
                with suppress(EOFError, OSError):
                    self.results[done] = worker.recv()
                    self.hand_out(worker)
        return self.results.pop(position) if position in self.results else self.function(self.items[position])

    def close(self) -> None:
        for process in self.workers.values():
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        for worker, process in self.workers.items():
            worker.close()
            with suppress(ChildProcessError):
                os.waitpid(process, 0)
