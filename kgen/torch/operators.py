"""Registers an op with `torch.library`. Its schema, mutated arguments and results' shapes come from the spec."""

from __future__ import annotations

import inspect
import itertools
import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from kgen.runtime.elements import is_float
from kgen.runtime.errors import refusal
from kgen.runtime.op import Op, op_of
from kgen.runtime.signature import Argument, ArrayArgument, ChoiceArgument, RankArgument, ScalarArgument, Signature
from kgen.runtime.tensors import needs_gradient
from kgen.torch.fakes import fake_results
from kgen.torch.gradients import Backward, Gradient

_SCALAR_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class Operator(CustomOpDef):
    """PyTorch's own kind of object, so that `opcheck` and the `register_` methods take it. Called as the op is."""

    def __init__(self, function: Callable[..., Any], name: str, tensor_scalars: Collection[str]) -> None:
        self.kgen_op: Op = op_of(function)
        self.__signature__, self.__doc__ = inspect.signature(function), function.__doc__
        arguments = self.kgen_op.signature.arguments
        self._defaults = [parameter.default for parameter in self.__signature__.parameters.values()]
        self._tensor_scalars = [index for index, one in enumerate(arguments) if one.name in tensor_scalars]
        self._mutates = any(argument.mutable for _, argument in self.kgen_op.signature.arrays())
        self._order = _schema_order(self.kgen_op.signature)
        namespace, _, own_name = name.partition("::")
        super().__init__(namespace, own_name, self._schema_text(), function)
        self.register_kernel(None, self._run)
        self.register_fake(self._fake)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != len(self._defaults):
            bound = self.__signature__.bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        values = list(arguments)
        for index in self._tensor_scalars:
            for kind, dtype in _SCALAR_DTYPES.items():
                if isinstance(values[index], kind):
                    values[index] = torch.tensor(values[index], dtype=dtype)
        for index, value in enumerate(values):
            # Autograd would take an operator that mutates, or that has no rule for tangents, for a constant.
            if isinstance(value, torch.Tensor) and needs_gradient(torch, value, backward=self._mutates):
                problem = "needs a gradient that this operator can't give: pass a .detach()"
                raise refusal(self.kgen_op.signature, index, "invalid_value", problem)
        results = super().__call__(*values)  # type: ignore[no-untyped-call]
        if self.kgen_op.result_class is None:
            return results
        return self.kgen_op.result_class(*(results[self._order.index(index)] for index in range(len(results))))

    def _run(self, *arguments: Any) -> Any:
        with torch.no_grad():
            results = self.kgen_op.call(*arguments, *self._defaults[len(arguments) :])
        return tuple(results[index] for index in self._order) if isinstance(results, tuple) else results

    def _fake(self, *arguments: Any) -> Any:
        results = fake_results(self.kgen_op, (*arguments, *self._defaults[len(arguments) :]))
        return tuple(results[index] for index in self._order) if len(results) > 1 else next(iter(results), None)

    def _schema_text(self) -> str:
        signature, parameters = self.kgen_op.signature, []
        for index, (argument, default) in enumerate(zip(signature.arguments, self._defaults, strict=True)):
            kind = "Tensor" if index in self._tensor_scalars else _schema_type(argument, index)
            name = argument.name if argument.name.isascii() else f"argument_{index}"
            parameters.append(f"{kind}{'?' * (default is None)} {name}")
        # PyTorch's grammar has no default for a tensor but None, nor any infinity.
        for index, default in reversed(list(enumerate(self._defaults))):
            is_spellable = isinstance(default, int | str) and index not in self._tensor_scalars
            if not (default is None or (is_spellable and str(default).isascii())):
                break
            parameters[index] += f"={json.dumps(default) if isinstance(default, str) else default}"
        results = ", ".join("Tensor" for _ in signature.results)
        return f"({', '.join(parameters)}) -> {results if len(signature.results) == 1 else f'({results})'}"


def _schema_order(signature: Signature) -> list[int]:
    """Results that may be floats go first: `opcheck` adds the others to the first, in place."""
    choices = dict(signature.types)
    is_whole = [not any(map(is_float, choices.get(one.element, (one.element,)))) for one in signature.results]
    return sorted(range(len(is_whole)), key=is_whole.__getitem__)


def _schema_type(argument: Argument, index: int) -> str:
    match argument:
        case ArrayArgument():
            return f"Tensor(a{index}!)" if argument.mutable else "Tensor"
        case ChoiceArgument():
            return "str"
        case RankArgument() | ScalarArgument(role="static"):
            return "int"
    return "SymInt" if argument.element in ("i8", "i16", "i32", "i64") else "Scalar"


def custom_op(
    op: Callable[..., Any],
    backward: Backward | None = None,
    *,
    name: str | None = None,
    tensor_scalars: Sequence[str] = (),
) -> Operator:
    """Makes a generated op a PyTorch operator, with the same parameters.

    `backward` returns a dict from names of arguments to their gradients. Its parameters are filled in by name, and only
    what they ask for is saved: an argument or result; `x_shape` for an array `x`; `grad_out` for a result `out`; and
    `needs`, the names of the arguments that need a gradient.

    `name` is the operator's, as `namespace::name`. `tensor_scalars` names the scalar parameters that take 0-d tensors,
    and so can have a gradient.
    """
    signature = op_of(op).signature
    values = [one.name for one in signature.arguments if isinstance(one, ScalarArgument) and one.role == "value"]
    if unknown := [scalar for scalar in tensor_scalars if scalar not in values]:
        raise ValueError(f"{signature.name}: {unknown[0]!r} in tensor_scalars is not one of its scalars, {values}")
    if not signature.arrays():
        raise ValueError(f"{signature.name}: an operator needs an array argument, by which PyTorch picks the device")
    if backward and any(argument.mutable for _, argument in signature.arrays()):
        raise ValueError(f"{signature.name}: PyTorch has no autograd for an operator that updates its arguments")
    gradient = Gradient(signature, _schema_order(signature), backward) if backward else None
    operator = Operator(op, name or _unused_name(op_of(op)), tensor_scalars)
    if gradient:
        operator.register_autograd(gradient.backward, setup_context=gradient.save)
    return operator


def _unused_name(op: Op) -> str:
    """It has the op's stamp in it, since `torch.compile` caches graphs on disk by their operators' names."""
    stem = f"{op.signature.name if op.signature.name.isascii() else 'op'}_{op.stamp}"
    names = (f"{stem}_{number}" for number in itertools.count())
    return "kgen::" + next(name for name in names if not hasattr(torch.ops.kgen, name))
