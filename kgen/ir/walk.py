"""Visiting and rewriting expressions and statements. Arrays' shapes and checks are not entered."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast, get_args

from kgen.ir.expressions import Array, ArrayRef, Check, Expr, Implied, Intrinsic, Load, Var
from kgen.ir.intrinsics import INTRINSICS
from kgen.ir.op import Op
from kgen.ir.statements import (
    Accumulate,
    Allocate,
    ArgReduce,
    Assign,
    Block,
    ForEachSlot,
    If,
    Loop,
    Settle,
    Statement,
    Store,
    Verify,
    While,
)

Node = Expr | Statement
Tree = Node | tuple[Node, ...]
_NODE_CLASSES = frozenset(get_args(Node))
_LEAVES = {"str", "int", "bool", "Span", "Type", "Array", "Operator", "tuple[Check, ...]", "tuple[Justification, ...]"}
"""Annotations of fields that need no visit."""
_FIELDS = {
    node_class: [field.name for field in dataclasses.fields(node_class) if field.type not in _LEAVES]
    for node_class in _NODE_CLASSES
}
_N = TypeVar("_N")
_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T", bound=Tree)


def _answer(asked: object, question: Hashable, analyse: Callable[[], _N]) -> _N:
    """The IR never changes, so a piece of it can keep the answers about it."""
    answers: dict[Hashable, _N] = vars(asked).setdefault("_answers", {})
    if question not in answers:
        answers[question] = analyse()
    return answers[question]


def once_per_op(analyse: Callable[[Op], _N]) -> Callable[[Op], _N]:
    """For a question about a whole op that is asked for each of its parts."""

    @functools.wraps(analyse)
    def recall(op: Op) -> _N:
        return _answer(op, recall, lambda: analyse(op))

    return recall


def once_per_loop(analyse: _F) -> _F:
    """For a question about any tree, which is asked of a loop for each of its parts. The caller gets a copy."""

    @functools.wraps(analyse)
    def recall(tree: Tree, *details: Hashable) -> object:
        if type(tree) not in (Loop, While):
            return analyse(tree, *details)
        return _answer(tree, (recall, details), lambda: analyse(tree, *details)).copy()

    return cast(_F, recall)


def children(tree: Tree) -> list[Node]:
    if isinstance(tree, tuple):
        return list(tree)
    found: list[Node] = []
    for name in _FIELDS[type(tree)]:
        value = getattr(tree, name)
        if type(value) in _NODE_CLASSES:
            found.append(value)
        elif type(value) is tuple and value and type(value[0]) in _NODE_CLASSES:
            found.extend(value)
    return found


def _descendants(tree: Tree) -> list[Node]:
    """A node keeps them, since passes share the nodes that they leave alone and walk them again and again."""
    found: list[Node] | None = None if type(tree) is tuple else vars(tree).get("_descendants")
    if found is None:
        found = []
        for child in children(tree):
            found.append(child)
            found += _descendants(child)
        if type(tree) is not tuple:
            vars(tree)["_descendants"] = found
    return found


def walk(tree: Tree) -> Iterator[Node]:
    """Every node, parents first. The targets of statements are among them."""
    return itertools.chain(() if isinstance(tree, tuple) else (tree,), _descendants(tree))


@once_per_loop
def find(tree: Tree, node_class: type[_N]) -> list[_N]:
    return [node for node in walk(tree) if isinstance(node, node_class)]


def map_children(tree: _T, change: Callable[[Any], Any]) -> _T:
    """`tree` with `change` applied to each child, and itself if none changes. In a block, it may give a block."""
    if isinstance(tree, tuple):
        changed = (change(node) for node in tree)
        return kept(tree, tuple(node for part in changed for node in (part if isinstance(part, tuple) else (part,))))  # type: ignore[return-value]
    updates = {}
    for name in _FIELDS[type(tree)]:
        value = getattr(tree, name)
        if type(value) in _NODE_CLASSES:
            new = change(value)
        elif type(value) is tuple and value and type(value[0]) in _NODE_CLASSES:
            new = map_children(value, change)
        else:
            continue
        if new is not value:
            updates[name] = new
    return dataclasses.replace(tree, **updates) if updates else tree


def kept(old: tuple[_N, ...], new: tuple[_N, ...]) -> tuple[_N, ...]:
    """`old` itself if `new` holds the very same nodes, so that what a pass has left alone is quick to tell."""
    return old if len(old) == len(new) and all(map(operator.is_, old, new)) else new


def rewrite(tree: _T, change: Callable[[Any], Any]) -> _T:
    """Applies `change` to every node, children first."""
    rebuilt = map_children(tree, lambda child: rewrite(child, change))
    return rebuilt if isinstance(rebuilt, tuple) else change(rebuilt)


def substitute(tree: _T, values: Mapping[Var, Expr]) -> _T:
    return rewrite(tree, lambda node: values.get(node, node) if isinstance(node, Var) else node)


def own_checks(node: Node) -> tuple[Check, ...]:
    check = getattr(node, "check", None)
    if check:
        return (check,)
    if type(node) is Load:
        return tuple(one for one in node.checks if type(one) is Check)
    return getattr(node, "checks", ())


def checks_in(tree: Tree) -> list[Check]:
    return [check for node in walk(tree) for check in own_checks(node)]


def variables_in(tree: Tree) -> set[Var]:
    return set(find(tree, Var))


@once_per_loop
def assigned_in(tree: Tree) -> set[Var]:
    """The variables that change after their declaration."""
    changed: set[Var] = set()
    for node in walk(tree):
        match node:
            case Assign(variable=variable) | Accumulate(target=Var() as variable):
                changed.add(variable)
            case ArgReduce():
                changed |= {node.found, node.best, node.winner}
    return changed


def writes_in(tree: Tree) -> list[Load]:
    """The elements stored to or accumulated into."""
    targets = (node.target for node in walk(tree) if isinstance(node, Store | Accumulate))
    return [target for target in targets if isinstance(target, Load)]


def reads_in(tree: Tree) -> list[Load]:
    """In the order of their evaluation, but for a store's value."""
    found: list[Load] = []

    def visit(node: Tree) -> None:
        for child in (*children(node.target), node.value) if isinstance(node, Store | Accumulate) else children(node):
            visit(child)
        if type(node) is Load:
            found.append(node)

    visit(tree)
    return found


@once_per_loop
def arrays_written(tree: Tree) -> set[Array]:
    written = set()
    for node in walk(tree):
        if isinstance(node, Store | Accumulate) and isinstance(node.target, Load):
            written.add(node.target.array)
        elif isinstance(node, Intrinsic) and (position := INTRINSICS[node.name].writes) is not None:
            written.add(node.arguments[position].array)  # type: ignore[union-attr]
    return written


def arrays_read(tree: Tree) -> set[Array]:
    """An intrinsic is taken to read each array that it is given."""
    read, targets = set(), set()
    for node in walk(tree):
        if isinstance(node, Store | Accumulate):
            targets.add(id(node.target))
        elif isinstance(node, Load | ArrayRef):
            # A target is the first node after its statement, and may stand in the value too.
            if id(node) in targets:
                targets.remove(id(node))
            else:
                read.add(node.array)
    return read


def regions(block: Block) -> Iterator[tuple[Statement, tuple[Settle, ...]]]:
    """Each statement but the `Settle`s, with those that follow it."""
    for index, statement in enumerate(block):
        if not isinstance(statement, Settle):
            following = (block[later] for later in range(index + 1, len(block)))
            yield statement, tuple(itertools.takewhile(lambda one: isinstance(one, Settle), following))  # type: ignore[arg-type]


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    match statement:
        case If():
            return statement.then, statement.otherwise
        case Loop() | While() | ForEachSlot():
            return (statement.body,)
    return ()


def with_blocks(statement: _N, change: Callable[[Block], Block]) -> _N:
    names = (
        ("then", "otherwise")
        if isinstance(statement, If)
        else ("body",) * isinstance(statement, Loop | While | ForEachSlot)
    )
    blocks = {name: kept(getattr(statement, name), change(getattr(statement, name))) for name in names}
    is_same = all(block is getattr(statement, name) for name, block in blocks.items())
    return statement if is_same else dataclasses.replace(statement, **blocks)  # type: ignore[type-var]


def header_of(statement: Statement | Expr) -> tuple[Expr, ...]:
    """A statement's own expressions, without those of its blocks."""
    return tuple(child for child in children(statement) if isinstance(child, Expr))


def replace_array(block: Block, old: Array, new: Array) -> Block:
    def change(node: object) -> object:
        if isinstance(node, Load | ArrayRef | Allocate) and node.array == old:
            return dataclasses.replace(node, array=new)
        if isinstance(node, Verify | Settle) and node.subject == old:
            return dataclasses.replace(node, subject=new)
        return node

    return rewrite(block, change)


def unchecked(tree: _T) -> _T:
    """For what is evaluated again where its checks have passed, or where they are otherwise known to."""
    return rewrite(tree, lambda node: _implied(node, lambda _: True) if own_checks(node) else node)


def moved(tree: _T, op: Op) -> _T:
    """For what a pass puts under other branches or loops, where the conditions of its proofs hold all the same."""

    def is_proved(check: Check) -> bool:
        return op.findings.verdict(check).place == "proved"

    return rewrite(tree, lambda node: _implied(node, is_proved) if type(node) is Load else node)


def _implied(node: Any, is_implied: Callable[[Check], bool]) -> Any:
    if type(node) is not Load:
        return dataclasses.replace(node, checks=())
    checks = tuple(Implied(one) if type(one) is Check and is_implied(one) else one for one in node.checks)
    return dataclasses.replace(node, checks=checks)
