"""Registers an op with `torch.library`. Its schema, mutated arguments and results' shapes come from the spec."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._library.autograd import make_autograd_impl
from torch._library.custom_ops import CustomOpDef

from kgen.runtime.core.errors import ArgumentError, refusal
from kgen.runtime.core.frozen import Frozen
from kgen.runtime.core.signature import ScalarArgument
from kgen.runtime.freezing import frozen_again
from kgen.runtime.interop.tensors import is_forward_mode, needs_gradient
from kgen.runtime.op import Op, op_of
from kgen.torch import graphs, schemas
from kgen.torch.eager import is_recorded, is_unwatched
from kgen.torch.fakes import fake_results
from kgen.torch.gradients import Backward, Gradient

_SCALAR_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class _Definition(NamedTuple):
    """The arguments of `custom_op`."""

    op: Callable[..., Any]
    backward: Backward | None
    name: str | None
    tensor_scalars: tuple[str, ...]


_REGISTERED: dict[_Definition, Operator] = {}


def _needing_the_dispatcher(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that changes what a call does, in ways that no key of a cache can describe."""

    @functools.wraps(method)
    def wrapper(self: Operator, /, *arguments: Any, **keywords: Any) -> Any:
        self._may_skip_dispatcher, self._cache_key = False, uuid.uuid4().hex
        return method(self, *arguments, **keywords)

    return wrapper


class Operator(CustomOpDef):
    """PyTorch's own kind of object, so that `opcheck` and the `register_` methods take it. Called as the op is."""

    register_autocast = _needing_the_dispatcher(CustomOpDef.register_autocast)
    register_autograd = _needing_the_dispatcher(CustomOpDef.register_autograd)
    register_kernel = _needing_the_dispatcher(CustomOpDef.register_kernel)

    def __init__(self, definition: _Definition) -> None:
        self._definition, self.kgen_op = definition, op_of(definition.op)
        self.__signature__, self.__doc__ = inspect.signature(definition.op), definition.op.__doc__
        signature = self.kgen_op.signature
        self._places = {name: place for place, name in enumerate(self.__signature__.parameters)}
        self._defaults = [parameter.default for parameter in self.__signature__.parameters.values()]
        self._tensor_scalars = [signature.index_of(name) for name in definition.tensor_scalars]
        takes_tensor = {*self._tensor_scalars, *dict(signature.arrays())}
        self._numbers = [index for index in range(len(signature.arguments)) if index not in takes_tensor]
        self._written = [index for index, argument in signature.arrays() if argument.mutable]
        self._only_checks = not (signature.results or self._written)
        self._order = schemas.result_order(signature)
        types = schemas.argument_types(signature, self._defaults, self._tensor_scalars)
        full_name = definition.name or _unused_name(self.kgen_op)
        gradient = (
            Gradient(signature, types, self._order, definition.backward, full_name) if definition.backward else None
        )
        namespace, _, name = full_name.partition("::")
        schema = schemas.schema_text(signature, types, self._defaults)
        super().__init__(namespace, name, schema, definition.op, graphs.TAGS)
        if self._only_checks:
            torch.fx.node.has_side_effect(self._opoverload)
        autograd = functools.partial(self._autograd_kernel, make_autograd_impl(self._opoverload, self))
        for key in ("AutogradCPU", "AutogradCUDA"):
            self._lib.impl(name, autograd, key, with_keyset=True)  # type: ignore[no-untyped-call]
        self.register_kernel(None, self._kernel)
        self.register_fake(self._fake)
        if gradient:
            self.register_autograd(gradient.backward, setup_context=gradient.save)
        self._recording = gradient.function(self._run).apply if gradient else None
        self._may_skip_dispatcher = True
        self._cache_key = f"{self.kgen_op.stamp} {schema} {gradient and gradient.opaque.name}"
        """All that a compiled graph takes for granted of an operator. PyTorch's caches know only its name."""
        _REGISTERED[definition] = self

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not torch.compiler.is_compiling() and (values := self._plain_values(arguments, keywords)):
            try:
                if not is_recorded(values):
                    return self.kgen_op.call(*values)
                if self._recording:
                    return self._in_specs_order(self._recording(*self._with_tensor_scalars(values)))
            except ArgumentError:
                pass  # The dispatcher may know what to do, as for a meta tensor. If not, it gets the same refusal.
        if keywords or len(arguments) != len(self._defaults):
            bound = self.__signature__.bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        values = self._with_tensor_scalars(list(arguments))
        for index in self._numbers:  # the dispatcher takes the number out of a tensor before autograd sees it
            if isinstance(values[index], torch.Tensor) and _may_need_gradient(values[index]):
                problem = "may need a gradient, which a number can't have: list it in tensor_scalars, or pass .item()"
                raise refusal(self.kgen_op.signature, index, "invalid_value", problem)
        for index, value in enumerate(values):
            if isinstance(value, Frozen):
                values[index] = self._as_tensor(index, value)
        results = super().__call__(*values)  # type: ignore[no-untyped-call]
        if torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting():
            made = [*(results if isinstance(results, tuple) else [results]), *(values[i] for i in self._written)]
            # A subclass would need a rule of its own for the operator behind `keep`.
            if plain := [one for one in made if type(one) in (torch.Tensor, torch.nn.Parameter)]:
                graphs.keep(plain[:1], self._cache_key)
        return self._in_specs_order(results)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _restore, tuple(self._definition)

    def __deepcopy__(self, memo: object) -> Operator:
        return self

    def _plain_values(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any] | None:
        """The arguments in order, if the call may skip the dispatcher. One that is missing is no plain value."""
        values = [*arguments, *self._defaults[len(arguments) :]]
        for name, value in keywords.items():
            if self._places.get(name, -1) < len(arguments):
                return None
            values[self._places[name]] = value
        if not (self._may_skip_dispatcher and len(values) == len(self._defaults) and is_unwatched(values)):
            return None
        for index in self._numbers:
            if isinstance(values[index], torch.Tensor):
                return None
        return values

    def _as_tensor(self, index: int, frozen: Frozen) -> Any:
        """A compiled graph gets the private tensor, by which the kernel finds the facts. Anyone else gets a copy."""
        if index in self._written:
            raise refusal(self.kgen_op.signature, index, "invalid_value", "is updated in place, but it is frozen")
        is_private = torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting()
        return frozen._array if is_private and self._may_skip_dispatcher else frozen.thaw()

    def _with_tensor_scalars(self, values: list[Any]) -> list[Any]:
        for index in self._tensor_scalars:
            for kind, dtype in _SCALAR_DTYPES.items():
                if isinstance(values[index], kind):
                    values[index] = torch.tensor(values[index], dtype=dtype, device="cpu")
        return values

    def _in_specs_order(self, results: Any) -> Any:
        if self.kgen_op.result_class is None:
            return results
        return self.kgen_op.result_class(*(results[self._order.index(index)] for index in range(len(results))))

    def _run(self, *values: Any) -> Any:
        results = self.kgen_op.call(*values)
        return tuple(map(results.__getitem__, self._order)) if isinstance(results, tuple) else results

    def _autograd_kernel(self, proceed: Callable[..., Any], keys: Any, *arguments: Any) -> Any:
        """Autograd would take an operator that mutates, or that has no rule for tangents, for a constant.

        Each of nested `torch.func` transforms comes here in turn, with the tensors as it alone sees them.
        """
        has_tangents = is_forward_mode() or torch._C._are_functorch_transforms_active()
        for index, value in enumerate(arguments) if has_tangents or self._written else ():
            if isinstance(value, torch.Tensor) and (
                (self._written and is_recorded([value]))
                or (has_tangents and torch._unpack_dual(value, 0)[1] is not None)
            ):
                problem = "needs a gradient that this operator can't give: pass a .detach()"
                raise refusal(self.kgen_op.signature, index, "invalid_value", problem)
        results = proceed(keys, *arguments)
        if self._only_checks:
            graphs.forbid_repeating(self._opoverload)
        return results

    def _kernel(self, *arguments: Any) -> Any:
        with torch.no_grad():
            return self._run(*map(frozen_again, arguments), *self._defaults[len(arguments) :])

    def _fake(self, *arguments: Any) -> Any:
        results = fake_results(self.kgen_op, (*arguments, *self._defaults[len(arguments) :]))
        return tuple(results[index] for index in self._order) if len(results) > 1 else next(iter(results), None)


def _may_need_gradient(tensor: torch.Tensor) -> bool:
    """Inside a transform, nothing tells whether an outer one is differentiating it."""
    if torch._C._are_functorch_transforms_active() and tensor.is_floating_point():
        return torch.compiler.is_dynamo_compiling() or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return needs_gradient(torch, tensor)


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
    if name is not None and not re.fullmatch(r"[a-z_]\w*::[a-z_]\w*", name, re.ASCII | re.IGNORECASE):
        raise ValueError(f"{signature.name}: the operator's name is {name!r}, but must be like 'namespace::name'")
    return Operator(_Definition(op, backward, name, tuple(tensor_scalars)))


def _restore(*arguments: Any) -> Operator:
    definition = _Definition(*arguments)
    return _REGISTERED.get(definition) or Operator(definition)


def _unused_name(op: Op) -> str:
    stem = f"{op.signature.name if op.signature.name.isascii() else 'op'}_{op.stamp}"
    names = (f"{stem}_{number}" for number in itertools.count())
    return "kgen::" + next(name for name in names if not hasattr(torch.ops.kgen, name))
