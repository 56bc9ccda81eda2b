"""The contents of an array while an op runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.interpret.arithmetic import accumulated, dtype_of, fits, rounded
from kgen.interpret.faults import Scalar
from kgen.ir import SIZE_LIMIT, Element
from kgen.ir.types import derive, resolve

Index = tuple[int, ...]


class Memory:
    """Until they are settled, f16 and bf16 totals are kept in f32, and signed totals that don't fit are kept apart."""

    def __init__(self, element: Element, shape: Index) -> None:
        if max((*shape, math.prod(shape))) > SIZE_LIMIT:
            raise MemoryError(f"an array of shape {shape} is too large")
        self.element = element
        self.shape = shape
        self._held = resolve(derive("held", element), {})
        # Flat, since NumPy refuses some shapes that hold no element.
        self._cells = np.zeros(math.prod(shape), dtype_of(self._held))
        self.misfits: dict[Index, Scalar] = {}
        self._unrounded: set[Index] = set()

    def _offset(self, index: Index) -> int:
        offset = 0
        for subscript, extent in zip(index, self.shape, strict=True):
            offset = offset * extent + subscript
        return offset

    def fill(self, values: Any) -> None:
        self._cells[:] = np.ravel(np.asarray(values, self._cells.dtype))

    def load(self, index: Index) -> Scalar:
        value: Scalar = self._cells.item(self._offset(index))
        return value if self._held == self.element else rounded(value, self.element)

    def store(self, index: Index, value: Scalar) -> None:
        self._cells[self._offset(index)] = value
        self.misfits.pop(index, None)

    def total(self, index: Index) -> Scalar:
        return self.misfits.get(index, self._cells.item(self._offset(index)))

    def accumulate(self, index: Index, operator: str, value: Scalar) -> None:
        total = accumulated(operator, self.total(index), value, self._held)
        if fits(total, self.element):
            self.store(index, total)
        else:
            self.misfits[index] = total
        if self._held != self.element:
            self._unrounded.add(index)

    def round(self) -> None:
        while self._unrounded:
            index = self._unrounded.pop()
            self.store(index, self.load(index))

    def items(self) -> Iterator[tuple[Index, Scalar]]:
        """Every element, in row-major order."""
        for offset in range(self._cells.size):
            index = tuple(map(int, np.unravel_index(offset, self.shape)))
            yield index, self.load(index)

    def to_numpy(self) -> NDArray[Any]:
        return self._cells.astype(dtype_of(self.element)).reshape(self.shape)
