"""Seeded inputs, drawn as a variant's name describes them.

A name is words joined by hyphens, such as `f32-i64-skewed-d37-strided`: the element type, the index type, how the
indices fall, the width of a row, and whether the main array is a view with gaps. Ops add words of their own.
"""

from __future__ import annotations

import re
import zlib
from typing import Any

import ml_dtypes
import numpy as np

from benchmarks.cases.exchange import Array, View

WORK = {"tiny": 100, "medium": 100_000, "large": 10_000_000}
_ELEMENTS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
_INDICES = {"i32": np.int32, "i64": np.int64}
_SCATTERING_PRIME = 2_654_435_761


class Draw:
    def __init__(self, variant: str, size: str, scale: int = 1) -> None:
        self.size, self.scale, self.work = size, scale, WORK[size] * scale
        self.random = np.random.default_rng(zlib.crc32(f"{variant} {size}".encode()))
        self._words = variant.split("-") if variant else []
        self.unused = set(self._words)
        """The words that have had no effect, and so would make the name a lie."""

    def choice(self, *options: str) -> str | None:
        """The option that the name holds."""
        chosen = next((word for word in self._words if word in options), None)
        self.unused.discard(chosen)
        return chosen

    def has(self, word: str) -> bool:
        return self.choice(word) is not None

    @property
    def element(self) -> Any:
        return _ELEMENTS[self.choice(*_ELEMENTS) or "f32"]

    @property
    def index(self) -> Any:
        return _INDICES[self.choice(*_INDICES) or "i64"]

    @property
    def row(self) -> tuple[int, ...]:
        """The shape of what one index selects."""
        word = self.choice(*(word for word in self._words if re.fullmatch(r"d\d+", word)))
        return (int(word[1:]),) if word else ()

    @property
    def count(self) -> int:
        """How many rows, or scalars, make up the work."""
        return max(self.work // self.row[0], 2) if self.row else self.work

    def sized(self, full: int, tiny: int) -> int:
        """A size of a user's kernel. The tiny one is for tests and the simulator."""
        return tiny if self.size == "tiny" else full

    def normal(self, *shape: int) -> Array:
        return self.random.standard_normal(shape, np.float32).astype(self.element, copy=False)

    def bins(self, count: int) -> int:
        return min(256, max(count // 10, 2)) if self.has("few") else max(count // 10, 2)

    def values(self, *shape: int) -> Array:
        """Sixteenths in -2..2. Their sums are exact in any order, so a tight comparison notices one lost term."""
        sixteenths = self.random.integers(-32, 33, shape, np.int8)
        return np.multiply(sixteenths, 1 / 16, dtype=np.float32).astype(self.element, copy=False)

    def table(self, *shape: int) -> Array | View:
        """Values that are, if `strided`, every other row of a larger array."""
        if self.has("strided"):
            return View(self.values(2 * shape[0], *shape[1:]), step=2)
        return self.values(*shape)

    def indices(self, count: int, bound: int) -> Array:
        order = self.choice("uniform", "skewed", "sorted")
        if order == "skewed":
            # Zipf's law: the r-th commonest value turns up in proportion to 1 / r. The common ones lie far apart.
            ranks = np.exp(self.random.random(count) * np.log(bound + 1)).astype(np.int64) - 1
            return (ranks * _SCATTERING_PRIME % bound).astype(self.index)
        drawn = self.random.integers(0, bound, count, self.index)
        return np.sort(drawn) if order == "sorted" else drawn

    def distinct(self, count: int, bound: int) -> Array:
        chosen = self.random.permutation(bound)[:count].astype(self.index)
        return np.sort(chosen) if self.choice("uniform", "sorted") == "sorted" else chosen

    def mask(self, *shape: int) -> Array:
        percent = {"sparse": 5, "half": 50, "dense": 95}[self.choice("sparse", "half", "dense") or "half"]
        return self.random.integers(0, 100, shape, np.int8) < percent

    def pointers(self, ids: Array, bound: int) -> Array:
        """Where each of `0..bound` would start if `ids` were sorted, and the end."""
        return np.concatenate([[0], np.bincount(ids, minlength=bound).cumsum()]).astype(self.index)

    def entries(self, count: int) -> tuple[Array, Array, int, int]:
        """`(row, col, rows, cols)` of a matrix with about `count` entries, 16 to a row, in order and none twice.

        If `skewed` the lengths of the rows follow a power law. If `banded` the entries lie near the diagonal.
        """
        rows = max(count // 16, 2)
        cols = max(rows, 256)
        row = self.indices(count, rows).astype(np.int64)
        if self.has("banded"):
            col = (row + self.random.integers(0, 256, count)) % cols
        else:
            col = self.random.integers(0, cols, count)
        keys = np.sort(row << 32 | col)
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return (keys >> 32).astype(self.index), (keys & 0xFFFFFFFF).astype(self.index), rows, cols
