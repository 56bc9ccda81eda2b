"""Lowers expressions. The guards that they need become statements, written ahead of the value."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir import build, types
from kgen.lower import code
from kgen.lower.code import bare, call
from kgen.lower.context import Context
from kgen.lower.names import Names
from kgen.passes.invariants import violation

NONE = code.Literal(None)

_FUNCTIONS = {
    **{"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide", "%": "modulo", "**": "power"},
    **{"<<": "shift_left", ">>": "shift_right", "&": "bit_and", "|": "bit_or", "^": "bit_xor"},
    **{"min": "min", "max": "max", "cdiv": "cdiv"},
}
_OVERFLOWS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "//": "divide",
    "cdiv": "divide",
    "**": "power",
    "<<": "shift",
}
_ON_BOUNDS = ("trips", "extent", "lookahead", "prefetch", "peek")
_PROMOTED = {types.BOOL, types.U8, types.U16}
"""C++ computes these as `int`, so they go through functions."""


class ExpressionLowerer:
    """Subclasses say who reports a fault (`reporter`), and how the code then leaves (`leave`)."""

    reporter = "task"
    trusts_host_tests = True
    half_cast = "kg::cast"

    def __init__(self, context: Context, fused: tuple[ir.Verify, ...] = ()) -> None:
        self.context, self.op = context, context.op
        self.names = Names(context.names)
        self.fused = {verify.subject: verify for verify in fused}
        self.statements: list[code.Statement] = []
        self.variables: dict[ir.Var, None] = {}
        self.arrays: dict[ir.Array, None] = {}
        """The variables and arrays that the code mentions, in order."""
        self.guards = 0
        self.guarded: dict[ir.Check, ir.Expr] = {}
        """Each with a condition on the types, without which it can't fail."""

    def leave(self) -> code.Statement:
        return code.Jump("return")

    def emit(self, *statements: code.Statement) -> None:
        self.statements += statements

    @contextmanager
    def collecting(self) -> Iterator[list[code.Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def variable(self, variable: ir.Var) -> code.Name:
        self.variables[variable] = None
        return code.Name(self.names[variable.name])

    def array(self, array: ir.Array) -> code.Name:
        self.arrays[array] = None
        return code.Name(self.names[array.name])

    def bytes_of(self, array: ir.Array) -> code.Expr:
        return call("kg::bytes_of", *map(self.expr, array.shape), types=(array.element,))

    def named(self, value: code.Expr, wish: str = "value") -> code.Expr:
        if isinstance(value, code.Name | code.Literal):
            return value
        name = self.names.fresh(wish)
        self.emit(code.Let(name, value))
        return code.Name(name)

    def is_live(self, check: ir.Check) -> bool:
        return verdicts.is_live(self.op, check)

    def report(self, site: int, check: ir.Check, *operands: code.Expr) -> code.Expr:
        padded = (*map(bare, operands), NONE, NONE, NONE)[:3]
        return call(f"{self.reporter}.fail", site, *padded, *map(self.variable, check.position))

    def guard(
        self, check: ir.Check, fails: code.Expr, *operands: code.Expr, bounds: tuple[ir.Expr | None, ...] = ()
    ) -> None:
        """`operands` are the value and its bounds, as far as they mean anything."""
        if self.trusts_host_tests and self.op.findings.verdict(check).place == "host":
            fails = code.Infix("&&", code.Name("kg::careful"), fails)
        self.guards += 1
        self.guarded.setdefault(check, build.TRUE)
        report = self.report(self.context.site(check, *bounds), check, *operands)
        self.emit(code.Guard(fails, (code.Do(report), self.leave()), f"line {check.span.line}: {check.kind}"))

    def live_for_integers(self, checks: tuple[ir.Check, ...], type_: ir.Type) -> list[ir.Check]:
        """The checks to guard, which mean nothing where `type_` is a float."""
        live = list(filter(self.is_live, checks))
        if "float" in types.kinds(type_):
            self.guarded |= dict.fromkeys(live, build.negation(build.is_float(type_)))
        return live

    def guard_range(self, verify: ir.Verify, check: ir.Check, value: ir.Var) -> None:
        ends = [NONE if end is None else self.expr(end) for end in (verify.low, verify.high)]
        fails = self.expr(violation(self.op, verify, value))
        self.guard(check, fails, self.variable(value), *ends, bounds=(verify.low, verify.high))

    def expr(self, expr: ir.Expr) -> code.Expr:
        match expr:
            case ir.Const():
                return _constant(expr)
            case ir.Limit():
                if expr.type == ir.I64:
                    return code.Literal(ir.I64.bounds[expr.highest] - expr.highest, ir.I64)
                return call("kg::highest" if expr.highest else "kg::lowest", types=(expr.type,))
            case ir.Var():
                return self.variable(expr)
            case ir.Extent():
                index = [parameter.name for parameter in self.op.parameters].index(expr.argument)
                return call("call.extent", index, expr.axis)
            case ir.Chosen():
                return self.context.setting(expr.argument, f"is {expr.option}") or code.Literal(False)
            case ir.IsType():
                return call("kg::is_among", types=(expr.subject, *expr.elements))
            case ir.Present():
                return code.negated(self.context.setting(expr.argument, "is absent") or code.Literal(False))
            case ir.Load():
                return self.load(expr)
            case ir.Unary():
                return self.unary(expr)
            case ir.Binary():
                return self.binary(expr)
            case ir.Compare():
                return code.Infix(expr.operator, bare(self.expr(expr.left)), bare(self.expr(expr.right)))
            case ir.Logic() | ir.Select():
                return self.conditional(expr)
            case ir.Cast():
                return self.cast(expr)
            case ir.ArrayRef():
                return self.array(expr.array)
            case ir.Math():
                return call(f"kg::{expr.function}", *map(self.expr, expr.arguments))
            case ir.Intrinsic():
                return self.intrinsic(expr)
            case _:
                assert_never(expr)

    def intrinsic(self, intrinsic: ir.Intrinsic) -> code.Expr:
        if intrinsic.name == "fixed_extent":
            return self.context.fixed_extent(*intrinsic.arguments) or code.Literal(-1)
        arguments = map(self.expr, intrinsic.arguments)
        return call(f"kg::{intrinsic.name}", *(map(bare, arguments) if intrinsic.name in _ON_BOUNDS else arguments))

    def element(self, load: ir.Load) -> code.Expr:
        """The element as a place, with its subscripts checked."""
        indices = [self.expr(index) for index in load.indices]
        for axis, check in enumerate(load.checks):
            if isinstance(check, ir.Check) and self.is_live(check):
                index = indices[axis] = self.named(indices[axis], "index")
                extent = self.expr(load.array.shape[axis])
                fails = call("kg::outside", index, bare(extent))
                self.guard(check, fails, index, code.Literal(0), extent, bounds=(load.array.shape[axis],))
        return call(self.array(load.array).text, *map(bare, indices))

    def load(self, load: ir.Load) -> code.Expr:
        value = self.element(load)
        # As a byte, which an argument's bool may be, and which vectorises where a bool doesn't.
        if load.array.space in ("argument", "scratch", "result") and types.BOOL in types.possible(load.type):
            value = call("kg::truth", value)
        if verify := self.fused.get(load.array):
            loaded = ir.Var(f"{ir.spelled(load.array.name)}_value#fused{self.guards}", load.type)
            self.emit(code.Let(self.variable(loaded).text, value))
            self.guard_range(verify, verify.check, loaded)
            return self.variable(loaded)
        return value

    def unary(self, unary: ir.Unary) -> code.Expr:
        operand = self.expr(unary.operand)
        for check in self.live_for_integers(unary.checks, unary.type):
            operand = self.named(operand)
            self.guard(check, call("kg::negate_overflows", operand))
        if unary.operator == "not":
            return code.negated(operand)
        if unary.operator == "abs":
            return call("kg::abs", operand)
        if types.possible(unary.type) & _PROMOTED:
            return call("kg::negate" if unary.operator == "-" else "kg::invert", operand)
        return code.Prefix(unary.operator, operand)

    def checked_operands(self, binary: ir.Binary) -> tuple[code.Expr, code.Expr]:
        operator, left, right = binary.operator, self.expr(binary.left), self.expr(binary.right)
        for check in self.live_for_integers(binary.checks, binary.left.type):
            if check.kind == "overflow":
                left = self.named(left, "left")
            right = self.named(right, "right")
            match check.kind:
                case "overflow":
                    self.guard(check, call(f"kg::{_OVERFLOWS[operator]}_overflows", left, right))
                case "division":
                    self.guard(check, call("kg::divides_by_zero", right))
                case "exponent":
                    self.guard(check, call("kg::is_negative_integer", right), right)
                case _:
                    bits = call("kg::width", types=(binary.type,))
                    self.guard(check, call("kg::outside", right, bits), right, code.Literal(0), bits)
        return left, right

    def binary(self, binary: ir.Binary) -> code.Expr:
        operator, (left, right) = binary.operator, self.checked_operands(binary)
        is_plain = operator in ("+", "-", "*", "&", "|", "^") and not types.possible(binary.type) & _PROMOTED
        if not (is_plain or (operator == "/" and types.kinds(binary.left.type) == {"float"})):
            return call(f"kg::{_FUNCTIONS[operator]}", left, right)
        return code.Infix(operator, left if isinstance(right, code.Literal) else bare(left), bare(right))

    def cast(self, cast: ir.Cast) -> code.Expr:
        operand = self.expr(cast.operand)
        for check in self.live_for_integers(cast.checks, cast.type):
            operand = self.named(operand)
            ends = (call(f"kg::{end}", types=(cast.type,)) for end in ("lowest", "highest"))
            self.guard(
                check,
                call("kg::misfits", operand, types=(cast.type,)),
                NONE if check.kind == "total" else operand,
                *ends,
            )
        if (types.possible(cast.type) | types.possible(cast.operand.type)) & {types.F16, types.BF16}:
            return call(self.half_cast, operand, types=(cast.type,))
        return code.Convert(cast.type, operand)

    def conditional(self, expr: ir.Logic | ir.Select) -> code.Expr:
        is_select = isinstance(expr, ir.Select)
        condition = self.expr(expr.condition if isinstance(expr, ir.Select) else expr.left)
        arms, values = [], []
        for arm in (expr.then, expr.otherwise) if isinstance(expr, ir.Select) else (expr.right,):
            with self.collecting() as statements:
                values.append(self.expr(arm))
            arms.append(statements)
        if not any(arms):
            if isinstance(expr, ir.Select):
                return code.Conditional(condition, *values)
            return code.Infix("&&" if expr.operator == "and" else "||", condition, values[0])

        result = code.Name(self.names.fresh("chosen" if is_select else "holds"))
        blocks = [(*statements, code.Set(result, value)) for statements, value in zip(arms, values, strict=True)]
        if isinstance(expr, ir.Select):
            self.emit(code.Let(result.text, code.Braces(()), expr.type, changes=True), code.If(condition, *blocks))
        else:
            decides = result if expr.operator == "and" else code.negated(result)
            self.emit(code.Let(result.text, condition, ir.BOOL, changes=True), code.If(decides, blocks[0]))
        return result


def _constant(constant: ir.Const) -> code.Expr:
    value, type_ = constant.value, constant.type
    if isinstance(value, float) and not math.isfinite(value):
        special: code.Expr = call("kg::not_a_number" if math.isnan(value) else "kg::infinity")
        return call("kg::cast", code.Prefix("-", special) if value < 0 else special, types=(type_,))
    if type_ == types.F64 or (type_ == types.F32 and abs(value) < 1e38 and (value == 0 or abs(value) > 1e-37)):
        return code.Literal(float(value), type_)
    if isinstance(type_, ir.Element) and type_.kind != "float":
        return code.Literal(bool(value) if type_ == ir.BOOL else int(value), type_)
    return call("kg::cast", code.Literal(value), types=(type_,))
