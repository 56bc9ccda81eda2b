"""A stand-in for a GPU, which runs the same `.cu` text on the CPU: see templates/simulator/."""

from __future__ import annotations

import ctypes
import random
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from kgen.runtime import cxx
from kgen.runtime.devices import Grid, HostMemory, Source

_ONE_LAUNCH_AT_A_TIME = threading.Lock()
_JUNK = 0xA5


@cache
def _machine() -> Any:
    run = ctypes.CDLL(
        str(cxx.shared_library(Source("simulator", '#include "simulator/machine.cpp"\n', ()), ["-O2"]))
    ).kg_simulate
    run.argtypes = (
        ctypes.c_void_p,
        ctypes.c_char_p,
        ctypes.c_uint32,
        ctypes.c_uint32,
        ctypes.c_uint64,
        ctypes.c_uint64,
    )
    run.restype = ctypes.c_char_p
    return run


class Simulator(HostMemory):
    most_blocks = 5
    """Few, so that small inputs go round the grid-stride loops too."""
    most_shared_bytes = 226 * 1024

    def __init__(self, seed: int | None = None) -> None:
        self.launches = 0
        self.waits = 0
        self._random = random.Random(seed)

    def current(self) -> AbstractContextManager[None]:
        return nullcontext()

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
        array = np.zeros(shape, dtype)
        if not zeroed:
            array.reshape(-1).view(np.uint8)[:] = _JUNK
        return array

    def load(self, source: Source) -> ctypes.CDLL:
        prefixed = source._replace(text=f'#include "simulator/cuda.h"\n#line 1\n{source.text}')
        return ctypes.CDLL(str(cxx.shared_library(prefixed, ["-O1"])))

    def launch(self, module: ctypes.CDLL, kernel: str, grid: Grid, arguments: bytes) -> None:
        refusal = None
        if getattr(module, f"kg_size_{kernel}")() != len(arguments):
            refusal = b"the arguments' size isn't the kernel's"
        entry = ctypes.cast(getattr(module, f"kg_enter_{kernel}"), ctypes.c_void_p)
        with _ONE_LAUNCH_AT_A_TIME:
            self.launches += 1
            refusal = refusal or _machine()(entry, arguments, *grid, self._random.getrandbits(64))
        if refusal:
            raise RuntimeError(f"a GPU would not have run {kernel}: {refusal.decode()}")

    def fetch(self, *arrays: Any) -> list[np.ndarray[Any, Any]]:
        self.waits += 1
        return list(arrays)

    def argsort(self, keys: Any, order: Any) -> None:
        order[...] = np.argsort(keys, kind="stable")
