"""Lowers the expressions of a loop in vector lanes, over templates/kgen/simd_arithmetic.h and simd_memory.h.

A uniform value is a scalar. An affine variable holds its first lane's value, which wraps if that lane is inactive.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kgen import ir
from kgen.analysis.divergence import Divergence
from kgen.ir import build, types
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.walk import rewrite, walk
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import DENSE
from kgen.lower.expressions import FUNCTIONS
from kgen.lower.kernel import KernelLowerer

_COMPARISONS = {"<": "less", ">": "less", "<=": "at_most", ">=": "at_most", "==": "equal", "!=": "unequal"}
_NARROWING = {"add", "subtract", "multiply", "negate", "abs", "min", "max", "bit_and", "bit_or", "bit_xor", "cast"}
_NARROWING |= {*_COMPARISONS.values(), "floor_divide", "modulo", "cdiv", "add_overflows", "subtract_overflows"}
"""The functions that take a doubt."""
_PARTIAL = {"floor_divide", "modulo", "cdiv", "power"}
_PARTIAL |= {f"{name}_overflows" for name in ("add", "subtract", "multiply", "divide", "power", "shift")}
"""Those that take a mask, since they may be slow for what an inactive lane holds."""
AGAIN = code.Jump("return simd::again")


class Mask(NamedTuple):
    name: code.Expr
    may_be_empty: bool = False


@dataclass
class Vector:
    """The loop in lanes that is being lowered."""

    shape: Divergence
    width: code.Name
    whole: code.Name
    """The mask that the body starts with."""
    lane: code.Name
    """The one that scalar code is being run for."""
    turns: code.Name
    """Counts those of the loops whose waits are limited."""
    mask: Mask
    doubt: code.Name | None
    """Until the body has an effect: where operations note that 32 bits weren't enough."""
    narrow: Set[ir.Var] = frozenset()
    """The variables that change only until then, and may be held in fewer bits."""
    is_in_doubt: bool = False
    may_repeat: bool = False
    partials: dict[ir.Var, code.Name] = field(default_factory=dict)


def _wrapping(node: Any) -> Any:
    match node:
        case ir.Binary() if node.operator in WRAPPING and "signed" in types.kinds(node.type):
            return build.intrinsic(WRAPPING[node.operator], node.left, node.right)
        case ir.Unary(operator="-") if "signed" in types.kinds(node.type):
            return build.intrinsic("negate", node.operand)
    return node


def _may_truncate(cast: ir.Cast) -> bool:
    source, target = cast.operand.type, cast.type
    is_widening = types.same(target, types.wide(source))
    return "float" in types.kinds(source) and types.kinds(target) != {"float"} and not is_widening


def _needs_a_lane(expr: ir.Expr) -> bool:
    """Whether it might be undefined where the spec doesn't evaluate it, even if its arithmetic wraps."""
    return any(
        isinstance(node, ir.Load | ir.ArrayRef)
        or (isinstance(node, ir.Binary) and node.operator in ("<<", ">>"))
        or (isinstance(node, ir.Intrinsic) and node.name == "shift_overflows")
        or (isinstance(node, ir.Cast) and _may_truncate(node))
        for node in walk(expr)
    )


class LaneExpressions(KernelLowerer):
    vector: Vector

    @contextmanager
    def under(self, mask: Mask) -> Iterator[None]:
        outer, self.vector.mask = self.vector.mask, mask
        yield
        self.vector.mask = outer

    def narrowed(self, function: str, condition: code.Expr, wish: str = "active") -> Mask:
        """The active lanes that have the condition, or are without it."""
        self.settle_doubt()
        return Mask(self.named(call(f"simd::{function}", self.vector.mask.name, condition), wish), may_be_empty=True)

    def settle_doubt(self) -> None:
        """Before a value is used for an address, a mask or an effect."""
        if self.vector.is_in_doubt and self.vector.doubt:
            self.emit(code.If(call("KG_UNLIKELY", call("simd::is_raised", self.vector.doubt)), (AGAIN,)))
            self.vector.is_in_doubt = False

    def uniform(self, expr: ir.Expr) -> code.Expr:
        mask = self.vector.mask
        if not mask.may_be_empty:
            return self.expr(expr)
        if not _needs_a_lane(expr):
            return self.expr(rewrite(expr, _wrapping))
        nothing = call("kg::cast", 0, types=(expr.type,))
        return code.Conditional(call("simd::any", mask.name), self.expr(expr), nothing)

    def first_lane(self, expr: ir.Expr) -> code.Expr:
        """Of an affine value."""
        if not self.vector.shape.varies(expr):
            return self.uniform(expr)
        match expr:
            case ir.Binary():
                return call(f"kg::{WRAPPING[expr.operator]}", self.first_lane(expr.left), self.first_lane(expr.right))
            case ir.Unary():
                return call("kg::negate", self.first_lane(expr.operand))
        return self.expr(expr)

    def ramp(self, first: code.Expr, slope: code.Expr) -> code.Expr:
        return code.Braces((bare(first), bare(slope)), f"simd::Ramp<{self.vector.width.text}>")

    def operand(self, expr: ir.Expr) -> code.Expr:
        """Uniform or varying."""
        shape = self.vector.shape
        if not shape.varies(expr):
            match expr:
                case ir.Const(value, ir.I64) if abs(value) < 1 << 31:
                    return code.Literal(int(value))
                case ir.Cast(operand, type_) if ir.I64 in types.possible(type_) and not _may_truncate(expr):
                    return call("simd::cast", self.uniform(operand), types=(type_,))  # which may stay in 32 bits
            return self.uniform(expr)
        if slope := shape.slope(expr):
            return self.ramp(self.first_lane(expr), self.expr(slope))
        match expr:
            case ir.Var():
                return self.variable(expr)
            case ir.Load():
                return self.lane_load(expr)
            case ir.Unary(operator="not"):
                return call("simd::negated", self.operand(expr.operand))
            case ir.Unary():
                return self.applied(
                    {"-": "negate", "~": "invert", "abs": "abs"}[expr.operator], expr.type, expr.operand
                )
            case ir.Binary():
                return self.lane_binary(expr)
            case ir.Compare(operator, left, right):
                return self.applied(_COMPARISONS[operator], left.type, *(left, right)[:: -1 if ">" in operator else 1])
            case ir.Logic(operator, left, right):
                return self.lane_logic(operator, left, right)
            case ir.Select():
                return self.lane_select(expr)
            case ir.Cast():
                return self.applied("cast", expr.type, expr.operand)
            case ir.Math():
                operands = map(self.operand, expr.arguments)
                return call(f"simd::{expr.function}", self.vector.mask.name, *operands, types=(expr.arguments[0].type,))
            case ir.Intrinsic():
                return self.lane_intrinsic(expr)
        raise AssertionError(f"{expr} can't vary")

    def applied(self, function: str, type_: ir.Type, *operands: ir.Expr) -> code.Expr:
        vector = self.vector
        arguments = [*[vector.mask.name] * (function in _PARTIAL), *map(self.operand, operands)]
        may_narrow = ir.I64 in types.possible(type_) or (function == "cast" and vector.shape.slope(operands[0]))
        if function == "cast" and "float" not in types.kinds(operands[0].type) | types.kinds(type_):
            may_narrow = False
        if not (vector.doubt and may_narrow and function in _NARROWING):
            return call(f"simd::{function}", *arguments, types=(type_,))
        vector.is_in_doubt = vector.may_repeat = True
        # In a statement of its own, so that the doubt is noted before it is next settled.
        return self.named(
            call(f"simd::{function}", *arguments, vector.doubt, types=(type_,)), function.split("_")[-1] + "_result"
        )

    def doubting(self, variable: ir.Expr) -> list[code.Expr]:
        """The last operand of what gives the variable a value."""
        vector = self.vector
        if variable not in vector.narrow:
            return []
        assert vector.doubt
        vector.is_in_doubt = vector.may_repeat = True
        return [vector.doubt]

    def lane_binary(self, binary: ir.Binary) -> code.Expr:
        operator, left, right = binary.operator, binary.left, binary.right
        is_integer = types.kinds(left.type) <= {"signed", "unsigned"}
        divisor = int(right.value) if is_integer and isinstance(right, ir.Const) else 0
        if operator == "%" and divisor > 0 and divisor.bit_count() == 1:
            return self.applied("bit_and", left.type, left, ir.Const(divisor - 1, left.type))
        if operator == "//" and divisor > 0 and divisor.bit_count() == 1:
            return self.applied("shift_right", left.type, left, ir.Const(divisor.bit_length() - 1, ir.I64))
        return self.applied(FUNCTIONS[operator], left.type, left, right)

    def lane_intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        first, *rest = intrinsic.arguments
        match intrinsic.name:
            case "total":
                return call(f"{self.names[first.name]}.total", self.operand(rest[0]))  # type: ignore[union-attr]
            case "misfits":
                return self.applied("misfits", rest[0].type, first)
            case "choose":
                return self.applied("choose", intrinsic.type, first, *rest)
        return self.applied(intrinsic.name, first.type, first, *rest)

    def arm(self, expr: ir.Expr, function: str, condition: code.Expr) -> code.Expr:
        """What only the lanes with the condition evaluate, or only those without."""
        shape = self.vector.shape
        parts = (node for node in walk(expr) if isinstance(node, ir.Load) or not shape.varies(node))
        if not any(map(_needs_a_lane, parts)):  # type: ignore[arg-type]
            return self.operand(rewrite(expr, lambda node: node if shape.varies(node) else _wrapping(node)))
        with self.under(self.narrowed(function, condition)):
            return self.named(self.operand(expr))

    def lane_logic(self, operator: str, left: ir.Expr, right: ir.Expr) -> code.Expr:
        if not self.vector.shape.varies(left):
            then, otherwise = (right, build.FALSE) if operator == "and" else (build.TRUE, right)
            return self.lane_select(ir.Select(left, then, otherwise, ir.BOOL))
        first = self.named(self.operand(left), "holds")
        second = self.arm(right, "both" if operator == "and" else "without", first)
        return call("simd::both" if operator == "and" else "simd::one_of", first, second)

    def lane_select(self, select: ir.Select) -> code.Expr:
        if self.vector.shape.varies(select.condition):
            taken = self.named(self.operand(select.condition), "taken")
            arms = self.arm(select.then, "both", taken), self.arm(select.otherwise, "without", taken)
            return call("simd::choose", taken, *arms, types=(select.type,))
        self.settle_doubt()
        result, blocks = code.Name(self.names.fresh("chosen")), []
        for arm in (select.then, select.otherwise):
            with self.collecting() as statements:
                self.emit(code.Set(result, self.lane_variable(select.type, self.operand(arm))))
                self.settle_doubt()
            blocks.append(tuple(statements))
        self.emit(code.Let(result.text, self.lane_variable(select.type, code.Literal(False)), changes=True))
        self.emit(code.If(self.uniform(select.condition), *blocks))
        return result

    def lane_variable(self, type_: ir.Type, value: code.Expr) -> code.Expr:
        return call("simd::variable", self.vector.whole, value, types=(type_,))

    def access(self, load: ir.Load) -> tuple[code.Expr, list[code.Expr]]:
        """How many elements lie between the lanes', and the array with its subscripts."""
        shape, array = self.vector.shape, load.array
        indices = [self.operand(index) for index in load.indices]
        if any(shape.slope(index) is None for index in load.indices):
            self.settle_doubt()
        if array in shape.varying:
            own = self.ramp(code.Literal(0), code.Literal(1))
            return code.Literal(int(not shape.varies(load.indices))), [self.array(array), *indices, own]
        return self.step(load), [self.array(array), *indices, *self.outer_lane(array)]

    def step(self, load: ir.Load) -> code.Expr:
        shape, array = self.vector.shape, load.array
        slopes = {axis: shape.slope(index) for axis, index in enumerate(load.indices) if shape.varies(index)}
        if len(slopes) != 1:
            return code.Literal(0)
        ((axis, slope),) = slopes.items()
        inner = [self.context.fixed_extent(build.ZERO, extent) for extent in array.shape[axis + 1 :]]
        if (
            not isinstance(slope, ir.Const)
            or None in inner
            or (inner and self.may_be_copy(array))
            or self.outer_lane(array)
        ):
            return code.Literal(0)
        layout = self.context.layout(array)
        if layout == DENSE and not inner:
            return code.Literal(int(slope.value))
        return call("simd::step", layout, len(array.shape), int(slope.value), *inner)  # type: ignore[arg-type]

    def may_be_copy(self, array: ir.Array) -> bool:
        sharing = self.kernel.cpu and self.kernel.cpu.privatization
        return bool(sharing and array in sharing.targets)

    def outer_lane(self, array: ir.Array) -> tuple[code.Name, ...]:
        """The last subscript of an array that has an axis for the lanes, in code that runs for one of them."""
        raise NotImplementedError

    def lane_load(self, load: ir.Load) -> code.Expr:
        step, place = self.access(load)
        mask = self.vector.mask
        is_own = load.array in self.vector.shape.varying and step == code.Literal(1) and not mask.may_be_empty
        function = "simd::load_stairs" if self.vector.shape.is_stairs(load) else "simd::load"
        return call(function, call("simd::every", mask.name) if is_own else mask.name, *place, types=(step,))
