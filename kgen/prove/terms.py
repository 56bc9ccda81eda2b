"""Terms: unbounded integers and formulas over them, the language that the prover thinks in.

Terms are interned, so equal terms are identical. Sums and products are kept as polynomials, and every comparison as
`polynomial >= 0` or `polynomial == 0`. Each integer term knows an interval that holds whatever its symbols stand
for, and the constructors fold what intervals decide: most obligations are `TRUE` as soon as they are built.

Division floors and gives 0 for a divisor of 0, as in a host test. `&`, `|` and `~` on terms are logical.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal
from weakref import WeakValueDictionary

from kgen.ir import Expr

Role = Literal["input", "argument", "counter", "flag", "unknown"]
"""A size, scalar or type of the call; an array as it was passed; a loop's position; a law's flag; anything else."""

_MOST_PRODUCTS = 16
"""Products of sums are multiplied out up to this many terms."""
_YOUNGEST = 1 << 30
"""The serial of a twin. It lives for one question, and no other run of any loop may share it."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """An unknown integer, or function to integers, in `low..=high`. That range is never empty.

    Serials count up as the op is read, so a symbol is older than a loop if it stays the same during that loop.
    Serial 0 is for what is fixed in an instance: its types, and the meaning of float operations.
    """

    name: str
    serial: int
    low: Term
    high: Term
    role: Role = "unknown"
    source: Expr | None = None
    """What a host test calls it, if it may use it."""

    def __call__(self, *arguments: Term) -> Term:
        return _intern("apply", arguments, self, self.low.low, self.high.high)


class Term:
    __slots__ = ("__weakref__", "age", "args", "digest", "high", "low", "op", "payload", "weight")

    def __init__(self, op: str, args: tuple[Term, ...], payload: Symbol | tuple[int, ...], low: int, high: int) -> None:
        self.op, self.args, self.payload, self.low, self.high = op, args, payload, low, high
        own = (payload.name, payload.serial) if isinstance(payload, Symbol) else payload
        self.age: int = max([payload.serial if isinstance(payload, Symbol) else 0, *[arg.age for arg in args]])
        self.weight: int = len(args) + max([0, *[arg.weight for arg in args]])
        """How many operands lie along its heaviest path."""
        # Orders operands the same way in every run, unlike an address or a string's hash.
        self.digest: int = zlib.crc32(repr((op, own, [arg.digest for arg in args])).encode())

    @property
    def symbol(self) -> Symbol:
        assert isinstance(self.payload, Symbol)
        return self.payload

    @property
    def polynomial(self) -> tuple[dict[Term, int], int]:
        """The coefficient of each monomial, and the constant."""
        if self.op != "+":
            return {self: 1}, 0
        assert isinstance(self.payload, tuple)
        return dict(zip(self.args, self.payload[1:], strict=True)), self.payload[0]

    @property
    def is_constant(self) -> bool:
        return self.op == "+" and not self.args

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value: compare it with `is TRUE`")

    def __add__(self, other: Term | int) -> Term:
        return linear([(self, 1), (lift(other), 1)])

    def __sub__(self, other: Term | int) -> Term:
        return linear([(self, 1), (lift(other), -1)])

    def __neg__(self) -> Term:
        return linear([(self, -1)])

    def __mul__(self, other: Term | int) -> Term:
        return _multiply(self, lift(other))

    def __floordiv__(self, other: Term | int) -> Term:
        return _divide("//", self, lift(other))

    def __mod__(self, other: Term | int) -> Term:
        return _divide("%", self, lift(other))

    def __ge__(self, other: Term | int) -> Term:
        return _not_negative(self - other)

    def __gt__(self, other: Term | int) -> Term:
        return _not_negative(linear([(self, 1), (lift(other), -1)], -1))

    def __le__(self, other: Term | int) -> Term:
        return lift(other) >= self

    def __lt__(self, other: Term | int) -> Term:
        return lift(other) > self

    def __and__(self, other: Term) -> Term:
        return all_of([self, other])

    def __or__(self, other: Term) -> Term:
        return any_of([self, other])

    def __invert__(self) -> Term:
        match self.op:
            case "not":
                return self.args[0]
            case ">=0":
                return _not_negative(linear([(self.args[0], -1)], -1))
        return FALSE if self is TRUE else TRUE if self is FALSE else _intern("not", (self,))


_SENIORITY = attrgetter("age", "digest")
_interned: WeakValueDictionary[object, Term] = WeakValueDictionary()


def _intern(
    op: str, args: tuple[Term, ...], payload: Symbol | tuple[int, ...] = (), low: int = 0, high: int = 1
) -> Term:
    term = _interned.get((op, args, payload))
    if term is None:
        term = _interned[op, args, payload] = Term(op, args, payload, low, high)
    return term


def _ordered(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(terms, key=_SENIORITY))


def lift(value: Term | int) -> Term:
    return value if isinstance(value, Term) else _intern("+", (), (int(value),), int(value), int(value))


TRUE, FALSE = _intern("and", ()), _intern("or", ())
ZERO, ONE = lift(0), lift(1)


def linear(parts: Iterable[tuple[Term, int]], constant: int = 0) -> Term:
    coefficients: dict[Term, int] = {}
    for part, factor in parts:
        if part.op != "+":
            coefficients[part] = coefficients.get(part, 0) + factor
            continue
        offset, *scales = part.payload  # type: ignore[misc]
        constant += offset * factor
        for monomial, coefficient in zip(part.args, scales, strict=True):
            coefficients[monomial] = coefficients.get(monomial, 0) + coefficient * factor
    args = _ordered(monomial for monomial, coefficient in coefficients.items() if coefficient)
    factors = [coefficients[arg] for arg in args]
    if factors == [1] and not constant:
        return args[0]
    ends = [(arg.low * factor, arg.high * factor) for arg, factor in zip(args, factors, strict=True)]
    return _intern("+", args, (constant, *factors), constant + sum(map(min, ends)), constant + sum(map(max, ends)))


def factors_of(monomial: Term) -> tuple[Term, ...]:
    return monomial.args if monomial.op == "*" else () if monomial is ONE else (monomial,)


def _monomial(factors: Sequence[Term]) -> Term:
    if len(factors) < 2:
        return factors[0] if factors else ONE
    low = high = 1
    for factor in factors:
        ends = [end * other for end in (low, high) for other in (factor.low, factor.high)]
        low, high = min(ends), max(ends)
    return _intern("*", _ordered(factors), (), low, high)


def _multiply(left: Term, right: Term) -> Term:
    if left.is_constant or right.is_constant:
        return linear([(right, left.low)] if left.is_constant else [(left, right.low)])
    sides = [[*side.polynomial[0].items(), (ONE, side.polynomial[1])] for side in (left, right)]
    if (len(sides[0]) - 1) * (len(sides[1]) - 1) > _MOST_PRODUCTS:
        return _monomial((left, right))
    return linear((_monomial(factors_of(a) + factors_of(b)), m * n) for a, m in sides[0] for b, n in sides[1])


def product(factors: Iterable[Term]) -> Term:
    result = ONE
    for factor in factors:
        result = result * factor
    return result


def _divide(op: str, left: Term, right: Term) -> Term:
    def quotient(a: int, b: int) -> int:
        return -(-a // b) if op == "cdiv" else a // b

    if right is ZERO or left is ZERO:
        return ZERO
    if left.is_constant and right.is_constant:
        return lift(left.low % right.low if op == "%" else quotient(left.low, right.low))
    if right is ONE:
        return ZERO if op == "%" else left
    if op == "%":
        if left.low >= 0 and left.high < right.low:
            return left
        low, high = min(right.low + 1, 0), max(right.high - 1, 0)
        return _intern(op, (left, right), (), low, min(high, left.high) if left.low >= 0 else high)
    divisors = [end for end in (right.low, right.high, -1, 1) if end and right.low <= end <= right.high]
    ends = [quotient(end, divisor) for end in (left.low, left.high) for divisor in divisors]
    ends += [0] if right.low <= 0 <= right.high else []
    return lift(ends[0]) if min(ends) == max(ends) else _intern(op, (left, right), (), min(ends), max(ends))


def cdiv(left: Term, right: Term) -> Term:
    return _divide("cdiv", left, right)


def extreme(op: str, left: Term, right: Term) -> Term:
    """`min` or `max`."""
    for smaller, larger in ((left, right), (right, left)):
        if (smaller <= larger) is TRUE:
            return smaller if op == "min" else larger
    pick = min if op == "min" else max
    return _intern(op, _ordered((left, right)), (), pick(left.low, right.low), pick(left.high, right.high))


def bitwise(op: str, left: Term, right: Term) -> Term:
    """`&`, `|` or `^` in two's complement. The solver knows only bounds of it."""
    reach = 1 << max(end.bit_length() for end in (left.low, left.high, right.low, right.high))
    low, high = (0 if left.low >= 0 and right.low >= 0 else -reach), reach - 1
    if op == "&" and (masks := [side.high for side in (left, right) if side.low >= 0]):
        low, high = 0, min(masks)
    return _intern(op, _ordered((left, right)), (), low, high)


def select(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    low, high = min(then.low, otherwise.low), max(then.high, otherwise.high)
    return _intern("select", (condition, then, otherwise), (), low, high)


def as_number(formula: Term) -> Term:
    return select(formula, ONE, ZERO)


def _not_negative(term: Term) -> Term:
    if term.low >= 0 or term.high < 0:
        return TRUE if term.low >= 0 else FALSE
    monomials, constant = term.polynomial
    if len(monomials) == 1:
        ((monomial, factor),) = monomials.items()
        if monomial.op == "select" and monomial.args[1].is_constant and monomial.args[2].is_constant:
            return monomial.args[0] if monomial.args[1].low * factor + constant >= 0 else ~monomial.args[0]
    common = math.gcd(*monomials.values())
    if common > 1:
        term = linear(((monomial, factor // common) for monomial, factor in monomials.items()), constant // common)
    return _intern(">=0", (term,))


def equal(left: Term, right: Term | int) -> Term:
    difference = left - right
    if not difference.low < 0 < difference.high:
        return (difference >= 0) & (difference <= 0)
    return _intern("==0", (difference if next(iter(difference.polynomial[0].values())) > 0 else -difference,))


def within(value: Term, low: Term | int, stop: Term | int) -> Term:
    return (value >= low) & (value < stop)


def parts_of(op: str, formula: Term) -> tuple[Term, ...]:
    """The operands of a formula seen as an `and`, or as an `or`."""
    if formula.op == "not" and formula.args[0].op == ("or" if op == "and" else "and"):
        return tuple(part for negated in formula.args[0].args for part in parts_of(op, ~negated))
    return formula.args if formula.op == op else (formula,)


def _connect(op: str, formulas: Iterable[Term], decisive: Term) -> Term:
    parts = dict.fromkeys(part for formula in formulas for part in parts_of(op, formula))
    if decisive in parts:
        return decisive
    return next(iter(parts)) if len(parts) == 1 else _intern(op, tuple(parts))


def all_of(formulas: Iterable[Term]) -> Term:
    return _connect("and", formulas, FALSE)


def any_of(formulas: Iterable[Term]) -> Term:
    return _connect("or", formulas, TRUE)


def implies(premise: Term, conclusion: Term) -> Term:
    return ~premise | conclusion


def subterms(roots: Iterable[Term], seen: set[Term] | None = None) -> Iterator[Term]:
    """Each term once, operands first. What is in `seen` is skipped, and what is visited joins it."""
    seen = set() if seen is None else seen
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        term, expanded = pending.pop()
        if expanded:
            yield term
        elif term not in seen:
            seen.add(term)
            pending.append((term, True))
            pending.extend((arg, False) for arg in reversed(term.args) if arg not in seen)


def applications(*roots: Term) -> list[Term]:
    return [term for term in subterms(roots) if term.op == "apply"]


def _rebuild(term: Term, args: list[Term]) -> Term:
    match term.op:
        case "apply":
            return term.symbol(*args)
        case "+":
            monomials, constant = term.polynomial
            return linear(zip(args, monomials.values(), strict=True), constant)
        case "*":
            return product(args)
        case "//" | "%" | "cdiv":
            return _divide(term.op, *args)
        case "min" | "max":
            return extreme(term.op, *args)
        case "&" | "|" | "^":
            return bitwise(term.op, *args)
        case "select":
            return select(*args)
        case ">=0":
            return args[0] >= 0
        case "==0":
            return equal(args[0], 0)
        case "not":
            return ~args[0]
    return all_of(args) if term.op == "and" else any_of(args)


def _transform(root: Term, done: dict[Term, Term], youngest_kept: int, leaf: Callable[[Term], Term]) -> Term:
    for term in subterms([root], set(done)):
        if term.age <= youngest_kept:
            done[term] = term
        else:
            rebuilt = _rebuild(term, [done[arg] for arg in term.args])
            done[term] = leaf(rebuilt) if term.op == "apply" else rebuilt
    return done[root]


def substitute(root: Term, values: Mapping[Term, Term]) -> Term:
    """Replaces symbols. Folding has relied on their ranges: the result means nothing for a value outside them."""
    return _transform(root, dict(values), min((key.age for key in values), default=root.age + 1) - 1, lambda t: t)


class Copy:
    """Another run of a loop's body: gives each symbol younger than `mark` a twin, or its value in `values`."""

    def __init__(self, mark: int, values: Mapping[Term, Term] | None = None) -> None:
        self._mark = mark
        self._done = dict(values or {})
        self._twins: dict[Symbol, Symbol] = {}

    def __call__(self, root: Term) -> Term:
        return _transform(root, self._done, self._mark, self._twin)

    def _twin(self, application: Term) -> Term:
        symbol = application.symbol
        if symbol.serial <= self._mark:
            return application
        if symbol not in self._twins:
            self._twins[symbol] = Symbol(f"{symbol.name}'{symbol.serial}", _YOUNGEST, symbol.low, symbol.high)
        return self._twins[symbol](*application.args)
