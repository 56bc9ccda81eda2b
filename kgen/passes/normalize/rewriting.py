"""What the passes of the normal form share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from kgen import ir
from kgen.analysis import verdicts
from kgen.analysis.dependence import statements_in
from kgen.analysis.effects import declared_in
from kgen.ir import build
from kgen.ir.types import kinds
from kgen.ir.walk import Tree, arrays_read, checks_in, kept, once_per_op, own_checks, rewrite, walk

Loops = tuple[ir.Loop | ir.While, ...]
"""Those around a statement, outermost first."""

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def with_body(op: ir.Op, body: ir.Block) -> ir.Op:
    """`op` itself if nothing has changed, so that it keeps its analyses."""
    return op if body is op.body else replace(op, body=body)


def with_uncontended(op: ir.Op, pairs: Iterable[tuple[str, str]]) -> ir.Op:
    pairs = frozenset(pairs)
    return op if pairs == op.findings.uncontended else replace(op, findings=replace(op.findings, uncontended=pairs))


def renamed(op: ir.Op, block: ir.Block, mark: str) -> tuple[ir.Op, ir.Block]:
    """A second copy of a block that makes no array, with variables of its own. The op gets their findings too."""
    names = {old: ir.Var(f"{old.name}#{mark}", old.type) for old in declared_in(block)}

    def placed(check: Any) -> Any:
        is_placed = isinstance(check, ir.Check)
        return replace(check, position=tuple(names.get(one, one) for one in check.position)) if is_placed else check

    def change(node: Any) -> Any:
        if isinstance(node, ir.Var):
            return names.get(node, node)
        if getattr(node, "check", None):
            return replace(node, check=placed(node.check))
        return replace(node, checks=tuple(map(placed, node.checks))) if own_checks(node) else node

    def widened(pairs: frozenset[tuple[str, str]]) -> frozenset[tuple[str, str]]:
        return pairs | {(names[ir.Var(name)].name, array) for name, array in pairs if ir.Var(name) in names}

    findings = replace(op.findings, uncontended=widened(op.findings.uncontended), apart=widened(op.findings.apart))
    return replace(op, findings=findings), rewrite(block, change)


def map_blocks(statement: ir.Statement, loops: Loops, change: Callable[[ir.Block, Loops], ir.Block]) -> ir.Statement:
    """Changes the statement's own blocks. The terms of a scan count as a parallel loop's iterations."""
    if isinstance(statement, ir.If):
        then, otherwise = (kept(arm, change(arm, loops)) for arm in (statement.then, statement.otherwise))
        is_same = then is statement.then and otherwise is statement.otherwise
        return statement if is_same else replace(statement, then=then, otherwise=otherwise)
    if isinstance(statement, ir.Offsets | ir.Argsort):
        body = (*statement.body, ir.Evaluate(statement.term, statement.span))
        loops = (ir.Loop("parallel", statement.variable, build.ZERO, statement.count, body, statement.span),)
    elif isinstance(statement, ir.Loop | ir.While):
        loops = (*loops, statement)
    else:
        return statement
    body = kept(statement.body, change(statement.body, loops))
    return statement if body is statement.body else replace(statement, body=body)


def rewrite_blocks(op: ir.Op, change: Callable[[ir.Block, Loops], ir.Block], *, outer_first: bool = False) -> ir.Op:
    """Applies `change` to every block."""

    def visit(block: ir.Block, loops: Loops) -> ir.Block:
        block = change(block, loops) if outer_first else block
        block = tuple(map_blocks(statement, loops, visit) for statement in block)
        return block if outer_first else change(block, loops)

    return with_body(op, kept(op.body, visit(op.body, ())))


def is_in_kernel(loops: Loops) -> bool:
    return any(isinstance(loop, ir.Loop) and loop.is_parallel for loop in loops)


def is_in_blocks(loops: Loops) -> bool:
    """There the spec has chosen its own schedule."""
    return any(isinstance(loop, ir.Loop) and loop.kind == "blocks" for loop in loops)


@once_per_op
def _checked_totals(op: ir.Op) -> set[ir.Array | ir.Var]:
    settles = (one for one in statements_in(op.body) if isinstance(one, ir.Settle))
    return {settle.subject for settle in settles if verdicts.live_checks(op, settle)}


def fails_itself(op: ir.Op, node: ir.Expr | ir.Statement) -> bool:
    """Whether the node may raise, its children aside. A load does if it finds a total that doesn't fit."""
    if any(verdicts.is_live(op, check) for check in own_checks(node)):
        return True
    return isinstance(node, ir.Load) and node.array in _checked_totals(op)


def may_fail(op: ir.Op, tree: Tree) -> bool:
    checked = _checked_totals(op)
    return bool(verdicts.live_checks(op, tree) or (checked and checked & arrays_read(tree)))


def reported_in(op: ir.Op, tree: Tree) -> set[ir.Var]:
    """The variables that its faults give as their position."""
    return {variable for check in checks_in(tree) if verdicts.is_live(op, check) for variable in check.position}


def size_of(tree: Tree) -> int:
    return sum(1 for _ in walk(tree))


def opposite(condition: ir.Expr) -> ir.Expr:
    """`not condition`, with the `not` as far in as it goes. No order of floats is another's opposite, for NaN."""
    match condition:
        case ir.Compare(operator, left) if operator in ("==", "!=") or "float" not in kinds(left.type):
            return replace(condition, operator=_OPPOSITES[operator])  # type: ignore[arg-type]
        case ir.Logic(operator, left, right):
            return ir.Logic(
                "or" if operator == "and" else "and", opposite(left), opposite(right), origin=~condition.origin
            )
    return build.negation(condition)
