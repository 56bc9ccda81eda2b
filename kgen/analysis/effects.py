"""What a piece of IR declares, changes and holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set

from kgen import ir
from kgen.ir.walk import Tree, assigned_in, blocks_of, find, once_per_loop, substitute, variables_in, walk

LONGEST_DEFINITION = 64
"""In nodes, with the definitions that it mentions spelled out."""


def holds(tree: Tree, *node_classes: type) -> bool:
    return any(isinstance(node, node_classes) for node in walk(tree))


def depends_only_on(expr: ir.Expr, variables: Set[ir.Var]) -> bool:
    return not holds(expr, ir.Load, ir.ArrayRef) and variables_in(expr) <= variables


def accumulations(tree: ir.Statement | ir.Block) -> list[tuple[ir.Array, ir.Accumulate]]:
    return [(node.target.array, node) for node in find(tree, ir.Accumulate) if isinstance(node.target, ir.Load)]


def accumulations_under_loops(
    block: ir.Block, array: ir.Array, loops: tuple[ir.Loop | ir.While, ...] = ()
) -> Iterator[tuple[ir.Accumulate, tuple[ir.Loop | ir.While, ...]]]:
    """The accumulations into `array`, each with the loops around it."""
    for one in block:
        if isinstance(one, ir.Accumulate) and isinstance(one.target, ir.Load) and one.target.array == array:
            yield one, loops
        for inner in blocks_of(one):
            yield from accumulations_under_loops(
                inner, array, (*loops, one) if isinstance(one, ir.Loop | ir.While) else loops
            )


@once_per_loop
def declared_in(tree: ir.Statement | ir.Block) -> set[ir.Var]:
    return {node.variable for node in (*find(tree, ir.Declare), *find(tree, ir.Loop))}  # type: ignore[attr-defined]


@once_per_loop
def definitions_in(tree: ir.Statement | ir.Block) -> dict[ir.Var, ir.Expr]:
    """The variables that never change, with their values as declared.

    Passes spell these out, so those that would then be long are left out: each step of a chain may double it.
    """
    # Versions of a loop share their variables, and may give one different values.
    firsts: dict[ir.Var, ir.Expr] = {}
    changing = assigned_in(tree) | {loop.variable for loop in find(tree, ir.Loop)}
    changing |= {
        one.variable for one in find(tree, ir.Declare) if firsts.setdefault(one.variable, one.value) != one.value
    }
    definitions: dict[ir.Var, ir.Expr] = {}
    sizes: dict[ir.Var, int] = {}
    for declare in find(tree, ir.Declare):
        size = sum(sizes.get(node, 1) if isinstance(node, ir.Var) else 1 for node in walk(declare.value))
        if declare.variable not in changing and size <= LONGEST_DEFINITION:
            definitions[declare.variable], sizes[declare.variable] = declare.value, size
    return definitions


def spelled_out(exprs: tuple[ir.Expr, ...], definitions: Mapping[ir.Var, ir.Expr]) -> tuple[ir.Expr, ...]:
    while variables_in(exprs) & definitions.keys():
        exprs = substitute(exprs, definitions)
    return exprs


def allocated_in(tree: ir.Statement | ir.Block) -> set[ir.Array]:
    return {allocation.array for allocation in find(tree, ir.Allocate)}


def outer_assigned(tree: ir.Statement | ir.Block) -> set[ir.Var]:
    return assigned_in(tree) - declared_in(tree)


def results_of(tree: ir.Statement | ir.Block) -> int:
    """How many reductions leave it. The three variables of an argmin or argmax are one."""
    return len(outer_assigned(tree) - {v for step in find(tree, ir.ArgReduce) for v in (step.best, step.winner)})


def always_jumps(block: ir.Block) -> bool:
    match block[-1:]:
        case (ir.If(_, then, otherwise),):
            return always_jumps(then) and always_jumps(otherwise)
        case (ir.Break() | ir.Continue(),):
            return True
    return False


def jumps_out_of(block: ir.Block) -> Iterator[ir.Statement]:
    """The `break`s and `continue`s that belong to a loop around `block`."""
    for statement in block:
        if isinstance(statement, ir.Break | ir.Continue):
            yield statement
        elif isinstance(statement, ir.If):
            yield from jumps_out_of(statement.then + statement.otherwise)
