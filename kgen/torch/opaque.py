"""A backward pass as one operator, which runs Python when a compiled graph reaches it.

`torch.compile` would otherwise trace `backward` once and keep the graph on disk, whatever became of the function and
of what it reads.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch._library.custom_ops import CustomOpDef

from kgen.runtime.core.modes import Mode
from kgen.runtime.freezing import frozen_again
from kgen.torch import graphs

_AUTOGRAD_KEYS = "AutogradFunctionality", "AutogradOther", "AutogradNestedTensor", "ADInplaceOrView"


class TensorMeta(NamedTuple):
    """Enough of a tensor to make one like it."""

    shape: Sequence[int]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, tensor: torch.Tensor) -> TensorMeta:
        return cls(tensor.shape, tensor.dtype, tensor.device)

    def zeros(self) -> torch.Tensor:
        return torch.zeros(self.shape, dtype=self.dtype, device=self.device)

    def empty(self) -> torch.Tensor:
        return torch.empty(self.shape, dtype=self.dtype, device=self.device)


Rule = Callable[[Mode, dict[str, Any], Sequence[str]], list[torch.Tensor]]
"""From the forward call's modes, values by name, and the names of the arguments that need gradients, to those."""


class OpaqueBackward:
    def __init__(self, forward: str, types: Mapping[str, str], arguments: Sequence[str], rule: Rule) -> None:
        """`types` are those of the rule's values, in a schema. `arguments` may need gradients."""
        self._types, self._arguments, self._rule = types, arguments, rule
        parameters = [
            "Tensor modes",
            *(f"{kind} value_{place}" for place, kind in enumerate(types.values())),
            *(f"SymInt[]? shape_{n}, ScalarType? dtype_{n}, Device? device_{n}" for n in range(len(arguments))),
        ]
        # A graph that passes other values must not find this operator.
        self.name = f"{forward}_backward_{zlib.crc32(repr((types, arguments)).encode()):x}"
        namespace, _, name = self.name.partition("::")
        self._operator = CustomOpDef(namespace, name, f"({', '.join(parameters)}) -> Tensor[]", rule, graphs.TAGS)
        self._operator.register_kernel(None, self._kernel)
        self._operator.register_fake(lambda _, *flat: [meta.empty() for meta in self._needed(flat).values()])

    def __call__(self, modes: torch.Tensor, values: Mapping[str, Any], needed: Mapping[str, TensorMeta]) -> Any:
        metas = (part for name in self._arguments for part in needed.get(name, (None, None, None)))
        return self._operator(modes, *(values[name] for name in self._types), *metas)

    def _needed(self, flat: Sequence[Any]) -> dict[str, TensorMeta]:
        parts = flat[len(self._types) :]
        metas = zip(self._arguments, map(TensorMeta, parts[::3], parts[1::3], parts[2::3]), strict=True)
        return {name: meta for name, meta in metas if meta.dtype is not None}

    def _kernel(self, modes: torch.Tensor, *flat: Any) -> list[torch.Tensor]:
        needed = self._needed(flat)
        values = {
            name: torch.Size(value) if isinstance(value, list) else frozen_again(value)
            for name, value in zip(self._types, flat, strict=False)
        }
        with ExitStack() as stack:
            for key in _AUTOGRAD_KEYS:  # off in a kernel, but `backward` may use autograd itself
                stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(getattr(torch.DispatchKey, key), False))
            with torch.no_grad():
                gradients = [one.detach() for one in self._rule(graphs.modes_in(modes), values, list(needed))]
        return list(_fresh(gradients, list(needed.values())))


def _fresh(gradients: Sequence[torch.Tensor], metas: Sequence[TensorMeta]) -> Iterator[torch.Tensor]:
    """As the graph expects them: dense, of their arguments' kind, and its own to overwrite."""
    for gradient, meta in zip(gradients, metas, strict=True):
        is_dense = gradient.layout is torch.strided and gradient.is_contiguous() and not gradient.storage_offset()
        is_alike = is_dense and not gradient.is_neg() and TensorMeta.of(gradient) == (tuple(meta.shape), *meta[1:])
        # The two users of a storage that nobody shares are this tensor and the object that is asked.
        if is_alike and torch._C._storage_Use_Count(gradient.untyped_storage()._cdata) <= 2:
            yield gradient
        else:
            yield meta.empty().copy_(gradient.to_dense().sum_to_size(meta.shape))
