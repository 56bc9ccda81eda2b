"""All that can be seen of a call, and whether two calls agree on it."""

from dataclasses import dataclass

import numpy as np

import kgen
from tests.fuzz.inputs import Array
from tests.fuzz.statements import ROUGH

_ATTRIBUTES = ("array", "axis", "position", "value", "bounds", "file", "line")


@dataclass
class Outcome:
    error: dict | None
    arrays: dict
    """The results, and the memory of the arguments."""

    @property
    def lacks_memory(self):
        return self.error == {"class": "MemoryError"}


def laid_out(call):
    """New arguments, and the memory around each array."""
    arrays = {name: argument.laid_out() for name, argument in call.items() if isinstance(argument, Array)}
    views = {name: view for name, (view, _) in arrays.items()}
    return call | views, {name: whole for name, (_, whole) in arrays.items()}


def outcome(function, call, result_names):
    arguments, memory = laid_out(call)
    try:
        results = function(**arguments)
    except kgen.KernelError as error:
        return Outcome({"class": type(error).__name__} | {name: getattr(error, name) for name in _ATTRIBUTES}, memory)
    except MemoryError:
        return Outcome({"class": "MemoryError"}, memory)
    results = [results] if len(result_names) == 1 else results or []
    return Outcome(None, memory | dict(zip(result_names, results, strict=True)))


def without_memory(call):
    """What a call that runs out of memory must come to."""
    return Outcome({"class": "MemoryError"}, laid_out(call)[1])


def compare(expected, found):
    """How two outcomes differ, if they do."""
    if repr(expected.error) != repr(found.error):  # NaN is not equal to itself
        return f"expected: {expected.error or 'a result'}\nfound:    {found.error or 'a result'}"
    for name, wanted in expected.arrays.items():
        array, place = found.arrays[name], ""
        if (array.shape, array.dtype) == (wanted.shape, wanted.dtype):
            if (agrees := _agreement(name, wanted, array)).all():
                continue
            first = tuple(np.argwhere(~agrees)[0].tolist())
            place = f"\nfirst at {list(first)}: {wanted[first]} and {array[first]}"
        return f"expected: {name} = {wanted!r}\nfound:    {name} = {array!r}{place}"
    return None


def _agreement(name, wanted, array):
    if name.startswith(ROUGH):
        limits = np.finfo(wanted.dtype)
        return np.isclose(array, wanted, rtol=16 * limits.eps, atol=limits.tiny, equal_nan=True)
    if wanted.dtype == bool:
        return array.view(np.uint8) == wanted.view(np.uint8)
    return (array == wanted) | ((array != array) & (wanted != wanted))
