"""A stand-in for a GPU. The device itself is loaded on first use, to keep `import kgen` quick."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kgen.runtime.core.modes import MODE, ORDINARY, entered

if TYPE_CHECKING:
    from kgen.runtime.simulator.device import Simulator


@contextmanager
def simulate(seed: int | None = None, metered: bool = False) -> Iterator[Simulator]:
    """Sends calls on NumPy arrays through the CUDA source and its host program, run on the CPU.

    Threads and blocks run in another order at each launch; `seed` makes the orders repeatable.
    The value of the block counts `launches`, `waits` and `atomics`, and if `metered`, which is slower, the
    32-byte `sectors` of global memory that are loaded and stored, each warp's `requests`, and more: see
    docs/explain.md. A metered launch also refuses data races.
    """
    from kgen.runtime.simulator.device import Simulator

    simulator = Simulator(seed, metered)
    with entered(MODE.get(ORDINARY)._replace(simulator=simulator)):
        yield simulator
