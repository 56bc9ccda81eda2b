"""The records on a device to which kernels report faults (templates/kgen/fault.h).

A record that a wait has found clean is idle too, so the next call can take it without allocating or zeroing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from kgen.runtime.devices import Device
from kgen.runtime.faults import RECORD_WORDS

_AT_A_TIME = 64


class Record(NamedTuple):
    array: Any
    address: int


def stock_records(device: Device) -> None:
    """Some graph captures forbid allocation, so a call that warms up leaves records for them."""
    if not device.spare_records:
        device.spare_records += _new_records(device)


def take_record(device: Device) -> Record:
    try:
        record: Record = device.spare_records.pop()
    except IndexError:
        record, *others = _new_records(device)
        device.spare_records += others
    return record


def _new_records(device: Device) -> list[Record]:
    return [Record(row, device.address(row)) for row in device.settled_zeros((_AT_A_TIME, RECORD_WORDS))]
