"""How hard an op is tested."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    targets: Sequence[str] | None = None
    """By default, all that this machine has."""
    instances: int = 3
    """How many variants are compiled, for each target."""
    examples: int = 30
    """How many calls each of them gets."""
    steps: int = 30_000
    """How many statements and iterations the interpreter may spend on a call."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("instances", 1), ("examples", 1), ("steps", 1), ("seed", 0)):
            if getattr(self, name) < least:
                raise ValueError(f"{name} is {getattr(self, name)}, but must be at least {least}")
