"""The simulator's streams and graphs, spelled as CuPy's are.

A stream is as late as CUDA allows: its work runs only when something waits for it, so a missing wait shows.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

Work = Callable[[], object]
_GRAPH_NUMBERS = itertools.count(1)


class Streams(threading.local):
    """A host thread's streams. The last is current."""

    def __init__(self) -> None:
        self.entered: list[Stream] = [DefaultStream(self)]


class Event:
    done = False


class Stream:
    def __init__(self, streams: Streams) -> None:
        self.ptr, self._streams = id(self), streams
        self._queue: deque[Work] = deque()
        self._running = threading.RLock()
        self._graph: Graph | None = None

    def __enter__(self) -> Stream:
        self._streams.entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._streams.entered.pop()

    def enqueue(self, work: Work) -> None:
        (self._graph.work if self._graph else self._queue).append(work)

    def uses(self, memory: Any) -> None:
        """Keeps memory for the work that is queued, as a pool that reuses it in order does. No graph has that."""
        if self._graph:
            self._graph.memory.append(weakref.ref(memory))
        else:
            self._queue.append(lambda: memory)

    def synchronize(self) -> None:
        if self._graph:
            raise RuntimeError("a GPU would not have waited for a stream that is being captured")
        with self._running:
            while self._queue:
                self._queue.popleft()()

    def record(self) -> Event:
        event = Event()
        self.enqueue(lambda: setattr(event, "done", True))
        return event

    def is_capturing(self) -> bool:
        return self._graph is not None

    def capture_number(self) -> int:
        return self._graph.number if self._graph else 0

    def graph(self) -> Graph:
        if self._graph is None:
            raise RuntimeError("the stream isn't being captured")
        return self._graph

    def begin_capture(self) -> None:
        self._graph = Graph(self._streams)

    def end_capture(self) -> Graph:
        graph, self._graph = self.graph(), None
        return graph


class DefaultStream(Stream):
    """Runs its work at once, so that results can be read as ordinary NumPy arrays."""

    def enqueue(self, work: Work) -> None:
        work()

    def uses(self, memory: Any) -> None:
        pass


class Graph:
    def __init__(self, streams: Streams) -> None:
        self._streams, self.number = streams, next(_GRAPH_NUMBERS)
        self.work: list[Work] = []
        self.kept: list[Any] = []
        self.memory: list[weakref.ref[Any]] = []

    def launch(self, stream: Stream | None = None) -> None:
        stream = stream or self._streams.entered[-1]
        alive = [reference() for reference in self.memory]
        if any(memory is None for memory in alive):
            raise RuntimeError("a GPU would have run the graph on memory that has been freed")
        for work in self.work:
            stream.enqueue(work)
        for memory in alive:
            stream.uses(memory)
