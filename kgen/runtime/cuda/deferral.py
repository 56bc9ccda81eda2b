"""Faults that are looked for later: the object that `kgen.deferred()` gives.

The block's calls on one stream share a record, which keeps the first fault and halts every launch after it. Work that
may run at the same time never shares one, since all threads of a launch must agree on whether it is halted. So each
stream has its own, and so has each graph, which may be replayed on any stream. The record is zeroed outside any graph,
so a fault outlasts further replays until it has been raised.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import get_ident
from typing import Any

from kgen.runtime.binding.binder import Binding
from kgen.runtime.binding.faults import error_for, is_of_earlier_argument
from kgen.runtime.core.debug import log_refusal
from kgen.runtime.core.devices import Device, Event, Stream
from kgen.runtime.core.errors import KernelError
from kgen.runtime.core.modes import MODE, ORDINARY, entered
from kgen.runtime.cuda.records import Record, stock_records, take_record

_LAUNCH_BITS = 24
"""A launch's number has its place in the call in these low bits, and the call's number above them."""
MOST_LAUNCHES = (1 << _LAUNCH_BITS) - 1
_FORGET_EVERY = 1024
_CAPTURED: set[Deferred] = set()
"""Blocks whose calls are in a CUDA graph. Nothing tells when a graph dies, so their arrays live until `release`."""


@dataclass(slots=True)
class _StreamLog:
    """One stream's or graph's calls, by number, as far as they are needed to word an error."""

    device: Device
    stream: Stream
    record: Record
    is_graph: bool
    queued: dict[int, Callable[[], Binding]] = field(default_factory=dict)
    mark: tuple[Event, int] | None = None
    """An event on the stream, and the number of the first call after it: earlier calls end with the event."""

    def forget_finished(self, next_call: int) -> None:
        """Keeps a long block's memory bounded, without waiting for its stream."""
        if self.mark:
            event, first = self.mark
            if not event.done:
                return
            failed = self.record.failed_launch(self.device.aside) >> _LAUNCH_BITS
            self.queued = {call: kept for call, kept in self.queued.items() if call >= first or call == failed}
        self.mark = self.stream.record(), next_call


def _error_in(record: Record, binding: Binding) -> KernelError:
    """A diagnosis finds an argument's first fault, so only an earlier argument's invariant comes before it."""
    fault, diagnosed = record.take_fault(), record.diagnosis()
    if diagnosed and not (record.has_report() and is_of_earlier_argument(binding.signature, fault, diagnosed)):
        fault = diagnosed
    return error_for(binding, fault)


class Deferred:
    def __init__(self) -> None:
        self.thread: int | None = get_ident()
        """Whose calls are deferred. A task or thread can inherit the mode and outlive the block, and must then
        raise its own errors."""
        self._logs: dict[tuple[str, int, int | None], _StreamLog] = {}
        """By device, stream and capture."""
        self._calls = 0
        self._kept: list[Any] = []

    def check(self) -> None:
        """Waits for the block's calls and their replays, and raises the first fault since the last check."""
        self._settle(keeps_graphs=True)

    def release(self) -> None:
        """Checks once more, and lets go of the arrays that captured calls use. Their graphs must not run again."""
        self._settle(keeps_graphs=False)

    def _settle(self, keeps_graphs: bool) -> None:
        """Waits for each stream, raises the earliest fault, and gives back the records that nothing uses any more."""
        if self._is_capturing():
            raise RuntimeError("errors.check() waits for the GPU, so it can't be called while a graph is captured")
        for device in {log.device for log in self._logs.values() if log.is_graph}:
            device.synchronize()
        errors = {}
        for key, log in list(self._logs.items()):
            with log.device.current():
                if launch := log.record.failed_launch(log.stream):
                    call = launch >> _LAUNCH_BITS
                    errors[call] = _error_in(log.record, log.queued[call]())
            if not (log.is_graph and keeps_graphs):
                self._logs.pop(key).record.give_back()
        if not self._logs:
            self._calls, self._kept = 0, []
            _CAPTURED.discard(self)
        if errors:
            log_refusal(error := errors[min(errors)])
            raise error

    def enrol(
        self, device: Device, stream: Stream, binding: Callable[[], Binding], capture: int | None = None
    ) -> tuple[int, int]:
        """Returns the fault record's address and the call's number."""
        log = self._logs.get(key := (device.name, stream.ptr, capture))
        if log is None:
            log = self._logs[key] = _StreamLog(device, stream, take_record(device), capture is not None)
        self._calls = call = self._calls + 1
        log.queued[call] = binding
        if log.is_graph:
            _CAPTURED.add(self)
        else:
            if not device.spare_records:
                stock_records(device)
            if not len(log.queued) % _FORGET_EVERY:
                log.forget_finished(call)
        return log.record.address, call << _LAUNCH_BITS

    def keep(self, arrays: Sequence[Any]) -> None:
        """Keeps those of a captured call alive until `release`."""
        self._kept += arrays

    def end_block(self) -> None:
        self.thread = None
        if not self._is_capturing():
            self.check()

    def _is_capturing(self) -> bool:
        for log in self._logs.values():
            with log.device.current():
                if log.stream.is_capturing():
                    return True
        return False


@contextmanager
def deferred() -> Iterator[Deferred]:
    """Makes calls on a GPU return without waiting for their errors, so that a CUDA graph can capture them.

    The first fault is raised when the block ends, or by `check()` on its value, and until then the calls that follow
    on its stream do nothing. Ops that must read from the device, such as for a size, are refused.
    """
    errors = Deferred()
    try:
        with entered(MODE.get(ORDINARY)._replace(deferred=errors)):
            yield errors
    finally:
        errors.end_block()  # a fault on the device came before whatever else is being raised
