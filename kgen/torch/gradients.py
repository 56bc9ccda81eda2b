"""Connects a `backward` function to autograd. The names of its parameters say what is saved for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch

from kgen.runtime.core.modes import ORDINARY, Mode, current_mode, resumed
from kgen.runtime.core.signature import Signature
from kgen.torch import graphs
from kgen.torch.opaque import OpaqueBackward, TensorMeta
from kgen.torch.schemas import float_results

Backward = Callable[..., dict[str, Any]]
_MODES = "<modes>"
"""Among the names of saved tensors."""


class Gradient:
    def __init__(
        self, signature: Signature, types: Sequence[str], order: Sequence[int], backward: Backward, operator: str
    ) -> None:
        """`types` are the arguments' in the schema of `operator`, and `order` is that of its results."""
        self._op, self._backward = signature.name, backward
        self._arguments = [argument.name for argument in signature.arguments]
        results = [signature.results[index].name for index in order]
        wanted = list(inspect.signature(backward).parameters)
        shapes = [f"{argument.name}_shape" for _, argument in signature.arrays()]
        offered = [*self._arguments, *results, *shapes, *(f"grad_{name}" for name in results), "needs"]
        for name in wanted:
            if offered.count(name) != 1:
                problem = "is ambiguous" if name in offered else f"is none of {', '.join(offered)}"
                raise TypeError(f"{self._op}: the parameter {name} of backward {problem}")
        places = {name: place for place, name in enumerate([*self._arguments, *results])}
        self._names = frozenset(self._arguments)
        self._kept = [(name, places[name]) for name in wanted if name in places]
        self._shapes = [(name, places[name.removesuffix("_shape")]) for name in wanted if name in shapes]
        grads, floats = [(f"grad_{name}", n) for n, name in enumerate(results)], float_results(signature)
        self._grads = [(name, n) for name, n in grads if name in wanted]
        self._unnamed = [(name, n) for name, n in grads if name not in wanted and results[n] in floats]
        self._takes_needs = "needs" in wanted and "needs" not in places

        value_types = (
            {name: types[place] if place < len(types) else "Tensor" for name, place in self._kept}
            | {name: "SymInt[]?" for name, _ in self._shapes}
            | {name: "Tensor?" for name, _ in (*self._grads, *self._unnamed)}
        )
        tensors = [name for name, kind in zip(self._arguments, types, strict=True) if kind.startswith("Tensor")]
        self.opaque = OpaqueBackward(operator, value_types, tensors, self._gradients)

    def function(self, run: Callable[..., Any]) -> Any:
        """The same rule as an `autograd.Function`, around a `run` that returns what the operator does."""

        def forward(ctx: Any, *inputs: Any) -> Any:
            self._save(ctx, inputs, output := run(*inputs), {})
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(self.backward)}
        return type(self._op, (torch.autograd.Function,), methods)

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        tensors = {}
        if graphs.is_traced_for_compiling():
            tensors[_MODES] = graphs.modes_as_tensor()
            needed = compress(zip(self._arguments, inputs, strict=True), ctx.needs_input_grad)
            ctx.needed = {name: TensorMeta.of(value) for name, value in needed}
        self._save(ctx, inputs, output, tensors)

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any, tensors: dict[str, torch.Tensor]) -> None:
        values = (*inputs, *output) if isinstance(output, tuple) else (*inputs, output)
        others: dict[str, Any] = {}
        for name, place in self._kept:
            (tensors if isinstance(values[place], torch.Tensor) else others)[name] = values[place]
        for name, place in self._shapes:
            others[name] = getattr(values[place], "shape", None)
        ctx.save_for_backward(*tensors.values())
        ctx.kept = tuple(tensors), others, current_mode()
        if self._unnamed:  # None then tells, with no look at the device, that a result wasn't used
            ctx.set_materialize_grads(False)
            ctx.results = {place: TensorMeta.of(values[len(inputs) + place]) for _, place in self._grads}

    def backward(self, ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        # The dispatcher leaves out trailing arguments that have their default value.
        is_needed, (tensor_names, others, mode) = ctx.needs_input_grad, ctx.kept
        values = dict(zip(tensor_names, ctx.saved_tensors, strict=True), **others)
        for name, place in self._grads:
            values[name] = ctx.results[place].zeros() if grads[place] is None else grads[place]
        for name, place in self._unnamed:
            values[name] = grads[place]
        if _MODES in values:
            gradients = iter(self.opaque(values[_MODES], values, ctx.needed))
        else:
            gradients = iter(self._gradients(mode, values, list(compress(self._arguments, is_needed))))
        return tuple([next(gradients) if needs else None for needs in is_needed])

    def _gradients(self, mode: Mode, values: dict[str, Any], needed: Sequence[str]) -> list[torch.Tensor]:
        for name, _ in self._unnamed:
            # A compiled graph passes zeros for a result that wasn't used.
            if (grad := values.pop(name)) is not None and (grad.requires_grad or grad.any()):
                problem = f"{name.removeprefix('grad_')} has a gradient, but backward has no parameter {name}"
                raise RuntimeError(f"{self._op}: {problem}. Add it, or .detach() that result")
        if self._takes_needs:
            values["needs"] = frozenset(needed)
        if mode == ORDINARY:
            gradients = self._backward(**values)
        else:
            with resumed(mode):  # for CUDA tensors, this is a thread of autograd's
                gradients = self._backward(**values)
        if not isinstance(gradients, dict) or not self._names.issuperset(gradients):
            raise TypeError(f"{self._op}: backward must return a dict from names of arguments to their gradients")
        for name in needed:
            if gradients.get(name) is None:
                raise RuntimeError(f"{self._op}: {name} needs a gradient, but backward gave it none")
        return [gradients[name] for name in needed]
