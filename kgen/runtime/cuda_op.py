"""An op's CUDA instances, and the recipes that let a call skip the binder.

A recipe is kept under all that the binder and the host program can see of the arguments, but for their addresses.
A call that fits none, or that meets a fault, goes the long way, which words every error.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.binding import CAREFUL, DETERMINISTIC, Binding, Instance
from kgen.runtime.cuda_call import CudaCall, refuse_capture
from kgen.runtime.devices import Device, Source
from kgen.runtime.faults import Faulted
from kgen.runtime.launch_shapes import with_size_flags
from kgen.runtime.modes import Mode, current_mode
from kgen.runtime.records import stock_records, take_record
from kgen.runtime.script import FIRST_ARGUMENT, Diverged, Script
from kgen.runtime.widths import Widths

_MOST_RECIPES = 1024
_PLAIN = frozenset({int, bool, str, type(None)})


class _Recipe(NamedTuple):
    device: Device | None
    """None for whichever simulator is current."""
    outline: Binding
    instance: Instance
    script: Script | None
    apart: list[tuple[int, int, int, int]]
    """Two arguments' slots, and between which differences of their addresses they may share memory."""


class CudaOp:
    def __init__(
        self, source: Callable[[Instance], Source], host_program: Callable[[CudaCall], None], fuses: bool
    ) -> None:
        self.source, self.host_program, self.fuses = source, host_program, fuses
        self.widths = Widths()
        self.modules: dict[tuple[str, Instance], Any] = {}
        self.recipes: dict[Hashable, _Recipe] = {}
        self.describers: dict[type, Callable[[Any], tuple[int, Hashable]]] = {}

    def describe(self, arguments: Sequence[Any], mode: Mode) -> tuple[Hashable, list[int]]:
        """The key of the call's recipe, and a script's first words."""
        simulator, deterministic, deferred = mode
        key: list[Any] = [simulator and simulator.name, deterministic, deferred is None]
        words = [0, 0]
        for value in arguments:
            kind, address = type(value), 0
            if kind not in _PLAIN:
                if kind not in self.describers:
                    return None, words
                address, value = self.describers[kind](value)
            key += kind, value
            words.append(address)
        return tuple(key), words

    def recall(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The results, or None if the call must go the long way."""
        mode = current_mode()
        key, words = self.describe(arguments, mode)
        recipe = self.recipes.get(key)
        if recipe is None:
            return None
        device, outline, instance, script, apart = recipe
        for one, other, low, high in apart:
            if low < words[one] - words[other] < high:
                return None
        device = device or mode.simulator
        assert device
        if not device.is_current():
            with device.current():
                return self.recall(arguments)
        if script is None:
            try:
                return self.execute(device, outline.with_arrays(arguments), instance, mode, notes=False).results
            except Faulted:
                return None
        if mode.deferred:
            used = [*arguments]
            words[0], words[1] = mode.deferred.enrol(device, outline, used)
            return script.play(device, words, used)
        stream = device.stream()
        if stream.is_capturing():
            refuse_capture(outline)
        if not (script.can_fail or script.pauses):
            return script.play(device, words, [])
        record = take_record(device)
        words[0] = record.address
        try:
            results = script.play(device, words, [], record)
            if script.can_fail and record.failed_launch(stream):
                raise Faulted(record.take_fault())
        except Faulted:
            record.give_back()
            return None
        except Diverged as done:
            record.give_back()
            return self.take_over(device, outline.with_arrays(arguments), instance, done)
        record.give_back()
        return results

    def take_over(self, device: Device, binding: Binding, instance: Instance, done: Diverged) -> list[Any] | None:
        call = CudaCall(device, partial(self.load, device), binding, instance, thorough=False)
        call.done = done
        try:
            return call.run(self.host_program, notes=False).results
        except Faulted:
            return None

    def load(self, device: Device, instance: Instance) -> Any:
        module = self.modules.get((device.name, instance))
        if module is None:
            module = self.modules[device.name, instance] = device.load(self.source(instance))
        return module

    def run(self, device: Device, binding: Binding, arguments: Sequence[Any]) -> list[Any]:
        mode = current_mode()
        flags = CAREFUL * (not binding.passes_tests) | DETERMINISTIC * mode.deterministic
        instance = self.widths.choose(binding, with_size_flags(binding, flags)).instance
        with device.current():
            call = self.execute(device, binding, instance, mode)
            stock_records(device)
        if binding.passes_tests and all(binding.values[index] is arguments[index] for index in binding.shapes):
            self.learn(call, instance, arguments, mode)
        return call.results

    def execute(self, device: Device, binding: Binding, instance: Instance, mode: Mode, notes: bool = True) -> CudaCall:
        load = partial(self.load, device)
        # A deferred call can't be repeated: by then its arguments may hold other values.
        if not mode.deferred:
            try:
                return CudaCall(device, load, binding, instance, thorough=False).run(self.host_program, notes)
            except (Faulted, MemoryError):
                if not self.fuses:
                    raise
        return CudaCall(device, load, binding, instance, thorough=True, deferred=mode.deferred).run(
            self.host_program, notes
        )

    def learn(self, call: CudaCall, instance: Instance, arguments: Sequence[Any], mode: Mode) -> None:
        binding, device = call.binding, call.device
        for index, value in enumerate(arguments):
            if index in binding.shapes:
                self.describers[type(value)] = device.describe
            elif type(value) is float or isinstance(value, np.number | np.bool_):
                self.describers[type(value)] = _describe_number
            elif type(value) not in _PLAIN:
                return
        if len(self.recipes) >= _MOST_RECIPES:
            self.recipes.clear()
        script = call.script if call.script.is_whole and (mode.deferred or not call.thorough) else None
        recipe = _Recipe(
            None if device is mode.simulator else device, binding.outline(), instance, script, _apart(binding)
        )
        self.recipes[self.describe(arguments, mode)[0]] = recipe


def _describe_number(value: Any) -> tuple[int, Hashable]:
    """By its bits, since 0.0 == -0.0."""
    return 0, np.asarray(value).tobytes()


def _apart(binding: Binding) -> list[tuple[int, int, int, int]]:
    spans = {}
    for index in binding.shapes:
        array = binding.values[index]
        reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
        if array.size:
            spans[index] = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + array.itemsize
    return [
        (FIRST_ARGUMENT + one, FIRST_ARGUMENT + other, other_start - stop, other_stop - start)
        for one, (start, stop) in spans.items()
        for other, (other_start, other_stop) in spans.items()
        if one != other and binding.array_argument(one).mutable
    ]
