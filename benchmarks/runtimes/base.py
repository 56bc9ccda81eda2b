"""What a worker needs from a runtime.

A library has a method for each op that it can express. The method takes kgen's arguments, as the library's own arrays,
and yields named calls. Before it yields it may put the arguments into the form that the library prefers: another index
type, a view, a sparse matrix object. All that computes or allocates a result, or converts values, is inside the call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import BENCHMARKS
from benchmarks.cases.exchange import Array
from benchmarks.meters import machine

Call = Callable[[], Any]
Spellings = Iterator[tuple[str, Call]]


class Settings(NamedTuple):
    device: str
    threads: int
    checks: bool
    """Whether kgen is also timed without its checks."""
    kernels: bool = False
    """Whether the users' kernels will be timed. Their peers need autograd, and keep the memory that they free."""
    stream: int | None = None
    """The address of CuPy's current stream, if PyTorch is to share it."""


class NoDeviceError(Exception):
    pass


class Runtime:
    """On the host."""

    version: str
    compiles = False
    """Whether a call's first run compiles it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.on_gpu = settings.device == "cuda"

    def offers(self, op: str) -> bool:
        return not BENCHMARKS[op].is_kernel and hasattr(self, op)

    def spellings(self, op: str, arguments: Sequence[Any]) -> Spellings:
        yield from getattr(self, op)(*arguments)

    def upload(self, array: Array) -> Array:
        return array

    def download(self, result: Any) -> Array:
        return np.asarray(result)

    def wait(self) -> None:
        """Returns when the device has done all that it was given."""

    def captured(self, call: Call) -> Call:
        """What replays a graph of the call, and gives its results."""
        return call

    def release(self) -> None:
        """Gives the device back what no array uses, for other processes."""

    def peak_bytes(self, call: Call) -> int | None:
        return machine.peak_growth(call)

    def describe_device(self) -> tuple[str, float]:
        """Its name, and the bytes that a copy reads and writes in a second."""
        return machine.processor_name(), machine.copy_bandwidth(self.settings.threads)


def calling(function: Callable[..., Any], *arguments: Any) -> Call:
    """A call as it would be written out, as the libraries' are. Unpacking arguments would show in a tiny one."""
    match arguments:
        case (a,):
            return lambda: function(a)
        case (a, b):
            return lambda: function(a, b)
        case (a, b, c):
            return lambda: function(a, b, c)
        case (a, b, c, d):
            return lambda: function(a, b, c, d)
        case (a, b, c, d, e):
            return lambda: function(a, b, c, d, e)
    return lambda: function(*arguments)


def calling_as(op: str, function: Callable[..., Any], *arguments: Any) -> Call:
    """A call of kgen's op or of its twin, within whatever its benchmark puts around it."""
    around = BENCHMARKS[op].around
    return calling(around, function, *arguments) if around else calling(function, *arguments)


def replaying(launch: Call, results: Any, *kept: Any) -> Call:
    """`kept` is what else must live as long as the graph."""

    def replay(_kept: Any = kept) -> Any:
        launch()
        return results

    return replay


def verdict(is_valid: Any) -> tuple[int, int]:
    """A validator's result. The peers only find out whether a matrix is valid, which is less than kgen must do."""
    return (0, -1) if is_valid else (-1, -1)
