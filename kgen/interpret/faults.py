"""The ways in which an interpreted call ends without a result."""

from __future__ import annotations

from kgen.ir import Check

Scalar = bool | int | float
Bounds = tuple[int | None, int | None]


class Fault(Exception):
    """A check failed. `Check` says what `value` and `bounds` are for each kind.

    `position` is the element's index for an array's invariant, and otherwise the values of `check.position`.
    """

    def __init__(
        self, check: Check, position: tuple[int, ...], value: Scalar | None = None, bounds: Bounds | None = None
    ) -> None:
        super().__init__(check, position, value, bounds)
        self.check = check
        self.position = position
        self.value = value
        self.bounds = bounds

    def __str__(self) -> str:
        span = self.check.span
        return (
            f"{span.source.name}:{span.line}: the {self.check.kind} check of `{span.text}` failed"
            f" at {self.position}, with value {self.value} and bounds {self.bounds}"
        )


class OutOfSteps(Exception):
    """The call took more statements and iterations than it was allowed."""


class Undefined(Exception):
    """An operation has no result. The node that asked for it turns this into a `Fault` of its own check."""

    def __init__(self, kind: str, value: Scalar | None = None, bounds: Bounds | None = None) -> None:
        super().__init__(kind, value, bounds)
        self.kind = kind
        self.value = value
        self.bounds = bounds
