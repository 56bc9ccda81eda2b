"""Connects a `backward` function to autograd. The names of its parameters say what is saved for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from kgen.runtime.signature import Signature

Backward = Callable[..., Mapping[str, Any]]


class Gradient:
    def __init__(self, signature: Signature, order: Sequence[int], backward: Backward) -> None:
        """`order` is that in which the operator returns the op's results."""
        self._op, self._backward = signature.name, backward
        self._arguments = [argument.name for argument in signature.arguments]
        self._results = [signature.results[index].name for index in order]
        self._wanted = list(inspect.signature(backward).parameters)
        shapes = [f"{argument.name}_shape" for _, argument in signature.arrays()]
        offered = [*self._arguments, *self._results, *shapes, *(f"grad_{name}" for name in self._results), "needs"]
        for name in self._wanted:
            if offered.count(name) != 1:
                problem = "is ambiguous" if name in offered else f"is none of {', '.join(offered)}"
                raise TypeError(f"{self._op}: the parameter {name} of backward {problem}")

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        outputs = output if isinstance(output, tuple) else (output,)
        values = dict(zip([*self._arguments, *self._results], [*inputs, *outputs], strict=True))
        shapes = {f"{name}_shape": getattr(values[name], "shape", None) for name in self._arguments}
        kept = {name: value for name, value in (shapes | values).items() if name in self._wanted}
        ctx.tensor_names = [name for name, value in kept.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*map(kept.pop, ctx.tensor_names))
        ctx.others = kept

    def backward(self, ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # The dispatcher leaves out trailing arguments that have their default value.
        passed = dict(zip(self._arguments, ctx.needs_input_grad, strict=False))
        needs = frozenset(name for name, is_needed in passed.items() if is_needed)
        offered = {f"grad_{name}": grad for name, grad in zip(self._results, grads, strict=True)} | {"needs": needs}
        offered |= ctx.others | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        gradients = self._backward(**{name: offered[name] for name in self._wanted})
        if not isinstance(gradients, Mapping) or not set(gradients) <= set(self._arguments):
            raise TypeError(f"{self._op}: backward must return a dict from names of arguments to their gradients")
        if missing := [name for name in passed if name in needs and gradients.get(name) is None]:
            raise RuntimeError(f"{self._op}: {missing[0]} needs a gradient, but backward gave it none")
        return tuple(gradients[name] if name in needs else None for name in passed)
