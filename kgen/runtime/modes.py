"""Ways of running calls that a `with` block turns on, for its own thread or task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from kgen.runtime.deferral import Deferred
    from kgen.runtime.simulator import Simulator


class Mode(NamedTuple):
    simulator: Simulator | None = None
    deterministic: bool = False
    deferred: Deferred | None = None


ORDINARY = Mode()
MODE: ContextVar[Mode] = ContextVar("kgen.mode")
"""Unset for ordinary calls, which is all that the native entry point looks at."""
_STANDS_IN_FOR: ContextVar[tuple[int, Deferred | None]] = ContextVar("kgen.stands_in_for")
"""A thread, and the block of another thread whose work it is doing."""


def current_mode() -> Mode:
    mode = MODE.get(ORDINARY)
    if not mode.deferred or mode.deferred.thread == get_ident():
        return mode
    is_standing_in = mode.deferred.thread is not None and _STANDS_IN_FOR.get(None) == (get_ident(), mode.deferred)
    return mode if is_standing_in else mode._replace(deferred=None)


@contextmanager
def _entered(mode: Mode) -> Iterator[None]:
    token = MODE.set(mode)
    try:
        yield
    finally:
        MODE.reset(token)


@contextmanager
def resumed(earlier: Mode) -> Iterator[None]:
    """Adds the modes of an earlier call, made on any thread. Errors are deferred only while its block lasts."""
    now = current_mode()
    block = earlier.deferred if earlier.deferred and earlier.deferred.thread is not None else now.deferred
    token = _STANDS_IN_FOR.set((get_ident(), block))
    try:
        with _entered(Mode(earlier.simulator or now.simulator, earlier.deterministic or now.deterministic, block)):
            yield
    finally:
        _STANDS_IN_FOR.reset(token)
    if block and block.thread is None:  # it ended meanwhile, perhaps before these calls were made
        block.end_block()


@contextmanager
def simulate(seed: int | None = None, metered: bool = False) -> Iterator[Simulator]:
    """Sends calls on NumPy arrays through the CUDA source and its host program, run on the CPU.

    Threads and blocks run in another order at each launch; `seed` makes the orders repeatable.
    The value of the block counts `launches`, `waits` and `atomics`, and if `metered`, which is slower, the
    32-byte `sectors` of global memory that are loaded and stored. A metered launch also refuses data races.
    """
    from kgen.runtime.simulator import Simulator

    simulator = Simulator(seed, metered)
    with _entered(MODE.get(ORDINARY)._replace(simulator=simulator)):
        yield simulator


@contextmanager
def deferred() -> Iterator[Deferred]:
    """Makes calls on a GPU return without waiting for their errors, so that a CUDA graph can capture them.

    The first fault is raised when the block ends, or by `check()` on its value, and until then the calls that follow
    on its stream do nothing. Ops that must read from the device, such as for a size, are refused.
    """
    from kgen.runtime.deferral import Deferred

    errors = Deferred()
    try:
        with _entered(MODE.get(ORDINARY)._replace(deferred=errors)):
            yield errors
    finally:
        errors.end_block()  # a fault on the device came before whatever else is being raised


@contextmanager
def deterministic() -> Iterator[None]:
    """Makes the same input give the same bits on the same device, whatever the number of threads.

    Only float accumulations that several iterations share are affected. They are made in order, which is slower.
    """
    with _entered(MODE.get(ORDINARY)._replace(deterministic=True)):
        yield
