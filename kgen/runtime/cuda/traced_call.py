"""Goes through a call that has succeeded once more, with traced sizes and scalars, and without a device.

The binder, the choice of an instance and the host program are the usual ones. Between two reads from the device, a
trace has all its guards first, then its allocations, then its launches. So a trace that leaves has stopped at a read.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from textwrap import indent
from types import SimpleNamespace
from typing import Any

import numpy as np

from kgen.runtime.binding import overlap
from kgen.runtime.binding.binder import Binding, Instance
from kgen.runtime.binding.conversion import SIZE_LIMIT
from kgen.runtime.binding.groups import is_addressable
from kgen.runtime.core.devices import Grid
from kgen.runtime.core.elements import fitted, integer_range, is_float
from kgen.runtime.core.signature import ScalarArgument
from kgen.runtime.core.tracing import NATURAL, Bounds, Line, Trace, Traced, opaque
from kgen.runtime.cuda.call import Backups, Buffer, CudaCall, Progress, refuse_midway, restore
from kgen.runtime.cuda.trace_tree import LEAVE

_MOST_STEPS = 64
"""Longer calls aren't traced: a trace keeps all its arrays alive at once, and a loop on the host frees them."""
_USUAL_SIZE = (1 << 30) - 1
"""The most that Python holds in one digit, and so compares quickly."""
_ON_FAULT = "\n record.take_fault()\n return None"


def parameters(count: int) -> list[str]:
    """Those of a compiled trace. For a deferred call, `record` is its `kgen.deferred()` block."""
    return ["device", "stream", "record", *(f"a{index}" for index in range(count))]


def is_short(call: CudaCall) -> bool:
    return call.launches + call.allocations + len(call.values_read) <= _MOST_STEPS


def traced_binding(trace: Trace, binding: Binding, arguments: Sequence[Any]) -> Binding | None:
    """The binding again, over traced values. None if the call needs a copy, or the binder's exact overlap test."""
    values, facts = [], {}
    for index, (argument, value) in enumerate(zip(binding.signature.arguments, arguments, strict=True)):
        given = Traced(trace, f"a{index}", value)
        if index in binding.facts:
            facts[index] = trace.define(value._facts, "{}._facts", given)
            given = trace.define(value._array, "{}._array", given)
        if index in binding.shapes:
            values.append(_array(given, binding.memory.address(given.value)))
        elif isinstance(argument, ScalarArgument) and value is not None:
            values.append(_scalar(given, binding.element(argument.element), argument.role != "value"))
        else:
            if value is not None:
                trace.guard("{} == {}", given, binding.values[index])
            values.append(binding.values[index])
    traced = binding.with_values(values, facts)
    arrays = {index: values[index] for index in binding.shapes}
    is_usable = all(
        not any(offset % array.itemsize for offset in (array.address, *array.strides))
        and is_addressable(array, binding.split.runs[index])
        for index, array in arrays.items()
    )
    mutable = [array for index, array in arrays.items() if binding.array_argument(index).mutable]
    is_apart = all(overlap.is_plainly_apart(array, arrays.values()) for array in mutable)
    return traced if is_usable and is_apart and traced.passes_tests else None


def _array(given: Traced, address: int) -> SimpleNamespace:
    """A stand-in for an array, with traced extents and address. A dense one needs no strides."""
    trace, array = given.trace, given.value

    def along_axes(template: str, values: Sequence[int], bounds: Bounds | None) -> tuple[Any, ...]:
        whole = trace.define(None, template, given)
        return tuple(trace.define(value, "{}[{}]", whole, axis, bounds=bounds) for axis, value in enumerate(values))

    shape, is_dense = along_axes("{}.shape", array.shape, NATURAL), array.flags.c_contiguous
    if shape and (size := math.prod(shape)) and size <= _USUAL_SIZE:  # one test, which settles many of the later ones
        trace.bounds |= {one.text: (1, _USUAL_SIZE) for one in (*shape, size)}  # type: ignore[union-attr]
    return SimpleNamespace(
        shape=shape,
        strides=() if is_dense else along_axes("device.strides({})", array.strides, None),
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
        trace.bounds[number.text] = allowed[0], allowed[-1]
        return number
    converted = opaque(fitted)(number, element)  # type: ignore[arg-type]
    trace.guard("{} is not None", converted)
    return converted


@cache
def _packer(words: int) -> Callable[..., bytes]:
    return struct.Struct(f"{words}q").pack


class TracedCall(CudaCall):
    def __init__(self, trace: Trace, model: CudaCall, binding: Binding, instance: Instance) -> None:
        super().__init__(model.device, model.load, binding, instance, model.is_replay, model.deferred)
        self.trace, self.model = trace, model
        self.arrays: list[Traced] = []
        self.making: list[str] = []
        self.steps: list[str] = []
        self.must_wait = False
        self.after_write: int | None = None
        """The index in `steps` after the first launch that writes to a `mut` argument."""
        self.earlier_backups: Backups = ()
        """The backups that were made before the last read from the device."""
        self.dtypes_and_shapes: dict[str, tuple[np.dtype[Any], Any]] = {}

    def write(self, host_program: Callable[[CudaCall], None]) -> None:
        host_program(self)
        if self.must_wait and not self.deferred:
            self.steps.append(f"if record.failed_launch(stream):{_ON_FAULT}")
        self.flush(f"return [{', '.join(map(self.trace.spelled, self.results))}]")

    def flush(self, *last: str) -> None:
        texts = []
        if self.deferred:
            with_shapes, shapes = self.model.binding.without_arrays().with_shapes, self.binding.shapes_and_scalars()
            enrol = "address, number = record.enrol(device, stream, {}({}, {}))"
            texts.append(self.trace.format(enrol, partial, with_shapes, shapes))
        if self.making:
            texts.append("\n ".join(("try:", *self.making)) + f"\nexcept MemoryError:\n {LEAVE}")
        texts = [self.restoring(text, self.earlier_backups) for text in texts]
        if self.after_write is not None and self.steps[self.after_write :] and not self.backups:
            later = indent("\n".join(self.steps[self.after_write :]), " ")
            refusal = self.trace.format("{}({}, error)", refuse_midway, self.binding.signature.name)
            self.steps[self.after_write :] = [f"try:\n{later}\nexcept MemoryError as error:\n {refusal}"]
        texts.append(self.restoring("\n".join((*self.steps, *last)), self.backups))
        for text in texts:
            self.trace.add(Line(text))
        self.making, self.steps, self.earlier_backups = [], [], self.backups

    def restoring(self, text: str, backups: Backups) -> str:
        if not backups:
            return text
        undo = self.trace.format("{}(device, {})", restore, backups)
        return f"try:\n{indent(text, ' ')}\nexcept BaseException:\n {undo}\n raise"

    def back_up_and_send(self) -> None:
        if self.after_write is not None and not self.backups:
            arrays = enumerate(self.mutable_arguments())
            self.backups = tuple((array.itself, Traced(self.trace, f"b{turn}", None)) for turn, array in arrays)
            for pair in self.backups:
                self.making.append(self.trace.format("{} = device.dense_copy({})", *reversed(pair)))

    def address(self, array: Any) -> Any:
        return array.address

    def new_array(self, shape: Sequence[int], dtype: np.dtype[Any], zeroed: bool) -> tuple[Any, Any]:
        array, address = (Traced(self.trace, f"{letter}{len(self.arrays)}", dtype) for letter in "np")
        self.arrays.append(array)
        self.dtypes_and_shapes[array.text] = dtype, shape
        template = "{0} = device.allocate({2}, {3}, {4}); {1} = device.address({0})"
        self.making.append(self.trace.format(template, array, address, tuple(shape), dtype, zeroed))
        return array, address

    def send(
        self, module: Any, kernel: str, grid: Grid, can_fail: bool, words: list[int], arguments: Sequence[Buffer | int]
    ) -> None:
        self.must_wait |= bool(can_fail)
        # A launch that nothing waits for outlasts the call's hold on the record, and so must not look at it.
        names = ("address", "number") if self.deferred else ("record.address" if self.must_wait else "0", "0")
        packed: tuple[Any, ...] = *(Traced(self.trace, name, None) for name in names), *words
        step = self.trace.format("device.launch({}, {}, {}, {}{})", module, kernel, grid, _packer(len(packed)), packed)
        self.steps.append(step)
        if self.after_write is None and self.writes:
            self.after_write = len(self.steps)
        self.writes = False

    def dtype_and_size(self, scratch: Buffer) -> tuple[np.dtype[Any], int]:
        dtype, shape = self.dtypes_and_shapes[scratch.array.text]
        return dtype, math.prod(shape)

    def read(self, scalar: Buffer) -> Any:
        self.back_up_and_send()
        turn = len(self.values_read)
        self.values_read.append(value := Traced(self.trace, f"v{turn}", self.model.values_read[turn]))
        read = self.trace.format(
            "failed, {} = record.read_with(stream, {}, {})", value, scalar.address, scalar.array.value
        )
        progress: Progress = tuple(self.arrays), tuple(self.values_read), self.backups
        self.flush(read, f"if failed:{_ON_FAULT}", self.trace.format("done = {}", progress))
        self.must_wait = False
        return value
