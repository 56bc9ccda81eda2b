"""What an op's signature says of its variables and arrays."""

from __future__ import annotations

from kgen import ir
from kgen.ir.walk import once_per_op


def signature_variables(op: ir.Op) -> frozenset[ir.Var]:
    scalars = (parameter.variable for parameter in op.parameters if isinstance(parameter, ir.ScalarParameter))
    return frozenset((*scalars, *(size.variable for size in op.sizes)))


@once_per_op
def size_variables(op: ir.Op) -> frozenset[ir.Var]:
    """Those of the signature that are never negative."""
    sizes = (p.variable for p in op.parameters if isinstance(p, ir.ScalarParameter) and p.role != "value")
    return frozenset((*sizes, *(size.variable for size in op.sizes)))


def static_variables(op: ir.Op) -> set[ir.Var]:
    """Those of the signature that are constant in an instance."""
    scalars = {p.variable for p in op.parameters if isinstance(p, ir.ScalarParameter) and p.role == "static"}
    return scalars | {size.variable for size in op.sizes if size.static}


def constant_arrays(op: ir.Op) -> set[ir.Array]:
    return {p.array for p in op.parameters if isinstance(p, ir.ArrayParameter) and not p.mutable}


def optional_arrays(op: ir.Op) -> set[ir.Array]:
    return {p.array for p in op.parameters if isinstance(p, ir.ArrayParameter) and p.optional}
