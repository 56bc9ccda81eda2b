"""Calls of a generated op, at the edges: empty, odd and long axes, extreme values, broken invariants, odd layouts.

All calls of one op share their dtypes, layouts, ranks and static values, and so one compiled instance.
"""

import math
from dataclasses import dataclass

import numpy as np

from kgen import ir
from kgen.interpret.arithmetic import dtype_of
from tests.fuzz.scopes import Dice
from tests.fuzz.signatures import SIZES, STATIC_SIZE, are_known_at_call

_MOST_ELEMENTS = 1500
_SHORT = (0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9)
_LONG = (16, 31, 33, 33, 64, 70, 130, 257, 300, 1300)
"""Past a vector, a warp, a tile of the CPU, a block, and the simulator's grid."""
_ODD_FLOATS = (
    math.nan,
    math.inf,
    -math.inf,
    -0.0,
    0.1,
    1e-7,
    1e-40,
    2049.0,
    65504.0,
    3e38,
    2.0**31,
    -(2.0**63),
    2.0**63,
)
_LAYOUTS = ("spaced", "reversed", "transposed", "swapped", "unaligned")


@dataclass(frozen=True)
class Array:
    values: np.ndarray
    layout: str = "dense"

    def laid_out(self):
        """A new array of these values, and the memory around it, which a call must leave as it is."""
        values = self.values
        match self.layout:
            case "spaced":
                whole = np.ones([2 * extent + 1 for extent in values.shape], values.dtype)
                view = whole[(*[slice(1, None, 2)] * values.ndim, ...)]
            case "reversed":
                whole = np.empty_like(values)
                view = whole[(*[slice(None, None, -1)] * values.ndim, ...)]
            case "swapped" if values.dtype.kind in "iuf":
                whole = view = np.empty(values.shape, values.dtype.newbyteorder())
            case "unaligned":
                whole = view = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
            case _:
                whole = view = np.empty(values.shape, values.dtype, order="F" if self.layout == "transposed" else "C")
        view[...] = values
        return view, whole

    def __repr__(self):
        values = self.values
        shape = "" if values.size else f".reshape({values.shape})"
        layout = "" if self.layout == "dense" else f", {self.layout!r}"
        return f"Array(np.array({values.tolist()}, {values.dtype.name!r}){shape}{layout})"


def size_of(call):
    return sum(1 + argument.values.size for argument in call.values() if isinstance(argument, Array))


class Caller:
    def __init__(self, signature, seed):
        self.signature = signature
        self.dice = dice = Dice(f"calls {seed}")
        self.types = {parameter: dice.choice(parameter.choices) for parameter in signature.type_parameters()}
        odd_layouts = dice.choice((0, 0, 0, 0.5))
        self.layouts = {a: dice.choice(_LAYOUTS) for a in signature.arguments if dice.chance(odd_layouts)}
        self.absent = [argument for argument in signature.arguments if argument.optional and dice.chance(0.4)]
        self.choices = {name: dice.choice(options) for name, options in signature.choices.items()}
        self.ranks = {group: dice.choice((0, 1, 2, 2)) for group in signature.groups}
        self.static = dice.choice((0, 1, 2, 3, 3, 4, 5, 8, 8, 33))

    def call(self, is_long=False):
        """Arguments by name."""
        dice, signature = self.dice, self.signature
        sizes = {size: dice.choice(_SHORT) for size in SIZES}
        if dice.chance(0.25):
            sizes = dict.fromkeys(SIZES, dice.choice(_SHORT))
        elif is_long:
            size = dice.choice(SIZES[: dice.choice((1, 2, 3))])
            sizes[size] = dice.choice([length for length in _LONG if self._is_small(sizes | {size: length})] or _SHORT)
        axes = {group: self._factors(sizes[group], rank) for group, rank in self.ranks.items()}
        sizes |= {group: math.prod(extents) for group, extents in axes.items()} | {STATIC_SIZE: self.static}

        mood = dice.weighted({"tame": 4, "mixed": 3, "wild": 2})
        spoiling = dice.choice((0, 0, 0, 0, 0.6))
        call = self.choices | {size: sizes[size] for size in signature.passed_sizes}
        if len(signature.groups) > 1:
            call["split"] = self.ranks[signature.groups[0]]
        for argument in signature.arguments:
            if argument in self.absent or (argument.default and dice.chance(0.5)):
                continue
            shape = [extent for axis in argument.shape for extent in axes.get(axis, [_evaluate(axis, sizes)])]
            if shape and dice.chance(0.005):
                shape[-1] += 1
            element = self.types.get(argument.element, argument.element)
            values = self._values(argument, element, math.prod(shape), sizes, mood)
            if values and (argument.indexes or argument.order) and dice.chance(spoiling):
                self._spoil(argument, element, values, sizes)
            with np.errstate(all="ignore"):
                array = np.array([_clipped(value, element) for value in values], dtype_of(element)).reshape(shape)
            call[argument.name] = Array(array, self.layouts.get(argument, "dense")) if argument.shape else array.item()
        return call

    def _is_small(self, sizes):
        """Whether the interpreter may get through the arrays in time."""
        sizes = sizes | {STATIC_SIZE: self.static}
        shapes = (array.shape for array in self.signature.arguments + self.signature.results)
        known = (shape for shape in shapes if are_known_at_call(*shape))
        return all(math.prod(_evaluate(axis, sizes) for axis in shape) <= _MOST_ELEMENTS for shape in known)

    def _factors(self, size, rank):
        if rank < 2:
            return [size] * rank
        first = self.dice.choice([factor for factor in (1, 2, 3) if size % factor == 0])
        return [first, size // first]

    def _values(self, argument, element, count, sizes, mood):
        dice = self.dice
        if not argument.indexes:
            values = [self._number(element, mood) for _ in range(count)]
            return sorted(values, key=lambda value: (math.isnan(value), value)) if argument.order else values
        low, high = 0, _evaluate(argument.indexes, sizes)
        if argument.stated and dice.chance(0.5):  # whatever the signature lets through
            low, high = (
                _evaluate(end, sizes) if end else usual for end, usual in zip(argument.stated, (low, high), strict=True)
            )
        pool = range(low, max(high, low + 1))
        values = [dice.choice(pool) for _ in range(count)]
        if argument.order == "unique":
            values = dice.sample([*pool, *[-1] * (count - len(pool))], count)
        elif argument.order == "partitions":
            values = [low, *sorted(values[2:]), high][-count:]
        elif argument.order == "sorted":
            values.sort()
        return [-1 if argument.padded and dice.chance(0.2) else value for value in values]

    def _number(self, element, mood):
        dice = self.dice
        if element == ir.BOOL:
            return dice.chance(0.6)
        is_odd = mood == "wild" and dice.chance(0.2)
        small = dice.randint(1, 4) if mood == "tame" else dice.randint(-4, 9)
        if element.kind == "float":
            return dice.choice(_ODD_FLOATS) if is_odd else small / dice.choice((1, 1, 2, 4))
        low, high = element.bounds
        return (
            dice.choice((low, low + 1, high - 1, high - 2, high // 2, 63, 64, 2**31, 3037000500)) if is_odd else small
        )

    def _spoil(self, argument, element, values, sizes):
        """Only an argument that is verified gets far-off values: others may be a loop's bounds."""
        dice, wrong = self.dice, [self.dice.choice(values)]
        if argument.indexes:
            wrong += [-1, -2, _evaluate(argument.indexes, sizes), _evaluate(argument.indexes, sizes) + 1]
            wrong += [*element.bounds, 2**32] if argument.stated else []
        for _ in range(dice.choice((1, 1, 3))):
            values[dice.choice((0, -1, dice.randrange(len(values))))] = dice.choice(wrong)


def _evaluate(extent, sizes):
    return eval(extent, {}, sizes)


def _clipped(value, element):
    return min(max(value, element.bounds[0]), element.bounds[1] - 1) if element.is_integer else value
