"""The course of a call on PyTorch's tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from kgen.runtime.cpu import native_if_loaded
from kgen.runtime.debug import log_refusal
from kgen.runtime.errors import refusal
from kgen.runtime.signature import Signature
from kgen.runtime.tensors import Bridge, Unusable, is_tensor


def has_tensors(signature: Signature, arguments: Sequence[Any]) -> bool:
    return "torch" in sys.modules and any(is_tensor(arguments[index]) for index, _ in signature.arrays())


def call_on_tensors(signature: Signature, call: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Calls `call` with arrays in place of tensors, and returns its results as tensors."""
    bridge = Bridge()
    if bridge.torch.compiler.is_dynamo_compiling():  # it would take NumPy's calls for PyTorch's
        return bridge.torch.compiler.disable(call_on_tensors)(signature, call, arguments)
    tensors = {index: argument for index, argument in signature.arrays() if is_tensor(arguments[index])}
    arrays = list(arguments)
    for index, argument in tensors.items():
        try:
            arrays[index] = bridge.array(arguments[index], argument.mutable)
        except Unusable as unusable:
            log_refusal(error := refusal(signature, index, unusable.status, unusable.problem))
            raise error from None
    with bridge.beside(arguments[min(tensors)]):
        results = call(*arrays)
    if native := native_if_loaded():
        bridge.teach(native)
    for index in (index for index, argument in tensors.items() if argument.mutable):
        bridge.has_written(arguments[index])
    if isinstance(results, tuple):
        return type(results)(*map(bridge.tensor, results))
    return None if results is None else bridge.tensor(results)
