"""`if`, `elif` and `else`.

A name that every arm assigns lives on after the statement, as in Python. Each arm is checked with a variable of its
own; then one of their common type is declared before the `If`, and each arm assigns to it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce

from kgen import ir
from kgen.check import conditions, statements, variables
from kgen.check.arithmetic import FALSE, TRUE
from kgen.check.context import Context
from kgen.check.conversions import cast, meet
from kgen.check.values import Broken, Fixed, Maybe, Scope, Variable
from kgen.diagnostics import Span
from kgen.syntax import tree


@dataclass
class _Arm:
    prelude: list[ir.Statement]
    """What its test needs to run first."""
    test: ir.Expr
    span: Span
    body: list[ir.Statement]
    names: Scope
    present: frozenset[str]
    goes_on: bool


def if_statement(ctx: Context, node: tree.If, assigned_later: set[str]) -> bool:
    """Whether the next statement can be reached."""
    arms = _arms(ctx, node, assigned_later)
    going_on = [arm for arm in arms if arm.goes_on]
    if len(arms) == 1:
        ctx.frame.scopes[-1].update(arms[0].names)
    elif going_on:
        for name in going_on[0].names:
            if all(name in arm.names for arm in going_on):
                ctx.bind(name, Broken())
                ctx.attempt(partial(_join, ctx, name, going_on, node.span))
    rest = [*arms[-1].prelude, *arms[-1].body]
    for arm in reversed(arms[:-1]):
        rest = [*arm.prelude, ir.If(arm.test, tuple(arm.body), tuple(rest), arm.span)]
    ctx.emit(*rest)
    if going_on:
        ctx.present = reduce(frozenset.intersection, (arm.present for arm in going_on))
    return bool(going_on)


def _arms(ctx: Context, node: tree.If, assigned_later: set[str]) -> list[_Arm]:
    """The arms that constants don't rule out. The last is taken if no other is."""
    arms: list[_Arm] = []
    prelude: list[ir.Statement] = []
    present: frozenset[str] = frozenset()
    for branch in (*node.branches, None):
        with ctx.nested(branch.span if branch else node.span, len(arms)):
            test: ir.Expr = TRUE
            if branch:
                with ctx.capture(present) as needed:
                    test = ctx.attempt(partial(conditions.condition, ctx, branch.condition)) or _unknown_test(
                        ctx, branch
                    )
                prelude += needed
            if test == FALSE:
                continue
            if_true, if_false = variables.implied(ctx, test)
            with ctx.capture(present | if_true) as body, ctx.scope(node.span) as names:
                # An arm that is always taken shares its variables with the statements after it.
                outliving = assigned_later if test == TRUE and not arms else set()
                goes_on = statements.block(ctx, branch.body if branch else node.otherwise, outliving)
                span = branch.condition.span if branch else node.span
                arms.append(_Arm(prelude, test, span, body, names, ctx.present, goes_on))
        if test == TRUE:
            break
        prelude, present = [], present | if_false
    return arms


def _unknown_test(ctx: Context, branch: tree.Branch) -> ir.Var:
    """Stands in for a test with a mistake, which might have shown the optional arguments in it to be there."""
    bindings = (ctx.local(node.text) for node in tree.walk(branch.condition) if isinstance(node, tree.Name))
    optional = frozenset(b.value.argument for b in bindings if isinstance(b, Fixed) and isinstance(b.value, Maybe))
    test = ctx.variable("unknown", ir.BOOL, temporary=True)
    ctx.implications[test] = (optional, optional)
    return test


def _join(ctx: Context, name: str, arms: list[_Arm], span: Span) -> None:
    bindings = [arm.names[name] for arm in arms]
    own = [binding for binding in bindings if isinstance(binding, Variable)]
    if len(own) < len(arms):
        if not any(isinstance(binding, Broken) for binding in bindings):
            del ctx.frame.scopes[-1][name]
        return
    firsts = [local.literal if local.literal and not local.used else local.variable for local in own]
    type_ = meet(ctx, firsts, span)[0].type
    # A variable that its arm only declares is replaced, and can hand on its name.
    joined = ctx.variable(name, type_) if own[0].used else ir.Var(own[0].variable.name, type_)
    if ctx.inside("blocks"):
        ctx.in_blocks.add(joined)
    variables.declare_blank(ctx, joined, span)
    ctx.implications.pop(joined, None)
    for arm, local in zip(arms, own, strict=True):
        if local.used:
            arm.body.append(ir.Assign(joined, cast(ctx, local.variable, type_, span), span))
            continue
        for position, statement in enumerate(arm.body):
            if isinstance(statement, ir.Declare) and statement.variable == local.variable:
                value = cast(ctx, local.literal or statement.value, type_, statement.span)
                arm.body[position] = ir.Assign(joined, value, statement.span)
    ctx.bind(name, Variable(joined, len(ctx.loops), used=True))
