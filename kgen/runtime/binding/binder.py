"""Checks a call's arguments against the signature, and works out which instance runs it."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence, Set
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

from kgen.runtime.binding import overlap
from kgen.runtime.binding.conversion import SIZE_LIMIT, Conversion
from kgen.runtime.binding.groups import is_addressable, split_axes
from kgen.runtime.core import spans
from kgen.runtime.core.errors import refusal
from kgen.runtime.core.frozen import Facts
from kgen.runtime.core.signature import ArrayArgument, ChoiceArgument, ScalarArgument, Signature
from kgen.runtime.core.tracing import max, opaque

ABSENT, DENSE, STRIDED = range(3)
NOT_FIXED = -1
CAREFUL, DETERMINISTIC, HUGE, LARGE, SHORT_OFFSETS, CONTIGUOUS_ROWS = 1, 2, 4, 8, 16, 32
_IS_SORTED = attrgetter("is_sorted")
FIRST_SETTLED = 24
"""From this bit on, an instance's flags say which claims its frozen arguments settle."""


class Instance(NamedTuple):
    """One compiled specialisation of an op: its types, and the settings that templates/kgen/arrays.h lists."""

    types: tuple[str, ...]
    settings: tuple[int, ...]

    @property
    def macros(self) -> tuple[str, str]:
        return f"KG_TYPES={','.join(self.types) or 'bool'}", f"KG_SETTINGS={','.join(map(str, self.settings))}"


@opaque
def _as_word(value: float) -> int:
    if isinstance(value, float):
        return int(struct.unpack("q", struct.pack("d", value))[0])
    return int(value) - (1 << 64) * (value >= 1 << 63)


class Binding:
    """A call whose shapes and dtypes are right. A generated `_bind` gets it as its `call`."""

    def __init__(self, signature: Signature, bind: Callable[[Binding], None], arguments: Sequence[Any]) -> None:
        conversion = Conversion(signature, arguments)
        self.signature, self.values, self.memory, self.types = (
            signature,
            conversion.values,
            conversion.memory,
            conversion.types,
        )
        self.is_lent, self.typing_scalars = conversion.is_lent, conversion.typing_scalars
        self.facts = conversion.facts
        self.split, self.bind = split_axes(signature, self.values), bind
        self.measure()
        self.check_mutable()

    def measure(self) -> None:
        """Works out the sizes and runs the host's tests. Traces repeat this, so it reads only extents and scalars."""
        self.shapes = {
            index: tuple(math.prod(run.of(self.values[index].shape)) for run in runs)
            for index, runs in self.split.runs.items()
        }
        self.sizes: dict[str, int] = {}
        self.passes_tests = True
        """False if the careful instance has to find which check fails."""
        self.is_doomed = False
        self.settled = 0
        self.staged: dict[int, Any] = {}
        """The caller's `mut` arguments for which `values` holds copies."""
        self.check_limits()
        self.check_groups()
        self.bind(self)

    def check_limits(self) -> None:
        for index, shape in self.shapes.items():
            if max((math.prod(shape), *shape)) > SIZE_LIMIT:
                raise refusal(self.signature, index, "invalid_size", "has more than 2**48 elements")
            # Conversion has seen to this, but a trace skips that, and keeps only the tests that are made here.
            array = self.values[index]
            is_strided = not array.flags.c_contiguous
            if is_strided and spans.reach(array.shape, array.strides) > spans.SPAN_LIMIT and array.size:
                raise refusal(self.signature, index, "invalid_size", spans.IMPOSSIBLE)

    def check_groups(self) -> None:
        for first, later in self.split.pairs:
            wanted, found = first.of(self.values[first.argument].shape), later.of(self.values[later.argument].shape)
            if wanted != found:
                group = next(name for name, run in self.split.groups.items() if run is first)
                shape = self.values[later.argument].shape
                problem = f"has shape {shape}, in which {group} is {found}, but it must be {wanted}"
                note = f"where {group} comes from {self.signature.arguments[first.argument].name}"
                raise refusal(self.signature, later.argument, "invalid_size", problem, [note], axis=later.first)

    def check_mutable(self) -> None:
        mutable = [index for index, argument in self.signature.arrays() if argument.mutable and index in self.shapes]
        views = {
            index: overlap.address_view(self.values[index], self.memory.address(self.values[index]))
            for index in (self.shapes if mutable else ())
            if self.values[index].size
        }
        for index in mutable:
            problem = None
            if not self.memory.is_writable(self.values[index]):
                problem = "is read-only"
            elif index in views and overlap.overlaps_itself(views[index]):
                problem = "has elements that share memory"
            elif index in views:
                others = (other for other in views if other != index and overlap.overlap(views[index], views[other]))
                problem = next((f"shares memory with {self.signature.arguments[other].name}" for other in others), None)
            if problem:
                raise refusal(self.signature, index, "invalid_value", f"is updated in place, but it {problem}")

    def extent(self, index: int, axis: int) -> int:
        return self.shapes[index][axis] if index in self.shapes else 0

    def word(self, index: int) -> int:
        """A scalar as the signed 64 bits that carry it."""
        value, argument = self.values[index], self.signature.arguments[index]
        assert isinstance(argument, ScalarArgument)
        return 0 if value is None else value if self.element(argument.element)[0] == "i" else _as_word(value)

    def setting(self, position: int) -> int:
        index = position - 1
        argument, value = self.signature.arguments[index], self.values[index]
        match argument:
            case ArrayArgument():
                return ABSENT if value is None else DENSE if value.flags.c_contiguous else STRIDED
            case ScalarArgument():
                return int(value if argument.role == "static" else value is not None)
            case ChoiceArgument():
                return argument.options.index(value)
        return 0

    def size(self, position: int, value: int) -> int:
        size = self.signature.sizes[position - 1 - len(self.values)]
        if not 0 <= value <= SIZE_LIMIT:
            index = self.signature.index_of(size.argument)
            raise self.wrong_extent(index, size.axis, f"which would make {size.name} = {value}", ())
        self.sizes[size.name] = value
        return value

    def expect(self, index: int, axis: int, value: int) -> None:
        if self.extent(index, axis) != value:
            declared = self.array_argument(index).axes[axis]
            names = "".join(c if c.isalnum() or c == "_" else " " for c in declared).split()
            wanted = declared if declared == str(value) else f"{declared} = {value}"
            raise self.wrong_extent(
                index, axis, f"but axis {self.split.runs[index][axis].first} must be {wanted}", names
            )

    def wrong_extent(self, index: int, axis: int, problem: str, sizes: Sequence[str]) -> Exception:
        attributes = {"axis": self.split.runs[index][axis].first, "value": self.extent(index, axis)}
        problem = f"has shape {self.values[index].shape}, {problem}"
        return refusal(self.signature, index, "invalid_size", problem, self.origins(sizes), **attributes)

    def test(self, holds: bool) -> None:
        self.passes_tests = self.passes_tests and holds

    def settle(self, claim: int, index: int, holds: Callable[..., bool], *bounds: int | None) -> None:
        """Leaves out a check if the argument is frozen, and its facts show that the check passes."""
        if index in self.facts and opaque(holds)(self.facts[index], *bounds):
            self.settled |= 1 << FIRST_SETTLED + claim

    def settle_range(self, claim: int, index: int, low: int | None, high: int | None, padding: int | None) -> None:
        self.settle(claim, index, Facts.is_within, low, high, padding)

    def settle_sorted(self, claim: int, index: int) -> None:
        self.settle(claim, index, _IS_SORTED)

    def settle_unique(self, claim: int, index: int, padding: int | None) -> None:
        self.settle(claim, index, Facts.is_unique, padding)

    def settle_partitions(self, claim: int, index: int, low: int, high: int) -> None:
        self.settle(claim, index, Facts.partitions, low, high)

    def foresee(self, holds: bool) -> None:
        self.is_doomed = self.is_doomed or not holds

    def add(self, left: int, right: int) -> int:
        return left + right

    def subtract(self, left: int, right: int) -> int:
        return left - right

    def multiply(self, left: int, right: int) -> int:
        return left * right

    def negatable(self, value: int) -> int:
        return value

    def array_argument(self, index: int) -> ArrayArgument:
        argument = self.signature.arguments[index]
        assert isinstance(argument, ArrayArgument)
        return argument

    def origins(self, names: Sequence[str]) -> list[str]:
        """Notes that say where these sizes come from."""
        notes = []
        for size in self.signature.sizes:
            index = self.signature.index_of(size.argument)
            if size.name in names and index in self.shapes:
                run, declared = self.split.runs[index][size.axis], self.array_argument(index).axes[size.axis]
                axes = run.first if run.length == 1 else f"{run.first}:{run.first + run.length}"
                verb = "is" if declared == size.name else "comes from"
                notes.append(f"where {size.name} = {self.sizes[size.name]} {verb} {size.argument}.shape[{axes}]")
        return notes

    def stage(self, copies_mutable: bool) -> None:
        """Replaces the arrays that kernels can't address with copies."""
        for index, runs in self.split.runs.items():
            array, is_mutable = self.values[index], self.array_argument(index).mutable
            is_usable = self.memory.is_native(array) and is_addressable(array, runs)
            if not is_usable or (is_mutable and copies_mutable):
                self.values[index] = self.memory.dense_copy(array)
                if is_mutable:
                    self.staged.setdefault(index, array)

    def commit(self) -> None:
        """Copies staged `mut` arguments back, but not after a failed host test, from which a deferred call returns."""
        for index, original in self.staged.items() if self.passes_tests else ():
            self.memory.assign(original, self.values[index])

    def with_values(self, values: list[Any], facts: dict[int, Any]) -> Binding:
        """A binding with the same dtypes and ranks, for other values. Its arrays may be stand-ins."""
        other = object.__new__(Binding)
        vars(other).update(vars(self), values=values, facts=facts)
        other.measure()
        return other

    def with_shapes(self, values: Sequence[Any]) -> Binding:
        """`values` has a shape in place of each array."""
        dense = partial(SimpleNamespace, flags=SimpleNamespace(c_contiguous=True))
        return self.with_values([dense(shape=one) if isinstance(one, tuple) else one for one in values], {})

    def shapes_and_scalars(self) -> tuple[Any, ...]:
        return tuple(value.shape if index in self.shapes else value for index, value in enumerate(self.values))

    def without_arrays(self) -> Binding:
        """Enough to word an error, without keeping the arrays alive."""
        return self.with_shapes(self.shapes_and_scalars())

    def largest(self) -> int:
        """The number of elements in the largest argument."""
        return max((self.values[index].size for index in self.shapes), default=0)

    def free_sizes(self) -> set[str]:
        """The sizes that an instance takes at run time: not static ones, nor a group of no axes, which is always 1."""
        empty = {name[1:] for name, run in self.split.groups.items() if run.length == 0}
        return {size.name for size in self.signature.sizes if not size.static} - empty

    def instance(self, flags: int, also_fixed: Set[str] = frozenset()) -> Instance:
        free = self.free_sizes() - also_fixed
        sizes = (NOT_FIXED if size.name in free else self.sizes[size.name] for size in self.signature.sizes)
        arguments = (self.setting(1 + index) for index in range(len(self.values)))
        settings = flags | self.settled, *arguments, *sizes
        return Instance(tuple(self.types[name] for name, _ in self.signature.types), settings)

    def element(self, name: str) -> str:
        return self.types.get(name, name)

    def result_shape(self, axes: Sequence[str], extents: Sequence[int]) -> tuple[int, ...]:
        shape: list[int] = []
        for axis, extent in zip(axes, extents, strict=True):
            run = self.split.groups.get(axis)
            shape += run.of(self.values[run.argument].shape) if run else (extent,)
        return tuple(shape)
