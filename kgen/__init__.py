"""Checked GPU and CPU kernels from short specs."""

from typing import TYPE_CHECKING, Any

from kgen.runtime.core.debug import debug_arguments
from kgen.runtime.core.errors import (
    ArgumentError,
    BoundsError,
    InvariantError,
    KernelError,
    NumericError,
    ToolchainError,
)
from kgen.runtime.core.frozen import Frozen
from kgen.runtime.core.modes import deterministic
from kgen.runtime.cpu.op import empty_pool, get_num_threads, set_num_threads
from kgen.runtime.cuda.deferral import deferred
from kgen.runtime.freezing import freeze
from kgen.runtime.op import supports
from kgen.runtime.simulator import simulate

if TYPE_CHECKING:
    from kgen import indexing as indexing
    from kgen import ops as ops  # type: ignore[attr-defined,unused-ignore]  # a checkout has it in generated/
    from kgen.diagnostics import SpecError
    from kgen.driver.in_memory import compile

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "BoundsError",
    "Frozen",
    "InvariantError",
    "KernelError",
    "NumericError",
    "SpecError",
    "ToolchainError",
    "compile",
    "debug_arguments",
    "deferred",
    "deterministic",
    "empty_pool",
    "freeze",
    "get_num_threads",
    "set_num_threads",
    "simulate",
    "supports",
]

_ON_DEMAND = {"compile": "kgen.driver.in_memory", "SpecError": "kgen.diagnostics"}
_SUBMODULES = ("indexing", "ops", "testing", "torch")


def __getattr__(name: str) -> Any:
    """Running ops must not load the compiler."""
    import importlib

    if name in _SUBMODULES:
        return importlib.import_module(f"kgen.{name}")
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(_ON_DEMAND[name]), name)
    raise AttributeError(f"module 'kgen' has no attribute {name!r}")
