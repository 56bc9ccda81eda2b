"""Which iterations of a loop may reach the same element, and what a loop leaves alone."""

from __future__ import annotations

from collections.abc import Iterator

from kgen import ir
from kgen.analysis.effects import declared_in
from kgen.analysis.verdicts import live_checks
from kgen.ir.build import axis_of
from kgen.ir.plan import Axis
from kgen.ir.walk import Tree, blocks_of, find, variables_in, walk

Subject = ir.Array | ir.Var


def statements_in(block: ir.Block) -> Iterator[ir.Statement]:
    """Every statement, parents first. Far quicker than a walk, which enters expressions."""
    pending = list(reversed(block))
    while pending:
        yield (statement := pending.pop())
        for inner in (
            (statement.body,) if isinstance(statement, ir.Offsets | ir.Argsort) else blocks_of(statement)[::-1]
        ):
            pending.extend(reversed(inner))


def changed_by(statement: ir.Statement) -> tuple[Subject, ...]:
    """The variables and arrays that the statement itself changes, without its blocks."""
    match statement:
        case ir.Assign(variable=subject) | ir.Accumulate(target=ir.Var() as subject):
            return (subject,)
        case ir.Store(target=ir.Load(array)) | ir.Accumulate(target=ir.Load(array)):
            return (array,)
        case ir.Settle():
            return (statement.subject,)
        case ir.ArgReduce():
            return statement.found, statement.best, statement.winner
    return ()


def changed_in(block: ir.Block) -> set[Subject]:
    return {subject for statement in statements_in(block) for subject in changed_by(statement)}


def made_in(block: ir.Block) -> set[Subject]:
    """The variables and arrays whose scope lies inside the block."""
    made = (one for one in statements_in(block) if isinstance(one, ir.Declare | ir.Loop | ir.Allocate))
    return {one.array if isinstance(one, ir.Allocate) else one.variable for one in made}


def sources_of(tree: Tree) -> set[Subject]:
    """The variables and arrays that it mentions."""
    mentions = (node for node in walk(tree) if isinstance(node, ir.Var | ir.Load))
    return {node.array if isinstance(node, ir.Load) else node for node in mentions}


def is_apart(op: ir.Op, loop: ir.Loop | ir.While, array: ir.Array) -> bool:
    """Whether no iteration reaches an element of `array` that another one changes."""
    if isinstance(loop, ir.While):
        return False
    return not is_contended(op, loop.variable, array) or (loop.variable.name, array.name) in op.findings.apart


def has_own_row(variable: ir.Var, array: ir.Array, body: ir.Block) -> bool:
    """Whether, on some axis, every subscript of `array` is the variable."""
    subscripts = (load.indices for load in find(body, ir.Load) if load.array == array)
    return any(set(axis) == {variable} for axis in zip(*subscripts, strict=True))


def is_contended(op: ir.Op, variable: ir.Var, array: ir.Array) -> bool:
    return (variable.name.partition("@")[0], array.name.partition("@")[0]) not in op.findings.uncontended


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
