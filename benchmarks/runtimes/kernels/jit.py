"""How the twins are compiled. One whose last parameter is `threads` is given their count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba

Jit = Callable[[Callable[..., Any]], Callable[..., Any]]
serial: Jit = numba.njit(cache=True, error_model="numpy")
parallel: Jit = numba.njit(cache=True, error_model="numpy", parallel=True)
parallel_fastmath: Jit = numba.njit(cache=True, error_model="numpy", parallel=True, fastmath=True)
