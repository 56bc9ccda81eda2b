"""Allocations that fail on demand."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock


@dataclass
class Shortage:
    first: int
    """How many allocations succeed before one fails."""
    lasting: bool
    """Whether all later ones fail too."""
    asked: int = 0
    refused: int = 0

    def refuses(self):
        refuses = self.asked >= self.first if self.lasting else self.asked == self.first
        self.asked, self.refused = self.asked + 1, self.refused + refuses
        return refuses


@contextmanager
def failing_on_device(simulator, first, lasting):
    shortage = Shortage(first, lasting)

    def failing(original):
        def allocate(*arguments):
            if shortage.refuses():
                raise MemoryError("an allocation that the test refused")
            return original(*arguments)

        return allocate

    allocating = {name: failing(getattr(simulator, name)) for name in ("allocate", "reserve", "argsort")}
    with mock.patch.multiple(simulator, **allocating):
        yield shortage
