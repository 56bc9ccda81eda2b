"""Which arrays several iterations of a kernel update, and which of those can be privatised."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import ir
from kgen.analysis import dependence, effects
from kgen.ir.build import TRUE
from kgen.ir.plan import Axis
from kgen.ir.walk import arrays_read, find


def contended_arrays(op: ir.Op, nest: Sequence[Axis], body: ir.Block) -> list[ir.Array]:
    """The arrays of which two iterations of the nest may accumulate into the same element."""
    local = effects.allocated_in(body)
    return [
        array
        for array in dict(effects.accumulations(body))
        if array not in local and any(dependence.is_contended(op, axis.variable, array) for axis in nest)
    ]


def free_axes(op: ir.Op, nest: Sequence[Axis], body: ir.Block) -> tuple[int, ...]:
    """The axes on which iterations with different values never meet, whatever their other variables are."""
    arrays = contended_arrays(op, nest, body)

    def is_free(depth: int, array: ir.Array) -> bool:
        # The prover speaks of one loop while those around it stand still.
        is_proved = not any(dependence.is_contended(op, axis.variable, array) for axis in nest[: depth + 1])
        return is_proved or dependence.has_own_row(nest[depth].variable, array, body)

    return tuple(depth for depth in range(len(nest)) if all(is_free(depth, array) for array in arrays))


def accumulators(body: ir.Block) -> dict[ir.Array, set[str]]:
    """The outer arrays that `body` accumulates into and neither reads nor stores to, each with its operators."""
    excluded = arrays_read(body) | {store.target.array for store in find(body, ir.Store)} | effects.allocated_in(body)
    operators: dict[ir.Array, set[str]] = {}
    for array, step in effects.accumulations(body):
        if array not in excluded:
            operators.setdefault(array, set()).add("+" if step.operator == "-" else step.operator)
    return operators


def privatizable(body: ir.Block) -> dict[ir.Array, str]:
    """The arrays whose updates may go to private copies, each with the operator that merges the copies."""
    return {array: min(found) for array, found in accumulators(body).items() if len(found) == 1 and found != {"last"}}


def scattered_flags(nest: Sequence[Axis], body: ir.Block) -> list[ir.Array]:
    """The outer arrays to which `body` only stores `true`, at places that data decides. `|` merges their copies."""
    stores, variables = find(body, ir.Store), {axis.variable for axis in nest}
    excluded = {store.target.array for store in stores if store.value != TRUE}
    excluded |= arrays_read(body) | effects.allocated_in(body) | dict(effects.accumulations(body)).keys()
    scattered = (store.target.array for store in stores if variables.isdisjoint(store.target.indices))
    return [array for array in dict.fromkeys(scattered) if array not in excluded]
