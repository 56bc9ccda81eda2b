"""Which row widths get instances of their own.

A kernel runs up to several times faster when the length of its short rows is a constant. That costs a compilation for
each width, so it is done for large calls only, and for a few widths of each kind of call.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from kgen.runtime.binding.binder import CAREFUL, DETERMINISTIC, Binding, Instance
from kgen.runtime.core.tracing import max

WIDEST = 256
LARGE_CALL = 1 << 15
"""In elements."""
_WIDTHS_PER_INSTANCE = 4


def is_large_call(binding: Binding, row_width: int) -> bool:
    """Counts the largest argument, or else a row for each element of an argument with one axis, such as an index."""
    longest_list = max((shape[0] for shape in binding.shapes.values() if len(shape) == 1), default=0)
    return max(binding.largest(), longest_list * row_width) >= LARGE_CALL


class Choice(NamedTuple):
    instance: Instance
    watched: frozenset[int] = frozenset()
    """The arguments whose row width would be made a constant, in another instance, if the call were large."""
    is_general: bool = True


class Widths:
    def __init__(self) -> None:
        self._fixed: defaultdict[Instance, list[Instance]] = defaultdict(list)

    def choose(self, binding: Binding, flags: int) -> Choice:
        general = binding.instance(flags)
        if flags & (CAREFUL | DETERMINISTIC):
            return Choice(general)
        free = binding.free_sizes()
        rows = {index: binding.array_argument(index).axes for index in binding.shapes}
        widths = {index: axes[-1].lstrip("*") for index, axes in rows.items() if len(axes) > 1}
        widths = {index: name for index, name in widths.items() if name in free}
        narrow = {name for name in widths.values() if 0 < binding.sizes[name] <= WIDEST}
        known = self._fixed[general]
        if narrow and is_large_call(binding, max(binding.sizes[name] for name in narrow)):
            fixed = binding.instance(flags, narrow)
            if fixed not in known and len(known) < _WIDTHS_PER_INSTANCE:
                known.append(fixed)
            if fixed in known:
                return Choice(fixed, is_general=False)
        return Choice(general, frozenset(widths if len(known) < _WIDTHS_PER_INSTANCE else ()))
