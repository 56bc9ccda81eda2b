"""What `kgen.freeze` gives: a private array, and the facts that settle claims about it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np


class Facts(NamedTuple):
    """Enough to decide each invariant, whatever its bounds and its padding are. Of floats, only the order is known."""

    is_sorted: bool = False
    extremes: tuple[int, ...] | None = None
    """The two lowest values and the two highest, in order: one of them may be the padding."""
    repeated: tuple[int, ...] = ()
    """Up to two of the values that occur more than once."""

    @classmethod
    def of(cls, array: np.ndarray[Any, Any]) -> Facts:
        flat = array.reshape(-1)
        if flat.dtype.kind == "b":
            flat = flat.view(np.uint8) != 0
        before, after = flat[:-1], flat[1:]
        if flat.dtype.kind not in "iu":
            with np.errstate(invalid="ignore"):
                return cls(bool(((before <= after) | (after != after)).all()))
        if not flat.size:
            return cls(True, ())
        is_sorted = bool((before <= after).all())
        ordered = flat if is_sorted else np.sort(flat)
        repeats = ordered[1:][ordered[1:] == ordered[:-1]]
        seconds = ordered.searchsorted(ordered[0], "right"), ordered.searchsorted(ordered[-1]) - 1
        extremes = ordered.take((0, *seconds, flat.size - 1), mode="clip")
        return cls(is_sorted, _distinct(extremes), _distinct(repeats[[0, -1]]) if repeats.size else ())

    def is_within(self, low: int | None, high: int | None, padding: int | None) -> bool:
        for value in self.extremes or ():
            if value != padding and ((low is not None and value < low) or (high is not None and value >= high)):
                return False
        return self.extremes is not None

    def is_unique(self, padding: int | None) -> bool:
        return self.extremes is not None and self.repeated in ((), (padding,))

    def partitions(self, low: int, high: int) -> bool:
        return bool(self.is_sorted and self.extremes and self.extremes[0] == low and self.extremes[-1] == high)

    def packed(self) -> bytes:
        """As `kg::Facts`, of templates/kgen/cpu_facts.h."""
        extremes = self.extremes or ()
        counts = self.is_sorted, self.extremes is not None, len(extremes), len(self.repeated)
        values = (*counts, *extremes, *[0] * (4 - len(extremes)), *self.repeated, *[0] * (2 - len(self.repeated)))
        return b"".join(value.to_bytes(16, "little", signed=True) for value in values)


def _distinct(values: np.ndarray[Any, Any]) -> tuple[int, ...]:
    return tuple(sorted(set(values.tolist())))


class Frozen:
    """An immutable array, which ops needn't check again. Nothing gives out its memory: `thaw()` gives a copy."""

    __module__ = "kgen"
    __slots__ = ("__weakref__", "_array", "_copy", "_facts", "_kind", "_packed", "_stream")
    _array: Any
    _copy: Callable[[Any], Any]
    _facts: Facts
    _kind: Hashable
    """Its part of a dispatch key."""
    _packed: bytes
    _stream: int | None
    """On a GPU, the stream in whose order the memory will be reused once it is freed."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise TypeError("call kgen.freeze(array) to make a frozen array")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self._array.dtype

    @property
    def device(self) -> Any:
        return self._array.device

    def __len__(self) -> int:
        return len(self._array)

    def thaw(self) -> Any:
        """A new array with the same values, of the library and on the device that they came from."""
        return self._copy(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a frozen array can only be copied")
        return np.asarray(self.thaw(), dtype)

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """PyTorch's functions get copies, so that a backward function can use a frozen argument as a tensor."""
        trees: Any = sys.modules["torch.utils._pytree"]
        if any(type(leaf) is Frozen for leaf in trees.tree_leaves((kwargs or {}).get("out"))):
            raise TypeError("a frozen array can't be written to")
        args, kwargs = trees.tree_map_only(Frozen, Frozen.thaw, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a frozen array can't be changed")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a frozen array can't be changed")

    def __init_subclass__(cls) -> None:
        raise TypeError("kgen.Frozen can't be subclassed")

    def __copy__(self) -> Frozen:
        return self

    def __deepcopy__(self, memo: object) -> Frozen:
        return self

    def __repr__(self) -> str:
        return f"<frozen array of shape {tuple(self.shape)} and dtype {self.dtype}>"


def frozen_over(array: Any, facts: Facts, copy: Callable[[Any], Any], stream: int | None) -> Frozen:
    """`array` is dense, and nobody else can reach it."""
    frozen, kind = object.__new__(Frozen), (Frozen, type(array), array.dtype, array.ndim, str(array.device))
    slots = {
        "_array": array,
        "_copy": copy,
        "_facts": facts,
        "_kind": kind,
        "_packed": facts.packed(),
        "_stream": stream,
    }
    for name, value in slots.items():
        object.__setattr__(frozen, name, value)
    return frozen


def array_in(value: Any) -> Any:
    """The private array of a frozen one, or else `value` itself."""
    return value._array if type(value) is Frozen else value
