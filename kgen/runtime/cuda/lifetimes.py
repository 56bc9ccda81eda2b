"""Keeps a frozen array's memory for as long as kernels that trust its facts may read it.

A pool reuses freed memory in the order of the stream that allocated it, and knows nothing of any other stream.
"""

from __future__ import annotations

import threading

from kgen.runtime.core.devices import Event, Stream
from kgen.runtime.core.frozen import Frozen

_HELD: dict[tuple[int, int], tuple[Event, Frozen]] = {}
"""By array and stream, with an event after its last use there."""
_CHANGING = threading.Lock()


def hold_for(stream: Stream, frozen: Frozen) -> None:
    """After a call on a stream other than the array's own, which isn't being captured."""
    key = id(frozen), stream.ptr
    with _CHANGING:
        if key not in _HELD:
            for finished in [other for other, (event, _) in _HELD.items() if event.done]:
                del _HELD[finished]
        _HELD[key] = stream.record(), frozen
