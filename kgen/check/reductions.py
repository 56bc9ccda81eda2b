"""The functions that take a generator: reductions, `require all`, `offsets` and `argsort`.

A reduction is a variable and a parallel loop that accumulates into it. The variable's type is known only once the term
is checked, so the loop is captured, and emitted after the declaration.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from kgen import ir
from kgen.check import arithmetic, conditions, expressions, loops, sizes, variables
from kgen.check.context import Context, Enclosing
from kgen.check.conversions import cast, constant, follow, numeric, to_i64, typed, widen
from kgen.check.mistakes import Mistake
from kgen.check.values import Literal, Number, View
from kgen.diagnostics import Span
from kgen.ir.statements import Accumulation
from kgen.syntax import tree


@contextmanager
def _where(ctx: Context, tests: list[tree.Expression]) -> Iterator[None]:
    """Emits an `If` around what is emitted meanwhile."""
    test = _conjunction(ctx, tests)
    with ctx.nested(tests[0].span), ctx.capture(variables.implied(ctx, test)[0]) as body:
        yield
    ctx.emit(ir.If(test, tuple(body), (), tests[0].span))


def _conjunction(ctx: Context, tests: list[tree.Expression]) -> ir.Expr:
    return conditions.logic(ctx, tree.Logic(tests[0].span, tuple(tests), ("and",) * (len(tests) - 1)))


@contextmanager
def _each_term(ctx: Context, generator: tree.Generator) -> Iterator[None]:
    with ExitStack() as nest:
        tests: list[tree.Expression] = []
        for clause in (*generator.clauses, None):
            if isinstance(clause, tree.Expression):
                tests.append(clause)
                continue
            if tests:
                nest.enter_context(_where(ctx, tests))
                tests = []
            if clause:
                over = loops.loop_range(ctx, "parallel", clause)
                nest.enter_context(loops.over_binding(ctx, "parallel", clause, over, clause.span))
        yield


def _term(ctx: Context, function: str, generator: tree.Generator) -> ir.Expr:
    span = generator.term.span
    return typed(numeric(ctx, expressions.number(ctx, generator.term), span, f"`{function}`"), span)


def _step(ctx: Context, function: str, generator: tree.Generator) -> tuple[Accumulation, ir.Expr, ir.Expr]:
    """A reduction's operator, its value when empty, and its term."""
    span = generator.term.span
    if function in ("any", "all"):
        term = conditions.condition(ctx, generator.term)
        return ("|", arithmetic.FALSE, term) if function == "any" else ("&", arithmetic.TRUE, term)
    if function in ("min", "max"):
        term = _term(ctx, function, generator)
        empty = widen(ctx, ir.Limit(function == "min", term.type), span)
        return "min" if function == "min" else "max", empty, widen(ctx, term, span)
    term = typed(expressions.number(ctx, generator.term), span)
    term = cast(ctx, term, follow("total", term.type), span)
    return ("+", constant(0, term.type), term) if function == "sum" else ("*", constant(1, term.type), term)


def reduction(ctx: Context, function: str, generator: tree.Generator, span: Span) -> ir.Expr:
    if function in ("argmin", "argmax"):
        return _position_of_best(ctx, function, generator, span)
    with ctx.capture() as nest, _each_term(ctx, generator):
        operator, empty, term = _step(ctx, function, generator)
        total = ctx.variable(function, term.type, temporary=True)
        ctx.emit(ir.Accumulate(total, operator, term, span))
    ctx.emit(*nest[:-1])
    variables.declare(ctx, total, empty, span, changes=True)
    ctx.emit(nest[-1])
    return total


def _only_binding(function: str, generator: tree.Generator) -> tuple[tree.Binding, list[tree.Expression]]:
    first, *others = (clause for clause in generator.clauses if isinstance(clause, tree.Binding))
    if others:
        hint = "run over one range, such as `k in 0..N * M`, and split `k` with `//` and `%`"
        raise Mistake(others[0].span, f"`{function}` takes one range", hint)
    return first, [clause for clause in generator.clauses if isinstance(clause, tree.Expression)]


def _position_of_best(ctx: Context, function: str, generator: tree.Generator, span: Span) -> ir.Expr:
    binding, _ = _only_binding(function, generator)
    if binding.step:
        raise Mistake(binding.step.span, f"`{function}` takes no step", "count from 0, and multiply the result")
    with ctx.capture() as nest, _each_term(ctx, generator):
        candidate = ctx.loops[-1].variable
        assert candidate
        term = widen(ctx, _term(ctx, function, generator), span)
        found, best = ctx.variable("found", ir.BOOL, temporary=True), ctx.variable("best", term.type, temporary=True)
        winner = ctx.variable(function, temporary=True)
        ctx.emit(ir.ArgReduce("min" if function == "argmin" else "max", found, best, winner, term, candidate, span))
    ctx.emit(*nest[:-1])
    for variable, first in ((found, 0), (best, 0), (winner, -1)):
        variables.declare(ctx, variable, constant(first, variable.type), span, changes=True)
    ctx.emit(nest[-1])
    return winner


def require_all(ctx: Context, generator: tree.Generator, make_check: Callable[[], ir.Check], span: Span) -> None:
    outer = sum(loop.variable is not None for loop in ctx.loops)
    with _each_term(ctx, generator):
        test = conditions.condition(ctx, generator.term)
        check = make_check()
        ctx.emit(ir.Require(test, replace(check, position=check.position[outer:]), span))


def scan(ctx: Context, function: str, generator: tree.Generator, span: Span, name: str | None) -> View:
    """`offsets` or `argsort`. `name` is the one that it is assigned to."""
    if ctx.loops:
        raise Mistake(
            span, f"`{function}` can't stand inside a loop", "move it before the loop, or write it with `for`"
        )
    binding, tests = _only_binding(function, generator)
    if tests and function == "argsort":
        raise Mistake(tests[0].span, "`argsort` takes no `if`", "give the unwanted elements a key that sorts last")
    over, loop = loops.counted_range(ctx, binding), Enclosing("parallel")
    with loops.iteration(ctx, loop, binding, over) as (counter, body):
        loops.name_iteration(ctx, loop, binding, over)
        if function == "argsort":
            term = widen(ctx, expressions.number(ctx, generator.term), span)
        else:
            term = to_i64(ctx, _filtered_term(ctx, generator, tests), generator.term.span, "a term of `offsets`")
    array_name = ctx.unique(name or function, temporary=name is None)
    if function == "argsort":
        array = ir.Array(array_name, ir.I64, (over.stop,), "scratch")
        ctx.emit(ir.Argsort(array, counter, over.stop, tuple(body), term, span))
    else:
        array = ir.Array(array_name, ir.I64, (sizes.combine("+", over.stop, sizes.ONE),), "scratch")
        sizes.require_extent(ctx, array.shape[0], span, name or function)
        check = replace(ctx.check("overflow", span), position=(counter,))
        ctx.emit(ir.Offsets(array, counter, over.stop, tuple(body), term, check, span))
    return View.of(array)


def _filtered_term(ctx: Context, generator: tree.Generator, tests: list[tree.Expression]) -> Number:
    test = _conjunction(ctx, tests) if tests else arithmetic.TRUE
    return conditions.choose(ctx, test, partial(_term, ctx, "offsets", generator), lambda: Literal(0), generator.span)
