"""Elements of arrays, padded loads, and making arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Literal

from kgen import ir
from kgen.check import arithmetic, conditions, expressions, loops, sizes, variables
from kgen.check.context import Context
from kgen.check.conversions import cast, constant, convert, follow, integer, widen
from kgen.check.mistakes import Mistake, counted
from kgen.check.values import Number, View
from kgen.diagnostics import Span
from kgen.ir.printer import format_expr
from kgen.ir.types import U64, possible
from kgen.ir.walk import variables_in
from kgen.syntax import limits, tree


def subscripts(ctx: Context, view: View, node: tree.Subscript) -> list[ir.Expr]:
    if len(node.indices) != len(view.shape):
        message = f"`{node.base.span.text}` has {counted(len(view.shape), 'axis', 'axes')}"
        shape = ", ".join(map(format_expr, view.shape))
        hint = f"give one subscript for each of [{shape}]" if shape else "it is a scalar: leave out the brackets"
        raise Mistake(node.span, f"{message}, but {counted(len(node.indices), 'subscript')} here", hint)
    indices = []
    for number, source in zip(expressions.numbers(ctx, node.indices, node.span), node.indices, strict=True):
        index = integer(number, source.span, "a subscript")
        keeps_type = U64 in possible(index.type)
        indices.append(widen(ctx, index, source.span) if keeps_type else cast(ctx, index, ir.I64, source.span))
    return indices


def load(ctx: Context, view: View, indices: Sequence[ir.Expr], span: Span) -> ir.Load:
    if view.array.space == "private":
        _check_private(ctx, view, span)
    if any(len(axes) != 1 and not variables.is_atom(index) for index, axes in zip(indices, view.axes, strict=True)):
        indices = [variables.keep(ctx, index, span, variables.is_atom, "index") for index in indices]
    indices = [part for i, axes in zip(indices, view.axes, strict=True) for part in _spread(ctx, view, i, axes, span)]
    checks = tuple(ctx.check("subscript", span, view.name, axis) for axis in range(len(indices)))
    return ir.Load(view.array, tuple(indices), checks)


def _spread(ctx: Context, view: View, index: ir.Expr, axes: tuple[int, ...], span: Span) -> list[ir.Expr]:
    """The subscripts of `axes` at the row-major position `index`. The first is out of bounds if `index` is."""
    if len(axes) == 1:
        return [index]
    index = cast(ctx, index, ir.I64, span)
    if not axes:
        if sizes.value_range(ctx, index) != (0, 0):
            check = ctx.check("shape", span, view.name, message="a group of no axes has only the element 0")
            ctx.emit(ir.Require(arithmetic.compare(ctx, "==", index, sizes.ZERO, span), check, span))
        return []
    parts = []
    for axis in reversed(axes[1:]):
        index = variables.keep(ctx, index, span, variables.is_atom, "index")
        parts.append(sizes.checked(ctx, "%", index, view.array.shape[axis], span))
        index = sizes.checked(ctx, "//", index, view.array.shape[axis], span)
    return [index, *reversed(parts)]


def _check_private(ctx: Context, view: View, span: Span) -> None:
    loop = ctx.inside("threads")
    if loop is None:
        raise Mistake(span, f"`{view.name}` is private, so each thread has its own", "use it inside a `threads` loop")
    if not all(sizes.is_outside_blocks(ctx, bound) for pair in loop.bounds for bound in pair):
        message = f"`{view.name}` is private, but the number of threads here may differ from block to block"
        raise Mistake(
            span, message, "give the `threads` loop bounds from outside the `blocks` loop, and an `if` inside"
        )
    first = ctx.private_bounds.setdefault(view.array.name, loop.bounds)
    if first != loop.bounds:
        before, here = (
            ", ".join(f"{format_expr(a)}..{format_expr(b)}" for a, b in each) for each in (first, loop.bounds)
        )
        message = f"`{view.name}` belongs to the threads {before}, but these are {here}"
        raise Mistake(span, message, "give both `threads` loops the same bounds, or use a `shared` array")


def padded(ctx: Context, node: tree.Padded) -> Number:
    view = expressions.as_array(ctx, expressions.evaluate(ctx, node.load.base), node.load.base.span)
    indices = [variables.keep(ctx, i, node.span, variables.is_atom, "index") for i in subscripts(ctx, view, node.load)]
    tests = []
    for index, extent in zip(indices, view.shape, strict=True):
        type_ = follow("total", index.type)  # Holds both the subscript and the extent.
        position, start, stop = (cast(ctx, expr, type_, node.span) for expr in (index, sizes.ZERO, extent))
        tests.append(arithmetic.compare(ctx, "<=", start, position, node.span))
        tests.append(arithmetic.compare(ctx, "<", position, stop, node.span))
    inside = partial(load, ctx, view, indices, node.load.span)
    return conditions.choose(
        ctx, conditions.all_of(tests), inside, partial(expressions.number, ctx, node.default), node.span
    )


def require_writable(view: View, span: Span) -> None:
    if not view.writable:
        hint = "to update it in place, declare the argument `mut`; otherwise write to a result or a scratch array"
        raise Mistake(span, f"`{span.text}` is read-only", hint)


def grouped(ctx: Context, view: View, counts: Sequence[int], span: Span) -> View:
    """`view` with each run of `counts` axes seen as one."""
    shape, axes, start = [], [], 0
    for count in counts:
        run = slice(start, start := start + count)
        product = reduce(partial(sizes.combine, "*"), view.shape[run] or (sizes.ONE,))
        shape.append(product if count == 1 else sizes.fixed(ctx, sizes.with_checks(ctx, product, span), span, "size"))
        axes.append(tuple(axis for merged in view.axes[run] for axis in merged))
    return View(view.array, tuple(shape), tuple(axes), view.writable)


def allocate(ctx: Context, function: str, node: tree.Call, name: str | None) -> View:
    """`zeros`, `full`, `shared` or `private`. `name` is the one that it is assigned to."""
    leading = 2 if function == "full" else 1
    usage = f"write `{function}(f32, {'value, ' * (leading - 1)}N, D)`: the type first, and the sizes last"
    if node.keywords:
        raise Mistake(node.keywords[0].span, f"`{function}` takes no named arguments", usage)
    if len(node.arguments) < leading or len(node.arguments) > leading + limits.AXES:
        what = "a type, a value" if function == "full" else "a type"
        raise Mistake(node.span, f"`{function}` takes {what} and up to {limits.AXES} sizes", usage)
    space = _space(ctx, function, node.span)
    type_ = expressions.element_type(ctx, node.arguments[0], usage)
    label = name or function
    fill = []
    if function == "full":
        source = node.arguments[1]
        fill.append(convert(ctx, expressions.number(ctx, source), type_, source.span, f"`{label}`"))
    extents = node.arguments[leading:]
    if len(extents) == 1 and isinstance(extents[0], tree.Several):
        raise Mistake(extents[0].span, f"`{function}` takes its sizes one by one", "remove these brackets")
    if fill and extents and _is_float_or_bool(extents[-1]):
        raise Mistake(extents[-1].span, "`full` takes its value before its sizes", usage)
    shape = variables.after(
        ctx, fill, node.span, lambda: [_extent(ctx, space, source, label, axis) for axis, source in enumerate(extents)]
    )
    array = ir.Array(ctx.unique(label, temporary=name is None), type_, tuple(shape), space)
    if space == "scratch" and ctx.loops and not all(sizes.is_static(ctx, extent) for extent in shape):
        return _reuse(ctx, array, fill[0] if fill else constant(0, type_), node.span)
    ctx.emit(ir.Allocate(array, cast(ctx, fill[0], type_, node.span) if fill else None, node.span))
    return View.of(array)


def _is_float_or_bool(node: tree.Expression) -> bool:
    unsigned = node.operand if isinstance(node, tree.Unary) else node
    return isinstance(unsigned, tree.Constant) and isinstance(unsigned.value, float | bool)


def _reuse(ctx: Context, array: ir.Array, fill: ir.Expr, span: Span) -> View:
    """Iterations that run one after another share one array, which is made before them and filled anew in each."""
    view = View.of(replace(array, shape=tuple(sizes.at_least_zero(ctx, extent) for extent in array.shape)))
    ctx.before_loops.append(ir.Allocate(view.array, None, span))
    value = cast(ctx, variables.keep(ctx, fill, span, variables.is_atom), array.element, span)
    with loops.over_shape(ctx, view.shape, span) as indices:
        ctx.emit(ir.Store(load(ctx, view, indices, span), value, span))
    return view


def _space(ctx: Context, function: str, span: Span) -> Literal["scratch", "shared", "private"]:
    if function in ("zeros", "full"):
        return "scratch"
    innermost = ctx.inside("blocks", "threads", "parallel")
    if innermost is None or innermost.kind != "blocks":
        message = f"`{function}` stands in a `blocks` loop, outside its `threads` loops"
        raise Mistake(span, message, "move it there, or use `zeros` for an ordinary scratch array")
    return "shared" if function == "shared" else "private"


def _extent(ctx: Context, space: str, node: tree.Expression, subject: str, axis: int) -> ir.Expr:
    extent = sizes.extent(ctx, expressions.number(ctx, node), node.span, subject, axis)
    if not ctx.loops:
        return extent
    written, extent = extent, sizes.expand(ctx, extent)
    if space == "scratch" and not ctx.parallel_since(0) and not sizes.is_static(ctx, extent):
        for spelling in (written, extent):
            if ctx.in_loops.isdisjoint(variables_in(spelling)) and not sizes.may_fail(ctx, spelling):
                return spelling
        message = "the size of an array inside a loop must be known before the loop"
        raise Mistake(node.span, message, "give the largest size that it needs a name there, and use that")
    if space == "shared":
        if not sizes.is_outside_blocks(ctx, extent):
            message = "the size of a shared array must be the same in every block"
            raise Mistake(node.span, message, "work it out before the `blocks` loop")
    elif not sizes.is_static(ctx, extent):
        what = "a private array" if space == "private" else "an array inside a parallel loop"
        culprit = min(variable.name for variable in variables_in(extent) - ctx.static)
        fix = f"declare `[{culprit}: static]`" if ir.Var(culprit) in ctx.signature_sizes else "use a constant bound"
        hint = f"{fix}, or make one array before the loop, with an axis for the loop's variable"
        raise Mistake(node.span, f"the size of {what} must be constant or `static`", hint)
    return extent


def copy(ctx: Context, target: View, source: View, span: Span) -> None:
    """Stores all of `source` in `target`, which has its shape."""
    with loops.over_shape(ctx, target.shape, span) as indices:
        value = convert(
            ctx,
            load(ctx, source, indices, span),
            target.array.element,
            span,
            f"`{target.name}`",
            hint="copy it in a loop, with a cast",
        )
        ctx.emit(ir.Store(load(ctx, target, indices, span), value, span))
