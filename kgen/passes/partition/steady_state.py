"""Simplifies a loop's body for its typical iteration, and collects the constraints under which that is valid.

    x[i + k] if 0 <= i + k and i + k < N else 0         x[i + k]        where i + k >= 0 and N - 1 - i - k >= 0
    x[max(i - 1, 0)]                                    x[i - 1]        where i - 1 >= 0
    x[(i + 1) % N]                                      x[i + 1]        where N - 2 - i >= 0

Subscripts are expected to lie inside their axes, and loop variables away from their ends. A comparison is decided the
way that agrees with the nearest such *expectation*. An inner loop's variable is taken at the end that is worst for it.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from kgen import ir
from kgen.analysis import effects, verdicts
from kgen.analysis.affine import Sum, as_sum
from kgen.analysis.constraints import Constraints, as_test, value_of, variable_part, without
from kgen.analysis.ranges import Ranges, difference, plus
from kgen.analysis.speculation import unreadable_arrays
from kgen.ir import build
from kgen.ir.build import FALSE, ONE, TRUE, ZERO
from kgen.ir.plan import Axis, Kernel
from kgen.ir.walk import (
    arrays_read,
    arrays_written,
    assigned_in,
    find,
    map_children,
    reads_in,
    rewrite,
    substitute,
    variables_in,
    walk,
    writes_in,
)
from kgen.passes.partition.rings import Ring

Strategy = Literal["split", "version", "unswitch"]
"""A constraint on the loop's variable bounds the steady state, must hold for all iterations, or is not allowed."""

_SHORTEST_PIECE = 8
"""A constant loop or ring shorter than this isn't worth splitting."""
_NEAR = 16
"""A remainder that wraps within so many iterations of a loop's end is left to the prologue or the epilogue."""


class Site(NamedTuple):
    """Where a loop stands."""

    op: ir.Op
    kernel: Kernel
    ranges: Ranges
    axes: tuple[Axis, ...]
    """Of the loops around it, and the kernel's whole nest."""


class SteadyState:
    def __init__(self, site: Site, loop: ir.Loop, strategy: Strategy, guesses: bool = False) -> None:
        """With `guesses`, a comparison that meets no expectation is taken to hold."""
        self.site, self.op, self.loop, self.strategy, self.guesses = site, site.op, loop, strategy, guesses
        self.changing, self.written = assigned_in(site.kernel.body), arrays_written(site.kernel.body)
        varying = effects.declared_in(loop) | self.changing
        self.constraints = Constraints(site.ranges, loop.variable, varying, unreadable_arrays(site.op, site.kernel))
        self.ranges = self.in_loop = site.ranges.over(loop.variable, loop.start, loop.stop)
        self.definitions: dict[ir.Var, ir.Expr] = {}
        self.inner: dict[ir.Expr, tuple[Sum, Sum]] = {}
        """The lowest and highest values of the variables that constraints can't mention, outermost first."""
        if strategy == "version":
            self.enter(loop)
        self.expectations: defaultdict[object, set[int]] = defaultdict(set)
        self.in_subscripts: set[ir.Expr] = set()
        self.rings: dict[tuple[object, ...], Ring] = {}
        self.hoisted: dict[ir.Expr, ir.Var] = {}
        self.decided: set[ir.Expr] = set()
        """What has been simplified at the price of a constraint."""
        self.could_guess = False
        self.survey()
        self.body = _without_unused(self.op, self.block(loop.body))
        if strategy != "version" and not effects.holds(self.body, ir.Loop):
            self.body = map_children(self.body, self.hoist)

    @property
    def is_split(self) -> bool:
        forms = self.constraints.forms + (self.constraints.limits if self.rings else [])
        return any(self.loop.variable in form for form in forms)

    def removes(self, *node_classes: type) -> bool:
        """Whether the steady state has fewer of these nodes than the loop, or fewer clamps or remainders."""
        before, after = (
            sum(
                (isinstance(node, node_classes) and not _is_scope(node)) or is_clamp_or_remainder(node)
                for node in walk(body)
            )
            for body in (self.loop.body, self.body)
        )
        return after < before

    # Expectations.

    def survey(self) -> None:
        loop, definitions = self.loop, dict[ir.Var, ir.Expr]()
        for variable, value in effects.definitions_in(loop).items():
            definitions[variable] = substitute(value, definitions)
        loops = {other.variable: other for other in find(loop.body, ir.Loop)}
        ends = {v: _ends(*(substitute(end, definitions) for end in (one.start, one.stop))) for v, one in loops.items()}
        accumulated = {step.target for _, step in effects.accumulations(loop)}
        axes = (*self.site.axes, build.axis_of(loop))
        spans: list[tuple[ir.Expr, ir.Expr, ir.Expr]] = [(axis.variable, axis.start, axis.stop) for axis in axes]
        for load in {*reads_in(loop.body), *writes_in(loop.body)}:
            indices = [substitute(index, definitions) for index in load.indices]
            spans += ((index, ZERO, extent) for index, extent in zip(indices, load.array.shape, strict=True))
            self.in_subscripts.update(() if load in accumulated else find(tuple(indices), ir.Binary))
        for value, start, stop in spans:
            for form in (difference(value, start), difference(stop, value, -1)) if value.type == ir.I64 else ():
                for one in (form, _at_worst(form, ends)):  # type: ignore[arg-type]
                    one = self.in_loop.as_sum(value_of(one))
                    self.expectations[variable_part(one)].add(one.get(ONE, 0))

    def distance(self, form: Sum) -> int | None:
        """How far `form >= 0` lies from the nearest expectation that differs from it by a constant."""
        forms = (self.in_loop.as_sum(value_of(one)) for one in (form, _at_worst(form, self.inner)))
        gaps = (
            abs(one.get(ONE, 0) - constant)
            for one in forms
            if variable_part(one)
            for constant in self.expectations.get(variable_part(one), ())
        )
        return min(gaps, default=None)

    # Constraints.

    def enter(self, loop: ir.Loop) -> None:
        self.inner.pop(loop.variable, None)
        bounds = self.spelled_out(loop.start), self.spelled_out(loop.stop)
        if self.is_lasting(bounds):
            self.inner[loop.variable] = _ends(*bounds)

    def is_lasting(self, tree: Any) -> bool:
        """Whether it has the same value later in the iteration."""
        return not variables_in(tree) & self.changing and not arrays_read(tree) & self.written

    def spelled_out(self, expr: ir.Expr) -> ir.Expr:
        return substitute(expr, self.definitions)

    def form(self, expr: ir.Expr) -> Sum:
        return as_sum(self.spelled_out(expr))

    def varies(self, form: Sum) -> bool:
        """With the loop, or with an inner loop that will get no steady state of its own."""
        inner = (ends for variable, ends in self.inner.items() if variable in form)
        return self.loop.variable in form or any(self.strategy == "version" or _is_short(*ends) for ends in inner)

    def require(self, node: ir.Expr | None, forms: Sequence[Sum], bounded: Sequence[Sum] = ()) -> bool:
        """Constrains the steady state, so that no form is negative and none of `bounded` overflows, or does nothing.

        `node` is what this simplifies, if that alone is worth a steady state.
        """
        constraints, needed, limits = self.constraints, list[Sum](), list[Sum]()
        for form in forms:
            if self.ranges.proves(as_test(form)):
                continue
            if not self.varies(form) and any(term in self.inner for term in form):
                return False  # it is for the inner loop's own steady state
            early = constraints.hoisted(_at_worst(form, self.inner))
            if early is None or (more := constraints.limits_to_test(early)) is None:
                return False
            if not variable_part(early) and early.get(ONE, 0) < 0:
                return False
            needed += [early] if variable_part(early) else []
            limits += more
        for form in bounded:
            for sign in (1, -1):
                early = constraints.hoisted(_at_worst(plus({}, form, sign), self.inner))
                if early is None or (more := constraints.limits_for(early)) is None:
                    return False
                limits += (one for one in more if not self.in_loop.is_bounded(next(iter(one)), one[ONE]))
        if self.strategy != "split" and any(self.loop.variable in form for form in (*needed, *limits)):
            return False
        constraints.forms += needed
        constraints.limits += limits
        if needed and node:
            self.decided.add(self.spelled_out(node))
        return True

    # Simplification.

    def block(self, block: ir.Block) -> ir.Block:
        return tuple(left for statement in block for left in self.statement(statement))

    def statement(self, statement: ir.Statement) -> ir.Block:
        match statement:
            case ir.If() if statement.condition != TRUE:
                condition = self.expression(statement.condition)
                if not isinstance(condition, ir.Const):
                    then, otherwise = self.block(statement.then), self.block(statement.otherwise)
                    return (dataclasses.replace(statement, condition=condition, then=then, otherwise=otherwise),)
                arm = self.block(statement.then if condition.value else statement.otherwise)
                return (ir.If(TRUE, arm, (), statement.span),) if effects.declared_in(arm) else arm
            case ir.If():
                return (dataclasses.replace(statement, then=self.block(statement.then)),)
            case ir.Loop():
                loop = dataclasses.replace(
                    statement, start=self.expression(statement.start), stop=self.expression(statement.stop)
                )
                self.enter(loop)
                outer = self.ranges
                self.ranges = outer.over(loop.variable, self.spelled_out(loop.start), self.spelled_out(loop.stop))
                loop, self.ranges = dataclasses.replace(loop, body=self.block(loop.body)), outer
                return (loop,)
            case ir.Declare(variable=variable):
                declare = map_children(statement, self.expression)
                self.definitions.pop(variable, None)
                value = self.spelled_out(declare.value)
                if self.is_lasting(declare) and sum(1 for _ in walk(value)) <= effects.LONGEST_DEFINITION:
                    self.definitions[variable] = value
                return (dataclasses.replace(declare, variable=variable),)
            case ir.Store() | ir.Accumulate() | ir.Assign():
                return (map_children(statement, self.expression),)
        return (statement,)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Var(type=ir.BOOL) if isinstance(value := self.definitions.get(expr), ir.Const):
                return value
            case ir.Select():
                condition = self.expression(expr.condition)
                if isinstance(condition, ir.Const):
                    return self.expression(expr.then if condition.value else expr.otherwise)
                then, otherwise = self.expression(expr.then), self.expression(expr.otherwise)
                return dataclasses.replace(expr, condition=condition, then=then, otherwise=otherwise)
            case ir.Logic():
                left = self.expression(expr.left)
                deciding = FALSE if expr.operator == "and" else TRUE
                right = deciding if left == deciding else self.expression(expr.right)
                if right == deciding and self.can_drop(left):
                    return deciding
                return build.folded(dataclasses.replace(expr, left=left, right=right))
            case ir.Intrinsic():
                return expr
        node = build.folded(map_children(expr, self.expression))
        match node:
            case ir.Compare() if node.left.type == ir.I64 and self.can_drop(node):
                return self.comparison(node)
            case ir.Binary(operator="min" | "max", type=ir.I64) if self.can_drop(node):
                return self.clamp(node)
            case ir.Binary(operator="%", type=ir.I64) if self.can_drop((node.left, node.right)):
                return self.remainder(node, expr)
            case ir.Binary(operator="+" | "-" | "*", type=ir.I64) if self.has_own_guard(node):
                form = self.form(node)
                if self.spelled_out(node) not in form and self.require(None, (), (form,)):
                    return dataclasses.replace(node, checks=())
        return node

    def can_drop(self, tree: Any) -> bool:
        return not verdicts.has_guard(self.op, self.site.kernel, tree)

    def has_own_guard(self, node: ir.Binary) -> bool:
        return any(verdicts.is_live(self.op, check) for check in node.checks)

    def comparison(self, node: ir.Compare) -> ir.Expr:
        gap = plus(self.form(node.right), self.form(node.left), -1)
        outcomes = list(_outcomes(node.operator, gap))
        distances = [(far, at) for at, (_, form) in enumerate(outcomes) if (far := self.distance(form)) is not None]
        is_guess = not distances and self.loop.variable in gap and node.operator not in ("==", "!=")
        self.could_guess |= is_guess
        if not distances and not (is_guess and self.guesses):
            return node
        holds, form = outcomes[min(distances, default=(0, 0))[1]]
        return ir.Const(holds, ir.BOOL) if self.require(node, (form,)) else node

    def clamp(self, node: ir.Binary) -> ir.Expr:
        """It becomes the operand that varies. One that doesn't vary at all is hoisted by the C++ compiler."""
        for value, limit in ((node.left, node.right), (node.right, node.left)):
            gap = plus(self.form(value), self.form(limit), -1)
            is_clamp = self.varies(self.form(value)) and not self.varies(self.form(limit))
            if is_clamp and self.require(node, (plus({}, gap, 1 if node.operator == "max" else -1),)):
                return value
        return node

    def hoist(self, node: Any) -> Any:
        """A C++ compiler leaves an invariant division in its loop, which then doesn't vectorise."""
        is_division = isinstance(node, ir.Binary) and node.operator in ("%", "//", "cdiv")
        is_costly = is_division and not isinstance(node.right, ir.Const) and self.can_drop(node)
        if is_costly and (early := self.constraints.ahead.value(node)):
            return self.hoisted.setdefault(early, ir.Var(f"{self.loop.variable.name}@invariant{len(self.hoisted)}"))
        return node if isinstance(node, ir.Intrinsic) else map_children(node, self.hoist)

    def remainder(self, node: ir.Binary, written: ir.Expr) -> ir.Expr:
        dividend, divisor = self.form(node.left), self.form(node.right)
        if not self.varies(dividend) or self.varies(divisor):
            return node
        in_first_turn = (dividend, plus(plus(divisor, dividend, -1), {ONE: -1}))
        is_near = all((far := self.distance(form)) is not None and far <= _NEAR for form in in_first_turn)
        if is_near and self.require(node, in_first_turn):
            return node.left
        if self.strategy == "version" or self.loop.step or abs(dividend.get(self.loop.variable, 0)) != 1:
            return node
        if self.spelled_out(written) not in self.in_subscripts:
            return node
        if _is_short({ONE: 1}, divisor) or _is_short(*_ends(self.loop.start, self.loop.stop)):
            return node
        position, length = (
            self.constraints.hoisted(dividend),
            self.constraints.ahead.value(self.spelled_out(node.right)),
        )
        is_positive = (plus(divisor, {ONE: -1}),) if self.has_own_guard(node) else ()
        if position is None or length is None or not self.require(None, is_positive, (position,)):
            return node
        ring = Ring(ir.Var(f"{self.loop.variable.name}@ring{len(self.rings)}"), position, length)
        self.constraints.ahead.varying.add(ring.variable)
        return self.rings.setdefault((frozenset(position.items()), length), ring).variable


def is_clamp_or_remainder(node: object) -> bool:
    return isinstance(node, ir.Binary) and node.operator in ("min", "max", "%") and node.type == ir.I64


def _is_scope(node: object) -> bool:
    return isinstance(node, ir.If) and node.condition == TRUE


def _ends(start: ir.Expr, stop: ir.Expr) -> tuple[Sum, Sum]:
    if isinstance(stop, ir.Intrinsic) and stop.name == "advance":
        stop = stop.arguments[-1]  # a tile of a loop ends no later than the loop
    return as_sum(start), difference(stop, ONE)


def _is_short(lowest: Sum, highest: Sum) -> bool:
    span = plus(highest, lowest, -1)
    return not variable_part(span) and span.get(ONE, 0) + 1 < _SHORTEST_PIECE


def _at_worst(form: Sum, loops: dict[ir.Expr, tuple[Sum, Sum]]) -> Sum:
    """A lower bound on the form over the loops' iterations."""
    for variable, ends in reversed(loops.items()):
        if factor := form.get(variable):
            form = plus(without(form, variable), ends[factor < 0], factor)
    return form


def _outcomes(operator: str, gap: Sum) -> Iterator[tuple[bool, Sum]]:
    """Results of `left operator right`, where `gap` is `right - left`, each with a form that implies it."""
    below, above = plus(gap, {ONE: -1}), plus({ONE: -1}, gap, -1)
    match operator:
        case "<" | "<=":
            yield from ((True, plus(below, {ONE: operator == "<="})), (False, plus(above, {ONE: operator == "<"})))
        case ">" | ">=":
            yield from ((True, plus(above, {ONE: operator == ">="})), (False, plus(below, {ONE: operator == ">"})))
        case _:
            yield from ((operator == "!=", below), (operator == "!=", above))


def _without_unused(op: ir.Op, block: ir.Block) -> ir.Block:
    """Drops the declarations of the conditions that are gone."""
    names = [node for node in walk(block) if isinstance(node, ir.Var)]
    declared = [declare.variable for declare in find(block, ir.Declare)]
    unused = {variable for variable in declared if names.count(variable) == declared.count(variable)}

    def drop(node: Any) -> Any:
        is_idle = isinstance(node, ir.Declare) and node.variable in unused and not reads_in(node)
        return () if is_idle and not verdicts.live_checks(op, node) else node

    shorter = rewrite(block, drop)
    return block if shorter is block else _without_unused(op, shorter)
