"""Running a call on a target, with the outcome back on the host."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.core.errors import KernelError, ToolchainError
from kgen.runtime.simulator import simulate
from kgen.testing.model.calls import Call

TARGETS = ("cpu", "simulator", "gpu")


class Outcome(NamedTuple):
    results: tuple[Any, ...]
    arguments: dict[str, Any]
    """The arrays that were passed, as the call left them."""
    error: KernelError | None = None


class Target(NamedTuple):
    name: str
    upload: Callable[[Any], Any] = np.array
    download: Callable[[Any], Any] = np.asarray
    entered: Callable[[], AbstractContextManager[Any]] = nullcontext

    def run(self, function: Callable[..., Any], call: Call) -> Outcome:
        arguments, returned, error = call.fresh(self.upload), None, None
        try:
            with self.entered():
                returned = function(*arguments)
        except KernelError as refusal:
            error = refusal
        results = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
        passed = dict(zip(call.values, arguments, strict=True))
        after = {name: self.download(passed[name]) for name in call.arrays}
        return Outcome(tuple(map(self.download, results)), after, error)


def _has_gpu() -> bool:
    return importlib.util.find_spec("cupy") is not None and importlib.import_module("cupy").is_available()


def target_names(wanted: Sequence[str] | None) -> tuple[str, ...]:
    """The targets that were asked for, or by default all that this machine has."""
    if not wanted:
        return TARGETS if _has_gpu() else TARGETS[:-1]
    if not set(wanted) <= set(TARGETS):
        raise ValueError(f"targets is {wanted!r}, but must be a list of some of {', '.join(TARGETS)}")
    if "gpu" in wanted and not _has_gpu():
        raise ToolchainError("the target gpu needs CuPy and a CUDA device")
    return tuple(dict.fromkeys(wanted))


def target(name: str, seed: int) -> Target:
    if name == "gpu":
        import cupy

        return Target(name, cupy.asarray, cupy.asnumpy)
    return Target(name, entered=lambda: simulate(seed)) if name == "simulator" else Target(name)
