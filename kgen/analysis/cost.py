"""Estimates, which the host evaluates, of how much a kernel does. Only speed depends on them."""

from __future__ import annotations

from collections.abc import Sequence, Set

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import constant_gap
from kgen.analysis.placement import is_computable
from kgen.ir import build
from kgen.ir.plan import Axis, Kernel
from kgen.ir.types import F64
from kgen.ir.walk import Tree, blocks_of, find, substitute, variables_in

ONCE = ir.Const(1.0, F64)
_CHEAP_MATH = ("floor", "ceil", "trunc", "round", "isnan", "isinf", "isfinite", "copysign")
UNKNOWN = ir.Const(16.0, F64)


def _product(factors: Sequence[ir.Expr]) -> ir.Expr:
    product: ir.Expr = ONCE
    for factor in factors:
        product = factor if product == ONCE else product if factor == ONCE else build.arithmetic("*", product, factor)
    return product


def costly_calls(body: Tree) -> list[str]:
    functions = (node.function for node in find(body, ir.Math))
    return [function for function in functions if function not in _CHEAP_MATH]


def weighted(trips: ir.Expr, body: ir.Block) -> ir.Expr:
    return _product([trips, ir.Const(1.0 + 8 * len(costly_calls(body)), F64)])


def largest(estimates: Sequence[ir.Expr]) -> ir.Expr:
    distinct = [estimate for estimate in dict.fromkeys(estimates) if estimate != ONCE] or [ONCE]
    result = distinct[0]
    for estimate in distinct[1:]:
        result = build.arithmetic("max", result, estimate)
    return result


class Estimator:
    def __init__(self, op: ir.Op, kernel: Kernel, host: Set[ir.Var]) -> None:
        self.op, self.kernel, self.host = op, kernel, host
        self.definitions = {declare.variable: declare.value for declare in find(kernel.body, ir.Declare)}
        self.constants = effects.definitions_in(kernel.body)
        self.is_uneven = False
        """Whether some loop's length depends on data."""
        self.is_guess = False
        """Whether some loop's length is a mere guess."""

    def known_trips(self, axis: Axis) -> ir.Expr | None:
        bounds = substitute((axis.start, axis.stop), self.constants)
        if is_computable(bounds, self.host) and not verdicts.live_checks(self.op, bounds):
            return build.intrinsic("trips", *bounds)
        return None

    def trips(self, loop: ir.Loop) -> ir.Expr:
        """A loop with bounds from data gets the mean: the length of an axis that it walks, over the number of rows."""
        if known := self.known_trips(build.axis_of(loop)):
            if isinstance(loop.step, ir.Const):
                return build.intrinsic("per", known, ir.Const(float(loop.step.value), F64))
            return known
        self.is_uneven = True
        spanned = (
            self.known_trips(Axis(loop.variable, build.ZERO, extent))
            for load in find(loop.body, ir.Load)
            for index, extent in zip(load.indices, load.array.shape, strict=True)
            if constant_gap(index, loop.variable) is not None
        )
        if (total := next(filter(None, spanned), None)) is None:
            self.is_guess = True
            return UNKNOWN
        sources = self.sources(variables_in((loop.start, loop.stop)))
        rows = self.nest_trips([axis for axis in self.kernel.nest if axis.variable in sources])
        ends = [find(substitute(end, self.constants), ir.Load) for end in (loop.start, loop.stop)]
        if not all(ends):
            self.is_guess = True
        elif find(ends[0][0].indices, ir.Load):  # the nest picks some of the rows
            self.is_guess = True
            rows = self.known_trips(Axis(loop.variable, build.ZERO, ends[0][0].array.shape[0])) or rows
        return build.intrinsic("per", total, rows)

    def sources(self, variables: set[ir.Var]) -> set[ir.Var]:
        found, pending = set(variables), list(variables)
        while pending:
            new = variables_in(self.definitions.get(pending.pop(), build.ZERO)) - found
            found |= new
            pending += new
        return found

    def nest_trips(self, nest: Sequence[Axis]) -> ir.Expr:
        return _product([self.known_trips(axis) or UNKNOWN for axis in nest])

    def block(self, block: ir.Block) -> ir.Expr:
        return largest([self.statement(statement) for statement in block])

    def statement(self, statement: ir.Statement) -> ir.Expr:
        inner = largest([self.block(block) for block in blocks_of(statement)])
        if isinstance(statement, ir.While):
            self.is_uneven = self.is_guess = True
            return _product([UNKNOWN, inner])
        return _product([self.trips(statement), inner]) if isinstance(statement, ir.Loop) else inner

    def of_copying(self, target: ir.Array) -> ir.Expr:
        """For a kernel whose iterations each copy a run of elements."""
        each = build.intrinsic(
            "copying", self.block(self.kernel.body), build.converted(build.ZERO, target.element), type_=F64
        )
        return _product([self.nest_trips(self.kernel.nest), each])

    def on_cpu(self) -> ir.Expr:
        """In scalar accesses. An iteration costs something even if its loops are empty."""
        nest, body = self.kernel.nest, self.kernel.body
        each = self.block(body)
        factors = [each if each == ONCE else build.arithmetic("+", each, ONCE), weighted(ONCE, body)]
        if len(nest) > 1 and not self.kernel.is_blocks:
            return _product(
                [
                    self.nest_trips(nest[:-1]),
                    build.intrinsic("vectorised", self.nest_trips(nest[-1:])),
                    *factors,
                ]
            )
        return _product([self.nest_trips(nest), *factors])
