"""From the record of a failed guard (templates/kgen/fault.h) to the error, in the same words on every device."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.binding.binder import Binding
from kgen.runtime.core.errors import ArgumentError, BoundsError, InvariantError, KernelError, NumericError, located
from kgen.runtime.core.signature import Signature, Site

RECORD_WORDS = 12 + 128
_ERRORS: dict[str, type[KernelError]] = {
    **dict.fromkeys(("subscript", "range"), BoundsError),
    **dict.fromkeys(("sorted", "unique", "partitions", "require", "size"), InvariantError),
    **dict.fromkeys(("overflow", "division", "shift", "exponent", "cast", "total"), NumericError),
    "shape": ArgumentError,
}
SOMEWHERE = -1
"""The site of a guard that failed in vector lanes, as in templates/kgen/fault.h."""
_INVARIANTS = ("range", "sorted", "unique", "partitions")


class Fault(NamedTuple):
    site: int
    value: Any
    low: int | None
    high: int | None
    position: tuple[int, ...]


class Faulted(Exception):
    """Ends a host program."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def read_record(record: bytes) -> Fault:
    words = struct.unpack(f"{RECORD_WORDS}q", record)
    value, low, high = (_operand(*words[start : start + 2]) for start in (5, 7, 9))
    return Fault(words[4], value, low, high, words[12 : 12 + words[11]])


def _operand(kind: int, word: int) -> Any:
    return (None, word, word % (1 << 64), struct.unpack("d", struct.pack("q", word))[0], bool(word))[kind]


def is_of_earlier_argument(signature: Signature, fault: Fault, other: Fault) -> bool:
    """Whether it breaks what the signature says of an argument before the one that `other` blames."""
    site, place = signature.sites[fault.site], signature.sites[other.site].argument
    earlier = [(index, argument.line) for index, argument in enumerate(signature.arguments[:place])]
    return site.kind in _INVARIANTS and (site.argument, site.line) in earlier


def error_for(binding: Binding, fault: Fault) -> KernelError:
    signature = binding.signature
    site = signature.sites[fault.site]
    is_invariant = site.kind in _INVARIANTS
    position = _in_argument(binding, site, fault.position) if is_invariant else fault.position
    high = fault.high + 1 if site.kind in ("cast", "total") and fault.high is not None else fault.high
    bounds = None if fault.low is None and high is None else (fault.low, high)
    problem = _problem(
        site, fault.value, f"{'' if fault.low is None else fault.low}..{'' if high is None else high}", position
    )
    if position and not is_invariant and not (site.kind == "total" and site.subject):
        problem += ", at " + ", ".join(
            f"{name} = {value}" for name, value in zip(site.variables, position, strict=True)
        )
    status = "invalid_size" if site.kind == "shape" else "invalid_value"
    return located(
        _ERRORS[site.kind],
        signature,
        site.line,
        problem,
        binding.origins(site.mentions),
        array=site.subject,
        axis=site.axis,
        position=position,
        value=fault.value,
        bounds=bounds,
        argument_index=site.argument,
        status=None if site.argument is None else status,
    )


def _in_argument(binding: Binding, site: Site, position: tuple[int, ...]) -> tuple[int, ...]:
    """An element's position, with each group spread over its axes again."""
    # A fused test has no position. It is reported only if another thread has changed the array meanwhile.
    if site.argument not in binding.split.runs or not position:
        return position
    shape, runs = binding.values[site.argument].shape, binding.split.runs[site.argument]
    return tuple(
        int(i) for flat, run in zip(position, runs, strict=True) for i in np.unravel_index(flat, run.of(shape))
    )


def _problem(site: Site, value: Any, bounds: str, position: tuple[int, ...]) -> str:
    element = f"{site.subject}{list(position) if position else ''} = {value}"
    match site.kind:
        case "range":
            return f"{element} is outside {bounds}"
        case "sorted":
            return f"{element} is less than the element before it, but {site.subject} must be sorted"
        case "partitions":
            return f"{element} breaks the rules of `partitions`: {site.message}"
        case "unique":
            return f"{element} repeats an earlier element, but {site.subject} must be unique"
        case "subscript":
            return f"subscript {value} is outside {bounds} on axis {site.axis} of {site.subject}"
        case "overflow":
            return f"`{site.text}` overflows 64 bits"
        case "division":
            return f"`{site.text}` divides by zero"
        case "shift":
            return f"`{site.text}` shifts by {value}, which is outside {bounds}"
        case "exponent":
            return f"`{site.text}` raises an integer to the negative power {value}"
        case "cast":
            return f"{value} doesn't fit its type, which holds {bounds}"
        case "total":
            where = f" in {site.subject}{list(position) if position else ''}" if site.subject else ""
            return f"the total of `{site.text}`{where} doesn't fit its type, which holds {bounds}"
        case "size":
            return site.message or f"the size `{site.text}` is {value}, but can't be negative"
    return site.message or f"`{site.text}` doesn't hold"
