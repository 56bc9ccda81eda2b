"""A stand-in for a GPU, which runs the same `.cu` text on the CPU: see templates/simulator/."""

from __future__ import annotations

import ctypes
import random
import struct
import threading
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kgen.runtime.core.devices import HostMemory, Source
from kgen.runtime.core.host_math import GRID_LIMIT, cdiv
from kgen.runtime.cpu.op import native
from kgen.runtime.simulator.streams import DefaultStream, Stream, Streams
from kgen.runtime.toolchain import cxx

_ONE_LAUNCH_AT_A_TIME = threading.Lock()
_JUNK = 0xA5
_SECTOR = 32
_METERING = ("-include", "simulator/meter.h", "-fsanitize=thread", "-fno-exceptions", "-nodefaultlibs")


class _Launch(ctypes.Structure):
    """`Launch` of templates/simulator/machine.cpp."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.c_char_p),
        ("arrays", ctypes.c_char_p),
        *((name, ctypes.c_uint64) for name in ("argument_bytes", "array_count", "blocks", "threads", "shared", "seed")),
        *((name, ctypes.c_uint64) for name in ("atomics", "sectors", "most_sectors_of_a_block", "busy_blocks")),
        *((name, ctypes.c_uint64) for name in ("requests", "requested_sectors", "least_requested_sectors")),
        ("refusal", ctypes.c_char_p),
    )


@cache
def _machine() -> int:
    source = Source("simulator", '#include "simulator/machine.cpp"\n', ())
    run = ctypes.CDLL(str(cxx.shared_library(source, ["-O2"]))).kg_simulate
    return ctypes.cast(run, ctypes.c_void_p).value or 0


class Simulator(HostMemory):
    most_shared_bytes = 226 * 1024

    def __init__(self, seed: int | None = None, metered: bool = False) -> None:
        self.name, self.metered = "the metered simulator" if metered else "the simulator", metered
        # Unless traffic matters, few, so that small inputs go round the grid-stride loops too.
        self.most_blocks = GRID_LIMIT if metered else 5
        self.launches = self.waits = self.atomics = self.sectors = self.most_sectors_of_a_block = 0
        self.most_busy_blocks = self.requests = self.requested_sectors = self.least_requested_sectors = 0
        self.spare_records: list[Any] = []
        self._random = random.Random(seed)
        self._streams = Streams()
        self.aside = DefaultStream(self._streams)
        self._side_streams: list[Stream] = []
        self._memory: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """The arrays that count as the device's memory, by their addresses."""
        self._reserved: list[Any] = []

    def new_stream(self) -> Stream:
        """Like `cupy.cuda.Stream(non_blocking=True)`."""
        self._side_streams.append(stream := Stream(self._streams))
        return stream

    def stream(self) -> Stream:
        return self._streams.entered[-1]

    def synchronize(self) -> None:
        for stream in self._side_streams:
            stream.synchronize()

    def capture_number(self, stream: Stream) -> int:
        return stream.capture_number()

    def keep_for_graph(self, stream: Stream, arrays: list[Any]) -> None:
        stream.graph().kept += arrays

    def strides(self, array: Any) -> tuple[int, ...]:
        return array.strides  # type: ignore[no-any-return]

    def is_current(self) -> bool:
        return True

    def current(self) -> AbstractContextManager[None]:
        return nullcontext()

    @staticmethod
    def describe(array: Any) -> tuple[Any, ...]:
        return type(array), array.dtype, array.ndim, array.flags.c_contiguous, array.flags.writeable

    def address(self, array: Any) -> int:
        """Also registers the array as memory that kernels may touch."""
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if self.metered:
            self._memory[id(owner)] = owner
        self._owners[address := super().address(array)] = owner
        return address

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any:
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = _JUNK
        if zeroed:
            self.stream().enqueue(partial(ctypes.memset, self.address(array), 0, array.nbytes))
            self.stream().uses(array)
            self.sectors += self.metered * cdiv(array.nbytes, _SECTOR)
        return array

    def reserve(self, size: int) -> tuple[Any, int]:
        memory = np.full(size, _JUNK, np.uint8)
        if self.metered:
            self._reserved.append(memory)
        return memory, memory.ctypes.data

    def pinned(self, size: int) -> np.ndarray[Any, Any]:
        return np.full(size, _JUNK, np.uint8)

    def clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def dense_copy(self, array: Any) -> Any:
        copy = self.allocate(array.shape, array.dtype.newbyteorder("="), False)
        self.assign(copy, array)
        return copy

    def assign(self, target: Any, source: Any) -> None:
        self.stream().enqueue(partial(super().assign, target, source))

    def load(self, source: Source) -> ctypes.CDLL:
        prefixed = source._replace(text=f'#include "simulator/cuda.h"\n#line 1\n{source.text}')
        return ctypes.CDLL(str(cxx.shared_library(prefixed, ["-O1", *_METERING * self.metered])))

    def launch(self, module: ctypes.CDLL, kernel: str, grid: tuple[int, int, int], arguments: bytes) -> None:
        if getattr(module, f"kg_size_{kernel}")() != len(arguments):
            raise RuntimeError(f"a GPU would not have run {kernel}: the arguments' size isn't the kernel's")
        stream = self.stream()
        stream.enqueue(partial(self._run, module, kernel, grid, arguments))
        for (word,) in struct.iter_unpack("Q", arguments):
            if (owner := self._owners.get(word)) is not None:
                stream.uses(owner)

    def _run(self, module: ctypes.CDLL, kernel: str, grid: tuple[int, int, int], arguments: bytes) -> None:
        entry = ctypes.cast(getattr(module, f"kg_enter_{kernel}"), ctypes.c_void_p)
        spans = [(*byte_bounds(array), False) for array in list(self._memory.values()) if array.size]
        arrays = np.array(spans + [(*byte_bounds(records), True) for records in self._reserved], np.uint64)
        with _ONE_LAUNCH_AT_A_TIME:
            seed = self._random.getrandbits(64)
            launch = _Launch(entry, arguments, arrays.tobytes(), len(arguments), len(arrays), *grid, seed)
            native().run_alone(_machine(), ctypes.addressof(launch))
            self.launches += 1
            self.atomics += launch.atomics
            self.sectors += launch.sectors
            self.most_sectors_of_a_block = max(self.most_sectors_of_a_block, launch.most_sectors_of_a_block)
            self.most_busy_blocks = max(self.most_busy_blocks, launch.busy_blocks)
            self.requests += launch.requests
            self.requested_sectors += launch.requested_sectors
            self.least_requested_sectors += launch.least_requested_sectors
        if launch.refusal:
            raise RuntimeError(f"a GPU would not have run {kernel}: {launch.refusal.decode()}")

    def fetch(self, stream: Any, *copies: tuple[int, int, int]) -> None:
        stream.synchronize()
        self.waits += stream is not self.aside
        for copy in copies:
            ctypes.memmove(*copy)
