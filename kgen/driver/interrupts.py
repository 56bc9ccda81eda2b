"""Lets Ctrl-C stop a build at once, whatever it is doing."""

from __future__ import annotations

import _thread
import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from kgen.runtime.toolchain.cache import cache_folder

_T = TypeVar("_T")
_R = TypeVar("_R")
_REPEAT_SECONDS = 0.1


@contextmanager
def insisting() -> Iterator[None]:
    """After Ctrl-C, the block ends with KeyboardInterrupt.

    Python drops one that is raised in a finaliser, and some libraries catch it or turn it into another error. So it
    is raised again until it gets out.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    is_interrupted, ended, repeating = False, threading.Event(), threading.Lock()

    def repeat() -> None:
        with repeating:
            while not ended.wait(_REPEAT_SECONDS):
                _thread.interrupt_main()

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:
            is_interrupted = True
            _thread.start_new_thread(repeat, ())
        elif _is_unwinding():
            return
        if not ended.is_set():
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if not is_interrupted:
            raise
    finally:
        ended.set()
        with repeating:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if is_interrupted:
        raise KeyboardInterrupt


def _is_unwinding() -> bool:
    """Whether the code that runs now is cleaning up after a KeyboardInterrupt."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None or isinstance(sys.exception(), GeneratorExit)


def in_threads(function: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
    """`map`, for a command's calls of NVRTC. Nothing can stop those, so Ctrl-C abandons them."""
    from concurrent.futures import Future, wait

    jobs = [(item, Future[_R]()) for item in items]
    pending = iter(jobs)

    def work() -> None:
        for item, future in pending:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(item))
                except BaseException as error:
                    future.set_exception(error)

    def leave() -> None:
        """An ordinary exit would destroy NVRTC's globals under the threads that are still in it."""
        if not all([future.cancel() or future.done() for _, future in jobs]):  # noqa: C419 - cancels each
            from kgen.runtime.toolchain.cache_upkeep import remove_staging_folders

            remove_staging_folders(cache_folder(), os.getpid())
            sys.stdout.flush()
            os._exit(1)

    atexit.register(leave)
    try:
        for _ in jobs[: os.cpu_count()]:
            threading.Thread(target=work, daemon=True).start()
        for _, future in jobs:
            while not future.done():  # NVRTC sets SA_RESTART, after which Ctrl-C doesn't end an untimed wait
                wait([future], _REPEAT_SECONDS)
            yield future.result()
        atexit.unregister(leave)
    finally:
        for _, future in jobs:
            future.cancel()


@contextmanager
def in_processes(function: Callable[[_T], _R], items: Iterable[_T], count: int) -> Iterator[Iterator[_R]]:
    """`map`, in `count` processes, which are killed if the block fails."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    from kgen.runtime.toolchain.cache_upkeep import remove_staging_folders

    others = set(multiprocessing.active_children())
    # CUDA doesn't survive a fork.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        try:
            yield (future.result() for future in [pool.submit(function, item) for item in items])
        except BaseException:
            workers = set(multiprocessing.active_children()) - others
            for worker in workers:
                worker.kill()
            pool.shutdown()
            for worker in workers:
                remove_staging_folders(cache_folder(), worker.pid or 0)
            raise
