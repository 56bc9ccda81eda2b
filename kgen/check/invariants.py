"""The `Verify` statements for what a signature says about its arguments' values."""

from __future__ import annotations

from functools import partial

from kgen import ir
from kgen.check import expressions, sizes, variables
from kgen.check.context import Context
from kgen.check.conversions import find_case, to_i64
from kgen.check.mistakes import Mistake, counted
from kgen.check.values import Absent, Fixed, Maybe, Value, View
from kgen.diagnostics import Span
from kgen.ir.expressions import Demand
from kgen.syntax import tree


def verify_arguments(ctx: Context, op: tree.Op) -> None:
    for node in op.parameters:
        binding = ctx.local(node.name.text)
        if node.annotation is None or not isinstance(binding, Fixed) or isinstance(binding.value, Absent):
            continue
        value = binding.value
        guard = ir.Present(value.argument) if isinstance(value, Maybe) else None
        with ctx.capture(frozenset({guard.argument} if guard else ())) as verifications:
            ctx.attempt(
                partial(_verify, ctx, node, node.annotation, value.value if isinstance(value, Maybe) else value)
            )
        ctx.emit_if(guard, verifications, node.span)


def _bound(ctx: Context, node: tree.Expression | None) -> ir.Expr | None:
    if node is None:
        return None
    return sizes.fixed(ctx, to_i64(ctx, expressions.number(ctx, node), node.span, "a bound"), node.span, "bound")


def _require_integers(subject: ir.Array | ir.Var, word: str, span: Span) -> None:
    type_ = subject.element if isinstance(subject, ir.Array) else subject.type
    if case := find_case(span, lambda element: not element.is_integer, type_):
        (name,), when = case
        hint = "use an integer type, or state it in the body with `require`"
        raise Mistake(span, f"`{word}` applies to integers, but this is {name}{when}", hint)


def _verify(ctx: Context, node: tree.Parameter, annotation: tree.Annotation, value: Value) -> None:
    words = {word.text: word.span for word in annotation.qualifiers if word.text != "mut"}
    if annotation.partitions:
        words["partitions"] = annotation.partitions.span
    if not words and not annotation.within:
        return
    subject: ir.Array | ir.Var
    if isinstance(value, View):
        subject = value.array
    else:
        number = expressions.as_number(ctx, value, node.span)
        subject = number if isinstance(number, ir.Var) else variables.temporary(ctx, node.name.text, number, node.span)

    def emit(
        kind: Demand, low: ir.Expr | None = None, high: ir.Expr | None = None, padding: ir.Expr | None = None
    ) -> None:
        name = ir.spelled(subject.name) if isinstance(subject, ir.Array) else node.name.text
        ctx.emit(ir.Verify(subject, ctx.check(kind, node.span, name), node.span, low, high, padding))

    padding = None
    if within := annotation.within:
        _require_integers(subject, "in", within.span)
        if within.low is None and within.high is None:
            raise Mistake(within.span, "this range has no bounds", "write `0..N`, `0..` or `..N`")
        low, high, padding = (_bound(ctx, bound) for bound in (within.low, within.high, annotation.padding))
        emit("range", low, high, padding)
    for word, span in words.items():
        if word != "sorted":
            _require_integers(subject, word, span)
        if word == "unique":
            emit("unique", padding=padding)
            continue
        _require_one_axis(subject, annotation, word, span)
        if word == "sorted":
            emit("sorted")
        elif over := annotation.partitions:
            emit("partitions", _bound(ctx, over.low), _bound(ctx, over.high))


def _require_one_axis(subject: ir.Array | ir.Var, annotation: tree.Annotation, word: str, span: Span) -> None:
    rank = len(subject.shape) if isinstance(subject, ir.Array) else 0
    is_group = any(isinstance(part, tree.Group) for part in tree.walk(annotation.type))
    if rank != 1 or is_group:
        message = (
            f"`{word}` applies to one axis, but this has {'a group' if is_group else counted(rank, 'axis', 'axes')}"
        )
        raise Mistake(span, message, "state it in the body: `require all(... for ...)`")
