"""The course of a call on PyTorch's tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kgen.runtime.core.debug import log_refusal
from kgen.runtime.core.errors import KernelError
from kgen.runtime.core.frozen import Frozen, array_in, frozen_over
from kgen.runtime.core.signature import Signature
from kgen.runtime.cpu.op import native_if_loaded
from kgen.runtime.interop.tensors import Bridge, Unusable, is_tensor
from kgen.runtime.tensor_dispatch import TensorDispatch


def tensors_among(signature: Signature, arguments: Sequence[Any]) -> dict[int, bool]:
    """The positions of the array arguments that are tensors, and whether each is updated in place."""
    if "torch" not in sys.modules:
        return {}
    return {
        index: argument.mutable
        for index, argument in signature.arrays()
        if is_tensor(arguments[index] if argument.mutable else array_in(arguments[index]))
    }


def call_on_tensors(
    call: Callable[..., Any],
    arguments: Sequence[Any],
    tensors: Mapping[int, bool],
    refusal: Callable[[int, str, str], KernelError],
    dispatch: TensorDispatch | None = None,
) -> Any:
    """Calls `call` with arrays in place of `tensors`, and returns its results as tensors."""
    bridge = Bridge()
    if bridge.torch.compiler.is_dynamo_compiling():  # it would take NumPy's calls for PyTorch's
        return bridge.torch.compiler.disable(call_on_tensors)(call, arguments, tensors, refusal, dispatch)
    arrays = list(arguments)
    for index, is_written in tensors.items():
        try:
            arrays[index] = bridge.array(array_in(given := arguments[index]), is_written)
            if type(given) is Frozen:
                arrays[index] = frozen_over(arrays[index], given._facts, given._copy, given._stream)
        except Unusable as unusable:
            log_refusal(error := refusal(index, unusable.status, unusable.problem))
            raise error from None
    with bridge.beside(array_in(arguments[min(tensors)])), bridge.modes():
        results = call(*arrays)
        if dispatch:
            dispatch.learn(arguments, arrays, tensors)
    if native := native_if_loaded():
        bridge.teach(native)
    for index in filter(tensors.get, tensors):
        bridge.has_written(arguments[index])
    if isinstance(results, tuple):
        return type(results)(*map(bridge.tensor, results))
    return None if results is None else bridge.tensor(results)
