"""Visiting and rewriting expressions and statements. Arrays' shapes and checks are not entered."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast, get_args

from kgen.ir.expressions import Array, Check, Expr, Load, Var
from kgen.ir.op import Op
from kgen.ir.statements import (
    Accumulate,
    Allocate,
    Assign,
    Block,
    Compete,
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
_FIELDS = {node_class: [field.name for field in dataclasses.fields(node_class)] for node_class in _NODE_CLASSES}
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


def walk(tree: Tree) -> Iterator[Node]:
    """Every node, parents first. The targets of statements are among them."""
    pending = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


@once_per_loop
def find(tree: Tree, node_class: type[_N]) -> list[_N]:
    return [node for node in walk(tree) if isinstance(node, node_class)]


def map_children(tree: _T, change: Callable[[Any], Any]) -> _T:
    """`tree` with `change` applied to each child. In a block, it may return a block to splice in."""
    if isinstance(tree, tuple):
        changed = (change(node) for node in tree)
        return tuple(node for part in changed for node in (part if isinstance(part, tuple) else (part,)))  # type: ignore[return-value]
    updates = {}
    for name in _FIELDS[type(tree)]:
        value = getattr(tree, name)
        if type(value) in _NODE_CLASSES:
            updates[name] = change(value)
        elif type(value) is tuple and value and type(value[0]) in _NODE_CLASSES:
            updates[name] = map_children(value, change)
    return dataclasses.replace(tree, **updates) if updates else tree


def rewrite(tree: _T, change: Callable[[Any], Any]) -> _T:
    """Applies `change` to every node, children first."""
    rebuilt = map_children(tree, lambda child: rewrite(child, change))
    return rebuilt if isinstance(rebuilt, tuple) else change(rebuilt)


def substitute(tree: _T, values: Mapping[Var, Expr]) -> _T:
    return rewrite(tree, lambda node: values.get(node, node) if isinstance(node, Var) else node)


def own_checks(node: Node) -> tuple[Check, ...]:
    check = getattr(node, "check", None)
    return (check,) if check else getattr(node, "checks", ())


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
            case Compete():
                changed |= {node.found, node.best, node.winner}
    return changed


def writes_in(tree: Tree) -> list[Load]:
    """The elements stored to or accumulated into."""
    targets = (node.target for node in walk(tree) if isinstance(node, Store | Accumulate))
    return [target for target in targets if isinstance(target, Load)]


def reads_in(tree: Tree) -> list[Load]:
    if isinstance(tree, Store | Accumulate):
        return reads_in((*children(tree.target), tree.value))
    below = [load for child in children(tree) for load in reads_in(child)]
    return [*below, tree] if isinstance(tree, Load) else below


@once_per_loop
def arrays_written(tree: Tree) -> set[Array]:
    return {target.array for target in writes_in(tree)}


def arrays_read(tree: Tree) -> set[Array]:
    return {load.array for load in reads_in(tree)}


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
        case Loop() | While():
            return (statement.body,)
    return ()


def with_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    match statement:
        case If():
            return dataclasses.replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
        case Loop() | While():
            return dataclasses.replace(statement, body=change(statement.body))
    return statement


def header_of(statement: Statement | Expr) -> tuple[Expr, ...]:
    """A statement's own expressions, without those of its blocks."""
    return tuple(child for child in children(statement) if isinstance(child, Expr))


def replace_array(block: Block, old: Array, new: Array) -> Block:
    def change(node: object) -> object:
        if isinstance(node, Load | Allocate) and node.array == old:
            return dataclasses.replace(node, array=new)
        if isinstance(node, Verify | Settle) and node.subject == old:
            return dataclasses.replace(node, subject=new)
        return node

    return rewrite(block, change)


def unchecked(expr: Expr) -> Expr:
    """For a value whose checks have been made elsewhere."""
    return rewrite(expr, lambda node: dataclasses.replace(node, checks=()) if own_checks(node) else node)
