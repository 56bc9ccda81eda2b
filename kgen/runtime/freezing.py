"""`kgen.freeze`: copies an array, and works out its facts."""

from __future__ import annotations

import copyreg
import sys
import weakref
from typing import Any

import numpy as np

from kgen.runtime.core import float_mode
from kgen.runtime.core.devices import HOST
from kgen.runtime.core.elements import element_of
from kgen.runtime.core.errors import ArgumentError
from kgen.runtime.core.frozen import Facts, Frozen, frozen_over
from kgen.runtime.core.modes import MODE, ORDINARY
from kgen.runtime.interop.admission import admitted, described
from kgen.runtime.interop.memory import memory_of
from kgen.runtime.interop.tensors import Bridge, Unusable, is_tensor

_BY_ADDRESS = weakref.WeakValueDictionary[int, Frozen]()
"""The frozen tensors."""


def freeze(array: Any) -> Frozen:
    """An immutable copy, on the array's device, that remembers its range, order and uniqueness.

    It goes wherever an op takes an array that it doesn't write. A call leaves out each check that those facts settle,
    and on a GPU doesn't wait if nothing else can fail. Freezing itself waits once.
    """
    if type(array) is Frozen:
        return array
    if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(freeze)(array)  # type: ignore[no-any-return]
    try:
        view = admitted(array)
        if element_of(view.dtype) is None:
            raise Unusable("type_mismatch", f"must hold numbers that kgen has a type for, but is {described(array)}")
    except Unusable as unusable:
        error = ArgumentError(f"freeze: array {unusable.problem}")
        vars(error).update(op="freeze", array="array", argument_index=0, status=unusable.status)
        raise error from None
    if is_tensor(array):
        return _of_tensor(array, view)
    memory = memory_of(view)
    if device := MODE.get(ORDINARY).simulator if memory is HOST else memory:
        private, facts, stream = _on_device(device, view, view.dtype)
        return frozen_over(private, facts, device.dense_copy, stream)
    return frozen_over(private := HOST.dense_copy(view), _facts_of(private), HOST.dense_copy, None)


def _of_tensor(tensor: Any, view: Any) -> Frozen:
    if tensor.is_cuda:
        from kgen.runtime.tensor_gpu import gpu_of

        private, facts, stream = _on_device(gpu_of(tensor), tensor, view.dtype)
    else:
        values = HOST.dense_copy(view)
        private, facts, stream = Bridge().tensor(values), _facts_of(values), None
    frozen = _BY_ADDRESS[private.data_ptr()] = frozen_over(private, facts, _cloned, stream)
    return frozen


def _cloned(tensor: Any) -> Any:
    return tensor.clone()


def frozen_again(value: Any) -> Any:
    """The frozen array whose private tensor this is, if it has come back from a compiled graph. Otherwise `value`."""
    if not _BY_ADDRESS or type(value) is not sys.modules["torch"].Tensor:
        return value
    try:
        frozen = _BY_ADDRESS.get(value.data_ptr())
    except RuntimeError:  # it has no memory of its own
        return value
    is_same = frozen is not None and _layout(frozen._array) == _layout(value)
    return frozen if is_same else value


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.is_neg()


def _on_device(device: Any, source: Any, dtype: np.dtype[Any]) -> tuple[Any, Facts, int | None]:
    """A copy, its facts, and the stream that allocated it."""
    with device.current():
        stream = device.stream()
        if stream.is_capturing():
            raise RuntimeError("kgen.freeze() waits for the GPU, so it can't be called while a graph is captured")
        private = device.dense_copy(source)
        # No claim is made of a table of floats, which may be large.
        is_wanted = dtype.kind in "iu" or private.ndim == 1
        values = np.empty(private.shape if is_wanted else 0, dtype.newbyteorder("="))
        device.fetch(stream, *[(values.ctypes.data, device.address(private), values.nbytes)] * bool(values.size))
    return private, _facts_of(values) if is_wanted else Facts(), stream.ptr


def _facts_of(values: np.ndarray[Any, Any]) -> Facts:
    if float_mode.is_default():
        return Facts.of(values)
    with float_mode.default_float_mode():
        return Facts.of(values)


# Only the values travel, and the facts are worked out again.
copyreg.pickle(Frozen, lambda frozen: (freeze, (frozen.thaw(),)))
