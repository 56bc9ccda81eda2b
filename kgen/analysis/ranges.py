"""Proves inequalities between integers from the loops, branches and declarations around them.

It is quick and incomplete. A goal is an affine form that must not be negative. Its innermost term is replaced by a
bound on that term, until only a constant is left. Arithmetic is taken not to overflow, as the language's doesn't.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kgen import ir
from kgen.analysis import signature
from kgen.analysis.affine import Sum, as_sum
from kgen.ir import build
from kgen.ir.build import ONE, ZERO
from kgen.ir.listing import kernel_as_block
from kgen.ir.plan import Compute, Kernel, Plan, steps_in
from kgen.ir.types import kinds, possible
from kgen.ir.walk import arrays_written, assigned_in, kept, map_children, once_per_op, walk, with_blocks

WIDEST_TILE = 128  # as in templates/kgen/cpu_loops.h
_EFFORT, _DEPTHS = 1500, (2, 4, 6, 9, 14)
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_UNKNOWNS = itertools.count()


@dataclass(frozen=True, eq=False)
class _Whole:
    """What holds all through a block."""

    op: ir.Op
    block: ir.Block

    @cached_property
    def changing(self) -> set[ir.Var | ir.Array]:
        return {*_changing(self.op), *assigned_in(self.block), *arrays_written(self.block)}

    def lasting(self, node: Any) -> Any:
        """With an unknown in the place of each part whose value may change."""
        if (node.array if isinstance(node, ir.Load) else node if isinstance(node, ir.Var) else None) in self.changing:
            return ir.Var(f"unknown@{next(_UNKNOWNS)}", node.type)
        return map_children(node, self.lasting)


@once_per_op
def _changing(op: ir.Op) -> set[ir.Var | ir.Array]:
    return {*assigned_in(op.body), *arrays_written(op.body)}


@once_per_op
def _place_numbers(_: ir.Op) -> dict[object, int]:
    return {}


@once_per_op
def _answers(_: ir.Op) -> dict[tuple[int, ir.Expr], bool]:
    """The verifier asks again after each pass, and most passes leave most places as they were."""
    return {}


@once_per_op
def _element_ranges(op: ir.Op) -> dict[ir.Array | ir.Var, ir.Verify]:
    declared = {parameter.span for parameter in op.parameters}
    verifies = (one for one in op.body if isinstance(one, ir.Verify) and one.check.span in declared)
    return {one.subject: one for one in verifies if one.check.kind in ("range", "partitions") and not one.padding}


@dataclass(frozen=True, eq=False)
class Ranges:
    """What is known at one place. Going further in is cheap: nothing is worked out until something must be proved."""

    whole: _Whole
    outer: Ranges | None = None
    condition: ir.Expr | None = None
    declared: ir.Declare | None = None
    loop: tuple[ir.Var, ir.Expr, ir.Expr] | None = None

    @staticmethod
    def around(op: ir.Op, block: ir.Block, host: Sequence[ir.Declare | ir.Expr] = ()) -> Ranges:
        """At the start of the op's body, or of a kernel, which also knows what the `host` has declared and tested."""
        ranges = Ranges(_Whole(op, block))
        for fact in host:
            ranges = ranges.after(fact) if isinstance(fact, ir.Declare) else ranges.assuming(fact)
        return ranges

    @staticmethod
    def in_kernel(plan: Plan, kernel: Kernel) -> Ranges:
        """At the start of the kernel's body."""
        ranges = Ranges.around(plan.op, kernel_as_block(kernel), host_declarations(plan))
        for statement in kernel.opening:
            ranges = ranges.after(statement)
        for axis in () if kernel.holds_nest else kernel.nest:
            ranges = ranges.over(axis.variable, axis.start, axis.stop)
        return ranges

    def assuming(self, condition: ir.Expr) -> Ranges:
        return Ranges(self.whole, self, condition=condition)

    def over(self, variable: ir.Var, start: ir.Expr, stop: ir.Expr) -> Ranges:
        return Ranges(self.whole, self, loop=(variable, start, stop))

    def after(self, statement: ir.Statement) -> Ranges:
        if isinstance(statement, ir.Require):
            return self.assuming(statement.condition)
        return Ranges(self.whole, self, declared=statement) if isinstance(statement, ir.Declare) else self

    def statements(self, block: ir.Block) -> Iterator[tuple[ir.Statement, Ranges]]:
        """Every statement of a block that starts here, parents first, with what is known just before it."""
        here = self
        for statement in block:
            yield statement, here
            match statement:
                case ir.If(condition, then, otherwise):
                    yield from here.assuming(condition).statements(then)
                    yield from here.assuming(build.negation(condition)).statements(otherwise)
                case ir.Loop():
                    yield from here.over(statement.variable, statement.start, statement.stop).statements(statement.body)
                case ir.Offsets() | ir.Argsort():
                    yield from here.over(statement.variable, ZERO, statement.count).statements(statement.body)
                case ir.While():
                    yield from here.assuming(statement.condition).statements(statement.body)
            here = here.after(statement)

    def along(self, block: ir.Block) -> Iterator[tuple[ir.Statement, Ranges]]:
        """Each statement of a block that starts here, with what is known before it."""
        ranges = self
        for statement in block:
            yield statement, ranges
            ranges = ranges.after(statement)

    def with_blocks(self, statement: ir.Statement, change: Callable[[ir.Block, Ranges], ir.Block]) -> ir.Statement:
        """Changes the blocks of a statement that stands here, given what is known at the start of each."""
        if isinstance(statement, ir.If):
            then = kept(statement.then, change(statement.then, self.assuming(statement.condition)))
            otherwise = change(statement.otherwise, self.assuming(build.negation(statement.condition)))
            if then is statement.then and kept(statement.otherwise, otherwise) is statement.otherwise:
                return statement
            return replace(statement, then=then, otherwise=otherwise)
        inside = self.over(statement.variable, statement.start, statement.stop) if type(statement) is ir.Loop else self
        return with_blocks(statement, lambda body: change(body, inside))

    def as_sum(self, expr: ir.Expr) -> Sum:
        """With the declarations around it spelled out."""
        return as_sum(self._facts().resolved(expr))

    def proves(self, condition: ir.Expr) -> bool:
        answers, question = _answers(self.whole.op), (self._number(), condition)
        if question not in answers:
            facts = self._facts()
            answers[question] = facts.proves(facts.resolved(condition))
        return answers[question]

    def is_within(self, index: ir.Expr, extent: ir.Expr) -> bool:
        return self.proves(ir.Logic("and", ir.Compare("<=", ZERO, index), ir.Compare("<", index, extent)))

    def is_inside(self, load: ir.Load) -> bool:
        """Whether the load could be made here, whatever condition the spec makes it under."""
        axes = zip(load.indices, load.array.shape, strict=True)
        return all(index.type == ir.I64 and self.is_within(index, extent) for index, extent in axes)

    def is_bounded(self, expr: ir.Expr, limit: int) -> bool:
        """Whether `abs(expr) <= limit`. Only this question draws on the limits of sizes and of narrow types."""
        facts = self._facts().copy()
        facts.knows_limits = True
        total = as_sum(facts.resolved(expr))
        return all(facts.holds(plus({ONE: limit}, total, sign)) for sign in (1, -1))

    def _number(self) -> int:
        """The same for all places in an op's kernels that know the same, from one pass to the next."""
        places: list[Ranges] = []
        place: Ranges | None = self
        while place and "_numbered" not in vars(place):
            places.append(place)
            place = place.outer
        numbers = _place_numbers(self.whole.op)
        number = vars(place)["_numbered"] if place else numbers.setdefault(frozenset(self.whole.changing), len(numbers))
        for place in reversed(places):
            declared = place.declared and (place.declared.variable, place.declared.value)
            step = number, place.condition, declared, place.loop
            number = vars(place)["_numbered"] = numbers.setdefault(step, len(numbers))
        return number

    def _facts(self) -> _Facts:
        if "_known" in vars(self):
            return vars(self)["_known"]  # type: ignore[no-any-return]
        places: list[Ranges] = []
        place: Ranges | None = self
        while place and "_known" not in vars(place):
            places.append(place)
            place = place.outer
        facts = vars(place)["_known"].copy() if place else _Facts(self.whole)
        for place in reversed(places):
            if place.condition is not None:
                facts.assume(facts.resolved(place.condition))
            elif place.declared:
                facts.define(place.declared.variable, place.declared.value)
            elif place.loop:
                facts.enter(*place.loop)
        vars(self)["_known"] = facts
        return facts


def host_declarations(plan: Plan) -> list[ir.Declare]:
    computed = (step.statement for step in steps_in(plan.steps or ()) if isinstance(step, Compute))
    return [*plan.scalars.recomputed, *(one for one in computed if isinstance(one, ir.Declare))]


def difference(left: ir.Expr, right: ir.Expr, constant: int = 0) -> Sum:
    return plus(plus(as_sum(left), as_sum(right), -1), {ONE: constant})


def plus(first: Sum, second: Sum, times: int = 1) -> Sum:
    total = dict(first)
    for term, factor in second.items():
        total[term] = total.get(term, 0) + times * factor
    return {term: factor for term, factor in total.items() if factor}


class _Facts:
    def __init__(self, whole: _Whole) -> None:
        self.whole = whole
        self.definitions: dict[ir.Var, ir.Expr] = {}
        self.depths: dict[ir.Expr, int] = {}
        self.inequalities: list[Sum] = []
        """None of them is negative."""
        self.truths: set[ir.Expr] = set()
        self.effort = 0
        self.open_divisors: set[ir.Expr] = set()
        self.knows_limits = False

    def copy(self) -> _Facts:
        twin = _Facts(self.whole)
        twin.definitions, twin.depths = dict(self.definitions), dict(self.depths)
        twin.inequalities, twin.truths = list(self.inequalities), set(self.truths)
        return twin

    def resolved(self, expr: ir.Expr) -> ir.Expr:
        def visit(node: Any) -> Any:
            if isinstance(node, ir.Var):
                return self.definitions.get(node, node)
            node = map_children(node, visit)
            if isinstance(node, ir.Intrinsic) and node.name in ("quotient", "remainder"):
                dividend, divisor, _ = node.arguments
                return ir.Binary("//" if node.name == "quotient" else "%", dividend, divisor, node.type)
            is_widened = isinstance(node, ir.Cast) and node.type == ir.I64 and kinds(node.operand.type) == {"signed"}
            return node.operand if is_widened and isinstance(node.operand, ir.Load) else node

        return visit(self.whole.lasting(expr))  # type: ignore[no-any-return]

    def define(self, variable: ir.Var, value: ir.Expr) -> None:
        self.depths[variable] = len(self.depths) + 1
        if variable not in self.whole.changing and "float" not in kinds(variable.type):
            value = self.resolved(value)
            if len(list(itertools.islice(walk(value), 64))) < 64:  # or a chain of definitions could double at each link
                self.definitions[variable] = value

    def enter(self, variable: ir.Var, start: ir.Expr, stop: ir.Expr) -> None:
        self.definitions.pop(variable, None)
        self.depths[variable] = len(self.depths) + 1
        self.inequalities += [
            difference(variable, self.resolved(start)),
            difference(self.resolved(stop), variable, -1),
        ]

    def assume(self, condition: ir.Expr) -> None:
        self.truths.add(condition)
        condition = _positive(condition)
        if isinstance(condition, ir.Logic) and condition.operator == "and":
            self.assume(condition.left)
            self.assume(condition.right)
        elif isinstance(condition, ir.Intrinsic) and condition.name == "is_flat":
            self.assume(ir.Compare("==", condition.arguments[0], ONE))
        elif isinstance(condition, ir.Compare) and condition.operator == "!=":
            # A value that differs from one end of its range lies beyond it.
            for side in _as_inequalities(ir.Compare("==", condition.left, condition.right)) or ():
                self.effort = _EFFORT
                self.inequalities += [plus(side, {ONE: -1})] * self.is_not_negative(side, _DEPTHS[0])
        else:
            self.inequalities += _as_inequalities(condition) or ()

    def proves(self, condition: ir.Expr) -> bool:
        if condition in self.truths:
            return True
        match condition := _positive(condition):
            case ir.Const():
                return bool(condition.value)
            case ir.Logic():
                return (all if condition.operator == "and" else any)(
                    map(self.proves, (condition.left, condition.right))
                )
            case ir.Compare(operator="!="):
                return any(self.proves(ir.Compare(sign, condition.left, condition.right)) for sign in ("<", ">"))
        goals = _as_inequalities(condition)
        return goals is not None and all(map(self.holds, goals))

    def holds(self, goal: Sum) -> bool:
        self.effort = _EFFORT
        return any(self.is_not_negative(goal, depth) for depth in _DEPTHS)

    def is_not_negative(self, goal: Sum, depth: int, used: tuple[Sum, ...] = ()) -> bool:
        terms = sorted((term for term in goal if term != ONE), key=self.depth_of, reverse=True)
        if not terms:
            return goal.get(ONE, 0) >= 0
        self.effort -= 1
        if not depth or self.effort < 0:
            return False
        for term in terms:
            factor = goal[term]
            for fact in (*self.own_inequalities(term), *reversed(self.inequalities)):
                if fact.get(term, 0) * factor > 0 and fact not in used:
                    rest = plus({part: n * abs(fact[term]) for part, n in goal.items()}, fact, -abs(factor))
                    # The goal is an integer, so it is enough that this multiple of it exceeds that of -1.
                    if self.is_not_negative(plus(rest, {ONE: abs(fact[term]) - 1}), depth - 1, (*used, fact)):
                        return True
            cases = [plus(goal, difference(case, term), factor) for case in self.cases_of(term)]
            if cases and all(self.is_not_negative(case, depth - 1, used) for case in cases):
                return True
        return False

    def is_positive(self, divisor: ir.Expr) -> bool:
        """A fact about the divisor may itself mention a remainder by it."""
        if divisor in self.open_divisors:
            return False
        self.open_divisors.add(divisor)
        is_positive = self.is_not_negative(difference(divisor, ONE), _DEPTHS[1])
        self.open_divisors.remove(divisor)
        return is_positive

    def depth_of(self, term: ir.Expr) -> tuple[int, int]:
        parts = list(walk(term))
        return max(self.depths.get(part, 0) if isinstance(part, ir.Var) else 0 for part in parts), len(parts)

    def cases_of(self, term: ir.Expr) -> Sequence[ir.Expr]:
        """Values of which the term has one."""
        match term:
            case ir.Binary(operator="min" | "max"):
                return term.left, term.right
            case ir.Select() if term.condition in self.truths:
                return (term.then,)
            case ir.Select():
                return term.then, term.otherwise
            case ir.Intrinsic("advance", (start, step, stop)):
                return build.arithmetic("+", start, step), stop
            case ir.Intrinsic("extent", (start, stop)):
                return build.arithmetic("-", stop, start), ZERO
        return ()

    def own_inequalities(self, term: ir.Expr) -> Iterator[Sum]:
        lower, upper = self.own_bounds(term)
        yield from (difference(term, bound) for bound in lower)
        yield from (difference(bound, term) for bound in upper)
        if self.knows_limits and (limit := self.limit_of(term)):
            yield from ({ONE: limit, term: 1}, {ONE: limit, term: -1})
        match term:
            case ir.Binary("//" | ">>" | "cdiv", dividend, ir.Const(value=n), ir.I64) if n > 0:
                divisor = 1 << int(n) if term.operator == ">>" else int(n)
                remainder = plus(as_sum(dividend), {term: -divisor, ONE: (divisor - 1) * (term.operator == "cdiv")})
                yield from (remainder, plus({ONE: divisor - 1}, remainder, -1))

    def limit_of(self, term: ir.Expr) -> int | None:
        if term in signature.size_variables(self.whole.op):
            return ir.SIZE_LIMIT
        source = term.operand if isinstance(term, ir.Cast) else term
        bits = max(element.bits for element in possible(source.type))
        return 1 << bits if bits < 64 and "float" not in kinds(source.type) else None

    def own_bounds(self, term: ir.Expr) -> tuple[Sequence[ir.Expr], Sequence[ir.Expr]]:
        """Those below the term and those above it, which it may equal."""
        op = self.whole.op
        match term:
            case ir.Var() if term in signature.size_variables(op):
                return (ZERO,), ()
            case ir.Load(array=subject) | (ir.Var() as subject) if verify := _element_ranges(op).get(subject):
                slack = ZERO if verify.check.kind == "partitions" else ONE
                return (verify.low,) if verify.low else (), (
                    build.arithmetic("-", verify.high, slack),
                ) if verify.high else ()
            case ir.Binary(operator="min") | ir.Intrinsic(name="advance"):
                return (), self.cases_of(term)
            case ir.Binary(operator="max") | ir.Intrinsic(name="extent"):
                return self.cases_of(term), ()
            case ir.Binary("%", _, divisor, ir.I64) if self.is_positive(divisor):
                return (ZERO,), (build.arithmetic("-", divisor, ONE),)
            case ir.Binary("%", _, divisor, ir.I64) if divisor in signature.size_variables(op):
                return (ZERO,), (divisor,)  # `kg::modulo` by 0 gives 0
            case ir.Intrinsic("task_start" | "task_stop", (_, start, stop)):
                # A task's range lies inside the axis, if it isn't empty.
                return ((start,), ()) if term.name == "task_start" else ((), (stop,))
            case ir.Intrinsic("chunk_stop", (_, stop, *_)):
                return (), (stop,)
            case ir.Intrinsic("tile"):
                return (ONE,), (ir.Const(WIDEST_TILE, ir.I64),)
            case ir.Intrinsic("this_round", iterations):
                return (ZERO,), (build.arithmetic("-", build.intrinsic("rounds", *iterations), ONE),)
            case ir.Intrinsic("count" | "rounds" | "lowest_bit"):
                return (ZERO,), ()
        return (), ()


def _positive(condition: ir.Expr) -> ir.Expr:
    """With a leading `not` pushed inward."""
    match condition:
        case ir.Unary("not", ir.Compare(operator, left, right)) if "float" not in kinds(left.type):
            return ir.Compare(_OPPOSITES[operator], left, right)  # type: ignore[arg-type]
        case ir.Unary("not", ir.Logic(operator, left, right)):
            return ir.Logic("or" if operator == "and" else "and", build.negation(left), build.negation(right))
        case ir.Unary("not", ir.Intrinsic("outside", (index, extent))):
            return ir.Logic("and", ir.Compare("<=", ZERO, index), ir.Compare("<", index, extent))
        case ir.Unary("not", ir.Const() | ir.Unary("not")):
            return _positive(build.negation(condition.operand))
    return condition


def _as_inequalities(condition: ir.Expr) -> list[Sum] | None:
    if not isinstance(condition, ir.Compare) or kinds(condition.left.type) != {"signed"} or condition.operator == "!=":
        return None
    gap = -(condition.operator in ("<", ">"))
    up, down = difference(condition.right, condition.left, gap), difference(condition.left, condition.right, gap)
    return {"<": [up], ">": [down], "=": [up, down]}[condition.operator[0]]
