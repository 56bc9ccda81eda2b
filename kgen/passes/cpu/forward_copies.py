"""Store-to-load forwarding through a block's shared and private arrays, on the CPU.

    threads t in 0..B:                      threads t in 0..B:
        stage[t] = x[g, t]                      out[g, t] = x[g, B - 1 - t]
    threads t in 0..B:
        out[g, t] = stage[B - 1 - t]

A GPU needs these arrays to pass values between threads, but one core doesn't. If they only ever hold copies, each is
described by a formula for its elements, which replaces its loads. Tiles that are read many times over keep their copy.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import as_expr, as_sum, constant_gap
from kgen.analysis.cost import Estimator
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import SMALL
from kgen.ir import build
from kgen.ir.build import ONE, ZERO
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    assigned_in,
    find,
    moved,
    reads_in,
    rewrite,
    substitute,
    variables_in,
    walk,
)

_LARGEST_FORMULA = 200
_UNROLLED_TRIPS = 4


class _NotOnlyCopies(Exception):
    """Some array of the block can't be described by a formula."""


def forward_copies(plan: Plan, kernel: Kernel) -> Kernel:
    if not kernel.is_blocks or not effects.allocated_in(kernel.body) or not kernel.cpu:
        return kernel
    try:
        body = _Forwarder(plan, kernel, kernel.body).block(kernel.body, (), build.TRUE)
    except _NotOnlyCopies:
        return kernel
    work = kernel.cpu.work
    if not effects.holds(body, ir.Accumulate, ir.Math) and (stores := find(body, ir.Store)):
        work = Estimator(plan.op, kernel, plan.scalars.host).of_copying(stores[0].target.array)
    return dataclasses.replace(kernel, body=body, cpu=dataclasses.replace(kernel.cpu, work=work))


def _demand(holds: object) -> None:
    if not holds:
        raise _NotOnlyCopies


def _subscript_variables(array: ir.Array) -> list[ir.Var]:
    return [ir.Var(f"place@{axis}") for axis in range(len(array.shape))]


def _is_one_store(loop: ir.Loop) -> bool:
    """Whether the loop has one store, and reads the stored array nowhere but in that store."""
    stores = find(loop, ir.Store)
    array = stores[0].target.array if len(stores) == 1 else None
    inside, outside = (sum(load.array == array for load in reads_in(tree)) for tree in (loop, tuple(stores)))
    return array is not None and inside == outside


class _Forwarder:
    def __init__(self, plan: Plan, kernel: Kernel, body: ir.Block) -> None:
        self.op, self.kernel, self.static = plan.op, kernel, plan.scalars.static
        self.ranges = Ranges.in_kernel(plan, kernel)
        self.local, self.written = effects.allocated_in(body), arrays_written(body)
        self.inner, self.changing = effects.declared_in(body) | assigned_in(body), assigned_in(body)
        self.formulas: dict[ir.Array, ir.Expr] = {}
        """What each array holds so far, in terms of its `_subscript_variables`."""
        self.definitions: dict[ir.Var, ir.Expr] = {}

    def block(self, block: ir.Block, nest: tuple[ir.Loop, ...], condition: ir.Expr) -> ir.Block:
        """The statements that remain once the stores to the block's arrays have become formulas."""
        return tuple(left for statement in block for left in self.statement(statement, nest, condition))

    def statement(self, statement: ir.Statement, nest: tuple[ir.Loop, ...], condition: ir.Expr) -> ir.Block:
        if not (arrays_written(statement) | effects.allocated_in(statement)) & self.local:
            statement = self.resolved(statement, nest)
            if isinstance(statement, ir.Declare) and statement.variable not in self.changing:
                value = substitute(statement.value, self.definitions)
                if len(list(walk(value))) <= effects.LONGEST_DEFINITION:
                    self.definitions[statement.variable] = value
            return (statement,)
        match statement:
            case ir.Allocate(fill=None) if not nest and condition == build.TRUE:
                self.formulas[statement.array] = ir.Const(0, statement.array.element)
                return ()
            case ir.Store():
                self.store(statement, nest, condition)
                return ()
            case ir.If():
                test = self.invariant(statement.condition, nest)
                then = self.block(statement.then, nest, build.both(condition, test))
                otherwise = self.block(statement.otherwise, nest, build.both(condition, build.negation(test)))
                return (
                    (dataclasses.replace(statement, condition=test, then=then, otherwise=otherwise),)
                    if then or otherwise
                    else ()
                )
            case ir.Loop(step=None) if not any(effects.jumps_out_of(statement.body)):
                return self.loop(statement, nest, condition)
        raise _NotOnlyCopies

    def loop(self, loop: ir.Loop, nest: tuple[ir.Loop, ...], condition: ir.Expr) -> ir.Block:
        match loop:
            case ir.Loop("for", _, ir.Const(value=start), ir.Const(value=stop)) if stop - start <= _UNROLLED_TRIPS:
                _demand(not verdicts.live_checks(self.op, loop))
                values = (ir.Const(value, ir.I64) for value in range(int(start), int(stop)))
                turns = [
                    self.block(substitute(moved(loop.body, self.op), {loop.variable: v}), nest, condition)
                    for v in values
                ]
                return tuple(ir.If(build.TRUE, turn, (), loop.span) for turn in turns if turn)
        # Statements are taken one at a time, for all iterations at once. Only independent iterations allow that.
        _demand(loop.is_parallel or _is_one_store(loop))
        body = self.block(loop.body, (*nest, loop), condition)
        is_idle = all(isinstance(left, ir.Declare) for left in body)
        if is_idle and not verdicts.has_guard(self.op, self.kernel, (loop.start, loop.stop, *body)):
            return ()
        _demand(loop.is_parallel and not arrays_read((loop.start, loop.stop)) & self.local)
        return (dataclasses.replace(loop, body=body),)

    def resolved(self, tree: Any, nest: tuple[ir.Loop, ...]) -> Any:
        """With formulas in place of the loads of the block's arrays."""

        def change(node: Any) -> Any:
            if not isinstance(node, ir.Load) or node.array not in self.local:
                return node
            _demand(not verdicts.has_guard(self.op, self.kernel, node) and all(i.type == ir.I64 for i in node.indices))
            formula = substitute(
                self.formulas[node.array], dict(zip(_subscript_variables(node.array), node.indices, strict=True))
            )
            _demand(sum(1 for _ in walk(formula)) <= _LARGEST_FORMULA)
            return rewrite(formula, build.folded)

        loops: list[ir.Loop | ir.While] = [outer for outer in nest if not outer.is_parallel]
        loops += find(tree, ir.Loop) + find(tree, ir.While)
        for loop in loops:
            is_sweep = isinstance(loop, ir.Loop) and all(
                loop.variable in variables_in(load) for load in reads_in(loop.body) if load.array in self.local
            )
            _demand(is_sweep or not arrays_read(loop) & self.local)
        return rewrite(tree, change)

    def invariant(self, expr: ir.Expr, nest: tuple[ir.Loop, ...]) -> ir.Expr:
        """As an expression that has the same value wherever in the block it is evaluated."""
        resolved: ir.Expr = self.resolved(expr, nest)
        expr = substitute(resolved, self.definitions)
        _demand(not verdicts.has_guard(self.op, self.kernel, expr) and not arrays_read(expr) & self.written)
        _demand(variables_in(expr) & self.inner <= {loop.variable for loop in nest})
        _demand(not effects.holds(expr, ir.Math))
        return moved(expr, self.op)

    def store(self, store: ir.Store, nest: tuple[ir.Loop, ...], condition: ir.Expr) -> None:
        """Solves the target's subscripts for the loops' variables, to find which iteration stores each element."""
        target, array = store.target, store.target.array
        _demand(not verdicts.has_guard(self.op, self.kernel, target))
        unsolved = {loop.variable: loop for loop in nest}
        solutions: dict[ir.Var, ir.Expr] = {}
        is_stored: list[ir.Expr] = []
        for axis, place in enumerate(_subscript_variables(array)):
            index = as_sum(self.invariant(target.indices[axis], nest))
            loop = next((unsolved.pop(variable) for variable in unsolved if variable in index), None)
            direction = index.pop(loop.variable) if loop else 1
            # A small offset can't overflow when the subscript is solved for the loop's variable.
            is_small = index.keys() <= {ONE, *self.static} and self.ranges.is_bounded(as_expr(index), SMALL)
            _demand(abs(direction) == 1 and is_small)
            if not loop:
                is_stored.append(ir.Compare("==", place, as_expr(index)))
                continue
            if not loop.is_parallel:
                self.demand_old_values(store, axis, direction)
            solution = as_expr({place: direction} | {term: -direction * n for term, n in index.items()})
            start, stop = self.invariant(loop.start, ()), self.invariant(loop.stop, ())
            elements = self.ranges.over(place, ZERO, array.shape[axis])
            in_loop = ir.Compare("<=", start, solution), ir.Compare("<", solution, stop)
            is_stored += (test for test in in_loop if not elements.proves(test))
            solutions[loop.variable] = solution
        _demand(not unsolved)
        when = build.both(*is_stored, substitute(condition, solutions))
        value = substitute(self.invariant(store.value, nest), solutions)
        self.formulas[array] = value if when == build.TRUE else ir.Select(when, value, self.formulas[array], value.type)

    def demand_old_values(self, store: ir.Store, axis: int, direction: int) -> None:
        """A sequential loop must have no flow dependence: it may read only elements that it has yet to overwrite."""
        for load in reads_in(store.value):
            if load.array == store.target.array:
                pairs = zip(load.indices, store.target.indices, strict=True)
                gaps = [constant_gap(read, stored, self.definitions) for read, stored in pairs]
                gap = gaps.pop(axis)
                _demand(gap is not None and gap * direction >= 0 and all(other == 0 for other in gaps))
