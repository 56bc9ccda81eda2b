"""Spoils a valid call, one argument at a time, and checks how it is refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.binding.binder import Binding
from kgen.runtime.core.debug import debug_arguments
from kgen.runtime.core.devices import HOST
from kgen.runtime.core.elements import dtype_of, integer_range
from kgen.runtime.core.errors import KernelError
from kgen.runtime.core.signature import ArrayArgument, ChoiceArgument, RankArgument, ScalarArgument
from kgen.runtime.op import in_order, op_of


class Spoiled(NamedTuple):
    """One way to make an argument invalid. At least one of `values` must be refused with `status`."""

    how: str
    status: str
    values: tuple[Any, ...]


def bad_arguments(op: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> list[str]:
    """Asserts that each way of spoiling one argument of a valid call is refused with its status, and blames it.

    The ways are None, the rank, the dtype, each size that another argument decides, and each invariant.
    Returns what was tried. The caller's arrays are left as they are.
    """
    binding = op_of(op).bind(in_order(op, arguments, keywords))
    signature, tried = binding.signature, []

    def call_with(index: int | None, value: Any) -> KernelError | None:
        values = [
            binding.memory.dense_copy(one) if i in binding.shapes else one for i, one in enumerate(binding.values)
        ]
        if index is not None:
            values[index] = binding.memory.upload(value) if isinstance(value, np.ndarray) else value
        try:
            op(*values)
        except KernelError as error:
            return error
        return None

    with debug_arguments(False):
        if error := call_with(None, None):
            raise AssertionError(f"the call that was to be valid is refused: {error}")
        for index, argument in enumerate(signature.arguments):
            for how, status, values in _spoiled(binding, index):
                errors = [call_with(index, value) for value in values]
                tried.append(f"{argument.name}: {how}")
                if not any(error and (error.argument_index, error.status) == (index, status) for error in errors):
                    found = [
                        error and f"{error.status} for argument {error.argument_index} ({error})" for error in errors
                    ]
                    raise AssertionError(
                        f"{signature.name}, {tried[-1]}: wanted {status} for argument {index}, but got {found}"
                    )
    return tried


def _spoiled(binding: Binding, index: int) -> Iterator[Spoiled]:
    argument, value = binding.signature.arguments[index], binding.values[index]
    # Only the invariants in this op's signature: those of an op that the body calls may not be reached.
    invariants = {site.kind for site in binding.signature.sites if (site.argument, site.line) == (index, argument.line)}
    match argument:
        case ArrayArgument() if value is not None:
            array = np.array(value if binding.memory is HOST else value.get())
            yield from _wrong_form(binding, index, argument, array)
            yield from _broken_invariants(array, invariants)
        case ChoiceArgument():
            yield Spoiled("not a choice", "invalid_value", ("".join(argument.options) + "?",))
        case RankArgument():
            yield Spoiled("not an integer", "type_mismatch", (0.5,))
            yield Spoiled("beyond the axes", "invalid_value", (1000,))
        case ScalarArgument():
            yield Spoiled("not a number", "type_mismatch", ("1",))
            if argument.role != "value":
                yield Spoiled("negative", "invalid_size", (-1,))
            elif "range" in invariants and value is not None:
                allowed = integer_range(binding.element(argument.element))
                yield Spoiled("outside its range", "invalid_value", (allowed[0], allowed[-1]))


def _wrong_form(
    binding: Binding, index: int, argument: ArrayArgument, array: np.ndarray[Any, Any]
) -> Iterator[Spoiled]:
    signature, split = binding.signature, binding.split
    if not argument.optional:
        yield Spoiled("None", "invalid_pointer", (None,))

    yield Spoiled("a dtype of no op", "type_mismatch", (np.zeros(array.shape, np.complex64),))
    if any(
        one.element == argument.element
        for earlier, one in signature.arrays()
        if earlier < index and earlier in split.runs
    ):
        others = [name for name in dict(signature.types).get(argument.element, ()) if dtype_of(name) != array.dtype]
        if others:
            yield Spoiled("another argument's dtype", "type_mismatch", (np.zeros(array.shape, dtype_of(others[-1])),))

    decides_group = any(run.argument == index for run in split.groups.values())
    if not decides_group:
        yield Spoiled("an axis more", "invalid_size", (array[..., None],))
    if any(not axis.startswith("*") for axis in argument.axes):
        yield Spoiled("no axes", "invalid_size", (np.zeros((), array.dtype),))

    deciding = {size.axis for size in signature.sizes if size.argument == argument.name}
    for axis, (name, run) in enumerate(zip(argument.axes, split.runs[index], strict=True)):
        is_tied = split.groups[name] != run if name in split.groups else axis not in deciding
        if is_tied and run.length:
            longer = np.zeros([extent + (i == run.first) for i, extent in enumerate(array.shape)], array.dtype)
            yield Spoiled(f"axis {run.first} longer than {name}", "invalid_size", (longer,))


def _broken_invariants(array: np.ndarray[Any, Any], invariants: set[str]) -> Iterator[Spoiled]:
    def with_elements(changes: dict[int, Any]) -> np.ndarray[Any, Any]:
        changed = array.copy()
        changed.reshape(-1)[list(changes)] = list(changes.values())
        return changed

    flat = array.reshape(-1)
    if "range" in invariants and flat.size:
        ends = np.iinfo(array.dtype)
        yield Spoiled(
            "outside its range", "invalid_value", (with_elements({0: ends.min}), with_elements({-1: ends.max}))
        )
    if "sorted" in invariants and flat.size and flat[0] != flat[-1]:
        yield Spoiled("not sorted", "invalid_value", (array[::-1].copy(),))
    if "unique" in invariants and flat.size and flat.min() != flat.max():
        # One of the two may be the padding, which can repeat.
        twins = (with_elements({0: value, -1: value}) for value in (flat.min(), flat.max()))
        yield Spoiled("not unique", "invalid_value", tuple(twins))
    if "partitions" in invariants:
        yield Spoiled("a wrong first element", "invalid_value", (with_elements({0: flat[0] ^ 1}),))
        yield Spoiled("a wrong last element", "invalid_value", (with_elements({-1: flat[-1] ^ 1}),))
