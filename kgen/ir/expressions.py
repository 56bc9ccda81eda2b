"""Expressions, and the checks that they carry.

Expressions have no effects, and conversions are explicit. Operands are evaluated left to right, then the
node's own checks in order. Equality ignores checks, so equal expressions compute the same value.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from kgen.diagnostics import Span
from kgen.ir.types import BOOL, I64, Element, Type

SIZE_LIMIT = 1 << 48
"""No size, and no array's number of elements, is larger."""

Obligation = Literal["subscript", "overflow", "division", "shift", "exponent", "cast", "total"]
Demand = Literal["range", "sorted", "unique", "partitions", "require", "size", "shape"]
OBLIGATIONS: frozenset[str] = frozenset(get_args(Obligation))

Operator = Literal["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "min", "max", "cdiv"]
Comparison = Literal["<", "<=", ">", ">=", "==", "!="]

MATH_ARITY = {
    **dict.fromkeys(("floor", "ceil", "trunc", "round", "sqrt", "rsqrt", "exp", "exp2", "expm1"), 1),
    **dict.fromkeys(("log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "erf", "isnan", "isinf", "isfinite"), 1),
    **dict.fromkeys(("atan2", "hypot", "copysign"), 2),
}


_N = TypeVar("_N")
_ORIGINS = itertools.count()


def new_origin() -> Any:
    """The field that tells a branch or a loop from every other, and that its rewritten copies keep.

    A proof holds only inside the branches and loops where it was made. The verifier knows them by this.
    A branch whose condition is negated, and whose arms are swapped, takes `~origin`.
    """
    return field(default_factory=_ORIGINS.__next__, compare=False, repr=False, kw_only=True)


def _hashed_once(node_class: type[_N]) -> type[_N]:
    """Analyses key their tables by whole expressions, whose hash would be worked out from the leaves each time."""
    hash_of = node_class.__hash__

    def remembered(node: Any) -> int:
        if (known := node.__dict__.get("_hash")) is None:
            known = node.__dict__["_hash"] = hash_of(node)
        return known  # type: ignore[no-any-return]

    def state(node: Any) -> dict[str, object]:
        """Another process hashes strings differently."""
        return {name: value for name, value in vars(node).items() if name != "_hash"}

    node_class.__hash__, node_class.__getstate__ = remembered, state  # type: ignore[method-assign,assignment]
    return node_class


def spelled(name: str) -> str:
    """A name as the spec has it. Names are unique in an op: a second `i` is `i#2`, a temporary `sum#1`."""
    return name.partition("#")[0]


@dataclass(frozen=True)
class Check:
    """Something that may fail at run time. Its number is unique in the op, and it stands in one place.

    A numeric check means nothing in an instance where it can't fail, such as an overflow of floats.

    | kind | the error's `value` | its `bounds` |
    | --- | --- | --- |
    | subscript | the subscript | `(0, extent)` |
    | range | the element or scalar | `(low, high)`, None for an open end |
    | sorted, unique, partitions | the element | |
    | cast | the operand | the target's bounds |
    | total | | the target's bounds |
    | shift | the count | `(0, bits)` |
    | exponent, size | the negative number | |
    | overflow, division, require, shape | | |
    """

    number: int
    kind: Obligation | Demand
    span: Span
    position: tuple[Var, ...] = ()
    """The variables that an error reports: those of the enclosing loops and reductions, outermost first."""
    subject: str | None = None
    """The name of the array subscripted, or of the array or scalar that an invariant is about."""
    axis: int | None = None
    message: str | None = None


@dataclass(frozen=True)
class InRange:
    """Justifies a subscript that a pass has invented. The verifier proves it, from the loops and branches around it."""


@dataclass(frozen=True)
class Implied:
    """Justifies a subscript that has left its check's place, for one where the check is known to pass.

    The verifier takes the word of the pass that moved it, and holds later passes to the new place.
    """

    check: Check


@dataclass(frozen=True)
class Guarded:
    """Justifies a subscript by the `Guard` for `check`, which must come before it on every path."""

    check: Check


Justification = Check | InRange | Implied | Guarded
"""Why a subscript is inside its axis. A `Check` is proved where it stands, or is tested there, as its verdict says."""
IN_RANGE = InRange()


@dataclass(frozen=True)
class Array:
    """`shape` holds i64 expressions without checks or loads, over variables that never change.

    A scalar result has no axes. Scratch allocated inside a loop belongs to that iteration.
    """

    name: str
    element: Type
    shape: tuple[Expr, ...]
    space: Literal["argument", "result", "scratch", "shared", "private"]

    def __hash__(self) -> int:
        return hash(self.name)  # far quicker than hashing the type and shape too


@dataclass(frozen=True)
class Const:
    """A value that fits `type` in every instance; a float type rounds it."""

    value: bool | int | float
    type: Type

    def __eq__(self, other: object) -> bool:
        """-0.0 is another constant than 0.0."""
        if not isinstance(other, Const) or (self.value, self.type) != (other.value, other.type):
            return False
        return self.value != 0 or math.copysign(1, self.value) == math.copysign(1, other.value)

    def __hash__(self) -> int:
        return hash(self.value)


@dataclass(frozen=True)
class Limit:
    """The highest or lowest value of a type; for floats, an infinity."""

    highest: bool
    type: Type


@dataclass(frozen=True)
class Var:
    """A size, scalar argument, loop variable or local. Its type is one that computes: `wide(type)` is `type`."""

    name: str
    type: Type = I64

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True)
class Extent:
    """The length of an argument's axis as it was passed. It occurs only in `Size.value`."""

    argument: str
    axis: int
    type: Type = I64


@dataclass(frozen=True)
class Chosen:
    """Whether a choice argument is `option`. Constant in an instance."""

    argument: str
    option: str
    type: Type = BOOL


@dataclass(frozen=True)
class Present:
    """Whether an optional argument was passed. Constant in an instance."""

    argument: str
    type: Type = BOOL


@dataclass(frozen=True)
class IsType:
    """Whether a type is one of `elements`. Constant in an instance."""

    subject: Type
    elements: tuple[Element, ...]
    type: Type = BOOL


@_hashed_once
@dataclass(frozen=True)
class Load:
    """An element. All subscripts are evaluated, then checked axis by axis.

    A subscript is an i64, unless it may be a u64: then it keeps its type.
    """

    array: Array
    indices: tuple[Expr, ...]
    checks: tuple[Justification, ...] = field(compare=False)
    """One for each axis. Before any pass, they are all `Check`s."""

    @property
    def type(self) -> Type:
        return self.array.element


@_hashed_once
@dataclass(frozen=True)
class Unary:
    """`-` and `abs` may overflow. `not` takes a bool, and `~` an integer."""

    operator: Literal["-", "abs", "~", "not"]
    operand: Expr
    type: Type
    checks: tuple[Check, ...] = field(default=(), compare=False)


@_hashed_once
@dataclass(frozen=True)
class Binary:
    """Both operands have one type that computes, which is the result's too, but for `/`, which gives `floating`.

    The count of a shift alone may have another integer type. Where integers are possible, the checks are:
    `+ - *` overflow; `/ %` division; `// cdiv` division, overflow; `**` exponent, overflow;
    `<<` shift, overflow; `>>` shift. Unsigned results wrap, and floats follow IEEE 754 and never raise.
    """

    operator: Operator
    left: Expr
    right: Expr
    type: Type
    checks: tuple[Check, ...] = field(default=(), compare=False)


@_hashed_once
@dataclass(frozen=True)
class Compare:
    """Both operands have one type that computes."""

    operator: Comparison
    left: Expr
    right: Expr
    type: Type = BOOL


@_hashed_once
@dataclass(frozen=True)
class Logic:
    """On bools; `right` is evaluated only if it decides."""

    operator: Literal["and", "or"]
    left: Expr
    right: Expr
    type: Type = BOOL
    origin: int = new_origin()


@_hashed_once
@dataclass(frozen=True)
class Select:
    """Only the arm taken is evaluated. A padded load is one of these."""

    condition: Expr
    then: Expr
    otherwise: Expr
    type: Type
    origin: int = new_origin()


@_hashed_once
@dataclass(frozen=True)
class Cast:
    """Between any two types. It has a `cast` check if some instance has a value that doesn't fit.

    That is an integer outside a signed type, or a float that is NaN or, once truncated, outside an integer type.
    Integers wrap into unsigned types, floats round to nearest, and a bool is whether the value isn't zero.
    """

    operand: Expr
    type: Type
    checks: tuple[Check, ...] = field(default=(), compare=False)


@_hashed_once
@dataclass(frozen=True)
class Math:
    """A function of `MATH_ARITY`, on f32 or f64. `round` ties to even; the `is...` functions give bools."""

    function: str
    arguments: tuple[Expr, ...]
    type: Type


@_hashed_once
@dataclass(frozen=True)
class Intrinsic:
    """A function of the support headers, which only passes call: see kgen/ir/intrinsics.py."""

    name: str
    arguments: tuple[Expr, ...]
    type: Type


@dataclass(frozen=True)
class ArrayRef:
    """An array as an intrinsic's argument."""

    array: Array

    @property
    def type(self) -> Type:
        return self.array.element


Expr = (
    Const
    | Limit
    | Var
    | Extent
    | Chosen
    | Present
    | IsType
    | Load
    | Unary
    | Binary
    | Compare
    | Logic
    | Select
    | Cast
    | Math
    | Intrinsic
    | ArrayRef
)
