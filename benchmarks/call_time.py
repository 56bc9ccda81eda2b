"""The Python time of a call on a GPU, launcher aside: `python -m benchmarks.call_time`. It needs no GPU.

The arguments are CuPy's own arrays. The methods of the launcher that reach CuPy's allocator or the driver are
replaced by Python functions that do nothing, and calling those is part of the time. For tensors, the
allocation of results is left in: they are CPU tensors that say they are on a GPU, so it is the CPU allocator's.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, ClassVar
from unittest import mock

import cupy
import numpy as np
import torch

import kgen
from benchmarks.cases import select
from benchmarks.meters.machine import processor_name
from kgen.runtime import gpu, tensor_gpu
from kgen.runtime.binding.faults import RECORD_WORDS
from kgen.runtime.core.frozen import frozen_over
from kgen.runtime.interop.tensors import Bridge, dtype_for
from kgen.runtime.op import in_order, op_of
from kgen.runtime.tensor_gpu import TensorGpu

_ROUNDS, _CALLS = 31, 200
_READ = 256
"""What every read from the device gives: 256 as a size, and false as a condition, which is its lowest byte."""


def _on_gpu(shape: Sequence[int], dtype: Any, place: int = 0) -> Any:
    """A CuPy array like this one, with no memory behind it, since nothing reads it."""
    return cupy.ndarray(shape, dtype, _at(1 + place << 40))


def _at(address: int) -> Any:
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, 1 << 40, None, 0), 0)


class _Idle(gpu.Gpu):
    most_shared_bytes = 1 << 16
    aside = _stream = SimpleNamespace(ptr=0, is_capturing=lambda: False, record=lambda: SimpleNamespace(done=True))
    _results: ClassVar = {np.dtype(code): _on_gpu((1,), np.dtype(code)) for code in "?bBhHiIlLefd"}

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
        mirrors = np.zeros(size // 8, np.int64)
        mirrors[2 * RECORD_WORDS :: 2 * RECORD_WORDS + 1] = _READ
        return mirrors.view(np.uint8)

    def load(self, source: Any) -> Any:
        return source.name

    def _nothing(self, first: Any, second: Any = None, third: Any = None, fourth: Any = None) -> None:
        pass

    launch = fetch = clear = _nothing  # type: ignore[assignment]


class _IdleForTensors(TensorGpu):
    is_current, current, aside = _Idle.is_current, _Idle.current, _Idle.aside  # type: ignore[assignment]
    launch = fetch = _Idle._nothing  # type: ignore[assignment]


def _on_tensors(op: Callable[..., Any], arguments: Sequence[Any], freezes: bool = False) -> str:
    """The tensors pass for a GPU's in the first call, which leaves the trace. A subclass would have slower methods."""
    given = [torch.tensor(one) if isinstance(one, np.ndarray) else one for one in arguments]

    for index, argument in op_of(op).signature.arrays() if freezes else ():
        if (
            not argument.mutable
            and index < len(given)
            and getattr(given[index], "dtype", None) in (torch.int32, torch.int64)
        ):
            frozen = kgen.freeze(given[index])
            given[index] = frozen_over(frozen._array, frozen._facts, frozen._copy, _Idle.aside.ptr)

    def view(_: Bridge, tensor: Any, is_written: bool) -> Any:
        return cupy.ndarray(tensor.shape, dtype_for(tensor.dtype), _at(tensor.data_ptr()))

    with (
        mock.patch.object(torch.Tensor, "is_cuda", True),
        mock.patch.multiple(Bridge, array=view, beside=lambda *_: nullcontext(), tensor=lambda _, array: array),
    ):
        op(*given)
    with mock.patch.object(Bridge, "array", side_effect=AssertionError("the call left its trace")):
        return _microseconds(op, [given] * _ROUNDS * _CALLS)


def _growing(op: Callable[..., Any], arguments: Sequence[Any], count: int) -> list[list[Any]]:
    """The arguments of calls that differ in one size: the last that is some array's first axis, and isn't static."""
    binding = op_of(op).bind(arguments := in_order(op, arguments, {}))
    axes = {index: binding.array_argument(index).axes for index in binding.shapes}
    leading = (own[0].lstrip("*").split()[0] for own in reversed(axes.values()) if own)
    size = next(name for name in leading if name in binding.free_sizes())

    def grown(index: int, turn: int) -> Any:
        shape = list(arguments[index].shape)
        for axis, run in zip(axes[index], binding.split.runs[index], strict=True):
            if size in axis.lstrip("*").split():
                shape[run.first] += turn * binding.sizes[size]
        return _on_gpu(shape, arguments[index].dtype, index)

    return [
        [grown(index, turn) if index in axes else one for index, one in enumerate(arguments)] for turn in range(count)
    ]


def _microseconds(op: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> str:
    rounds, length = [], len(calls) // _ROUNDS
    for first in range(0, len(calls), length):
        batch, start = calls[first : first + length], time.perf_counter()
        for arguments in batch:
            op(*arguments)
        rounds.append((time.perf_counter() - start) / length)
    return f"{statistics.median(rounds) * 1e6:.1f}"


def _row(name: str, arguments: Sequence[Any]) -> tuple[str, ...]:
    op = getattr(kgen.ops, name)
    calls, dispatch_cache = _growing(op, arguments, _ROUNDS * _CALLS), op_of(op).cuda.dispatch_cache
    first = _microseconds(lambda *given: (dispatch_cache.clear(), op(*given)), calls[:1] * _ROUNDS)
    repeated, new = _microseconds(op, calls[:1] * len(calls)), _microseconds(op, calls)
    try:
        with kgen.deferred():
            deferred = _microseconds(op, calls)
    except RuntimeError:  # it waits for a size
        deferred = "-"
    return name, repeated, new, deferred, _on_tensors(op, arguments), _on_tensors(op, arguments, freezes=True), first


def _rows() -> Iterator[tuple[str, ...]]:
    yield "op, in microseconds", "repeated", "new shapes", "deferred", "tensors", "frozen", "first"
    for case in select(["first", "library", "matmul"], ["1"], ["tiny"]):
        yield _row(case.benchmark.op, case.workload().arguments)
    yield _row("mask_positions", [np.zeros(8, bool)])


def main() -> None:
    device = _Idle(0)
    print(f"{processor_name()}, CuPy {cupy.__version__}. Medians of {_ROUNDS} rounds.")
    for_tensors = _IdleForTensors(device, torch.device("cpu"))
    for_tensors._streams[0] = device.stream()
    with (
        mock.patch.object(gpu, "gpu", lambda number: device),
        mock.patch.multiple(
            tensor_gpu, gpu_of=lambda tensor: for_tensors, runtime=SimpleNamespace(memsetAsync=device._nothing)
        ),
        mock.patch.multiple(torch._C, _cuda_getCurrentRawStream=abs, _cuda_getDevice=int, create=True),
    ):
        for name, *cells in _rows():
            print(f"{name:28}", *(f"{cell:>10}" for cell in cells))


if __name__ == "__main__":
    main()
