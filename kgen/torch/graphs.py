"""What kgen adds to the graphs of `torch.compile`, beside its operators."""

from __future__ import annotations

import weakref
from collections.abc import MutableMapping, Sequence
from typing import Any

import torch
from torch.utils.checkpoint import CheckpointPolicy

from kgen.runtime.core.modes import Mode, current_mode

TAGS = (torch.Tag.cudagraph_unsafe,)
"""A call waits for its kernels in order to raise their errors, which no CUDA graph can capture."""

_LIBRARY: Any = torch.library.Library("kgen", "FRAGMENT")  # type: ignore[no-untyped-call]
_LIBRARY.define("_keep(Tensor[] tensors, str key) -> ()", tags=(*TAGS, torch.Tag.pt2_compliant_tag))
_LIBRARY.define("_modes() -> Tensor", tags=(*TAGS, torch.Tag.pt2_compliant_tag))
_KEEP, _MODES = torch.ops.kgen._keep.default, torch.ops.kgen._modes.default
_SIMULATORS, _DEFERRALS = weakref.WeakValueDictionary[int, Any](), weakref.WeakValueDictionary[int, Any]()
"""Those of the modes that are in tensors, by id."""


def is_traced_for_compiling() -> bool:
    """Whether AOTAutograd is writing down forward and backward graphs, which it may cache on disk."""
    return torch._guards.TracingContext.try_get() is not None and not torch.compiler.is_exporting()


def keep(tensors: Sequence[torch.Tensor], key: str) -> None:
    """Makes the graph compute `tensors` even if nothing uses them, and puts `key` in the keys of its caches."""
    _KEEP([tensor.detach() for tensor in tensors], key)


def modes_as_tensor() -> torch.Tensor:
    """The modes that the forward graph runs in. Only tensors reach the backward graph."""
    tensor: torch.Tensor = _MODES()
    _annotate(_MODES, recompute=CheckpointPolicy.MUST_SAVE)
    forbid_repeating(_MODES)
    return tensor


def modes_in(tensor: torch.Tensor) -> Mode:
    simulator, deterministic, deferred = tensor.tolist()
    if simulator and simulator not in _SIMULATORS:  # its block is over, and nobody counts its launches
        from kgen.runtime.simulator.device import Simulator

        return Mode(Simulator(), bool(deterministic), _DEFERRALS.get(deferred))
    return Mode(_SIMULATORS.get(simulator), bool(deterministic), _DEFERRALS.get(deferred))


def _pack_modes() -> torch.Tensor:
    mode = current_mode()
    numbers = _number(mode.simulator, _SIMULATORS), mode.deterministic, _number(mode.deferred, _DEFERRALS)
    return torch.tensor(numbers, device="cpu")


def _number(value: object, known: MutableMapping[int, Any]) -> int:
    if value is None:
        return 0
    known[id(value)] = value
    return id(value)


def _annotate(operator: Any, **meta: Any) -> None:
    """Gives `meta` to the call of `operator` that was just traced, if any was."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    if mode := get_proxy_mode():
        for node in mode.tracer.graph.find_nodes(op="call_function", target=operator, sort=False)[-1:]:
            node.meta.update(meta)


def forbid_repeating(operator: Any) -> None:
    """After a call with a side effect, which would be copied to the backward graph with all that leads to it."""
    if is_traced_for_compiling() and torch._C._current_graph_task_id() < 0:
        _annotate(operator, partitioner_tag="must_be_in_forward")


def _keep_once(keys: Any, *arguments: Any) -> None:
    with torch._C._AutoDispatchBelowAutograd():
        _KEEP.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
    forbid_repeating(_KEEP)


_LIBRARY.impl("_keep", lambda tensors, key: None, "CompositeExplicitAutograd")
_LIBRARY.impl("_keep", _keep_once, "Autograd", with_keyset=True)
torch.library.register_fake(_KEEP, lambda tensors, key: None, lib=_LIBRARY)
torch.library.register_vmap(_KEEP, lambda _, axes, tensors, key: (_KEEP(tensors, key), None), lib=_LIBRARY)
torch.fx.node.has_side_effect(_KEEP)
_LIBRARY.impl("_modes", _pack_modes, "CompositeExplicitAutograd")
torch.library.register_fake(_MODES, lambda: torch.empty(3, dtype=torch.int64, device="cpu"), lib=_LIBRARY)
torch.fx.node.has_side_effect(_MODES)  # or it would move to the backward graph, where its result is used
