"""Who is timed. A runtime's module, and so its library, is imported only in its own worker process."""

from __future__ import annotations

import importlib
from typing import NamedTuple

from benchmarks.runtimes.base import NoDeviceError, Runtime, Settings

__all__ = ["ON_HOST", "PEERS", "RUNTIMES", "NoDeviceError", "start"]


class Entry(NamedTuple):
    module: str
    runtime_class: str
    package: str | None
    """What must be installed for it, if it is optional."""


ON_HOST = "kgen on the CPU"
RUNTIMES = {
    "kgen": Entry("with_kgen", "Kgen", None),
    ON_HOST: Entry("with_kgen", "KgenOnHost", None),
    "numpy": Entry("with_numpy", "NumPy", None),
    "scipy": Entry("with_scipy", "SciPy", "scipy"),
    "torch": Entry("with_torch", "Torch", "torch"),
    "tensorflow": Entry("with_tensorflow", "TensorFlow", "tensorflow"),
    "numba": Entry("with_numba", "Numba", "numba"),
    "cupy": Entry("with_numpy", "NumPy", None),
    "cupyx": Entry("with_scipy", "SciPy", "scipy"),
}
PEERS = {
    "cpu": ("numpy", "scipy", "torch", "tensorflow", "numba"),
    "cuda": ("cupy", "cupyx", "torch"),
    # The same classes as on a GPU, and Numba to check the specs outside the library.
    "simulator": ("numpy", "scipy", "torch", "numba"),
}


def start(name: str, settings: Settings) -> Runtime:
    entry = RUNTIMES[name]
    runtime: Runtime = getattr(importlib.import_module(f"{__name__}.{entry.module}"), entry.runtime_class)(settings)
    return runtime
