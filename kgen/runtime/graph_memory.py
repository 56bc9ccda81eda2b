"""Ties arrays to a CUDA graph, which knows only their addresses, by a *user object* of the driver's.

The driver destroys that with the last graph or executable graph that refers to it. It does so on a thread of its own,
which must not wait for the GIL, so the destructor only posts a semaphore.
"""

from __future__ import annotations

import ctypes
import threading
from typing import Any

from cuda.bindings import driver  # type: ignore[import-untyped,unused-ignore]  # CuPy lacks these calls

_SEMAPHORE_BYTES = 64
"""More than any `sem_t`."""
_LIBC = ctypes.CDLL(None)
_LIBC.malloc.restype = ctypes.c_void_p
_GRAPHS: dict[int, tuple[ctypes.c_void_p, list[Any]]] = {}
"""By the capture's number: its semaphore, and its arrays."""
_CHANGING = threading.Lock()


def _checked(status: Any, *values: Any) -> tuple[Any, ...]:
    if status:
        raise RuntimeError(f"the driver failed during the capture of a graph: {status!r}")
    return values


def capture_of(stream: int) -> tuple[int, Any]:
    """The number of a stream's capture, and its graph."""
    _, number, graph, *_ = _checked(*driver.cuStreamGetCaptureInfo(stream))
    return int(number), graph


def keep_for_graph(stream: int, arrays: list[Any]) -> None:
    """Also lets go of the arrays of the graphs that have been destroyed."""
    number, graph = capture_of(stream)
    with _CHANGING:
        if number not in _GRAPHS:
            for destroyed in [other for other, (posted, _) in _GRAPHS.items() if _LIBC.sem_trywait(posted) == 0]:
                _LIBC.free(_GRAPHS.pop(destroyed)[0])
            _GRAPHS[number] = _semaphore_of(graph), []
        _GRAPHS[number][1].extend(arrays)


def _semaphore_of(graph: Any) -> ctypes.c_void_p:
    """It isn't Python's memory, since a graph may outlive the interpreter."""
    semaphore = ctypes.c_void_p(_LIBC.malloc(_SEMAPHORE_BYTES))
    if not semaphore:
        raise MemoryError
    _LIBC.sem_init(semaphore, 0, 0)
    destructor = driver.CUhostFn(ctypes.cast(_LIBC.sem_post, ctypes.c_void_p).value)
    no_sync = int(driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
    (owner,) = _checked(*driver.cuUserObjectCreate(semaphore.value, destructor, 1, no_sync))
    move = int(driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
    _checked(*driver.cuGraphRetainUserObject(graph, owner, 1, move))
    return semaphore
