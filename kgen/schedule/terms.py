"""Small questions about the IR, and small pieces of it, that several rules need.

Besides the language's own functions, a schedule may call those of the support headers through `helper`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir import types
from kgen.ir.expressions import Operator
from kgen.ir.walk import Tree, assigned_in, checks_in, children, find, own_checks, reads_in, rewrite, variables_in, walk
from kgen.schedule.plan import Axis, Stage

TRUE, FALSE = ir.Const(True, ir.BOOL), ir.Const(False, ir.BOOL)
OBJECT = ir.Element("auto", "unsigned", 64)
"""The type of a variable that holds an object of the headers."""
DISCARDED = ir.Var("@discarded")
ZERO, ONE = ir.Const(0, ir.I64), ir.Const(1, ir.I64)
COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}


def helper(function: str, *arguments: ir.Expr, type_: ir.Type = ir.I64) -> ir.Expr:
    return ir.Math(function, arguments, type_)


def array_itself(array: ir.Array) -> ir.Expr:
    """An array as a helper's argument."""
    return helper("array", ir.Load(array, ()), type_=array.element)


def evaluated(call: ir.Expr, span: Span) -> ir.Statement:
    """A helper that is called for its effect."""
    return ir.Declare(DISCARDED, call, span)


def arithmetic(operator: Operator, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if right == ZERO and operator in ("+", "-"):
        return left
    return ir.Binary(operator, left, right, left.type)


def both(*conditions: ir.Expr) -> ir.Expr:
    return _joined("and", TRUE, FALSE, conditions)


def either(*conditions: ir.Expr) -> ir.Expr:
    return _joined("or", FALSE, TRUE, conditions)


def _joined(operator: str, neutral: ir.Expr, deciding: ir.Expr, conditions: Sequence[ir.Expr]) -> ir.Expr:
    if deciding in conditions:
        return deciding
    joined = neutral
    for condition in dict.fromkeys(conditions):
        if condition != neutral:
            joined = condition if joined == neutral else ir.Logic(operator, joined, condition)  # type: ignore[arg-type]
    return joined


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
    found = tuple(element for element in elements if element in types.possible(type_))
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


def extent_of(axis: Axis) -> ir.Expr:
    return helper("extent", axis.start, axis.stop)


def iterations(nest: Iterable[Axis]) -> ir.Expr:
    extents = [extent_of(axis) for axis in nest]
    return extents[0] if len(extents) == 1 else helper("count", *extents)


def axis_of(loop: ir.Loop) -> Axis:
    return Axis(loop.variable, loop.start, loop.stop)


def nested(nest: Sequence[Axis], body: ir.Block, span: Span, label: str | None = None) -> ir.Block:
    for axis in reversed(nest):
        body = (ir.Loop("parallel", axis.variable, axis.start, axis.stop, body, span, label=label),)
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
    load = ir.Load(source, at)
    value = ir.Cast(load, target.element, (dataclasses.replace(check, position=at),)) if check else load
    store = ir.Store(ir.Load(target, at), converted(value, target.element), span)
    return nested(nest, (store,), span, f"{label}_{ir.spelled(target.name.partition('@')[0])}")


def stand_in(array: ir.Array, role: str, element: ir.Type | None = None) -> ir.Array:
    """An array that takes another's place. What the prover found about the one holds for the other."""
    return dataclasses.replace(array, name=f"{array.name}@{role}", element=element or array.element)


def is_contended(op: ir.Op, variable: ir.Var, array: ir.Array) -> bool:
    return (variable.name.partition("@")[0], array.name.partition("@")[0]) not in op.findings.uncontended


def needless_check(span: Span) -> ir.Check:
    """Holds the place of a subscript that a schedule has added."""
    return ir.Check(-1, "subscript", span)


def is_live(op: ir.Op, check: ir.Check) -> bool:
    return check.number >= 0 and op.findings.verdict(check).place != "proved"


def live_checks(op: ir.Op, tree: Tree) -> list[ir.Check]:
    return [check for check in checks_in(tree) if is_live(op, check)]


def has_guard(op: ir.Op, stage: Stage, tree: Tree) -> bool:
    fused = {verify.subject for verify in stage.fused}
    return bool(live_checks(op, tree)) or any(load.array in fused for load in reads_in(tree))


def holds(tree: Tree, *node_classes: type) -> bool:
    return any(isinstance(node, node_classes) for node in walk(tree))


def signature_variables(op: ir.Op) -> frozenset[ir.Var]:
    scalars = (parameter.variable for parameter in op.parameters if isinstance(parameter, ir.ScalarParameter))
    return frozenset((*scalars, *(size.variable for size in op.sizes)))


def size_variables(op: ir.Op) -> frozenset[ir.Var]:
    """Those of the signature that are never negative."""
    sizes = (p.variable for p in op.parameters if isinstance(p, ir.ScalarParameter) and p.role != "value")
    return frozenset((*sizes, *(size.variable for size in op.sizes)))


def static_variables(op: ir.Op) -> set[ir.Var]:
    """Those of the signature that are constant in an instance."""
    scalars = {p.variable for p in op.parameters if isinstance(p, ir.ScalarParameter) and p.role == "static"}
    return scalars | {size.variable for size in op.sizes if size.static}


def optional_arrays(op: ir.Op) -> set[ir.Array]:
    return {p.array for p in op.parameters if isinstance(p, ir.ArrayParameter) and p.optional}


def depends_only_on(expr: ir.Expr, variables: frozenset[ir.Var] | set[ir.Var]) -> bool:
    return not find(expr, ir.Load) and variables_in(expr) <= variables


def accumulations(tree: ir.Statement | ir.Block) -> list[tuple[ir.Array, ir.Accumulate]]:
    return [(node.target.array, node) for node in find(tree, ir.Accumulate) if isinstance(node.target, ir.Load)]


def declared_in(tree: ir.Statement | ir.Block) -> set[ir.Var]:
    return {node.variable for node in (*find(tree, ir.Declare), *find(tree, ir.Loop))}  # type: ignore[attr-defined]


def definitions_in(tree: ir.Statement | ir.Block) -> dict[ir.Var, ir.Expr]:
    """The variables that never change, with their values as declared."""
    changing = assigned_in(tree)
    return {node.variable: node.value for node in find(tree, ir.Declare) if node.variable not in changing}


def allocated_in(tree: ir.Statement | ir.Block) -> set[ir.Array]:
    return {allocation.array for allocation in find(tree, ir.Allocate)}


def outer_assigned(tree: ir.Statement | ir.Block) -> set[ir.Var]:
    return assigned_in(tree) - declared_in(tree)


def results_of(tree: ir.Statement | ir.Block) -> int:
    """How many reductions leave it. The three variables of an argmin or argmax are one."""
    return len(outer_assigned(tree) - {v for step in find(tree, ir.Compete) for v in (step.best, step.winner)})


def jumps_out_of(block: ir.Block) -> Iterator[ir.Statement]:
    """The `break`s and `continue`s that belong to a loop around `block`."""
    for statement in block:
        if isinstance(statement, ir.Break | ir.Continue):
            yield statement
        elif isinstance(statement, ir.If):
            yield from jumps_out_of(statement.then + statement.otherwise)


def blocks_of(statement: ir.Statement) -> tuple[ir.Block, ...]:
    match statement:
        case ir.If():
            return statement.then, statement.otherwise
        case ir.Loop() | ir.While():
            return (statement.body,)
    return ()


def with_blocks(statement: ir.Statement, change: Callable[[ir.Block], ir.Block]) -> ir.Statement:
    match statement:
        case ir.If():
            return dataclasses.replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
        case ir.Loop() | ir.While():
            return dataclasses.replace(statement, body=change(statement.body))
    return statement


def header_of(statement: ir.Statement | ir.Expr) -> tuple[ir.Expr, ...]:
    """A statement's own expressions, without those of its blocks."""
    return tuple(child for child in children(statement) if isinstance(child, ir.Expr))


def rectangle(op: ir.Op, loop: ir.Loop) -> tuple[tuple[Axis, ...], ir.Block]:
    """The loops nested directly in `loop` whose bounds can be evaluated ahead of it, and what they enclose."""
    nest, body = [axis_of(loop)], loop.body
    while len(body) == 1 and isinstance(inner := body[0], ir.Loop) and inner.kind == loop.kind:
        bounds = (inner.start, inner.stop)
        if find(bounds, ir.Load) or live_checks(op, bounds) or variables_in(bounds) & declared_in(loop):
            break
        nest.append(axis_of(inner))
        body = inner.body
    return tuple(nest), body


def replace_array(block: ir.Block, old: ir.Array, new: ir.Array) -> ir.Block:
    def change(node: object) -> object:
        if isinstance(node, ir.Load | ir.Allocate) and node.array == old:
            return dataclasses.replace(node, array=new)
        if isinstance(node, ir.Verify | ir.Settle) and node.subject == old:
            return dataclasses.replace(node, subject=new)
        return node

    return rewrite(block, change)


def unchecked(expr: ir.Expr) -> ir.Expr:
    """For a value whose checks have been made elsewhere."""
    return rewrite(expr, lambda node: dataclasses.replace(node, checks=()) if own_checks(node) else node)
