"""Expressions to terms. On the way, each check becomes a claim and then a fact, and each load an access."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kgen import ir
from kgen.diagnostics import Span
from kgen.ir.printer import format_type
from kgen.ir.types import F64
from kgen.ir.walk import own_checks
from kgen.prove import arithmetic
from kgen.prove.knowledge import Knowledge
from kgen.prove.paths import Access, Claim, State
from kgen.prove.terms import FALSE, TRUE, ZERO, Symbol, Term, as_number, equal, factors_of, implies, select, within
from kgen.prove.values import bounds, by_instance, function, holds_by_instance

_MOST_BITS = 256
_MOST_FACTORS = 8
_ROUNDINGS = ("floor", "ceil", "trunc", "round")


@dataclass(frozen=True, eq=False)
class Allowed:
    """The values that an `in` range admits."""

    low: Term | None
    high: Term | None
    padding: Term | None

    def is_padding(self, value: Term) -> Term:
        return FALSE if self.padding is None else equal(value, self.padding)

    def admits(self, value: Term) -> Term:
        above = TRUE if self.low is None else value >= self.low
        below = TRUE if self.high is None else value < self.high
        return (above & below) | self.is_padding(value)


class Evaluator:
    def __init__(self, span: Span) -> None:
        self.knowledge = Knowledge()
        self.state = State()
        self.span = span
        """That of the statement being read."""
        self.claims: list[Claim] = []
        self.accesses: list[Access] = []
        self.inputs: dict[ir.Expr, Term] = {}
        """The signature's `Chosen`, `Present` and `Extent`s."""
        self.verified_ranges: defaultdict[Symbol, list[tuple[Term, Allowed]]] = defaultdict(list)
        """For the contents of an array, each `in` range with its flag."""

    def unknown(self, name: str, type_: ir.Type) -> Symbol:
        return self.knowledge.symbol(name, *bounds(type_))

    def claim(self, check: ir.Check, goal: Term, must_run: bool = False) -> None:
        self.claims.append(Claim(check, self.state.path, goal, must_run=must_run))
        self.state.assume(goal)

    def condition(self, expr: ir.Expr) -> Term:
        return self.value(expr) > 0

    def shape(self, array: ir.Array) -> list[Term]:
        return [self.value(extent) for extent in array.shape]

    def subscripts(self, load: ir.Load) -> list[Term]:
        indices = [self.value(index) for index in load.indices]
        for check, index, extent in zip(own_checks(load), indices, self.shape(load.array), strict=False):
            self.claim(check, within(index, 0, extent))
        return indices

    def range_facts(self, element: Term) -> Term:
        """What the `in` ranges say of an element. The back end may find that out only by loading it."""
        facts = TRUE
        for flag, allowed in self.verified_ranges.get(element.symbol, ()):
            facts &= implies(TRUE if flag in self.state.path.facts else flag, allowed.admits(element))
        return facts

    def value(self, expr: ir.Expr) -> Term:
        match expr:
            case ir.Const(constant):
                return by_instance(lambda element: arithmetic.constant(constant, element), expr.type)
            case ir.Limit(highest):
                return by_instance(lambda element: arithmetic.limit(highest, element), expr.type)
            case ir.IsType(subject, elements):
                return holds_by_instance(lambda element: TRUE if element in elements else FALSE, subject)
            case ir.Var():
                return self.state.values[expr]
            case ir.Extent() | ir.Chosen() | ir.Present():
                return self.inputs[expr]
            case ir.Load():
                return self._load(expr)
            case ir.Unary():
                return self._unary(expr)
            case ir.Binary():
                return self._binary(expr)
            case ir.Cast():
                return self._cast(expr)
            case ir.Compare(operator):
                left, right = self.value(expr.left), self.value(expr.right)
                return as_number(
                    holds_by_instance(lambda e: arithmetic.compare(operator, left, right, e), expr.left.type)
                )
            case ir.Logic(operator):
                first = self.condition(expr.left)
                second = self._value_if(first if operator == "and" else ~first, expr.right) > 0
                return as_number(first & second if operator == "and" else first | second)
            case ir.Select():
                taken = self.condition(expr.condition)
                then, otherwise = self._value_if(taken, expr.then), self._value_if(~taken, expr.otherwise)
                return select(taken, then, otherwise)
            case ir.Math():
                return self._math(expr)
        raise AssertionError(f"the prover doesn't know {type(expr).__name__}")

    def _math(self, expr: ir.Math) -> Term:
        arguments = [self.value(argument) for argument in expr.arguments]
        never_negative = expr.function in _ROUNDINGS and arguments[0].low >= 0
        # A NaN's sign hangs on the order of operands, and an argument that differs by instance burdens the solver.
        if expr.function == "copysign" or any(argument.op != "apply" for argument in arguments):
            low, high = bounds(expr.type)
            return self.knowledge.symbol(expr.function, ZERO if never_negative else low, high)()
        name = f"{expr.function} of {format_type(expr.arguments[0].type)}"
        return function(name, ir.BOOL if expr.type == ir.BOOL else F64, never_negative)(*arguments)

    def _value_if(self, condition: Term, expr: ir.Expr) -> Term:
        before = self.state.path
        self.state.path = inside = before.taking(condition)
        value = self.value(expr)
        self.state.path = before.assuming(implies(condition, self.state.path.since(inside)))
        return value

    def _load(self, load: ir.Load) -> Term:
        indices = self.subscripts(load)
        element = self.state.contents[load.array](*indices)
        self.accesses.append(Access(load.array, indices, "load", element, self.state.path, self.span))
        self.state.assume(self.range_facts(element))
        return element

    def _claim_numeric(self, check: ir.Check, passes: Callable[..., Term | None], *types: ir.Type) -> None:
        unknown = self.knowledge.unknown_formula()
        goal = holds_by_instance(lambda *elements: _or_else(passes(*elements), unknown), *types)
        if check.kind == "overflow" and types != (ir.I64,):
            # Arithmetic on data. As a fact it would help no subscript, and burden every later question.
            self.claims.append(Claim(check, self.state.path, goal))
        else:
            self.claim(check, goal)

    def _unary(self, expr: ir.Unary) -> Term:
        operand = self.value(expr.operand)
        for check in expr.checks:
            self._claim_numeric(check, lambda element: arithmetic.unary_passes(operand, element), expr.type)
        return by_instance(lambda element: arithmetic.unary(expr.operator, operand, element), expr.type)

    def _binary(self, expr: ir.Binary) -> Term:
        operator, left, right = expr.operator, self.value(expr.left), self.value(expr.right)
        for check in expr.checks:
            passes = partial(arithmetic.binary_passes, check.kind, operator, left, right)
            self._claim_numeric(check, passes, expr.left.type)
        unknown = self.unknown(operator, expr.type)()
        value = by_instance(lambda e: _or_else(arithmetic.binary(operator, left, right, e), unknown), expr.left.type)
        return unknown if _is_unwieldy(value) else value

    def _cast(self, expr: ir.Cast) -> Term:
        operand, types = self.value(expr.operand), (expr.operand.type, expr.type)
        for check in expr.checks:
            self._claim_numeric(check, partial(arithmetic.cast_passes, operand), *types)
        return by_instance(partial(arithmetic.cast, operand), *types)


def _or_else(term: Term | None, fallback: Term) -> Term:
    return fallback if term is None else term


def _is_unwieldy(value: Term) -> bool:
    """Whether products have piled up. Repeated squaring would double a term's size at each step."""
    too_wide = max(-value.low, value.high).bit_length() > _MOST_BITS
    return too_wide or any(len(factors_of(monomial)) > _MOST_FACTORS for monomial in value.polynomial[0])
