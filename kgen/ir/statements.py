"""Statements. They mean what they do when run in order, one iteration after another.

The checker has inlined helpers and calls, and spelled out reductions: `sum(e for k in a..b)` is a variable
and a parallel loop that accumulates into it, and `require all(...)` a parallel loop around a `Require`.
"Top level" below means outside every loop, perhaps under an `if`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kgen.diagnostics import Span
from kgen.ir.expressions import Array, Check, Const, Expr, Load, Var, new_origin
from kgen.ir.types import BOOL

Accumulation = Literal["+", "-", "*", "min", "max", "|", "&", "last"]


@dataclass(frozen=True)
class Declare:
    """Brings a variable into scope until the end of its block. Each variable has one."""

    variable: Var
    value: Expr
    span: Span


@dataclass(frozen=True)
class Assign:
    """Never to a loop variable, an argument, a size, or a variable from outside an enclosing parallel loop."""

    variable: Var
    value: Expr
    span: Span


@dataclass(frozen=True)
class Store:
    """As in Python, `value` is evaluated before the target's subscripts. It has the element's type."""

    target: Load
    value: Expr
    span: Span


@dataclass(frozen=True)
class Accumulate:
    """The target's subscripts are evaluated and checked before `value`. Unsigned integers wrap at the target's width.

    `value` has the target's type or its `wide`; for `min`, `max` and `last` it is known to fit, and `|` and `&` take
    only the bits that the target has.
    In a spec's IR, a variable is the target only when it is from outside an enclosing parallel loop, which then doesn't
    read it and uses one operator on it (`+` and `-` count as one), never `last`. Otherwise `acc += v` is an `Assign`.

    Signed totals are exact, and those of f16 and bf16 are held in f32, until a `Settle`. With `fuses`, a float `value`
    that is a product is added without being rounded first.
    """

    target: Load | Var
    operator: Accumulation
    value: Expr
    span: Span
    fuses: bool = False


@dataclass(frozen=True)
class Settle:
    """Ends the accumulations into `subject` of its *region*: the statement before it, other `Settle`s aside.

    A signed total must now fit its type, or `check` fails. It fails too at a load in the region, if the total so far
    doesn't fit. An f16 or bf16 total is rounded, unless its array was allocated inside a parallel loop.
    A region that isn't `whole` reaches one element, and no other iteration of a loop around it does. One that is
    stands outside every parallel loop that its array does, and reports the lowest element's index as the position.
    A statement's `Settle`s are in this order: single elements, whole arrays, variables.
    """

    subject: Array | Var
    whole: bool
    check: Check | None
    span: Span


@dataclass(frozen=True)
class ArgReduce:
    """A step of `argmin` or `argmax`, directly in the parallel loop over `candidate`, perhaps under an `if`.

    It takes `value` into `best` and `candidate` into `winner` if `found` is false or `value` is strictly better,
    and sets `found`. NaN is better than any number. The three are declared just before the loop.
    """

    operator: Literal["min", "max"]
    found: Var
    best: Var
    winner: Var
    value: Expr
    candidate: Var
    span: Span


@dataclass(frozen=True)
class Allocate:
    """Brings an array into scope, filled with `fill`, of its element type, or else with zeros.

    Its extents are known not to be negative; past `SIZE_LIMIT` it raises MemoryError. A result is allocated once,
    outside every loop and `if`. Scratch inside a loop, and `private`, have constant or static extents. `shared`
    and `private` stand in a `blocks` loop outside its `threads` loops, and have no `fill`. The extents of `shared`,
    and of the `threads` loops that use a `private`, mention only variables from outside the `blocks` loop.
    """

    array: Array
    fill: Expr | None
    span: Span
    zeroed: Expr | None = field(default=None, kw_only=True)
    """From a pass: when an array with no `fill` needs its zeros, if not always."""
    alias: Array | None = field(default=None, kw_only=True)
    is_new: Expr | None = field(default=None, kw_only=True)
    """From a pass: unless this holds, the array is `alias` under another name. If it does, it isn't filled."""
    is_logged: Expr | None = field(default=None, kw_only=True)
    """From a pass: if this holds, what is written under this name is undone should the call not finish."""


class Lanes(NamedTuple):
    """A CPU's loop that runs `width` iterations in step, each in a vector *lane*, and masks those that don't take part.

    Each lane goes through the body in order, so what was proved of an iteration holds for it. A guard that fails in any
    lane fails the call, and the careful instance, which has no lanes, finds the first fault.
    """

    width: Var
    element_bits: Expr
    """Those of the type that the width was chosen for."""
    length: Expr
    """The loop's, if the instance fixes it, and otherwise -1. All three are constants of the instance."""
    varying: frozenset[Var | Array]
    """What has a value for each lane. Everything else is *uniform*: all lanes share it."""
    has_whole: bool
    """Whether vectors in which every lane takes part have a version of their own."""
    may_overlap: bool
    """Whether the last vector may run some iterations again, so as to be whole too."""
    ends_narrow: bool
    """Whether masked vectors are one register wide, and go round more often."""


class Carry(NamedTuple):
    """From a pass: where a long f32 sum hands its total so far, while a loop runs. The sum is whole again after it."""

    variable: Var
    """What the intrinsics for carries know it by."""
    subject: Array | Var


class LoopForm(NamedTuple):
    """How a loop is written for the C++ compiler. It changes no result but a float sum's rounding."""

    unroll: int | Literal["fully", "turns", "ragged_turns", "row_copies", "in_flight"] | None = None
    """So many iterations go together. The names are constants of the headers."""
    is_independent: bool = False
    """Whether the compiler may vectorise it with no regard for aliasing, and regroup the sums in `regrouped`."""
    regrouped: tuple[Var, ...] = ()
    staggered: tuple[Var, ...] = ()
    """Sums whose terms go to several parts in turn, so that no addition waits for the one before."""
    is_ragged: bool = False
    lanes: Lanes | None = None
    why_scalar: str | None = None
    """For an innermost loop that doesn't run in vectors: why not, as a clause for a user."""
    is_scalar: bool = False
    """Whether it can't be vectorised, so that f16 is best converted one value at a time."""


@dataclass(frozen=True)
class Loop:
    """Runs `body` for `variable` in `start..stop`. The i64 bounds and `step` are evaluated once, in that order.

    Only `for` has a step, known to be positive, and only `for` may be left by `Break`. The other kinds are parallel.
    Several variables are loops nested directly in each other. `blocks` stands outside every other parallel loop,
    and `threads` inside `blocks` and outside every `parallel`. The bounds of both have no checks or loads, and those
    of one nest don't mention its variables. A `private` array is used only in `threads` nests of equal bounds, and
    each iteration of the nest has its own.
    """

    kind: Literal["for", "parallel", "blocks", "threads"]
    variable: Var
    start: Expr
    stop: Expr
    body: Block
    span: Span
    step: Expr | None = None
    label: str | None = None
    """What a loop that isn't the spec's own is for."""
    form: LoopForm = field(default=LoopForm(), kw_only=True)
    carries: tuple[Carry, ...] = field(default=(), kw_only=True)
    origin: int = new_origin()

    @property
    def is_parallel(self) -> bool:
        return self.kind != "for"


@dataclass(frozen=True)
class While:
    condition: Expr
    body: Block
    span: Span
    carries: tuple[Carry, ...] = field(default=(), kw_only=True)
    origin: int = new_origin()


@dataclass(frozen=True)
class If:
    condition: Expr
    then: Block
    otherwise: Block
    span: Span
    origin: int = new_origin()


@dataclass(frozen=True)
class Break:
    span: Span


@dataclass(frozen=True)
class Continue:
    """Ends this iteration of the innermost loop, of any kind."""

    span: Span


@dataclass(frozen=True)
class Require:
    """Raises unless `condition` holds. `value`, without checks, is what the error reports."""

    condition: Expr
    check: Check
    span: Span
    value: Expr | None = None


@dataclass(frozen=True)
class Verify:
    """An invariant, at the top level: the arguments' open the body, in order, and an inlined op brings its own.

    `check.kind` says which: `range` (of integers), `sorted` (one axis, NaN last), `unique` (integers, over all axes)
    or `partitions` (integers, one axis, not empty: first `low`, last `high`, non-decreasing). The fault is the one
    at the lowest position. `low`, `high` and `padding` are i64 expressions without checks or loads.
    """

    subject: Array | Var
    check: Check
    span: Span
    low: Expr | None = None
    high: Expr | None = None
    padding: Expr | None = None


@dataclass(frozen=True)
class Offsets:
    """At the top level: allocates i64 `array[count + 1]`, and fills it with the running totals of `term`.

    For `variable` in `0..count`, independently, `body` runs and the i64 `term` is evaluated. Only then are the terms
    added up; `check` is the overflow of a total, and reports that term's position. `count` is like an extent.
    """

    array: Array
    variable: Var
    count: Expr
    body: Block
    term: Expr
    check: Check
    span: Span
    origin: int = new_origin()


@dataclass(frozen=True)
class Argsort:
    """As `Offsets`, but i64 `array[count]` gets the values of `variable` in the stable order of `term`, NaN last."""

    array: Array
    variable: Var
    count: Expr
    body: Block
    term: Expr
    span: Span
    origin: int = new_origin()


@dataclass(frozen=True)
class Evaluate:
    """From a pass: evaluates `value` for its checks, or for an intrinsic's effect."""

    value: Expr
    span: Span


@dataclass(frozen=True)
class Guard:
    """From the last passes: if `fails`, reports `check` and leaves. With no check it only leaves.

    `value`, `low` and `high` are what the error reports. `mentions` are the variables that its message explains.
    `can_fail` is a condition on the instance, without which it never does.
    """

    check: Check | None
    fails: Expr
    span: Span
    value: Expr | None = None
    low: Expr | None = None
    high: Expr | None = None
    mentions: tuple[str, ...] = ()
    can_fail: Expr = field(default=Const(True, BOOL))


@dataclass(frozen=True)
class Atomic(Accumulate):
    """From the GPU's passes: an accumulation into an element that other threads may reach too.

    A `merged` one first joins a warp's updates of one element. A `privatized` one goes to the block's copy, if there is
    one. A `stamped` one is a `last=` that notes whose store the element holds.
    """

    way: Literal["plain", "merged", "privatized", "stamped"] = "plain"


@dataclass(frozen=True)
class Barrier:
    """From the GPU's passes: each thread of the team waits for the others, and then sees what they have written."""

    span: Span


@dataclass(frozen=True)
class ForEachSlot:
    """From a pass: runs `body` for each iteration of a GPU thread's pack, or for each active lane of a CPU's vector.

    On a GPU, what it declares outlives it.
    """

    body: Block
    span: Span


Statement = (
    Declare
    | Assign
    | Store
    | Accumulate
    | Settle
    | ArgReduce
    | Allocate
    | Loop
    | While
    | If
    | Break
    | Continue
    | Require
    | Verify
    | Offsets
    | Argsort
    | Evaluate
    | Guard
    | Atomic
    | Barrier
    | ForEachSlot
)
Block = tuple[Statement, ...]
