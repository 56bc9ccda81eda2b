"""Faults that are looked for later: the object that `kgen.deferred()` gives.

The block's calls on one stream share a record, which keeps the first fault and halts every launch after it. Streams
don't share one, since all threads of a launch must agree on whether it is halted. The record is zeroed outside any
graph, so a fault outlasts further replays until it has been raised.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kgen.runtime.binding import Binding
from kgen.runtime.debug import log_refusal
from kgen.runtime.devices import Device, Stream
from kgen.runtime.faults import error_for, read_record
from kgen.runtime.records import Record, take_record

_LAUNCH_BITS = 32
"""A launch's number is its call's, and below that its own place in the call."""
_CAPTURED: set[Deferred] = set()
"""A graph knows only addresses, and nothing tells when it is destroyed: these keep their arrays until released."""


@dataclass
class _Watch:
    device: Device
    stream: Stream
    record: Record
    is_captured: bool = False


class Deferred:
    def __init__(self) -> None:
        self._watches: dict[tuple[Device, int], _Watch] = {}
        self._calls: list[Binding] = []
        self._kept: list[Any] = []

    def check(self) -> None:
        """Waits for the block's calls and their replays, and raises the first fault since the last check."""
        if self._is_capturing():
            raise RuntimeError("errors.check() waits for the GPU, so it can't be called while a graph is captured")
        faults = []
        for watch in self._watches.values():
            device = watch.device
            with device.current():
                # A graph may be replayed on any stream.
                (device if watch.is_captured else watch.stream).synchronize()
                (words,) = device.fetch(watch.record.array)
                if words[0]:
                    faults.append((abs(int(words[0])), read_record(words.tobytes())))
                    device.clear(watch.record.array)
        if faults:
            launch, fault = min(faults, key=lambda numbered: numbered[0])
            error = error_for(self._calls[launch >> _LAUNCH_BITS], fault)
            log_refusal(error)
            raise error

    def release(self) -> None:
        """Checks once more, and lets go of the arrays that captured calls use. Their graphs must not run again."""
        try:
            self.check()
        finally:
            if not self._is_capturing():
                self._watches, self._calls, self._kept = {}, [], []
                _CAPTURED.discard(self)

    def enrol(self, device: Device, outline: Binding, arrays: list[Any]) -> tuple[int, int]:
        """Returns the call's record and number. The call adds all the arrays that it uses to `arrays`."""
        stream = device.stream()
        watch = self._watches.get((device, stream.ptr))
        if watch is None:
            watch = self._watches[device, stream.ptr] = _Watch(device, stream, take_record(device))
        if stream.is_capturing():
            watch.is_captured = True
            self._kept.append(arrays)
            _CAPTURED.add(self)
        self._calls.append(outline)
        return watch.record.address, len(self._calls) - 1 << _LAUNCH_BITS

    def end_block(self) -> None:
        if self._is_capturing():
            return
        self.check()
        if self not in _CAPTURED:
            while self._watches:
                _, watch = self._watches.popitem()
                watch.device.spare_records.append(watch.record)

    def _is_capturing(self) -> bool:
        for watch in self._watches.values():
            with watch.device.current():
                if watch.stream.is_capturing():
                    return True
        return False
