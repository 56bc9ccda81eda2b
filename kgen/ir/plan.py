"""An op on its way through the passes. Once its kernels are outlined, it is steps that the host takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir.expressions import new_origin
from kgen.ir.walk import kept

if TYPE_CHECKING:
    from kgen.ir.schedules import CpuSchedule, GpuSchedule

THOROUGH = ir.Var("@thorough", ir.BOOL)
"""Whether the call must meet its first fault first: it is being repeated to find that, or it is deferred and can't be.
No invariant is then left to a kernel that uses it, but for those of `Plan.diagnosed` in a deferred call."""
CAREFUL = ir.Var("@careful", ir.BOOL)
"""Whether this is the instance for a call that is known to fail, which alone has the guards of `host` verdicts."""

Role = Literal["loop", "step", "test", "fill", "copy"]
"""What a kernel runs: the spec's parallel loop or other statements, an invariant's test, or an array's fill or copy."""


@dataclass(frozen=True)
class Axis:
    variable: ir.Var
    start: ir.Expr
    stop: ir.Expr
    origin: int = new_origin()


@dataclass(frozen=True)
class Kernel:
    """`body` for each point of a rectangular nest, or once if there is no nest.

    Each load of an array in `fused` is followed by that invariant's test of the value.
    """

    label: str
    span: Span
    nest: tuple[Axis, ...]
    body: ir.Block
    fused: tuple[ir.Verify, ...] = ()
    role: Role = field(default="loop", kw_only=True)
    is_blocks: bool = False
    opening: ir.Block = ()
    """What each thread does first."""
    closing: ir.Block = ()
    """What the thread that ends the kernel's reduction does last."""
    carries: tuple[ir.Carry, ...] = ()
    """Those that a GPU's thread keeps from one point of the nest to the next."""
    holds_nest: bool = False
    """Whether the body has become a task's own loops over its part of the nest."""
    like: Kernel | None = None
    """A plainer kernel that does as much work, for estimates."""
    cpu: CpuSchedule | None = None
    gpu: GpuSchedule | None = None
    notes: tuple[str, ...] = ()
    """What the passes have done to it, in a user's words."""


@dataclass(frozen=True)
class Compute:
    """Statements on integers and bools, which the host runs itself."""

    statement: ir.Statement


@dataclass(frozen=True)
class Branch:
    condition: ir.Expr
    then: Steps
    otherwise: Steps = ()
    origin: int = new_origin()


@dataclass(frozen=True)
class Count:
    axis: Axis
    step: ir.Expr | None
    body: Steps


@dataclass(frozen=True)
class Repeat:
    body: Steps
    origin: int = new_origin()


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
    is_logged: ir.Expr | None = None
    """If this holds, what is written to `held` is undone should the call not finish."""


@dataclass(frozen=True)
class ReserveScalar:
    """Makes room on the device for a top-level scalar that kernels compute."""

    scalar: ir.Var


@dataclass(frozen=True)
class Read:
    """Brings a device scalar's value to the host, which on a GPU is a wait."""

    variable: ir.Var
    scalar: ir.Var


@dataclass(frozen=True)
class Scan:
    """Turns terms into running totals, in place. The term at position p is in element p + 1."""

    offsets: ir.Offsets


@dataclass(frozen=True)
class Counting:
    """Builds the rank bit-vector of `condition`: see kgen/passes/scans/bit_vector.py. Its count goes to `total`."""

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
    parts: tuple[tuple[ir.Expr, Kernel | FindRepeats], ...]


Launching = Kernel | Scan | Counting | Sort | FindRepeats | Tests
Step = Launching | Compute | Branch | Count | Repeat | Reserve | Hold | ReserveScalar | Read
Steps = tuple[Step, ...]


def with_steps(step: Step, change: Callable[[Steps], Steps]) -> Step:
    """Changes the steps under a branch or a loop."""
    names = ("then", "otherwise") if isinstance(step, Branch) else ("body",) * isinstance(step, Count | Repeat)
    changed = {name: kept(getattr(step, name), change(getattr(step, name))) for name in names}
    return step if all(new is getattr(step, name) for name, new in changed.items()) else replace(step, **changed)  # type: ignore[arg-type]


def with_kernels(steps: Steps, change: Callable[[Kernel], Step]) -> Steps:
    """In `Tests`, a kernel must stay one."""

    def visit(step: Step) -> Step:
        if isinstance(step, Tests):
            parts = tuple((when, change(test) if isinstance(test, Kernel) else test) for when, test in step.parts)
            return replace(step, parts=parts)  # type: ignore[arg-type]
        return change(step) if isinstance(step, Kernel) else with_steps(step, lambda inner: with_kernels(inner, change))

    return kept(steps, tuple(map(visit, steps)))


def steps_in(steps: Steps) -> Iterator[Step]:
    for step in steps:
        yield step
        match step:
            case Branch():
                yield from steps_in(step.then + step.otherwise)
            case Count() | Repeat():
                yield from steps_in(step.body)
            case Tests():
                yield from (test for _, test in step.parts)


def logged_holds(steps: Steps) -> list[Hold]:
    """An undo log's number is its place here."""
    return [step for step in steps_in(steps) if isinstance(step, Hold) and step.is_logged]


@dataclass(frozen=True)
class Scalars:
    """Where each top-level scalar lives."""

    host: frozenset[ir.Var] = frozenset()
    device: frozenset[ir.Var] = frozenset()
    recomputed: tuple[ir.Declare, ...] = ()
    """Kernels work these out for themselves: floats, which the host doesn't compute, and constants."""
    static: frozenset[ir.Var] = frozenset()
    """Those that are constant in an instance."""


@dataclass(frozen=True)
class Plan:
    op: ir.Op
    """Passes change its body until they outline it. After that it is only looked at."""
    steps: Steps | None = None
    scalars: Scalars = Scalars()
    fused: Mapping[ir.Verify, ir.Expr] = field(default_factory=dict)
    """The ranges that the body tests as it loads, each with the condition that it then tests every element."""
    carried: frozenset[ir.Verify] = frozenset()
    """The invariants that a loop of the body tests."""
    diagnosed: tuple[ir.Verify, ...] = ()
    """Invariants that are tested in passing, and that a GPU kernel which fails in a deferred call goes through."""
    like: Mapping[ir.Var, ir.Loop] = field(default_factory=dict)
    """For the variable of a loop that a pass has made, a plainer loop that does as much work."""
    countings: Mapping[ir.Array, Counting] = field(default_factory=dict)
    tests_late: bool = False
    """Whether a call that isn't thorough may meet another fault before the first."""
    left_out: tuple[str, ...] = ()
    """Each optional pass whose result the verifier couldn't follow, in a user's words."""

    def with_body(self, body: ir.Block) -> Plan:
        return self if kept(self.op.body, body) is self.op.body else replace(self, op=replace(self.op, body=body))
