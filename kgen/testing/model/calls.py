"""The arguments of one call, and the Python that makes them again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_LARGEST_TAME = 4096


def scattered(array: Any) -> Any:
    """A copy of a NumPy or CuPy array that lies backwards in memory, with a gap after each element."""
    return array.ravel()[::-1].repeat(2)[::-2].reshape(array.shape)


@dataclass(frozen=True)
class Call:
    values: Mapping[str, Any]
    """Every argument, in order: dense NumPy arrays, Python's scalars, options, and None."""
    strided: bool = False

    @property
    def arrays(self) -> dict[str, np.ndarray[Any, Any]]:
        return {name: value for name, value in self.values.items() if isinstance(value, np.ndarray)}

    @property
    def integers(self) -> list[int]:
        """The integer scalars, and the lowest and highest element of each integer array."""
        arrays = [array for array in self.arrays.values() if array.dtype.kind in "iu" and array.size]
        scalars = [value for value in self.values.values() if isinstance(value, int)]
        return [*scalars, *(int(end) for array in arrays for end in (array.min(), array.max()))]

    @property
    def is_tame(self) -> bool:
        """Whether loops that are bounded by its integers are short."""
        return all(abs(number) <= _LARGEST_TAME for number in self.integers)

    def fresh(self, upload: Callable[[Any], Any] = np.array) -> list[Any]:
        """Copies of the arguments, laid out as the call asks."""
        arrays = {name: upload(array) for name, array in self.arrays.items()}
        if self.strided:
            arrays = {name: scattered(array) for name, array in arrays.items()}
        return list({**self.values, **arrays}.values())

    def as_python(self, path: str, op: str, callee: str, seed: int) -> str:
        """A program that makes this call. `callee` is a target, or `reference`."""

        def argument(value: Any) -> str:
            if not isinstance(value, np.ndarray):
                return repr(value)
            text = f"cupy.asarray({_array_text(value)})" if callee == "gpu" else _array_text(value)
            return f"kgen.testing.scattered({text})" if self.strided else text

        arguments = [f"    {argument(value)},  # {name}" for name, value in self.values.items()]
        modules = [module for module in ("cupy", "ml_dtypes") if any(f"{module}." in line for line in arguments)]
        run = f"print(op.{'reference' if callee == 'reference' else 'compiled'}(*arguments))"
        return "\n".join(
            [
                f"import {', '.join(['kgen.testing', *modules, 'numpy as np'])}",
                "from math import inf, nan",
                f"op = kgen.testing.find_ops({path!r})[{op!r}]",
                "arguments = [",
                *arguments,
                "]",
                f"with kgen.simulate({seed}):\n    {run}\n" if callee == "simulator" else run,
            ]
        )


def _array_text(array: np.ndarray[Any, Any]) -> str:
    dtype = f"{'ml_dtypes' if array.dtype.name == 'bfloat16' else 'np'}.{array.dtype.name}"
    if not array.tobytes().strip(b"\0"):
        return f"np.zeros({array.shape}, {dtype})"
    return f"np.array({array.tolist()}, {dtype})"
