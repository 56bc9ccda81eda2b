"""A call and what came of it, in a form that another machine can repeat with only NumPy and kgen's runtime."""

import ctypes
import mmap
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

import kgen

_LIBC = ctypes.CDLL(None)


class Memory(NamedTuple):
    """An array's layout, and all bytes from its lowest to its highest."""

    content: bytes
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    misalignment: int

    @classmethod
    def of(cls, array):
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        layout = array.shape, array.strides, array.dtype, low % array.itemsize
        return cls(ctypes.string_at(low, high - low), array.ctypes.data - low, *layout)

    def laid_out(self, at_start):
        """Between pages that can't be touched, and hard against one of them."""
        page, length = mmap.PAGESIZE, len(self.content)
        room = (length // page + 2) * page
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * page, mmap.MAP_PRIVATE), np.uint8)
        for fence in (0, page + room):
            _LIBC.mprotect(ctypes.c_void_p(pages.ctypes.data + fence), ctypes.c_size_t(page), 0)
        start = page + self.misalignment if at_start else page + room - length - self.misalignment
        pages[start : start + length] = np.frombuffer(self.content, np.uint8)
        return np.ndarray(self.shape, self.dtype, pages, start + self.offset, self.strides)


class Outcome(NamedTuple):
    error: str | None
    arrays: dict[str, np.ndarray]
    """The results, and the `mut` arguments."""

    @classmethod
    def of(cls, signature, arguments, ending):
        """`ending` is what the call returned or raised."""
        arrays = {
            argument.name: np.array(arguments[index])
            for index, argument in signature.arrays()
            if argument.mutable and arguments[index] is not None
        }
        if isinstance(ending, kgen.KernelError):
            return cls(f"{type(ending).__name__}: {ending}", arrays)
        results = [ending] if len(signature.results) == 1 else ending or []
        return cls(None, arrays | {one.name: np.array(it) for one, it in zip(signature.results, results, strict=True)})


class Call(NamedTuple):
    arguments: tuple
    choice: object
    """The instance that ran first, which depends on earlier calls."""
    is_deterministic: bool
    expected: Outcome
    tolerances: dict[str, tuple[float, float]]
    """Relative and absolute, for the floats that may differ from machine to machine."""

    def difference(self, found):
        if found.error != self.expected.error:
            return f"expected {self.expected.error or 'a result'}\nfound {found.error or 'a result'}"
        for name, wanted in self.expected.arrays.items():
            array = found.arrays[name]
            if array.shape != wanted.shape:
                return f"{name} has the shape {array.shape}, not {wanted.shape}"
            if array.tobytes() == wanted.tobytes():
                continue
            agrees = (array == wanted) | ((array != array) & (wanted != wanted))
            if name in self.tolerances:
                agrees |= np.isclose(array.astype(float), wanted.astype(float), *self.tolerances[name])
            if not agrees.all():
                first = tuple(np.argwhere(~agrees)[0].tolist())
                share = f"{(~agrees).sum()} of {array.size} differ"
                return f"{name}{list(first)} is {array[first]}, not {wanted[first]}: {share}"
        return None
