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
from kgen.runtime.binding.faults import error_for
from kgen.runtime.core.debug import log_refusal
from kgen.runtime.core.devices import Device, Event, Stream
from kgen.runtime.core.modes import MODE, ORDINARY, entered
from kgen.runtime.cuda.records import Record, stock_records, take_record

_LAUNCH_BITS = 24
"""A launch's number is its call's, and below that its own place in the call."""
MOST_LAUNCHES = (1 << _LAUNCH_BITS) - 1
_FORGET_EVERY = 1024
_CAPTURED: set[Deferred] = set()
"""A graph knows only addresses, and nothing tells when it is destroyed: these keep their arrays until released."""


@dataclass(slots=True)
class _Watch:
    """One stream's or graph's calls, by number, as far as they are needed to word an error."""

    device: Device
    stream: Stream
    record: Record
    is_graph: bool
    queued: dict[int, Callable[[], Binding]] = field(default_factory=dict)
    mark: tuple[Event, int] | None = None
    """An event, and the first call after it."""

    def forget_finished(self, next_call: int) -> None:
        """Keeps a long block's memory bounded, without waiting for its stream."""
        if self.mark:
            event, first = self.mark
            if not event.done:
                return
            failed = self.record.failed_launch(self.device.aside) >> _LAUNCH_BITS
            self.queued = {call: kept for call, kept in self.queued.items() if call >= first or call == failed}
        self.mark = self.stream.record(), next_call


class Deferred:
    def __init__(self) -> None:
        self.thread: int | None = get_ident()
        """Whose calls are deferred. A task or thread can inherit the mode and outlive the block, and must then
        raise its own errors."""
        self._watches: dict[tuple[Device, int, int | None], _Watch] = {}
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
        """A record is given back only after a wait for all that uses it."""
        if self._is_capturing():
            raise RuntimeError("errors.check() waits for the GPU, so it can't be called while a graph is captured")
        for device in {watch.device for watch in self._watches.values() if watch.is_graph}:
            device.synchronize()
        errors = {}
        for key, watch in list(self._watches.items()):
            with watch.device.current():
                if launch := watch.record.failed_launch(watch.stream):
                    call = launch >> _LAUNCH_BITS
                    errors[call] = error_for(watch.queued[call](), watch.record.take_fault())
            if not (watch.is_graph and keeps_graphs):
                self._watches.pop(key).record.give_back()
        if not self._watches:
            self._calls, self._kept = 0, []
            _CAPTURED.discard(self)
        if errors:
            log_refusal(error := errors[min(errors)])
            raise error

    def enrol(
        self, device: Device, stream: Stream, outline: Callable[[], Binding], arrays: Sequence[Any]
    ) -> tuple[int, int]:
        """Returns the call's record and number. By the call's end, `arrays` has all that it uses."""
        capture = device.capture_number(stream) if stream.is_capturing() else None
        watch = self._watches.get(key := (device, stream.ptr, capture))
        if watch is None:
            watch = self._watches[key] = _Watch(device, stream, take_record(device), capture is not None)
        self._calls = call = self._calls + 1
        watch.queued[call] = outline
        if watch.is_graph:
            self._kept.append(arrays)
            _CAPTURED.add(self)
        else:
            if not device.spare_records:
                stock_records(device)
            if not len(watch.queued) % _FORGET_EVERY:
                watch.forget_finished(call)
        return watch.record.address, call << _LAUNCH_BITS

    def end_block(self) -> None:
        self.thread = None
        if not self._is_capturing():
            self.check()

    def _is_capturing(self) -> bool:
        for watch in self._watches.values():
            with watch.device.current():
                if watch.stream.is_capturing():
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
