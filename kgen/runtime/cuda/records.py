"""The records on a device to which kernels report faults (templates/kgen/fault.h).

Spare records are clean and idle, so a call can take one without allocating or zeroing. Each has a mirror in pinned
memory, so a wait is one small copy and one synchronisation.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from kgen.runtime.binding.faults import RECORD_WORDS, Fault, read_record
from kgen.runtime.core.devices import Device, Stream

_AT_A_TIME = 64
_VERSION = 3
_FAULT_BYTES = 8 * RECORD_WORDS
_BYTES = 2 * _FAULT_BYTES
"""The second `kg::Fault` is for the diagnosis of a deferred call."""


class _Views(dict[np.dtype[Any], np.ndarray[Any, Any]]):
    def __init__(self, word: np.ndarray[Any, Any]) -> None:
        self._word = word

    def __missing__(self, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        return self.setdefault(dtype, self._word.view(dtype)[:1])


class Record:
    def __init__(self, device: Device, owner: Any, address: int, mirror: np.ndarray[Any, Any]) -> None:
        """`mirror` has a word more than the record, for a device scalar that is read in the same wait."""
        self.device, self.address, self._owner = device, address, owner
        self._words, self._scalar = mirror[:-1].data, _Views(mirror[-1:])
        self._copy, self._scalar_address = (mirror.ctypes.data, address, _BYTES), mirror[-1:].ctypes.data

    def failed_launch(self, stream: Stream) -> int:
        """Waits for the stream, and gives the number of the launch that failed, or 0."""
        self.device.fetch(stream, self._copy)
        return abs(self._words[0])

    def read_with(self, stream: Stream, address: int, dtype: np.dtype[Any]) -> tuple[int, Any]:
        """`failed_launch`, and the scalar at `address`."""
        self.device.fetch(stream, self._copy, (self._scalar_address, address, dtype.itemsize))
        return abs(self._words[0]), self._scalar[dtype].item()

    def take_fault(self) -> Fault:
        """The fault that the last wait found. Clears the record."""
        self.device.clear(self.address, _BYTES)
        return read_record(self._words.tobytes()[:_FAULT_BYTES])

    def has_report(self) -> bool:
        """A value that a kernel has clamped leaves only the launch's number."""
        return bool(self._words[_VERSION])

    def diagnosis(self) -> Fault | None:
        """What templates/kgen/cuda_diagnosis.h had found by the last wait."""
        return read_record(self._words.tobytes()[_FAULT_BYTES:]) if self._words[RECORD_WORDS] else None

    def give_back(self) -> None:
        self.device.spare_records.append(self)


def stock_records(device: Device) -> None:
    """Some graph captures forbid allocation, so a call that warms up leaves records for them."""
    if len(device.spare_records) < _AT_A_TIME // 2 and not device.stream().is_capturing():
        with suppress(MemoryError):  # the call itself needs none of them
            device.spare_records += _new_records(device)


def take_record(device: Device) -> Record:
    try:
        record: Record = device.spare_records.pop()
    except IndexError:
        record, *others = _new_records(device)
        device.spare_records += others
    return record


def _new_records(device: Device) -> list[Record]:
    owner, address = device.reserve(_AT_A_TIME * _BYTES)
    device.clear(address, _AT_A_TIME * _BYTES)
    mirrors = device.pinned(_AT_A_TIME * (_BYTES + 8)).view(np.int64).reshape(_AT_A_TIME, -1)
    return [Record(device, owner, address + row * _BYTES, mirror) for row, mirror in enumerate(mirrors)]
