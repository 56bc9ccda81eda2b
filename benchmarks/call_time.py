"""The Python time of a call on a GPU, launcher aside: `python -m benchmarks.call_time`. It needs CuPy, but no GPU.

The arguments are CuPy's own arrays. The methods of the launcher that reach CuPy's allocator or the driver are
replaced by Python functions that do nothing, and calling those is part of the time.
"""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, ClassVar
from unittest import mock

import cupy
import numpy as np

import kgen
from benchmarks.cases import select
from benchmarks.machine import processor_name
from benchmarks.runtimes.base import calling
from kgen.runtime import gpu
from kgen.runtime.op import op_of

_ROUNDS, _CALLS = 31, 200


def _on_gpu(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    memory = cupy.cuda.UnownedMemory(array.ctypes.data, array.nbytes, array, 0)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0))


class _Idle(gpu.Gpu):
    most_shared_bytes = 1 << 16
    aside = _stream = SimpleNamespace(ptr=0, is_capturing=lambda: False, record=lambda: SimpleNamespace(done=True))
    _results: ClassVar = {np.dtype(code): _on_gpu(np.zeros(1, code)) for code in "?bBhHiIlLefd"}

    def is_current(self) -> bool:
        return True

    def current(self) -> Any:
        return nullcontext()

    def stream(self) -> Any:
        return self._stream

    def allocate(self, shape: Any, dtype: Any, zeroed: bool) -> Any:
        return self._results[dtype]

    def reserve(self, size: int) -> tuple[Any, int]:
        return None, 256

    def pinned(self, size: int) -> Any:
        return np.zeros(size, np.uint8)

    def load(self, source: Any) -> Any:
        return source.name

    def _nothing(self, first: Any, second: Any = None, third: Any = None, fourth: Any = None) -> None:
        pass

    launch = fetch = clear = argsort = _nothing  # type: ignore[assignment]


def _microseconds(call: Callable[[], object], calls: int = _CALLS) -> str:
    call()
    return f"{statistics.median(timeit.repeat(call, number=calls, repeat=_ROUNDS)) / calls * 1e6:.1f}"


def _rows() -> Iterator[tuple[str, ...]]:
    yield "op, in microseconds", "repeated", "deferred", "new shapes"
    for case in select(["first", "library", "matmul"], ["1"], ["tiny"]):
        if case.benchmark.op == "sparse_fill_empty_rows":  # its course depends on values that no kernel has written
            continue
        op = getattr(kgen.ops, case.benchmark.op)
        call, recipes = calling(op, *map(_on_gpu, case.workload().arguments)), op_of(op).cuda.recipes
        repeated, unknown = _microseconds(call), _microseconds(lambda: (recipes.clear(), call()), 5)  # noqa: B023
        try:
            with kgen.deferred():
                deferred = _microseconds(call)
        except RuntimeError:  # it waits for a size
            deferred = "-"
        yield case.benchmark.op, repeated, deferred, unknown


def main() -> None:
    device = _Idle(0)
    print(f"{processor_name()}, CuPy {cupy.__version__}. Medians of {_ROUNDS} rounds.")
    with mock.patch.object(gpu, "gpu", lambda number: device):
        for name, *times in _rows():
            print(f"{name:28}", *(f"{time:>10}" for time in times))


if __name__ == "__main__":
    main()
