"""Connects a `backward` function to autograd. The names of its parameters say what is saved for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch

from kgen.runtime.signature import Signature

Backward = Callable[..., dict[str, Any]]


class Gradient:
    def __init__(self, signature: Signature, order: Sequence[int], backward: Backward) -> None:
        """`order` is that in which the operator returns the op's results."""
        self._op, self._backward = signature.name, backward
        self._arguments = [argument.name for argument in signature.arguments]
        self._places = {name: place for place, name in enumerate(self._arguments)}
        self._results = [signature.results[index].name for index in order]
        self._wanted = list(inspect.signature(backward).parameters)
        shapes = [f"{argument.name}_shape" for _, argument in signature.arrays()]
        offered = [*self._arguments, *self._results, *shapes, *(f"grad_{name}" for name in self._results), "needs"]
        for name in self._wanted:
            if offered.count(name) != 1:
                problem = "is ambiguous" if name in offered else f"is none of {', '.join(offered)}"
                raise TypeError(f"{self._op}: the parameter {name} of backward {problem}")
        places = {name: place for place, name in enumerate([*self._arguments, *self._results])}
        self._kept = [(name, places[name]) for name in self._wanted if name in places]
        self._shapes = [(name, places[name.removesuffix("_shape")]) for name in self._wanted if name in shapes]
        self._grads = [(f"grad_{name}", n) for n, name in enumerate(self._results) if f"grad_{name}" in self._wanted]
        self._takes_needs = "needs" in self._wanted and "needs" not in places

    def function(self, run: Callable[..., Any]) -> Any:
        """The same rule as an `autograd.Function`, around a `run` that returns what the operator does."""

        def forward(ctx: Any, *inputs: Any) -> Any:
            self.save(ctx, inputs, output := run(*inputs))
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(self.backward)}
        return type(self._op, (torch.autograd.Function,), methods)

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        values = (*inputs, *output) if isinstance(output, tuple) else (*inputs, output)
        tensors: dict[str, torch.Tensor] = {}
        others: dict[str, Any] = {}
        for name, place in self._kept:
            (tensors if isinstance(values[place], torch.Tensor) else others)[name] = values[place]
        for name, place in self._shapes:
            others[name] = getattr(values[place], "shape", None)
        ctx.save_for_backward(*tensors.values())
        ctx.kept = tuple(tensors), others

    def backward(self, ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # The dispatcher leaves out trailing arguments that have their default value.
        is_needed, (tensor_names, others) = ctx.needs_input_grad, ctx.kept
        offered = dict(zip(tensor_names, ctx.saved_tensors, strict=True), **others)
        for name, place in self._grads:
            offered[name] = grads[place]
        if self._takes_needs:
            offered["needs"] = frozenset(compress(self._arguments, is_needed))
        gradients = self._backward(**offered)
        if not isinstance(gradients, dict) or not self._places.keys() >= gradients.keys():
            raise TypeError(f"{self._op}: backward must return a dict from names of arguments to their gradients")
        in_order: list[torch.Tensor | None] = [None] * len(is_needed)
        for name in compress(self._arguments, is_needed):
            if gradients.get(name) is None:
                raise RuntimeError(f"{self._op}: {name} needs a gradient, but backward gave it none")
            in_order[self._places[name]] = gradients[name]
        return tuple(in_order)
