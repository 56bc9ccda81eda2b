"""Calls that skip PyTorch's dispatcher, whose way into Python and back costs several times a small op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from kgen.runtime.core.frozen import Frozen
from kgen.runtime.interop.tensors import is_forward_mode

_PLAIN = frozenset({torch.Tensor, torch.nn.Parameter, Frozen, bool, int, float, str, type(None)})


def is_unwatched(values: Sequence[Any]) -> bool:
    """Whether no subclass, mode, transform or profiler is waiting to see an operator called with these."""
    return _PLAIN.issuperset(map(type, values)) and not (
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        # The dispatcher would get a frozen array's copy, and the profile would show checks that aren't otherwise made.
        or (torch.autograd._profiler_enabled() and Frozen not in map(type, values))  # type: ignore[attr-defined]
        or is_forward_mode()
    )


def is_recorded(values: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*values)
