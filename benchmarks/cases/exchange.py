"""How arrays get from one process to another: through files, into memory that is alike for every runtime."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

Array = Any
"""An array of any library."""
_CACHE_LINE = 64


@dataclass(frozen=True)
class View:
    """A strided view, kept apart from its base so that it is still one after the base has been copied or uploaded."""

    base: Array
    step: int = 1
    transposed: bool = False

    def of(self, base: Array) -> Array:
        return base[:: self.step].T if self.transposed else base[:: self.step]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.of(self.base).shape)


def bytes_in(value: Any) -> int:
    match value:
        case View():
            return bytes_in(value.of(value.base))
        case list() | tuple():
            return sum(map(bytes_in, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def store(values: Sequence[Any], folder: Path | None, name: str) -> list[Any]:
    """`values`, with each array saved and its path in its place. Within one process there needn't be a folder."""
    if folder is None:
        return list(values)
    paths = (folder / f"{name}-{number}.npy" for number in itertools.count())

    def stored(value: Any) -> Any:
        match value:
            case View():
                return View(stored(value.base), value.step, value.transposed)
            case list():
                return list(map(stored, value))
            case np.ndarray():
                np.save(path := next(paths), value)
                return path
        return value

    return list(map(stored, values))


def fetch(value: Any, upload: Callable[[Array], Array]) -> Any:
    """What `store` was given, with each array copied and passed through `upload`."""
    match value:
        case View():
            return value.of(fetch(value.base, upload))
        case list():
            return [fetch(part, upload) for part in value]
        case Path() | np.ndarray():
            return upload(_aligned_copy(opened(value)))
    return value


def opened(stored: Path | Array) -> Array:
    """A stored array, not copied. A file knows bf16 only as two raw bytes."""
    array = np.load(stored, mmap_mode="r") if isinstance(stored, Path) else stored
    return array.view(ml_dtypes.bfloat16) if array.dtype.kind == "V" else array


def _aligned_copy(array: Array) -> Array:
    """Where malloc happens to start an array within a cache line would otherwise decide close races."""
    memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    copy[...] = array
    return copy
