"""Allocations that fail on demand."""

import ctypes
from contextlib import contextmanager
from unittest import mock

NEVER = 1 << 62


class Shortage(ctypes.Structure):
    """`first` allocations succeed, and the next fails. If it is `lasting`, so do all later ones."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("first", "lasting", "asked", "refused"))

    def refuses(self):
        refuses = self.asked >= self.first if self.lasting else self.asked == self.first
        self.asked, self.refused = self.asked + 1, self.refused + refuses
        return refuses


@contextmanager
def failing_on_device(simulator, shortage):
    def failing(original):
        def allocate(*arguments):
            if shortage.refuses():
                raise MemoryError("an allocation that the test refused")
            return original(*arguments)

        return allocate

    allocating = {name: failing(getattr(simulator, name)) for name in ("allocate", "reserve")}
    with mock.patch.multiple(simulator, **allocating):
        yield
