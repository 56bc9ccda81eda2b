"""Blocks of statements. After a mistake, checking goes on with the next statement, and the names that the bad one
would have defined are marked as broken, so that their uses aren't reported too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from kgen import ir
from kgen.check import (
    assignments,
    branches,
    calls,
    conditions,
    expressions,
    helpers,
    loops,
    names,
    reductions,
    variables,
)
from kgen.check.arithmetic import FALSE
from kgen.check.context import Context
from kgen.check.mistakes import Mistake
from kgen.check.values import Broken, Builtin, Definition, Text, Waiting
from kgen.syntax import tree


def assigned_names(body: tree.Block) -> Iterator[str]:
    """Once for each statement, at any depth, that assigns to a plain name."""
    for node in body:
        match node:
            case tree.Assign():
                yield from (target.text for target in node.targets if isinstance(target, tree.Name))
            case tree.Declare(target=tree.Name() as target) | tree.Update(target=tree.Name() as target):
                yield target.text
            case tree.Loop() | tree.While():
                yield from assigned_names(node.body)
            case tree.If():
                for arm in (*(branch.body for branch in node.branches), node.otherwise):
                    yield from assigned_names(arm)


def block(ctx: Context, body: tree.Block, assigned_after: Iterable[str] = ()) -> bool:
    """Emits `body` in the current scope, as far as it can be reached. Says whether its end can."""
    later = Counter((*assigned_names(body), *assigned_after))
    for node in body:
        own = list(assigned_names((node,)))
        later.subtract(own)
        with ctx.nested(node.span):
            goes_on = ctx.attempt(partial(_statement, ctx, node, {name for name in own if later[name]}))
        if goes_on is None:
            _break_names(ctx, own)
            goes_on = not isinstance(node, tree.Return)
        if not goes_on:
            return False
    return True


def _break_names(ctx: Context, assigned: list[str]) -> None:
    for name in assigned:
        binding = ctx.local(name)
        if isinstance(binding, Waiting):
            ctx.frame.scopes[0][name] = Broken()
        elif binding is None:
            ctx.bind(name, Broken())


def _statement(ctx: Context, node: tree.Statement, assigned_later: set[str]) -> bool:
    match node:
        case tree.Assign():
            assignments.assign(ctx, node, assigned_later)
        case tree.Declare():
            assignments.declare(ctx, node, assigned_later)
        case tree.Update():
            assignments.update(ctx, node)
        case tree.If():
            return branches.if_statement(ctx, node, assigned_later)
        case tree.Loop():
            loops.loop_statement(ctx, node)
        case tree.While():
            return loops.while_statement(ctx, node)
        case tree.Jump() if node.word != "pass":
            loops.jump(ctx, node)
            return False
        case tree.Return():
            helpers.return_statement(ctx, node)
            return False
        case tree.Require():
            return _require(ctx, node)
        case tree.Evaluate():
            _evaluate(ctx, node.value)
    return True


def _require(ctx: Context, node: tree.Require) -> bool:
    message = None
    if node.message:
        text = expressions.evaluate(ctx, node.message)
        if not isinstance(text, Text):
            raise Mistake(node.message.span, "the message of a `require` is a string", "join conditions with `and`")
        message = text.text
    make_check = partial(ctx.check, "require", node.span, message=message)
    match node.condition:
        case tree.Call(function=tree.Name() as name, arguments=(tree.Generator() as generator,)):
            if names.look_up_callable(ctx, name) == Builtin("all"):
                reductions.require_all(ctx, generator, make_check, node.span)
                return True
    test = conditions.condition(ctx, node.condition)
    if test == FALSE or not isinstance(test, ir.Const):
        ctx.emit(ir.Require(test, make_check(), node.span))
    ctx.present |= variables.implied(ctx, test)[0]
    # An op's outermost block goes on regardless, since it may still have results to allocate.
    return test != FALSE or (ctx.frame.results is not None and len(ctx.frame.scopes) == 1)


def _evaluate(ctx: Context, node: tree.Expression) -> None:
    match node:
        case tree.Constant(value=str()):
            return
        case tree.Call(function=tree.Name() as name) if isinstance(names.look_up_callable(ctx, name), Definition):
            variables.keep(ctx, calls.call(ctx, node), node.span, variables.is_inert, "unused")
            return
    is_equality = isinstance(node, tree.Comparison) and node.operators == ("==",)
    hint = "to assign, write `=`; to insist on it, write `require` first" if is_equality else "assign it to a name"
    raise Mistake(node.span, "this value isn't used", hint)
