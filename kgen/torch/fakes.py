"""An op's results for PyTorch's fake tensors, whose sizes may be symbols.

Only ranks and dtypes are checked here. Sizes that disagree are refused when the op runs.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch

from kgen.runtime.binding.binder import DENSE, Binding
from kgen.runtime.binding.conversion import Conversion
from kgen.runtime.binding.groups import split_axes
from kgen.runtime.core.elements import dtype_name
from kgen.runtime.core.signature import Signature
from kgen.runtime.interop.tensors import dtype_for
from kgen.runtime.op import Op

_FUNCTIONS = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "abs": abs,
    "cdiv": lambda dividend, divisor: -(-dividend // divisor),
}


class _Sized(Exception):
    """Every size is known. What follows in a generated `_bind` are tests, which would pin symbols down."""


class _Sizing(Binding):
    """The part of a binding that a generated `_bind` works out the sizes with."""

    def __init__(self, op: Op, values: Sequence[Any]) -> None:
        self.signature, self.values, self.sizes = op.signature, list(values), {}
        self.split = split_axes(op.signature, values)
        self.shapes = {
            index: tuple(math.prod(run.of(values[index].shape)) for run in runs)
            for index, runs in self.split.runs.items()
        }
        if op.signature.sizes:
            with contextlib.suppress(_Sized):
                op.bind_sizes(self)

    def word(self, index: int) -> Any:
        return 0 if self.values[index] is None else self.values[index]

    def setting(self, position: int) -> int:
        return DENSE if position - 1 in self.shapes else super().setting(position)

    def size(self, position: int, value: int) -> int:
        self.sizes[self.signature.sizes[len(self.sizes)].name] = value
        if len(self.sizes) == len(self.signature.sizes):
            raise _Sized
        return value


def fake_results(op: Op, values: Sequence[Any]) -> list[torch.Tensor]:
    signature, sizing, types = op.signature, _Sizing(op, values), _types(op.signature, values)
    known = sizing.sizes | {argument.name: value for argument, value in zip(signature.arguments, values, strict=True)}
    device = next((values[index].device for index in sizing.shapes), torch.device("cpu"))
    results = []
    for result in signature.results:
        extents = [0 if axis in sizing.split.groups else _extent(axis, known) for axis in result.axes]
        dtype = getattr(torch, dtype_name(types.get(result.element, result.element)))
        results.append(torch.empty(sizing.result_shape(result.axes, extents), dtype=dtype, device=device))
    return results


def _extent(axis: str, known: dict[str, Any]) -> int:
    """A size that no argument binds is the body's to compute, and becomes a new symbol in `known`."""
    names, code = _parsed(axis)
    for name in names:
        if name not in known:
            known[name] = torch.library.get_ctx().new_dynamic_size()
    return cast(int, eval(code, {"__builtins__": {}, **_FUNCTIONS}, known))


@functools.cache
def _parsed(axis: str) -> tuple[list[str], Any]:
    """The spec's arithmetic on sizes is spelled as Python's."""
    tree = ast.parse(axis, mode="eval")
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]
    return names, compile(tree, "<size>", "eval")


def _types(signature: Signature, values: Sequence[Any]) -> Mapping[str, str]:
    """The runtime's own rules bind the type parameters, on stand-ins of the same dtypes."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return np.zeros((), dtype_for(value.dtype))
        return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(value), value)

    return Conversion(signature, list(map(stand_in, values))).types
