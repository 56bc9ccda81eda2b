"""What a generated statement may use, and the rules that keep its parallel loops free of races.

Each parallel loop keeps one rule for each array from outside it: either every access has the same use (a load, one
accumulation, a store of one constant), or one axis always has a subscript that separates the loop's iterations.
"""

import itertools
from dataclasses import dataclass, field, replace
from random import Random

from kgen import ir
from kgen.ir import types
from tests.fuzz.signatures import SIZES, STATIC_SIZE, Signature, Variable

INDEX = ir.TypeParameter("I", types.CLASSES["index"])
_CLASSES = (*types.CLASSES.values(), types.CLASSES["number"], (types.F32, types.F64))


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]


class File:
    """What the ops and helpers of one spec share."""

    def __init__(self, seed):
        self.dice = dice = Dice(seed)
        self.preamble = []
        self.slips = dice.choice((0, 0.03, 0.1, 0.2))
        """How often a step is made slightly wrong."""
        self.elements = [
            dice.choice((types.I64, types.I32, types.F32, types.F32, types.F16)),
            dice.choice(list(types.ELEMENTS.values())),
        ]
        if dice.chance(0.35):
            self.elements[0] = ir.TypeParameter("T", dice.choice(_CLASSES))
        self.extents = [*SIZES[: dice.choice((1, 2, 2, 3, 3))] * 3, dice.choice((STATIC_SIZE, "3", "8", "N"))]
        self._numbers = itertools.count(1)

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"


@dataclass
class Draft:
    """An op that is being written."""

    file: File
    fuel: int
    """How many more statements it may have, apart from the write that ends each block."""
    mutates: bool
    signature: Signature = field(default_factory=Signature)
    arrays: list[Variable] = field(default_factory=list)
    """Those that the whole body sees."""
    opening: list[str] = field(default_factory=list)


@dataclass(eq=False)
class ParallelLoop:
    kind: str
    rules: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Index:
    """An i64 expression that is meant to lie in `0..extent`."""

    text: str
    extent: str
    separates: frozenset[ParallelLoop] = frozenset()
    """The loops in which no two iterations give it the same value."""
    is_counter: bool = False
    """Whether it is a loop's variable, and so safe in the bounds of another loop."""


@dataclass
class Scope:
    op: Draft
    indices: list[Index] = field(default_factory=list)
    scalars: list[Variable] = field(default_factory=list)
    local_arrays: list[Variable] = field(default_factory=list)
    loops: list[ParallelLoop] = field(default_factory=list)
    jumps: tuple[str, ...] = ()
    in_loop: bool = False
    nesting: int = 0
    block_team: tuple[str, ...] = ()
    """In a `blocks` loop, the usual extents of its `threads` loops."""
    team: tuple[str, ...] | None = None
    """The extents of the enclosing `threads` loop."""

    @property
    def file(self):
        return self.op.file

    @property
    def dice(self):
        return self.file.dice

    @property
    def arrays(self):
        return [array for array in self.op.arrays + self.local_arrays if array.team in (None, self.team)]

    def inner(self, **changes):
        lists = {name: list(getattr(self, name)) for name in ("indices", "scalars", "local_arrays", "loops")}
        return replace(self, **lists | {"nesting": self.nesting + 1} | changes)

    def slips(self):
        return self.dice.chance(self.file.slips)

    def attempt(self, makers, *arguments):
        """What one of the weighted `makers` makes. Those that give None don't apply here."""
        while (made := self.dice.weighted(makers)(self, *arguments)) is None:
            pass
        return made

    def recent(self, items):
        """One of `items`, the later the likelier."""
        return self.dice.choices(items, [(1 + position) ** 2 for position in range(len(items))])[0]

    def extent(self):
        return self.dice.choice(self.file.extents)

    def element(self):
        return self.dice.choice([*self.file.elements, self.file.elements[0], types.I64])

    def argument(self, stem, element, shape=(), **traits):
        argument = Variable(self.file.name(stem), element, shape, **traits)
        self.op.signature.arguments.append(argument)
        if shape and not argument.optional:
            self.op.arrays.append(argument)
        return argument

    def result(self, element, shape):
        """No other statement sees it, unless it is added to their arrays."""
        result = Variable(self.file.name("out"), element, shape, writable=True)
        self.op.signature.results.append(result)
        return result

    def index_argument(self, shape, extent, order=None, **traits):
        """An argument whose values lie in `0..extent`, though the signature may say so badly or not at all."""
        dice, stated = self.dice, ("0", extent)
        if self.slips():
            wrong = [None, ("0", f"{extent} + 1"), ("-1", extent)]
            stated = dice.choice(wrong if order else [*wrong, None, ("0", ""), ("", extent)])
        element = dice.choice((types.I32, types.I64, INDEX if shape else types.I64, dice.choice(types.INTEGERS)))
        return self.argument("idx", element, shape, indexes=extent, order=order, stated=stated, **traits)

    def pins(self, variable, use):
        """The subscripts, by axis, that this use of `variable` must have. None if no such use is free of races."""
        pins, rules = {}, {}
        for loop in self.loops[variable.depth :] if variable.writable else ():
            if variable.team and loop.kind == "threads":
                continue
            rule = rules[loop] = loop.rules.get(variable) or self._new_rule(loop, variable, use, pins)
            if isinstance(rule, tuple):
                axis, index = rule
                if index not in self.indices or pins.setdefault(axis, index) != index:
                    return None
            elif rule != use and {rule, use} != {"+", "-"}:
                return {} if variable.shape and self.slips() and self.slips() else None
        for loop, rule in rules.items():
            loop.rules[variable] = rule
        return pins

    def _new_rule(self, loop, variable, use, pins):
        options = [
            (axis, index)
            for axis, extent in enumerate(variable.shape)
            for index in self.indices
            if loop in index.separates and index.extent == extent and pins.get(axis, index) == index
        ]
        if options and (use == "store" or self.dice.chance(0.4)):
            return next((option for option in options if option in pins.items()), self.dice.choice(options))
        return None if use == "store" else use
