"""A spec, its calls and how they are to be run; and the report on that."""

import traceback
from collections import Counter
from dataclasses import dataclass, field

from tests.fuzz.inputs import Caller
from tests.fuzz.scopes import Dice
from tests.fuzz.specs import generate
from tests.fuzz.watching import Unsound

TARGETS = ("cpu", "simulator")
_MODES = ("optimised", "guards_all", "lowered", "fixes_widths", "deterministic", "freezes", "in_lanes")
_DETERMINISTIC_RUN = 100
"""Neighbouring seeds are deterministic together, since their instances need a batch of their own."""


@dataclass(frozen=True)
class Case:
    seed: int
    text: str
    calls: tuple[dict, ...]
    optimised: bool = False
    """Whether its CPU code is compiled with the flags that a user's is."""
    guards_all: bool = False
    """Whether it is compiled without the prover's verdicts."""
    lowered: bool = True
    """Whether thresholds are lowered, so that tiny loops are cut into tasks and pieces, and prefetch."""
    fixes_widths: bool = False
    """Whether the length of short rows is made a constant, as in a large call."""
    deterministic: bool = False
    freezes: bool = False
    """Whether the arrays that it doesn't write are frozen."""
    in_lanes: bool = False
    """Whether the outermost loop that can run in vector lanes does, whatever that gains."""
    targets: tuple[str, ...] = TARGETS

    @property
    def modes(self):
        return [mode for mode in _MODES if getattr(self, mode)]


def case_of(seed, optimised_share=0.0, lowered_share=0.35):
    """A case that keeps the real thresholds has calls that pass them."""
    text, signature = generate(seed)
    caller, dice = Caller(signature, seed), Dice(f"modes {seed}")
    optimised, guards_all, lowered, fixes_widths = map(dice.chance, (optimised_share, 0.07, lowered_share, 0.5))
    scales = ["short"] * 8 + ["long"] * 2 + ([] if lowered else ["longer", "huge" if dice.chance(0.12) else "large"])
    deterministic = seed // _DETERMINISTIC_RUN % 10 == 9
    freezes = Dice(f"freezes {seed}").chance(0.25)
    calls = tuple(map(caller.call, scales))
    modes = optimised, guards_all, lowered, lowered and fixes_widths, deterministic, freezes, dice.chance(0.4)
    return Case(seed, text, calls, *modes)


@dataclass(frozen=True)
class Failure:
    kind: str
    """Stays the same while a case is shrunk."""
    details: str


def failure_of(error):
    """Whatever kgen raises, other than its own errors, is a finding."""
    if isinstance(error, Unsound):
        return Failure("an unsound proof", str(error))
    return Failure(type(error).__name__, "".join(traceback.format_exception(error, limit=-4)))


@dataclass
class Report:
    stage: str = "ran"
    """Or else where the spec stopped: `mistyped`, `refused` by the prover, or `uncalled`."""
    calls: Counter = field(default_factory=Counter)
    runs: Counter = field(default_factory=Counter)
    """Those on a target, by what was special about them."""
    features: frozenset = frozenset()
    failure: Failure | None = None
