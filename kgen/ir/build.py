"""Makes small pieces of IR."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir import intrinsics, types
from kgen.ir.expressions import Operator
from kgen.ir.plan import Axis

TRUE, FALSE = ir.Const(True, ir.BOOL), ir.Const(False, ir.BOOL)
ZERO, ONE = ir.Const(0, ir.I64), ir.Const(1, ir.I64)
intrinsic = intrinsics.call
_LONGEST_RUN = 16
COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}


def element(array: ir.Array, *indices: ir.Expr) -> ir.Load:
    """An access that a pass invents, which the verifier must find in range."""
    return ir.Load(array, indices, (ir.IN_RANGE,) * len(indices))


def arithmetic(operator: Operator, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if right == ZERO and operator in ("+", "-"):
        return left
    return ir.Binary(operator, left, right, left.type)


def clamped(value: ir.Expr, first: ir.Expr, last: ir.Expr) -> ir.Expr:
    return arithmetic("min", arithmetic("max", value, first), last)


def both(*conditions: ir.Expr) -> ir.Expr:
    return _joined("and", TRUE, FALSE, conditions)


def either(*conditions: ir.Expr) -> ir.Expr:
    return _joined("or", FALSE, TRUE, conditions)


def _joined(operator: str, neutral: ir.Expr, deciding: ir.Expr, conditions: Sequence[ir.Expr]) -> ir.Expr:
    if deciding in conditions:
        return deciding
    parts = [condition for condition in dict.fromkeys(conditions) if condition != neutral] or [neutral]
    join = functools.partial(ir.Logic, operator)  # type: ignore[arg-type]
    while len(parts) > 1:  # in runs, since later stages recurse over the result
        parts = [functools.reduce(join, parts[at : at + _LONGEST_RUN]) for at in range(0, len(parts), _LONGEST_RUN)]
    return parts[0]


def negation(condition: ir.Expr) -> ir.Expr:
    match condition:
        case ir.Const(value=value):
            return ir.Const(not value, ir.BOOL)
        case ir.Unary(operator="not"):
            return condition.operand
    return ir.Unary("not", condition, ir.BOOL)


def folded(node: Any) -> ir.Expr:
    """One step of `rewrite` that works out conditions on constants."""
    match node:
        case ir.Compare(left=ir.Const(type=ir.I64) as left, right=ir.Const() as right):
            return ir.Const(COMPARISONS[node.operator](left.value, right.value), ir.BOOL)
        case ir.Logic(left=ir.Const(value=value)):
            return node.right if value == (node.operator == "and") else node.left
        case ir.Logic(right=ir.Const(value=value)) if value == (node.operator == "and"):
            return node.left
        case ir.Unary(operator="not", operand=ir.Const()):
            return negation(node.operand)
        case ir.Select(condition=ir.Const(value=value)):
            return node.then if value else node.otherwise
    return node  # type: ignore[no-any-return]


def is_float(type_: ir.Type) -> ir.Expr:
    while isinstance(type_, ir.Derived) and type_.rule in ("wide", "total", "held"):
        type_ = type_.operands[0]
    return ir.IsType(type_, types.FLOATS)


def is_among(type_: ir.Type, elements: Sequence[ir.Element]) -> ir.Expr:
    found = tuple(one for one in elements if one in types.possible(type_))
    return TRUE if len(found) == len(types.possible(type_)) else ir.IsType(type_, found) if found else FALSE


def converted(value: ir.Expr, type_: ir.Type) -> ir.Expr:
    return value if types.same(value.type, type_) else ir.Cast(value, type_)


def identity(operator: str, type_: ir.Type) -> ir.Expr:
    """What an accumulation starts from. A sum's is negative, since 0.0 + -0.0 loses the sign."""
    if operator in ("min", "max"):
        return ir.Limit(operator == "min", type_)
    if operator == "&":
        return TRUE if type_ == ir.BOOL else ir.Cast(ir.Const(-1, ir.I64), type_)
    return ir.Const(1 if operator == "*" else -0.0 if "float" in types.kinds(type_) else 0, type_)


def added_term(step: ir.Accumulate) -> ir.Expr:
    """What the accumulation's operator is applied to, once `-` is taken for `+`."""
    if step.operator != "-":
        return converted(step.value, step.target.type) if step.operator == "last" else step.value
    # The lowest signed value has no negative in its own type.
    is_exact = types.I128 in types.possible(step.target.type)
    return intrinsic("negate", converted(step.value, types.derive("exact" if is_exact else "wide", step.value.type)))


def extent_of(axis: Axis) -> ir.Expr:
    return intrinsic("extent", axis.start, axis.stop)


def iterations(nest: Iterable[Axis]) -> ir.Expr:
    extents = [extent_of(axis) for axis in nest]
    return extents[0] if len(extents) == 1 else intrinsic("count", *extents)


def axis_of(loop: ir.Loop) -> Axis:
    return Axis(loop.variable, loop.start, loop.stop, origin=loop.origin)


def nested(nest: Sequence[Axis], body: ir.Block, span: Span, label: str | None = None) -> ir.Block:
    for axis in reversed(nest):
        body = (ir.Loop("parallel", axis.variable, axis.start, axis.stop, body, span, label=label, origin=axis.origin),)
    return body


def whole(array: ir.Array, name: str) -> tuple[list[Axis], tuple[ir.Var, ...]]:
    """A nest over every element of `array`, and its variables."""
    nest = [
        Axis(ir.Var(f"{name}{axis if len(array.shape) > 1 else ''}#{array.name}".replace("@", ".")), ZERO, extent)
        for axis, extent in enumerate(array.shape)
    ]
    return nest, tuple(axis.variable for axis in nest)


def copying(source: ir.Array, target: ir.Array, span: Span, label: str, check: ir.Check | None = None) -> ir.Block:
    """With a `check` that each element fits, whose position is the element's."""
    nest, at = whole(source, "i")
    load = element(source, *at)
    value = ir.Cast(load, target.element, (dataclasses.replace(check, position=at),)) if check else load
    store = ir.Store(element(target, *at), converted(value, target.element), span)
    return nested(nest, (store,), span, f"{label}_{ir.spelled(target.name.partition('@')[0])}")


def stand_in(array: ir.Array, role: str, type_: ir.Type | None = None) -> ir.Array:
    """An array that takes another's place. What the prover found about the one holds for the other."""
    return dataclasses.replace(array, name=f"{array.name}@{role}", element=type_ or array.element)
