"""The peers of the users' kernels, each named after its spec and given the same arguments.

| modules | peers |
| --- | --- |
| numerics, structures | of science: parallel, unchecked Numba |
| further | of the further kernels: the same |
| unseen | of the unseen kernels: the same |
| graphs, language, vision, tables | of learning: PyTorch, eager and compiled |
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

_MODULES = {
    "science": ("numerics", "structures"),
    "learning": ("graphs", "language", "vision", "tables"),
    "further": ("further",),
    "unseen": ("unseen",),
}


def peer_of(op: str, group: str) -> Callable[..., Any]:
    for name in _MODULES[group]:
        if peer := getattr(importlib.import_module(f"{__name__}.{name}"), op, None):
            return peer  # type: ignore[no-any-return]
    raise LookupError(f"{op} has no peer in {__name__}: looked in {', '.join(_MODULES[group])}")
