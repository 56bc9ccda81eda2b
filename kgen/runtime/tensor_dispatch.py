"""The quick way for CUDA tensors: the traces that their CuPy views have left, run on the tensors themselves.

It repeats what `Bridge.array` asks of a tensor, for the plainest of them. Whatever is unusual goes by the bridge.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from kgen.runtime.core import spans
from kgen.runtime.core.devices import Device
from kgen.runtime.core.frozen import Frozen, array_in
from kgen.runtime.core.modes import current_mode
from kgen.runtime.cuda.call import restore
from kgen.runtime.cuda.op import CudaOp, DispatchEntry
from kgen.runtime.interop.memory import memory_of


class _Entry(NamedTuple):
    traced: DispatchEntry
    device: Device
    written: tuple[int, ...]
    needs_no_grad: bool


def _describe(tensor: Any) -> Hashable:
    """A tensor's part of the key, or None if its storage doesn't hold it. It raises for one that has no storage."""
    is_dense, start = tensor.is_contiguous(), tensor.storage_offset()
    span = tensor.nbytes if is_dense else (spans.reach(tensor.shape, tensor.stride()) + 1) * tensor.itemsize
    if start:
        start *= tensor.itemsize
    if span and (start + span > tensor.untyped_storage().nbytes() or tensor.data_ptr() == start or tensor.is_neg()):
        return None
    return tensor.dtype, len(tensor.shape), is_dense, tensor.get_device(), tensor.requires_grad


class TensorDispatch:
    def __init__(self, cuda: CudaOp) -> None:
        self.cuda = cuda
        self.entries: dict[Hashable, _Entry] = {}
        self.describers: dict[type, Callable[[Any], Hashable]] = {Frozen: attrgetter("_kind")}

    def key_of(self, arguments: Sequence[Any], is_deterministic: bool, waits: bool) -> Hashable:
        key: list[Hashable] = [is_deterministic, waits]
        describer = self.describers.get
        for value in arguments:
            key.append(describer(type(value), type)(value))
        return tuple(key)

    def dispatch(self, arguments: Sequence[Any]) -> list[Any] | None:
        torch: Any = sys.modules["torch"]
        state = torch._C
        if (
            torch.compiler.is_dynamo_compiling()
            or state._is_tracing()
            or state._len_torch_dispatch_stack()
            or state._is_torch_function_mode_enabled()
            or torch.autograd.forward_ad._current_level >= 0
        ):
            return None
        mode = current_mode()
        try:
            key = self.key_of(arguments, mode.deterministic or state._get_deterministic_algorithms(), not mode.deferred)
        except RuntimeError:
            return None
        entry = self.entries.get(key)
        if entry is None:
            return None
        traced, device, written, needs_no_grad = entry
        if needs_no_grad and torch.is_grad_enabled():
            return None
        for index in written:
            if arguments[index].is_inference() and not torch.is_inference_mode_enabled():
                return None
        outcome = traced.run(device, mode, arguments)
        if type(outcome) is not list:
            if outcome:  # it left after a read, with tensors that the slow path can't go on from
                restore(device, outcome[2])
            return None
        for index in written:
            state._increment_version((arguments[index],))
        return outcome

    def learn(self, arguments: Sequence[Any], views: Sequence[Any], tensors: Mapping[int, bool]) -> None:
        """After a call on `views` in place of `tensors`, in the modes that it ran in."""
        mode, first = current_mode(), array_in(arguments[min(tensors)])
        if not first.is_cuda or not (traced := self.cuda.dispatch_cache.get(self.cuda.key_of(views, mode))):
            return
        plain = [index for index in tensors if type(arguments[index]) is not Frozen]
        if any(memory_of(array_in(view)) for index, view in enumerate(views) if index not in tensors) or any(
            _describe(arguments[index]) is None or arguments[index].is_contiguous() != views[index].flags.c_contiguous
            for index in plain
        ):
            return
        from kgen.runtime.tensor_gpu import gpu_of

        self.describers |= {type(arguments[index]): _describe for index in plain}
        written, needs_no_grad = tuple(filter(tensors.get, tensors)), any(arguments[i].requires_grad for i in plain)
        key = self.key_of(arguments, mode.deterministic, not mode.deferred)
        self.entries[key] = _Entry(traced, gpu_of(first), written, needs_no_grad)
