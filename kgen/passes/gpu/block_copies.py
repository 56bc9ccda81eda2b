"""Finds the contended arrays of which each block of a GPU may keep a copy, if the call shows them to be small."""

from __future__ import annotations

from collections.abc import Set

from kgen import ir
from kgen.analysis import effects
from kgen.analysis.placement import is_computable
from kgen.ir.walk import arrays_read, find


def arrays_to_copy(body: ir.Block, contended: Set[ir.Array], host: Set[ir.Var]) -> dict[ir.Array, str]:
    """Those that the kernel only accumulates into, each with its one operator."""
    operators: dict[ir.Array, set[str]] = {}
    for array, node in effects.accumulations(body):
        operators.setdefault(array, set()).add("+" if node.operator == "-" else node.operator)
    otherwise_used = arrays_read(body) | {store.target.array for store in find(body, ir.Store)}
    return {
        array: min(found)
        for array, found in operators.items()
        if array in contended and array not in otherwise_used | effects.allocated_in(body)
        if len(found) == 1 and found != {"last"} and is_computable(array.shape, host)
    }
