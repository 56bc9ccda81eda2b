"""The quick way for CUDA tensors: the traces that their CuPy views have left, run on the tensors themselves.

A tensor must be like one that the bridge has taken. PyTorch's own guard, which `torch.compile` uses, compares their
types, dtypes, devices, ranks and dispatch keys. Whatever differs goes by the bridge, which words the refusals.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from kgen.runtime.core import spans
from kgen.runtime.core.devices import Device
from kgen.runtime.core.frozen import Frozen, array_in
from kgen.runtime.core.modes import current_mode
from kgen.runtime.cuda.call import restore
from kgen.runtime.cuda.op import CudaOp, DispatchEntry
from kgen.runtime.interop.memory import memory_of

_MOST_ENTRIES = 64
"""For arguments of the same types."""


class _Entry(NamedTuple):
    modes: tuple[bool, bool]
    """Whether the call is deterministic, and whether it waits for its errors."""
    tensors: tuple[tuple[int, Callable[[Any], bool], bool, int], ...]
    """Each one's place, its guard, whether it is dense, and the bytes of an element."""
    frozen: tuple[tuple[int, Hashable], ...]
    written: tuple[int, ...]
    needs_no_grad: bool
    traced: DispatchEntry
    device: Device


def _fits(entry: _Entry, arguments: Sequence[Any]) -> bool:
    for index, is_alike, is_dense, itemsize in entry.tensors:
        tensor = arguments[index]
        if not is_alike(tensor) or tensor.is_contiguous() != is_dense:
            return False
        span = tensor.nbytes if is_dense else (spans.reach(tensor.shape, tensor.stride()) + 1) * itemsize
        if span and tensor.storage_offset() * itemsize + span > tensor.untyped_storage().nbytes():
            return False
    for index, kind in entry.frozen:  # noqa: SIM110, since a generator costs as much as the rest
        if arguments[index]._kind != kind:
            return False
    return True


class TensorDispatch:
    def __init__(self, cuda: CudaOp) -> None:
        self.cuda = cuda
        self.entries: dict[tuple[type, ...], list[_Entry]] = {}
        """By the arguments' types."""

    def dispatch(self, arguments: Sequence[Any]) -> list[Any] | None:
        torch: Any = sys.modules["torch"]
        if torch.compiler.is_dynamo_compiling():  # it would go on into the traces
            return torch.compiler.disable(self.dispatch)(arguments)  # type: ignore[no-any-return]
        if not (entries := self.entries.get(tuple(map(type, arguments)))):
            return None
        state, mode = torch._C, current_mode()
        if state._is_torch_function_mode_enabled() or torch.autograd.forward_ad._current_level >= 0:
            return None
        modes = mode.deterministic or state._get_deterministic_algorithms(), not mode.deferred
        for entry in entries:
            if entry.modes == modes and _fits(entry, arguments):
                break
        else:
            return None
        if entry.needs_no_grad and torch.is_grad_enabled():
            return None
        for index in entry.written:
            if arguments[index].is_inference() and not torch.is_inference_mode_enabled():
                return None
        outcome = entry.traced.run(entry.device, mode, arguments)
        if type(outcome) is not list:
            if outcome:  # it left after a read, with tensors that the slow path can't go on from
                restore(entry.device, outcome[2])
            return None
        for index in entry.written:
            state._increment_version((arguments[index],))
        return outcome

    def learn(self, arguments: Sequence[Any], views: Sequence[Any], tensors: Mapping[int, bool]) -> None:
        """After a call on `views` in place of `tensors`, in the modes that it ran in."""
        torch: Any = sys.modules["torch"]
        mode, first = current_mode(), array_in(arguments[min(tensors)])
        if not first.is_cuda or not (traced := self.cuda.dispatch_cache.get(self.cuda.key_of(views, mode))):
            return
        plain = {index: arguments[index] for index in tensors if type(arguments[index]) is not Frozen}
        has_arrays = any(memory_of(array_in(view)) for index, view in enumerate(views) if index not in tensors)
        is_odd = any(one.is_neg() or one.is_contiguous() != views[i].flags.c_contiguous for i, one in plain.items())
        # A guard tells that some mode or transform is on, but not which.
        if has_arrays or is_odd or torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
            return
        modes, entries = (mode.deterministic, not mode.deferred), self.entries.get(tuple(map(type, arguments)), [])
        if any(entry.modes == modes and _fits(entry, arguments) for entry in entries):
            return
        from kgen.runtime.tensor_gpu import gpu_of

        entry = _Entry(
            modes,
            tuple((index, _guard(torch, one), one.is_contiguous(), one.itemsize) for index, one in plain.items()),
            tuple((index, arguments[index]._kind) for index in tensors if index not in plain),
            tuple(filter(tensors.get, tensors)),
            any(one.requires_grad for one in plain.values()),
            traced,
            gpu_of(first),
        )
        self.entries[tuple(map(type, arguments))] = [entry, *entries[: _MOST_ENTRIES - 1]]


def _guard(torch: Any, tensor: Any) -> Callable[[Any], bool]:
    """One for each tensor: a guard of several refuses the same tensor twice."""
    free = [[None] * tensor.ndim]
    return torch._C._dynamo.guards.TensorGuards(tensor, dynamic_dims_sizes=free, dynamic_dims_strides=free).check  # type: ignore[no-any-return]
