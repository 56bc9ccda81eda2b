"""`kgen.freeze`: copies an array, and works out its facts."""

from __future__ import annotations

import copyreg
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


def freeze(array: Any) -> Frozen:
    """An immutable copy, on the array's device, that remembers its range, order and uniqueness.

    It goes wherever an op takes an array that it doesn't write. A call leaves out each check that those facts settle,
    and on a GPU doesn't wait if nothing else can fail. Freezing itself waits once.
    """
    if type(array) is Frozen:
        return array
    try:
        view = admitted(array)
        if element_of(view.dtype) is None:
            raise Unusable("type_mismatch", f"must hold numbers that kgen has a type for, but is {described(array)}")
    except Unusable as unusable:
        error = ArgumentError(f"freeze: array {unusable.problem}")
        vars(error).update(op="freeze", array="array", argument_index=0, status=unusable.status)
        raise error from None
    source, memory = array if is_tensor(array) else view, memory_of(view)
    if is_tensor(source) and memory is not HOST:
        from kgen.runtime.tensor_gpu import gpu_of

        return _on_device(gpu_of(source), source, view.dtype)
    if memory is not HOST:
        return _on_device(memory, source, view.dtype)
    if (simulator := MODE.get(ORDINARY).simulator) and not is_tensor(source):
        return _on_device(simulator, source, view.dtype)
    private = HOST.dense_copy(view)
    facts = _facts_of(private)
    if is_tensor(source):
        return frozen_over(Bridge().tensor(private), facts, _cloned, None)
    return frozen_over(private, facts, HOST.dense_copy, None)


def _cloned(tensor: Any) -> Any:
    return tensor.clone()


def _on_device(device: Any, source: Any, dtype: np.dtype[Any]) -> Frozen:
    with device.current():
        stream = device.stream()
        if stream.is_capturing():
            raise RuntimeError("kgen.freeze() waits for the GPU, so it can't be called while a graph is captured")
        private = device.dense_copy(source)
        # No claim is made of a table of floats, which may be large.
        is_wanted = dtype.kind in "iu" or private.ndim == 1
        values = np.empty(private.shape if is_wanted else 0, dtype.newbyteorder("="))
        device.fetch(stream, *[(values.ctypes.data, device.address(private), values.nbytes)] * bool(values.size))
    return frozen_over(private, _facts_of(values) if is_wanted else Facts(), device.dense_copy, stream.ptr)


def _facts_of(values: np.ndarray[Any, Any]) -> Facts:
    if float_mode.is_default():
        return Facts.of(values)
    with float_mode.default_float_mode():
        return Facts.of(values)


# Only the values travel, and the facts are worked out again.
copyreg.pickle(Frozen, lambda frozen: (freeze, (frozen.thaw(),)))
