"""Verifying an invariant, element by element."""

from __future__ import annotations

from kgen import ir
from kgen.interpret.arithmetic import sort_key
from kgen.interpret.expressions import State
from kgen.interpret.faults import Fault, Scalar


def verify(invariant: ir.Verify, state: State) -> None:
    """Raises the fault at the lowest position, if there is one."""
    check, subject = invariant.check, invariant.subject
    low, high, padding = (
        None if expr is None else state.value(expr) for expr in (invariant.low, invariant.high, invariant.padding)
    )
    elements = [((), state.value(subject))] if isinstance(subject, ir.Var) else list(state.memory(subject).items())
    earlier: set[Scalar] = set()
    previous: Scalar | None = None
    for count, (position, value) in enumerate(elements, 1):
        if value == padding:
            continue
        descends = previous is not None and sort_key(value) < sort_key(previous)
        match check.kind:
            case "range":
                broken = (low is not None and value < low) or (high is not None and value >= high)
            case "sorted":
                broken = descends
            case "unique":
                broken = value in earlier
            case _:
                broken = descends or (count == 1 and value != low) or (count == len(elements) and value != high)
        if broken:
            raise Fault(check, position, value, (low, high) if check.kind == "range" else None)
        earlier.add(value)
        previous = value
