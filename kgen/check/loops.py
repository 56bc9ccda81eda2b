"""Loops: those that a spec writes, and those behind its reductions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from kgen import ir
from kgen.check import arithmetic, conditions, expressions, sizes, statements, variables
from kgen.check.context import Context, Enclosing
from kgen.check.conversions import to_i64
from kgen.check.mistakes import Mistake
from kgen.check.values import Broken, Fixed, Variable
from kgen.diagnostics import Span
from kgen.syntax import tree


@dataclass(frozen=True)
class Range:
    """The IR counts over `start..stop`. If there is an `origin`, the spec's variable is `origin + counter * step`."""

    start: ir.Expr
    stop: ir.Expr
    step: ir.Expr | None = None
    origin: ir.Expr | None = None


_UNKNOWN = Range(sizes.ZERO, sizes.ZERO)
"""Stands in for a range with a mistake."""


def _bound(ctx: Context, node: tree.Expression) -> ir.Expr:
    return to_i64(ctx, expressions.number(ctx, node), node.span, "a loop's bound")


def _written_range(ctx: Context, binding: tree.Binding) -> Range:
    bounds = variables.in_order(
        ctx, binding.span, (partial(_bound, ctx, node) for node in (binding.start, binding.stop))
    )
    if binding.step is None:
        return Range(*bounds)
    step = variables.after(ctx, bounds, binding.span, partial(_step, ctx, binding.step))
    return Range(bounds[0], bounds[1], None if step == sizes.ONE else step)


def _step(ctx: Context, node: tree.Expression) -> ir.Expr:
    step = sizes.fixed(ctx, to_i64(ctx, expressions.number(ctx, node), node.span, "a step"), node.span, "step")
    if isinstance(step, ir.Const) and step.value <= 0:
        raise Mistake(node.span, "a step must be positive", "to go down, count up and subtract: `k = N - 1 - i`")
    if sizes.value_range(ctx, step)[0] <= 0:
        check = ctx.check("require", node.span, message="a step must be positive")
        ctx.emit(ir.Require(ir.Compare(">", step, sizes.ZERO), check, node.span))
    return step


def _from_zero(ctx: Context, written: Range, span: Span) -> Range:
    if written.start == sizes.ZERO and written.step is None:
        return written
    origin, stop = sizes.fixed(ctx, written.start, span, "start"), written.stop
    count = stop if origin == sizes.ZERO else sizes.checked(ctx, "-", stop, origin, span)
    if written.step:
        count = sizes.checked(ctx, "cdiv", count, written.step, span)
    return Range(sizes.ZERO, count, written.step, origin)


def loop_range(ctx: Context, kind: tree.LoopKind, binding: tree.Binding) -> Range:
    written = _written_range(ctx, binding)
    over = _from_zero(ctx, written, binding.span) if written.step and kind != "for" else written
    if kind in ("for", "parallel"):
        return over
    start, stop = (
        sizes.fixed(ctx, bound, binding.span, name) for bound, name in ((over.start, "start"), (over.stop, "stop"))
    )
    if kind == "threads":  # Spelled one way, equal bounds look equal.
        start, stop = (e if sizes.is_outside_blocks(ctx, e := sizes.expand(ctx, b)) else b for b in (start, stop))
    return Range(start, stop, over.step, over.origin)


def counted_range(ctx: Context, binding: tree.Binding) -> Range:
    """From 0 to something like an extent."""
    over = _from_zero(ctx, _written_range(ctx, binding), binding.span)
    count = sizes.at_least_zero(ctx, sizes.fixed(ctx, over.stop, binding.span, "count"))
    return Range(sizes.ZERO, count, over.step, over.origin)


def _counter(ctx: Context, name: str, over: Range, temporary: bool) -> ir.Var:
    counter = ctx.variable(name, temporary=temporary)
    lowest = sizes.value_range(ctx, over.start)[0]
    ctx.ranges[counter] = (lowest, max(lowest, sizes.value_range(ctx, over.stop)[1] - 1))
    return counter


@contextmanager
def _inside(ctx: Context, loop: Enclosing) -> Iterator[list[ir.Statement]]:
    ctx.loops.append(loop)
    try:
        with ctx.capture() as body:
            yield body
    finally:
        ctx.loops.pop()
        if not ctx.loops:
            ctx.emit(*ctx.before_loops)
            ctx.before_loops.clear()
    for variable, (_, accumulated) in loop.accumulations.items():
        if read := loop.reads.get(variable):
            message = f"`{read.text}` is read while the parallel loop accumulates into it, on line {accumulated.line}"
            ctx.report(Mistake(read, message, "read it after the loop, or make the loop a `for`"))


@contextmanager
def iteration(
    ctx: Context, loop: Enclosing, binding: tree.Binding, over: Range
) -> Iterator[tuple[ir.Var, list[ir.Statement]]]:
    """Inside one iteration of `loop`. Gives the IR's variable and the body; `name_iteration` binds the spec's."""
    with ctx.nested(binding.span), _inside(ctx, loop) as body, ctx.scope(binding.span):
        name = binding.name.text
        loop.variable = _counter(ctx, f"{name}_counter" if over.origin else name, over, over.origin is not None)
        yield loop.variable, body


def name_iteration(ctx: Context, loop: Enclosing, binding: tree.Binding, over: Range) -> None:
    assert loop.variable
    if over.origin:
        span = binding.span
        distance = sizes.checked(ctx, "*", loop.variable, over.step, span) if over.step else loop.variable
        value = distance if over.origin == sizes.ZERO else sizes.checked(ctx, "+", over.origin, distance, span)
        counter, loop.variable = loop.variable, variables.declare(ctx, ctx.variable(binding.name.text), value, span)
        ctx.counted[counter] = loop.variable
    ctx.bind(binding.name.text, Fixed(loop.variable, "a loop's variable"))


@contextmanager
def _emitting(
    ctx: Context, kind: tree.LoopKind, loop: Enclosing, binding: tree.Binding, over: Range, span: Span
) -> Iterator[None]:
    with iteration(ctx, loop, binding, over) as (counter, body):
        yield
    ctx.emit(ir.Loop(kind, counter, over.start, over.stop, tuple(body), span, None if over.origin else over.step))


@contextmanager
def over_binding(
    ctx: Context, kind: tree.LoopKind, binding: tree.Binding, over: Range, span: Span, alone: bool = True
) -> Iterator[None]:
    """Emits a `for` or `parallel` loop around what is emitted meanwhile."""
    loop = Enclosing(kind, alone=alone)
    with _emitting(ctx, kind, loop, binding, over, span):
        name_iteration(ctx, loop, binding, over)
        yield


@contextmanager
def over_shape(ctx: Context, shape: Sequence[ir.Expr], span: Span) -> Iterator[list[ir.Var]]:
    """Emits parallel loops over all of `shape`, and gives their variables."""
    if not shape:
        yield []
        return
    counter = _counter(ctx, "i", Range(sizes.ZERO, shape[0]), temporary=True)
    with _inside(ctx, Enclosing("parallel", counter)) as body, over_shape(ctx, shape[1:], span) as rest:
        yield [counter, *rest]
    ctx.emit(ir.Loop("parallel", counter, sizes.ZERO, shape[0], tuple(body), span))


def loop_statement(ctx: Context, node: tree.Loop) -> None:
    span = tree.through(node.span, node.bindings[-1].span)
    ctx.attempt(partial(_check_place, ctx, node.kind, span))
    with ExitStack() as nest:
        (_enter_loops if node.kind in ("for", "parallel") else _enter_grid)(ctx, nest, node, span)
        with ctx.scope(node.span):
            statements.block(ctx, node.body)


def _enter_loops(ctx: Context, nest: ExitStack, node: tree.Loop, span: Span) -> None:
    outer = len(ctx.loops)
    in_called_op = ctx.frame.call is not None and isinstance(ctx.frame.node, tree.Op)
    for binding in node.bindings:
        _check_name(ctx, binding.name)
        over = ctx.attempt(partial(loop_range, ctx, node.kind, binding)) or _UNKNOWN
        others_remain = len(ctx.loops) > outer or binding is not node.bindings[-1]
        if in_called_op and node.kind == "parallel" and others_remain and over == Range(sizes.ZERO, sizes.ONE):
            # A group that stands for none of the caller's axes needs no loop.
            nest.enter_context(ctx.scope(binding.span))[binding.name.text] = Fixed(sizes.ZERO, "a loop's variable")
        else:
            nest.enter_context(over_binding(ctx, node.kind, binding, over, span, len(node.bindings) == 1))


def _grid_ranges(ctx: Context, node: tree.Loop) -> list[Range]:
    """The bounds of `blocks` and `threads` are all evaluated before the first iteration."""
    own = {binding.name.text for binding in node.bindings}
    for binding in node.bindings:
        for part in tree.walk(binding.start, binding.stop, binding.step or binding.stop):
            if isinstance(part, tree.Name) and part.text in own and not ctx.local(part.text):
                message = f"the bounds of a `{node.kind}` loop can't depend on its own variables"
                raise Mistake(part.span, message, "take the largest extent and add an `if`, or loop with `for` inside")
    return [loop_range(ctx, node.kind, binding) for binding in node.bindings]


def _enter_grid(ctx: Context, nest: ExitStack, node: tree.Loop, span: Span) -> None:
    ranges = ctx.attempt(partial(_grid_ranges, ctx, node)) or [_UNKNOWN] * len(node.bindings)
    bounds = tuple((over.start, over.stop) for over in ranges)
    levels = [(Enclosing(node.kind, bounds=bounds), *pair) for pair in zip(node.bindings, ranges, strict=True)]
    for level in levels:
        nest.enter_context(_emitting(ctx, node.kind, *level, span))
    for loop, binding, over in levels:  # Only now, so that no statement stands between the loops.
        _check_name(ctx, binding.name)
        name_iteration(ctx, loop, binding, over)


def _check_name(ctx: Context, name: tree.Name) -> None:
    taken = ctx.local(name.text)
    if taken and not isinstance(taken, Broken) and name.text != "_":
        role = "a variable" if isinstance(taken, Variable) else taken.role if isinstance(taken, Fixed) else "a result"
        ctx.report(Mistake(name.span, f"`{name.text}` is already {role}", "give the loop's variable another name"))


def _check_place(ctx: Context, kind: tree.LoopKind, span: Span) -> None:
    outer = ctx.inside("blocks", "threads", "parallel")
    if outer and outer.kind == kind and kind != "parallel":
        raise Mistake(span, f"`{kind}` loops don't nest", f"list the variables: `{kind} i in 0..N, j in 0..M:`")
    if kind == "blocks" and outer:
        raise Mistake(
            span, f"a `blocks` loop can't stand inside a `{outer.kind}` loop", "make it the outermost parallel loop"
        )
    if kind == "threads" and not ctx.inside("blocks"):
        raise Mistake(
            span, "a `threads` loop stands inside a `blocks` loop", "put `blocks` around it, or write `parallel`"
        )
    if kind == "threads" and ctx.inside("parallel"):
        message = "a `threads` loop can't stand inside a `parallel` loop or a reduction"
        raise Mistake(span, message, "make the outer loop a `for`, or add its variable to the `threads` loop")


def while_statement(ctx: Context, node: tree.While) -> bool:
    """Whether the next statement can be reached."""
    loop = Enclosing("while")
    with _inside(ctx, loop) as prelude:
        test = ctx.attempt(partial(conditions.condition, ctx, node.condition)) or arithmetic.FALSE
        with ctx.capture(variables.implied(ctx, test)[0]) as body, ctx.scope(node.span):
            statements.block(ctx, node.body)
    span = tree.through(node.span, node.condition.span)
    if prelude:
        leave = ir.If(arithmetic.negate(test), (ir.Break(span),), (), span)
        ctx.emit(ir.While(arithmetic.TRUE, (*prelude, leave, *body), span))
    else:
        ctx.emit(ir.While(test, tuple(body), span))
    return loop.has_break or test != arithmetic.TRUE


def jump(ctx: Context, node: tree.Jump) -> None:
    if len(ctx.loops) == ctx.frame.level:
        hint = "leave a def with `return`" if isinstance(ctx.frame.node, tree.Helper) else "put the rest under an `if`"
        raise Mistake(node.span, f"`{node.word}` is outside any loop", hint)
    loop = ctx.loops[-1]
    if node.word == "continue":
        ctx.emit(ir.Continue(node.span))
        return
    if loop.is_parallel:
        hint = "`continue` ends one iteration; to stop the later ones, make the loop a `for`"
        raise Mistake(node.span, f"`break` can't leave a `{loop.kind}` loop, whose iterations are independent", hint)
    if not loop.alone:
        raise Mistake(node.span, "`break` is ambiguous in a `for` with several variables", "write nested loops")
    loop.has_break = True
    ctx.emit(ir.Break(node.span))
