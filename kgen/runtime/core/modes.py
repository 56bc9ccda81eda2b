"""Ways of running calls that a `with` block turns on, for its own thread or task."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident
from typing import NamedTuple, Protocol

from kgen.runtime.core.devices import Device, Memory


class SimulatedDevice(Device, Memory, Hashable, Protocol):
    """What `kgen.simulate()` gives."""


class DeferredBlock(Protocol):
    """What `kgen.deferred()` gives."""

    thread: int | None
    """The thread that entered the block, or None once it has ended."""

    def end_block(self) -> None: ...


class Mode(NamedTuple):
    simulator: SimulatedDevice | None = None
    deterministic: bool = False
    deferred: DeferredBlock | None = None


ORDINARY = Mode()
MODE: ContextVar[Mode] = ContextVar("kgen.mode")
"""Unset for ordinary calls, which is all that the native entry point looks at."""
_STANDS_IN_FOR: ContextVar[tuple[int, DeferredBlock | None]] = ContextVar("kgen.stands_in_for")
"""Set by `resumed`: this thread's id, and another thread's `kgen.deferred()` block in which it works."""


def current_mode() -> Mode:
    mode = MODE.get(ORDINARY)
    if not mode.deferred or mode.deferred.thread == get_ident():
        return mode
    is_standing_in = mode.deferred.thread is not None and _STANDS_IN_FOR.get(None) == (get_ident(), mode.deferred)
    return mode if is_standing_in else mode._replace(deferred=None)


@contextmanager
def entered(mode: Mode) -> Iterator[None]:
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
        with entered(Mode(earlier.simulator or now.simulator, earlier.deterministic or now.deterministic, block)):
            yield
    finally:
        _STANDS_IN_FOR.reset(token)
    if block and block.thread is None:  # it ended meanwhile, perhaps before these calls were made
        block.end_block()


@contextmanager
def deterministic() -> Iterator[None]:
    """Makes the same input give the same bits on the same device, whatever the number of threads.

    Only float accumulations that several iterations share are affected. They are made in order, which is slower.
    """
    with entered(MODE.get(ORDINARY)._replace(deterministic=True)):
        yield
