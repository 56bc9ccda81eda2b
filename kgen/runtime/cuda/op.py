"""An op's CUDA instances, and the dispatch cache that lets a call skip the binder and the host program.

An entry holds the traces of calls with the same dtypes, ranks and layouts, and any sizes and scalars. A call that has
no entry, fails a guard of the traces, or meets a fault takes the slow path, which words every error.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, cast

import numpy as np

from kgen.runtime.binding.binder import CAREFUL, DETERMINISTIC, Binding, Instance
from kgen.runtime.binding.faults import Faulted
from kgen.runtime.binding.widths import Widths
from kgen.runtime.core.devices import Device, Source
from kgen.runtime.core.frozen import Frozen, array_in
from kgen.runtime.core.modes import Mode, current_mode
from kgen.runtime.core.tracing import TooLong, Trace
from kgen.runtime.cuda import traced_call
from kgen.runtime.cuda.call import CudaCall, Progress
from kgen.runtime.cuda.deferral import Deferred
from kgen.runtime.cuda.launch_shapes import with_size_flags
from kgen.runtime.cuda.lifetimes import hold_for
from kgen.runtime.cuda.records import stock_records, take_record
from kgen.runtime.cuda.trace_tree import TraceTree

_MOST_TRACES = 40
"""For one entry. Each trace may indent the compiled tree two more levels, and Python allows 100."""
_PLAIN = frozenset({int, bool, float, str, type(None)})
_Outcome = list[Any] | Progress | None
_TRACING = threading.Lock()


@dataclass(slots=True)
class DispatchEntry:
    device: Device | None
    """None for whichever simulator is current."""
    traces: TraceTree[_Outcome]
    frozen: tuple[int, ...]
    """The places of the frozen arguments."""
    trace_count: int = 0

    def run(self, device: Device, mode: Mode, arguments: Sequence[Any]) -> _Outcome:
        """The results. Otherwise None, or the `Progress` from which the slow path must go on."""
        if not device.is_current():
            with device.current():
                return self.run(device, mode, arguments)
        stream = device.stream()
        if stream.is_capturing():
            return None
        if mode.deferred:
            outcome = self.traces.run(device, stream, mode.deferred, *arguments)
        else:
            record = take_record(device)
            outcome = self.traces.run(device, stream, record, *arguments)
            record.give_back()
        for index in self.frozen:
            if arguments[index]._stream != stream.ptr:
                hold_for(stream, arguments[index])
        return outcome


class CudaOp:
    def __init__(
        self, source: Callable[[Instance], Source], host_program: Callable[[CudaCall], None], fuses: bool
    ) -> None:
        self.source, self.host_program, self.fuses = source, host_program, fuses
        self.widths = Widths()
        self.modules: dict[tuple[str, Instance | Source], Any] = {}
        self.dispatch_cache: dict[Hashable, DispatchEntry] = {}
        self.describers: dict[type, Callable[[Any], Hashable]] = {Frozen: attrgetter("_kind")}

    def key_of(self, arguments: Sequence[Any], mode: Mode) -> Hashable:
        simulator, deterministic, deferred = mode
        key: list[Hashable] = [simulator and simulator.name, deterministic, deferred is None]
        describer = self.describers.get
        for value in arguments:
            key.append(describer(type(value), type)(value))
        return tuple(key)

    def dispatch(self, arguments: Sequence[Any]) -> _Outcome:
        mode = current_mode()
        entry = self.dispatch_cache.get(self.key_of(arguments, mode))
        return entry.run(entry.device or mode.simulator, mode, arguments) if entry else None  # type: ignore[arg-type]

    def load(self, device: Device, code: Instance | Source) -> Any:
        module = self.modules.get((device.name, code))
        if module is None:
            source = code if isinstance(code, Source) else self.source(code)
            module = self.modules[device.name, code] = device.load(source)
        return module

    def instance(self, binding: Binding, mode: Mode) -> Instance:
        flags = CAREFUL * (not binding.passes_tests) | DETERMINISTIC * mode.deterministic
        return self.widths.choose(binding, with_size_flags(binding, flags)).instance

    def run(self, device: Device, binding: Binding, arguments: Sequence[Any], done: Progress | None) -> list[Any]:
        mode = current_mode()
        with device.current():
            try:
                call = self.execute(device, binding, mode, done)
            finally:
                for index in binding.facts:
                    if arguments[index]._stream != (stream := device.stream()).ptr and not stream.is_capturing():
                        hold_for(stream, arguments[index])
            stock_records(device)
        is_as_given = all(
            binding.values[index] is array_in(value) if index in binding.shapes else _is_plain(value)
            for index, value in enumerate(arguments)
        )
        is_usual = binding.passes_tests and not call.is_replay and call.captured is None
        if is_as_given and is_usual and traced_call.is_short(call):
            with _TRACING, suppress(TooLong, MemoryError):  # the call itself has succeeded
                self.add_trace(call, arguments, mode)
        return call.results

    def execute(self, device: Device, binding: Binding, mode: Mode, done: Progress | None) -> CudaCall:
        new_call = partial(CudaCall, device, partial(self.load, device), binding, self.instance(binding, mode))
        deferred = cast(Deferred | None, mode.deferred)
        try:
            return new_call(is_replay=False, deferred=deferred).run(self.host_program, done)
        except (Faulted, MemoryError):  # in a deferred call, these come from the host
            if not self.fuses:
                raise
        return new_call(is_replay=True, deferred=deferred).run(self.host_program)

    def add_trace(self, call: CudaCall, arguments: Sequence[Any], mode: Mode) -> None:
        self.describers |= {type(call.binding.values[index]): call.device.describe for index in call.binding.shapes}
        traces = TraceTree[_Outcome](call.binding.signature.name, traced_call.parameters(len(arguments)))
        entry = DispatchEntry(None if call.device is mode.simulator else call.device, traces, tuple(call.binding.facts))
        entry = self.dispatch_cache.setdefault(self.key_of(arguments, mode), entry)
        if entry.trace_count == _MOST_TRACES:
            return
        entry.trace_count += 1
        trace = Trace(entry.traces.constants)
        if binding := traced_call.traced_binding(trace, call.binding, arguments):
            traced_call.TracedCall(trace, call, binding, self.instance(binding, mode)).write(self.host_program)
            entry.traces.add(trace.lines)


def _is_plain(value: Any) -> bool:
    return type(value) in _PLAIN or isinstance(value, np.number | np.bool_)
