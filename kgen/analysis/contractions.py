"""Finds *contractions*: sums like a matrix product's, whose terms each pair a value of a row with one of a column.

    parallel i in 0..M, j in 0..N:
        for k in 0..K:
            total += (x[i, k] - mean[i]) * y[k, j]

Here `i` is the *rows*, `j` the *columns* and `k` the *depth*. Each may be several loops, as in a convolution. The left
operand doesn't depend on the columns, nor the right one on the rows, so each value serves many terms.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis import dependence, effects, verdicts
from kgen.analysis.affine import slope
from kgen.analysis.placement import is_computable
from kgen.analysis.ranges import Ranges
from kgen.ir import build, types
from kgen.ir.plan import Axis, Kernel, Plan
from kgen.ir.walk import (
    Node,
    Tree,
    arrays_read,
    checks_in,
    find,
    map_children,
    moved,
    own_checks,
    substitute,
    variables_in,
    walk,
)

Axes = tuple[Axis, ...]
_LARGEST_TERM = 200
"""In nodes."""


class Pairing(NamedTuple):
    intrinsic: str
    """The one that adds up such terms."""
    left: ir.Expr
    right: ir.Expr


class Contraction(NamedTuple):
    pairing: Pairing
    """Its operands can be evaluated anywhere inside the loops that they depend on."""
    rows: Axes
    columns: Axes
    """Axes of the kernel's nest, or one loop of its body, whose ends may rise with the one row."""
    depth: Axes
    total: ir.Var
    loop: ir.Loop
    """The outermost of the depth, which does nothing but add to the total."""


def contraction_in(plan: Plan, kernel: Kernel) -> Contraction | None:
    if kernel.is_blocks or not kernel.nest:
        return None
    found = (_Search(plan, kernel, *place).contraction() for place in _loops_in(kernel.body, (), None))
    return next(filter(None, found), None)


def with_sum_inside(op: ir.Op, kernel: Kernel) -> Kernel:
    """A nest around one accumulation, with the axes that don't subscript it as loops that add to a variable.

    It does the same only if none of those is empty.
    """
    match kernel.body:
        case (*named, ir.Accumulate(ir.Load() as target, "+" | "-") as step) if not verdicts.live_checks(op, step):
            nest = tuple(axis for axis in kernel.nest if axis.variable in target.indices)
            depth = [axis for axis in kernel.nest if axis not in nest]
            is_plain = all(type(one) is ir.Declare for one in named) and target.array not in arrays_read(kernel.body)
            is_own = len(nest) == len(target.indices) and not any(
                dependence.is_contended(op, axis.variable, target.array) for axis in nest
            )
            if depth and is_plain and is_own and types.kinds(target.type) == {"float"}:
                total, span = ir.Var("total#contraction", types.wide(target.type)), step.span
                body = (
                    ir.Declare(total, build.identity("+", total.type), span),
                    *build.nested(depth, (*named, replace(step, target=total)), span),
                    ir.Accumulate(moved(target, op), "+", total, span),
                )
                return replace(kernel, nest=nest, body=body, like=kernel.like or kernel)
    return kernel


def columns_of(column: Axis, rows: Axis) -> Axis:
    """Those of all these rows."""
    start = substitute(column.start, {rows.variable: rows.start})
    stop = substitute(column.stop, {rows.variable: build.arithmetic("-", rows.stop, build.ONE)})
    return replace(column, start=start, stop=stop)


def _in_floats(type_: ir.Type, total: ir.Type) -> list[tuple[ir.Element, ir.Element]]:
    """Both types, in each instance where the total is a float. Only those are tiled."""
    pairs = ((types.resolve(type_, one), types.resolve(total, one)) for one in types.instances(type_, total))
    return [pair for pair in pairs if pair[1].kind == "float"]


def may_fail(op: ir.Op, tree: Tree, total: ir.Type) -> bool:
    """In an ordinary instance where the total is a float."""

    def is_float(node: Node) -> bool:
        is_arithmetic = isinstance(node, ir.Unary | ir.Binary | ir.Cast)
        return is_arithmetic and all(own.kind == "float" for own, _ in _in_floats(node.type, total))  # type: ignore[union-attr]

    failing = (node for node in walk(tree) if any(verdicts.fails_in_kernel(op, one) for one in own_checks(node)))
    return not all(map(is_float, failing))


def pairings(step: ir.Accumulate, term: ir.Expr) -> Iterator[Pairing]:
    """Both ways round, since either operand may be the rows'. A fused product may be one of narrower floats."""
    total, kept = step.target.type, [term.type]
    while isinstance(term, ir.Cast):
        term = term.operand
        kept.append(term.type)
    stages = [_in_floats(type_, total) for type_ in kept]
    is_same = all(own == wanted for stage in stages for own, wanted in stage)
    is_widened = all(own.kind == "float" and 32 <= own.bits <= wanted.bits for own, wanted in stages[-1])
    if not (stages[0] and is_widened and all(own == wanted for stage in stages[:-1] for own, wanted in stage)):
        return
    match step.operator, term:
        case "+", ir.Binary("*", ir.Binary("-", left, right) as gap, same) if same == gap and step.fuses and is_same:
            name = "add_squared_differences"
        case "+", ir.Unary("abs", ir.Binary("-", left, right)) if is_same:
            name = "add_absolute_differences"
        case "+" | "-", ir.Binary("*", left, right) if step.fuses:
            name = "add_products"
        case _:
            return
    left, right = build.converted(left, total), build.converted(right, total)
    for one, other in ((left, right), (right, left)):
        yield Pairing(name, build.intrinsic("negate", one) if step.operator == "-" else one, other)


def _loops_in(block: ir.Block, before: ir.Block, inner: ir.Loop | None) -> Iterator[tuple[ir.Loop, ir.Block, Any]]:
    """Each loop that is inside at most one other, with the statements and branches on the way to it, and that other."""
    for at, statement in enumerate(block):
        path = (*before, *block[:at])
        if isinstance(statement, ir.Loop) and not statement.step:
            yield statement, path, inner
            if inner is None and not any(effects.jumps_out_of(statement.body)):
                yield from _loops_in(statement.body, path, statement)
        elif isinstance(statement, ir.If) and not effects.holds(statement.condition, ir.Load):
            if statement.condition != build.TRUE:
                path = (*path, ir.If(statement.condition, (ir.Continue(statement.span),), (), statement.span))
            yield from _loops_in(statement.then, path, inner)


class _Search:
    def __init__(self, plan: Plan, kernel: Kernel, loop: ir.Loop, before: ir.Block, inner: ir.Loop | None) -> None:
        self.plan, self.kernel, self.loop, self.before, self.inner = plan, kernel, loop, before, inner
        self.total: ir.Type = types.F64

    def contraction(self) -> Contraction | None:
        op, (depth, body) = self.plan.op, self.depth()
        match body:
            case (*named, ir.Accumulate(ir.Var() as total) as step) if all(type(one) is ir.Declare for one in named):
                pass
            case _:
                return None
        self.total = total.type
        if self.may_fail(self.loop) or not all(map(self.is_known, depth)):
            return None
        changing = dependence.changed_in(self.kernel.body)
        term = _spelled_out(step.value, effects.definitions_in(self.kernel.body))
        counters = {axis.variable for axis in depth} | ({self.inner.variable} if self.inner else set())
        own = (dependence.made_in(self.kernel.body) - counters) | changing
        if term is None or own & dependence.sources_of(term) or self.may_fail(term):
            return None
        for pairing in pairings(step, term):
            if (groups := self.groups(pairing, depth)) and self.may_evaluate(pairing, *groups, depth):
                left, right = moved((pairing.left, pairing.right), op)
                return Contraction(pairing._replace(left=left, right=right), *groups, depth, total, self.loop)
        return None

    def depth(self) -> tuple[Axes, ir.Block]:
        loops = [self.loop]
        while len(body := loops[-1].body) == 1 and isinstance(body[0], ir.Loop) and not body[0].step:
            loops.append(body[0])
        return tuple(map(build.axis_of, loops)), body

    def may_fail(self, tree: Tree) -> bool:
        return may_fail(self.plan.op, tree, self.total)

    def is_known(self, axis: Axis, *also: ir.Var) -> bool:
        bounds = (axis.start, axis.stop)
        is_computed = is_computable(bounds, {*self.plan.scalars.host, *also})
        return is_computed and not verdicts.live_checks(self.plan.op, bounds)

    def groups(self, pairing: Pairing, depth: Axes) -> tuple[Axes, Axes] | None:
        """The rows and the columns. The innermost loop around the sum is among the columns."""
        left, right, nest = variables_in(pairing.left), variables_in(pairing.right), self.kernel.nest
        rows = tuple(axis for axis in nest if axis.variable in left - right)
        if not rows or not all({axis.variable for axis in depth} & side for side in (left, right)):
            return None
        if self.inner is None:
            columns = tuple(axis for axis in nest if axis.variable in right - left)
            return (rows, columns) if nest[-1] in columns else None
        column, row = build.axis_of(self.inner), rows[-1].variable
        rises = all(slope(end, row) in (0, 1) for end in (column.start, column.stop))
        if column.variable not in right - left or not (rises and self.is_known(column, row)):
            return None
        return rows[-1:], (column,)

    def may_evaluate(self, pairing: Pairing, rows: Axes, columns: Axes, depth: Axes) -> bool:
        """The spec's proofs serve if every point of the rectangle comes to the sum. Otherwise new ones are needed."""
        is_cut_short = any(effects.jumps_out_of(self.before)) or effects.holds(self.before, ir.While, ir.Require)
        if not (is_cut_short or self.may_fail(self.before)) and all(map(self.is_known, columns)):
            return True
        operands = (pairing.left, pairing.right)
        if verdicts.live_checks(self.plan.op, (self.loop, *operands)):
            return False
        ranges = Ranges.in_kernel(self.plan, self.kernel)
        for axis in (*depth, *([columns_of(columns[-1], rows[-1])] if self.inner else [])):
            ranges = ranges.over(axis.variable, axis.start, axis.stop)
        is_total = all(check.kind in ("subscript", "overflow") for check in checks_in(operands))
        return is_total and all(map(ranges.is_inside, find(operands, ir.Load)))


def _spelled_out(term: ir.Expr, definitions: Mapping[ir.Var, ir.Expr]) -> ir.Expr | None:
    def visit(node: Any) -> Any:
        return visit(definitions[node]) if type(node) is ir.Var and node in definitions else map_children(node, visit)

    return visit(term) if sum(1 for _ in walk(term)) <= _LARGEST_TERM else None
