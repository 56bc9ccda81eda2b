"""What the passes decide about a kernel as a whole, on each target. Lowering only reads it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kgen import ir
from kgen.ir.plan import Axis
from kgen.ir.types import F64

_ONCE = ir.Const(1.0, F64)
BLOCK_SIZE = 256


@dataclass(frozen=True)
class Privatization:
    """How a CPU's tasks share the arrays that they contend for. With neither way open, one task does it all."""

    targets: tuple[ir.Array, ...]
    copied: Mapping[ir.Array, str]
    """Each target with its operator, or nothing if one of them can't be privatised."""
    may_own: ir.Expr
    """Whether each task may instead run every iteration, and update only its own rows."""
    row: Axis | None
    """The nest's last axis, if it is the last subscript of every update."""
    is_harmless: bool = False
    """Whether the updates are stores of `true`, which are right without copies too."""
    only_row: ir.Expr | None = None
    """The row that all of an iteration's updates are in, in a form that is safe to evaluate ahead of it."""
    free_axes: tuple[int, ...] = ()
    """The axes of the nest that can be cut with no copies, since its parts then reach different elements."""
    free_inside: tuple[int, ...] = ()
    """Those that are free in a call where the outermost axis has one iteration."""


@dataclass(frozen=True)
class CpuSchedule:
    work: ir.Expr
    is_uneven: bool
    """Whether some loop's length depends on data."""
    is_guess: bool
    """Whether some loop's length is a mere guess."""
    privatization: Privatization | None = None
    reorders: bool = False
    """Whether guards may fail out of order."""
    is_tiled: bool = False
    """Whether the nest's one axis runs in tiles, which a narrower task would cut short."""
    on_stack: frozenset[ir.Array] = frozenset()
    stack_parts: int | None = None
    """How many arrays share the stack, if more than usual. One that outgrows its part goes to the heap."""


@dataclass(frozen=True)
class Coarsening:
    """A GPU thread runs a *pack* of neighbouring iterations, each in its own *slot*.

    Outside a `ForEachSlot`, a statement that has a packed variable loads, stores or updates a whole pack.
    """

    along: tuple[Axis, ...]
    """Whose iterations those are: the nest's last axis, or some of the team loops."""
    packed: frozenset[ir.Var]
    """The variables that have a value for each slot."""
    axes: tuple[tuple[ir.Array, int], ...]
    """The arrays that are accessed in packs, and along which axis."""
    types: tuple[ir.Type, ...]
    """What a pack's width depends on."""
    keeps_order: ir.Expr
    """A condition on the types. Without it the first fault might change, and a pack has one slot."""
    shifts: tuple[ir.Expr, ...] = ()
    """What some subscripts add to the variable. Unless the width divides them all, a pack has one slot."""


@dataclass(frozen=True)
class GpuSchedule:
    only_if: ir.Expr | None = None
    """A constant of the instance. Without it the kernel is never launched, and need not be compiled."""
    dropped: Axis | None = None
    """The nest's last axis, in the version for calls in which it has one iteration."""
    clamped: frozenset[ir.Array | ir.Var] = frozenset()
    coarsening: Coarsening | None = None
    team: Literal["thread", "lanes", "block"] = "thread"
    """Who runs an iteration. The launch gives a team of `lanes` its size: part of a warp, or a whole block."""
    block_size: int = BLOCK_SIZE
    """The most threads of a block."""
    team_loops: frozenset[ir.Var] = frozenset()
    grouped: frozenset[ir.Var] = frozenset()
    """The team loops of which a *group* of lanes runs each iteration, and shares out the team loops inside it."""
    group_hint: ir.Expr = _ONCE
    """The usual length of those inner loops."""
    size_hints: tuple[ir.Expr, ...] = ()
    """For lanes: a team loop's usual length, and the extent coalesced without them. For a block: its threads."""
    shared: tuple[ir.Array, ...] = ()
    """The arrays in shared memory. Each team has its own."""
    spread: frozenset[ir.Array] = frozenset()
    """An iteration's arrays of which each lane keeps its own columns, in registers. They fix the team's size."""
    contended: frozenset[ir.Array] = frozenset()
    stamps: Mapping[ir.Array, ir.Array] = field(default_factory=dict)
    """For each contended target of `last=`, where it is noted whose store each element holds."""
    unordered: frozenset[ir.Array] = frozenset()
    """The contended arrays whose bits depend on the order in which atomics meet."""
    meeting_axes: tuple[Axis, ...] = ()
    """The axes of the nest along which iterations may meet in an unordered array."""
    has_columns: bool = False
    """Whether only iterations with the same last variable do."""
    batched: frozenset[ir.Var] = frozenset()
    """The team loops that only reduce, of which a lane makes several trips at once. One `make_room` serves all."""
    cut: Mapping[ir.Var, tuple[ir.Expr, ir.Expr]] = field(default_factory=dict)
    """The team loops that may be cut into pieces, with their usual and their greatest length."""
    copied: Mapping[ir.Array, str] = field(default_factory=dict)
    polls: bool = False
    """Whether threads look out for earlier faults. Each block then takes one stretch of the iterations, in order."""
    updates: ir.Expr = _ONCE
    """An estimate of how often each accumulation is made."""
