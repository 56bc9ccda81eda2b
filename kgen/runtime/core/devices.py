"""Where arrays live, and what runs CUDA kernels on them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from kgen.runtime.core.errors import ToolchainError


class Grid(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int = 0


class Source(NamedTuple):
    """An op's generated code, and the macros that pick one instance of it."""

    name: str
    text: str
    macros: tuple[str, ...]


class Memory(Protocol):
    name: str

    def address(self, array: Any) -> int: ...
    def is_native(self, array: Any) -> bool:
        """Whether the elements are aligned, and in this machine's byte order."""

    def is_writable(self, array: Any) -> bool: ...
    def upload(self, array: np.ndarray[Any, Any]) -> Any: ...
    def dense_copy(self, array: Any) -> Any: ...
    def assign(self, target: Any, source: Any) -> None: ...


class Event(Protocol):
    @property
    def done(self) -> bool: ...


class Stream(Protocol):
    ptr: int

    def is_capturing(self) -> bool: ...
    def synchronize(self) -> None: ...
    def record(self) -> Event: ...


class Device(Protocol):
    """All that a CUDA host program needs from a GPU."""

    name: str
    most_blocks: int
    spare_records: list[Any]

    @property
    def most_shared_bytes(self) -> int: ...

    @property
    def aside(self) -> Stream:
        """A stream that is never captured, and waits for no other."""

    def is_current(self) -> bool: ...
    def current(self) -> AbstractContextManager[Any]: ...
    def stream(self) -> Stream: ...
    def synchronize(self) -> None: ...
    def capture_number(self, stream: Any) -> int:
        """A number that identifies the graph into which the stream is being captured."""

    def keep_for_graph(self, stream: Any, arrays: list[Any]) -> None:
        """Keeps arrays alive for as long as the graph into which the stream is being captured."""

    def strides(self, array: Any) -> tuple[int, ...]:
        """In bytes."""

    def describe(self, array: Any) -> tuple[Any, ...]:
        """An array's part of the dispatch key: all that a call depends on but its address, extents and strides."""

    def reserve(self, size: int) -> tuple[Any, int]:
        """Allocates memory that any stream may use at once. Gives the object that owns it, and its address."""

    def pinned(self, size: int) -> np.ndarray[Any, Any]: ...
    def clear(self, address: int, size: int) -> None:
        """Zeroes memory, and waits for that. No graph captures it."""

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> Any: ...
    def address(self, array: Any) -> int: ...
    def dense_copy(self, array: Any) -> Any: ...
    def assign(self, target: Any, source: Any) -> None: ...
    def load(self, source: Source) -> Any: ...
    def launch(self, module: Any, kernel: str, grid: tuple[int, int, int], arguments: bytes) -> None: ...
    def fetch(self, stream: Stream, *copies: tuple[int, int, int]) -> None:
        """Copies to pinned memory, then waits for the stream. A copy is (host address, device address, bytes)."""


class HostMemory:
    name = "the CPU"

    def address(self, array: Any) -> int:
        return int(array.__array_interface__["data"][0])

    def is_native(self, array: Any) -> bool:
        return bool(array.flags.aligned and array.dtype.isnative)

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def upload(self, array: np.ndarray[Any, Any]) -> Any:
        return array

    def dense_copy(self, array: Any) -> Any:
        return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source


HOST = HostMemory()


def require_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        cure = "install kgen with the extra `cuda13` or `cuda12`"
        raise ToolchainError(f"arrays on a GPU need CuPy ({error}): {cure}") from None
    return cupy
