"""Calls of a generated op, at the edges: empty, odd and long axes, extreme values, broken invariants, odd layouts.

All calls of one op share their dtypes, layouts, ranks and static values, and so one compiled instance.
"""

import math
from dataclasses import dataclass

import numpy as np

from kgen import ir
from kgen.interpret.arithmetic import dtype_of
from tests.fuzz.scopes import Dice
from tests.fuzz.signatures import SIZES, STATIC_SIZE, are_known_at_call, words_in

_SHORT = (0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9)
_ROWS = (16, 17, 33, 64, 100, 128, 129, 200, 256, 257, 300)
_SCALES = {
    # Past a vector, a warp, a tile of the CPU, a block, and the simulator's grid.
    "long": (1500, (16, 31, 33, 33, 64, 70, 130, 257, 300, 1300)),
    # Past the work of a task, and scratch on the stack.
    "longer": (30_000, (200, 520, 1025, 2047, 3000, 4097, 8193, 17_000)),
    "large": (140_000, (520, 1100, 4099, 9000, 20_001, 32_768, 33_000, 40_001, 65_537, 70_000)),
    "huge": (600_000, (3000, 9000, 40_001, 70_000, 140_000, 262_144, 270_001)),
}
"""The most elements in an array, and lengths for one axis."""
_DRAWN = 300
"""A longer array has only this many different numbers."""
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
        if values.size > _DRAWN:
            return f"{values.dtype.name}{list(values.shape)}, {self.layout}: {values!r}"
        shape = "" if values.size else f".reshape({values.shape})"
        layout = "" if self.layout == "dense" else f", {self.layout!r}"
        return f"Array(np.array({values.tolist()}, {values.dtype.name!r}){shape}{layout})"


def size_of(call):
    return sum(1 + argument.values.size for argument in call.values() if isinstance(argument, Array))


class Caller:
    def __init__(self, signature, seed):
        self.signature = signature
        self.dice = dice = Dice(f"calls {seed}")
        self.random = np.random.default_rng(seed)
        self.types = {parameter: dice.choice(parameter.choices) for parameter in signature.type_parameters()}
        odd_layouts = dice.choice((0, 0, 0, 0.5))
        self.layouts = {a: dice.choice(_LAYOUTS) for a in signature.arguments if dice.chance(odd_layouts)}
        self.absent = [argument for argument in signature.arguments if argument.optional and dice.chance(0.4)]
        self.choices = {name: dice.choice(options) for name, options in signature.choices.items()}
        self.ranks = {group: dice.choice((0, 1, 2, 2)) for group in signature.groups}
        self.static = dice.choice((0, 1, 2, 3, 3, 4, 5, 8, 8, 33))

    def call(self, scale="short"):
        """Arguments by name."""
        dice, signature = self.dice, self.signature
        sizes = {size: dice.choice(_SHORT) for size in SIZES}
        is_beyond_interpreter = scale not in ("short", "long")
        if is_beyond_interpreter:
            sizes = self._large_sizes(scale)
        elif dice.chance(0.25):
            sizes = dict.fromkeys(SIZES, dice.choice(_SHORT))
        elif scale == "long":
            size = dice.choice(SIZES[: dice.choice((1, 2, 3))])
            sizes[size] = dice.choice(self._lengths(size, sizes, scale))
        axes = {group: self._factors(sizes[group], rank) for group, rank in self.ranks.items()}
        sizes |= {group: math.prod(extents) for group, extents in axes.items()} | {STATIC_SIZE: self.static}

        mood = dice.weighted({"tame": 4, "mixed": 3, "wild": 2, "whole": 16 * is_beyond_interpreter})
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
            array = self._values(argument, element, math.prod(shape), sizes, mood)
            if array.size and (argument.indexes or argument.order) and dice.chance(spoiling):
                self._spoil(argument, element, array, sizes)
            array = array.reshape(shape)
            call[argument.name] = Array(array, self.layouts.get(argument, "dense")) if argument.shape else array.item()
        return call

    def _large_sizes(self, scale):
        """One long axis, and often rows that pass a vector or a tile."""
        dice, used = self.dice, words_in(" ".join(axis for shape in self._shapes() for axis in shape))
        sizes = {size: dice.choice(_ROWS if dice.chance(0.3) else _SHORT[1:]) for size in SIZES}
        size = dice.choice([size for size in SIZES if size in used] or SIZES)
        if not self._fits(sizes | {size: 1}, _SCALES[scale][0] // _ROWS[-1]):
            sizes = {size: dice.choice(_SHORT[1:]) for size in SIZES}
        return sizes | {size: dice.choice(self._lengths(size, sizes, scale)[-4:])}

    def _lengths(self, size, sizes, scale):
        most, lengths = _SCALES[scale]
        return [length for length in lengths if self._fits(sizes | {size: length}, most)] or _SHORT

    def _shapes(self):
        shapes = (array.shape for array in self.signature.arguments + self.signature.results)
        return [shape for shape in shapes if are_known_at_call(*shape)]

    def _fits(self, sizes, most):
        sizes = sizes | {STATIC_SIZE: self.static}
        return all(math.prod(_evaluate(axis, sizes) for axis in shape) <= most for shape in self._shapes())

    def _factors(self, size, rank):
        if rank < 2:
            return [size] * rank
        first = self.dice.choice([factor for factor in (1, 2, 3) if size % factor == 0])
        return [first, size // first]

    def _values(self, argument, element, count, sizes, mood):
        dice = self.dice
        if not argument.indexes:
            with np.errstate(all="ignore"):
                numbers = [_clipped(self._number(element, mood), element) for _ in range(min(count, _DRAWN))]
                values = np.array(numbers, dtype_of(element))
                values = values[self.random.integers(_DRAWN, size=count)] if count > _DRAWN else values
                return (
                    values[np.argsort(values.astype(float) if element.kind == "float" else values)]
                    if argument.order
                    else values
                )
        low, high = 0, _evaluate(argument.indexes, sizes)
        if argument.stated and dice.chance(0.5):  # whatever the signature lets through
            low, high = (
                _evaluate(end, sizes) if end else usual for end, usual in zip(argument.stated, (low, high), strict=True)
            )
        values = self.random.integers(low, stop := max(high, low + 1), count)
        if argument.order == "unique":
            values = self.random.permutation(np.append(np.arange(low, stop), np.full(max(count - stop + low, 0), -1)))
        elif argument.order == "partitions":
            values = np.concatenate(([low], np.sort(values[2:]), [high]))[-count:]
        elif argument.order == "sorted":
            values.sort()
        values = np.where(self.random.random(count) < 0.2 * argument.padded, -1, values[:count])
        return values.clip(*(_clipped(end, element) for end in (-(1 << 62), 1 << 62))).astype(dtype_of(element))

    def _number(self, element, mood):
        dice = self.dice
        if element == ir.BOOL:
            return dice.chance(0.6)
        if mood == "whole":  # so that long sums are exact
            return dice.randint(0, 3) or dice.randint(0, 3)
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
        dice, wrong = self.dice, [self.dice.choice(values).item()]
        if argument.indexes:
            wrong += [-1, -2, _evaluate(argument.indexes, sizes), _evaluate(argument.indexes, sizes) + 1]
            wrong += [*element.bounds, 2**32] if argument.stated else []
        for _ in range(dice.choice((1, 1, 3))):
            values[dice.choice((0, -1, dice.randrange(len(values))))] = _clipped(dice.choice(wrong), element)


def _evaluate(extent, sizes):
    return eval(extent, {}, sizes)


def _clipped(value, element):
    return min(max(value, element.bounds[0]), element.bounds[1] - 1) if element.is_integer else value
