"""Goes through a call that has succeeded once more, with traced sizes and scalars, and without a device.

The binder, the choice of an instance and the host program are the usual ones. Between two reads from the device, a
trace has all its guards first, then its allocations, then its launches. So a script that leaves has stopped at a read.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from kgen.runtime import overlap
from kgen.runtime.binding import Binding, Instance
from kgen.runtime.conversion import SIZE_LIMIT
from kgen.runtime.cuda_call import Buffer, CudaCall, Progress
from kgen.runtime.devices import Grid
from kgen.runtime.elements import fitted, integer_range, is_float
from kgen.runtime.groups import collapsed_strides
from kgen.runtime.script import LEAVE
from kgen.runtime.signature import ScalarArgument
from kgen.runtime.tracing import Line, Trace, Traced, opaque

_MOST_STEPS = 64
"""A script holds all its arrays at once, which a long loop on the host doesn't."""
_ON_FAULT = "\n record.take_fault()\n return None"


def parameters(count: int) -> list[str]:
    """A script takes a deferred call's block in place of a record."""
    return ["device", "stream", "record", *(f"a{index}" for index in range(count))]


def is_short(call: CudaCall) -> bool:
    return call.launches + call.allocations + len(call.values_read) <= _MOST_STEPS


def traced_binding(trace: Trace, binding: Binding, arguments: Sequence[Any]) -> Binding | None:
    """None if only the binder's exact search can tell that the `mut` arguments overlap nothing."""
    values = []
    for index, (argument, value) in enumerate(zip(binding.signature.arguments, arguments, strict=True)):
        given = Traced(trace, f"a{index}", value)
        if index in binding.shapes:
            values.append(_array(given, binding.memory.address(value)))
        elif isinstance(argument, ScalarArgument) and value is not None:
            values.append(_scalar(given, binding.element(argument.element), argument.role != "value"))
        else:
            if value is not None:
                trace.guard("{} == {}", given, binding.values[index])
            values.append(binding.values[index])
    traced = binding.with_values(values)
    arrays = {index: values[index] for index in binding.shapes}
    is_usable = all(
        not any(offset % array.itemsize for offset in (array.address, *array.strides))
        and (array.flags.c_contiguous or collapsed_strides(array, binding.split.runs[index]) is not None)
        for index, array in arrays.items()
    )
    mutable = [array for index, array in arrays.items() if binding.array_argument(index).mutable]
    is_apart = all(overlap.is_plainly_apart(array, arrays.values()) for array in mutable)
    return traced if is_usable and is_apart and traced.passes_tests else None


def _array(given: Traced, address: int) -> SimpleNamespace:
    """The strides of a dense array are never looked at."""
    trace, array = given.trace, given.value

    def along_axes(attribute: str, is_natural: bool) -> tuple[Any, ...]:
        whole = trace.define(None, f"{{}}.{attribute}", given)
        return tuple(
            trace.define(value, "{}[{}]", whole, axis, is_natural=is_natural)
            for axis, value in enumerate(getattr(array, attribute))
        )

    shape, is_dense = along_axes("shape", True), array.flags.c_contiguous
    return SimpleNamespace(
        shape=shape,
        strides=() if is_dense else along_axes("strides", False),
        size=math.prod(shape),
        itemsize=array.itemsize,
        flags=SimpleNamespace(c_contiguous=is_dense),
        address=trace.define(address, "device.address({})", given),
        itself=given,
    )


def _scalar(given: Traced, element: str, is_size: bool) -> Any:
    trace, number = given.trace, given
    if isinstance(given.value, np.generic):
        number = trace.define(given.value.item(), "{}.item()", given)
    if type(number.value) is int and element != "bool" and not is_float(element):
        allowed = range(SIZE_LIMIT + 1) if is_size else integer_range(element)
        trace.guard("{} <= {} <= {}", allowed[0], number, allowed[-1])
        return Traced(trace, number.text, number.value, is_natural=is_size)
    converted = opaque(fitted)(number, element)  # type: ignore[arg-type]
    trace.guard("{} is not None", converted)
    return converted


@cache
def _packer(words: int) -> Callable[..., bytes]:
    return struct.Struct(f"{words}q").pack


class TracedCall(CudaCall):
    def __init__(self, trace: Trace, model: CudaCall, binding: Binding, instance: Instance) -> None:
        super().__init__(model.device, model.load, binding, instance, model.thorough, model.deferred)
        self.trace, self.model = trace, model
        self.arrays: list[Traced] = []
        self.making: list[str] = []
        self.steps: list[str] = []
        self.must_wait = False
        names = ("address", "number") if self.deferred else ("record.address", "0")
        self.opening_words: list[Any] = [Traced(self.trace, name, None) for name in names]

    def write(self, host_program: Callable[[CudaCall], None]) -> None:
        host_program(self)
        if self.must_wait and not self.deferred:
            self.steps.append(f"if record.failed_launch(stream):{_ON_FAULT}")
        self.flush(f"return [{', '.join(map(self.trace.spelled, self.results))}]")

    def flush(self, *last: str) -> None:
        texts = ["\n ".join(("try:", *self.making)) + f"\nexcept MemoryError:\n {LEAVE}"] if self.making else []
        if self.deferred:
            used = *(self.binding.values[index].itself for index in self.binding.shapes), *self.arrays
            operands = partial, self.model.binding.outline().with_shapes, self.binding.shapes_and_scalars(), used
            texts.append(self.trace.format("address, number = record.enrol(device, stream, {}({}, {}), {})", *operands))
        for text in (*texts, *self.steps, *last):
            self.trace.add(Line(text))
        self.making, self.steps = [], []

    def address(self, array: Any) -> Any:
        return array.address

    def new_array(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> tuple[Any, Any]:
        array, address = (Traced(self.trace, f"{letter}{len(self.arrays)}", dtype) for letter in "np")
        self.arrays.append(array)
        template = "{0} = device.allocate({2}, {3}, {4}); {1} = device.address({0})"
        self.making.append(self.trace.format(template, array, address, tuple(shape), dtype, zeroed))
        return array, address

    def send(self, module: Any, kernel: str, grid: Grid, can_fail: bool, words: list[int]) -> None:
        self.must_wait |= bool(can_fail)
        words = self.opening_words + words
        template = "device.launch({}, {}, {}, {}{})"
        self.steps.append(self.trace.format(template, module, kernel, grid, _packer(len(words)), tuple(words)))

    def argsort(self, keys: Buffer, order: Buffer) -> None:
        arrays = (getattr(buffer.array, "itself", buffer.array) for buffer in (keys, order))
        self.steps.append(self.trace.format("device.argsort({}, {})", *arrays))

    def read(self, cell: Buffer) -> Any:
        turn = len(self.values_read)
        self.values_read.append(value := Traced(self.trace, f"v{turn}", self.model.values_read[turn]))
        read = self.trace.format("failed, {} = record.read_with(stream, {}, {})", value, cell.address, cell.array.value)
        progress: Progress = tuple(self.arrays), tuple(self.values_read)
        self.flush(read, f"if failed:{_ON_FAULT}", self.trace.format("done = {}", progress))
        self.must_wait = False
        return value
