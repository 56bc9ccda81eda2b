"""IEEE's default arithmetic for Python's part of a call, whatever mode another library has left the thread in.

A GPU's calls need no C++ compiler, so this doesn't use templates/native/float_mode.h.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SUBNORMAL: float = struct.unpack("d", struct.pack("q", 1))[0]
_QUARTER_STEP, _THREE_QUARTER_STEPS = 1 / (1 << 54), 3 / (1 << 54)
"""Fractions of the gap between 1 and the next float. Adding them to 1 shows the rounding direction."""
_ENVIRONMENT_BYTES = 256
"""More than any `fenv_t`."""


def is_default() -> bool:
    return _SUBNORMAL + _SUBNORMAL > 0.0 and 1.0 + _QUARTER_STEP == 1.0 != 1.0 + _THREE_QUARTER_STEPS


@contextmanager
def default_float_mode() -> Iterator[None]:
    library, before = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    is_apple = sys.platform == "darwin"
    default = ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV")) if is_apple else ctypes.c_void_p(-1)
    library.fegetenv(before)
    try:
        library.fesetenv(default)
        yield
    finally:
        library.fesetenv(before)
