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


def current_mode() -> Mode:
    mode = MODE.get(ORDINARY)
    return mode._replace(deferred=None) if mode.deferred and mode.deferred.thread != get_ident() else mode


@contextmanager
def _entered(mode: Mode) -> Iterator[None]:
    token = MODE.set(mode)
    try:
        yield
    finally:
        MODE.reset(token)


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
