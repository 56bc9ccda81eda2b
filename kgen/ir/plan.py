"""An op as steps that the host takes, some of which launch kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from kgen import ir
from kgen.diagnostics import Span

Target = Literal["cpu", "cuda"]

THOROUGH = ir.Var("@thorough", ir.BOOL)
"""Whether the call is being repeated to find its first fault. No invariant is then left to a kernel that uses it."""


@dataclass(frozen=True)
class Axis:
    variable: ir.Var
    start: ir.Expr
    stop: ir.Expr


@dataclass(frozen=True)
class Stage:
    """A kernel: `body` for each point of a rectangular nest, or once if there is no nest.

    Each load of an array in `fused` is followed by that invariant's test of the value.
    """

    label: str
    span: Span
    nest: tuple[Axis, ...]
    body: ir.Block
    fused: tuple[ir.Verify, ...] = ()
    is_blocks: bool = False
    like: Stage | None = None
    """A plainer stage that does as much work, for estimates."""
    opening: ir.Block = ()
    closing: ir.Block = ()
    """On a GPU, what each thread does first, and what the one that ends the reduction does last."""


@dataclass(frozen=True)
class Compute:
    """Statements on integers and bools, which the host runs itself."""

    statement: ir.Statement


@dataclass(frozen=True)
class Branch:
    condition: ir.Expr
    then: Steps
    otherwise: Steps = ()


@dataclass(frozen=True)
class Count:
    axis: Axis
    step: ir.Expr | None
    body: Steps


@dataclass(frozen=True)
class Repeat:
    body: Steps


@dataclass(frozen=True)
class Reserve:
    array: ir.Array
    zeroed: ir.Expr


@dataclass(frozen=True)
class Hold:
    """`held` is new if the condition holds, and otherwise is `array` itself. Only 16-bit floats change their type."""

    held: ir.Array
    array: ir.Array
    is_new: ir.Expr


@dataclass(frozen=True)
class NewCell:
    """Makes room on the device for a top-level scalar that kernels compute."""

    cell: ir.Var


@dataclass(frozen=True)
class Read:
    """Brings a cell's value to the host, which on a GPU is a wait."""

    variable: ir.Var
    cell: ir.Var


@dataclass(frozen=True)
class Scan:
    """Turns terms into running totals, in place. The term at position p is in element p + 1."""

    offsets: ir.Offsets


@dataclass(frozen=True)
class Counting:
    """Running totals of `condition`, kept as kgen/passes/gpu/counting.py says. The last goes to the cell `total`."""

    offsets: ir.Offsets
    condition: ir.Expr
    groups: ir.Array
    tiles: ir.Array
    total: ir.Var


@dataclass(frozen=True)
class Sort:
    order: ir.Array
    keys: ir.Array


@dataclass(frozen=True)
class FindRepeats:
    array: ir.Array
    invariant: ir.Verify


@dataclass(frozen=True)
class Tests:
    """One GPU kernel that tests several invariants, each if its condition holds. An earlier one's fault comes first."""

    label: str
    span: Span
    parts: tuple[tuple[ir.Expr, Stage | FindRepeats], ...]


Launching = Stage | Scan | Counting | Sort | FindRepeats | Tests
Step = Launching | Compute | Branch | Count | Repeat | Reserve | Hold | NewCell | Read
Steps = tuple[Step, ...]


def with_steps(step: Step, change: Callable[[Steps], Steps]) -> Step:
    """Changes the steps under a branch or a loop."""
    match step:
        case Branch():
            return replace(step, then=change(step.then), otherwise=change(step.otherwise))
        case Count() | Repeat():
            return replace(step, body=change(step.body))
    return step


@dataclass(frozen=True)
class Scalars:
    """Where each top-level scalar lives."""

    host: frozenset[ir.Var]
    cells: frozenset[ir.Var]
    recomputed: tuple[ir.Declare, ...]
    """Kernels work these out for themselves: floats, which the host doesn't compute, and constants."""
    static: frozenset[ir.Var]
    """Those that are constant in an instance."""


@dataclass(frozen=True)
class Plan:
    op: ir.Op
    steps: Steps
    scalars: Scalars
    fuses: bool
    """Whether a call that isn't thorough may meet another fault before the first."""
