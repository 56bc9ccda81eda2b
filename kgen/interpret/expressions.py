"""The state of a call, and the value of an expression in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from kgen import ir
from kgen.interpret import arithmetic
from kgen.interpret.faults import Bounds, Fault, Scalar, Undefined
from kgen.interpret.memory import Index, Memory
from kgen.ir.types import resolve
from kgen.ir.walk import own_checks


class State:
    def __init__(self, types: Mapping[str, ir.Element], arguments: Mapping[str, object]) -> None:
        self._types = types
        self._arguments = arguments
        self.arrays: dict[str, defaultdict[Index, Memory]] = {}
        self.variables: dict[str, Any] = {}
        self.thread: Index = ()
        """The variables of the enclosing `threads` loops, which pick a copy of each private array."""
        self.totals: dict[ir.Array | ir.Var, ir.Check] = {}
        """The check of each subject's latest region."""

    def element(self, type_: ir.Type) -> ir.Element:
        return resolve(type_, self._types)

    def allocate(self, array: ir.Array) -> Memory:
        element, shape = self.element(array.element), tuple(map(self.value, array.shape))
        self.arrays[array.name] = defaultdict(lambda: Memory(element, shape))
        return self.memory(array)

    def memory(self, array: ir.Array) -> Memory:
        return self.arrays[array.name][self.thread if array.space == "private" else ()]

    def fault(self, check: ir.Check, value: Scalar | None = None, bounds: Bounds | None = None) -> Fault:
        return Fault(check, tuple(self.variables[variable.name] for variable in check.position), value, bounds)

    def locate(self, load: ir.Load) -> tuple[Memory, Index]:
        """The element that `load` names, once its subscripts are checked."""
        index = tuple(map(self.value, load.indices))
        memory = self.memory(load.array)
        for axis, (subscript, extent) in enumerate(zip(index, memory.shape, strict=True)):
            if not 0 <= subscript < extent:
                raise self.fault(_check_of(load, "subscript", axis), subscript, (0, extent))
        return memory, index

    def value(self, expr: ir.Expr) -> Any:
        match expr:
            case ir.Var():
                return self.variables[expr.name]
            case ir.Const():
                return arithmetic.cast(expr.value, self.element(expr.type))
            case ir.Load():
                memory, index = self.locate(expr)
                if index in memory.misfits:
                    raise Fault(self.totals[expr.array], (), None, memory.element.bounds)
                return memory.load(index)
            case ir.Binary() | ir.Cast() | ir.Unary():
                try:
                    return self._operation(expr)
                except Undefined as undefined:
                    raise self.fault(_check_of(expr, undefined.kind), undefined.value, undefined.bounds) from None
            case ir.Compare():
                return arithmetic.COMPARISONS[expr.operator](self.value(expr.left), self.value(expr.right))
            case ir.Logic(operator="and"):
                return self.value(expr.left) and self.value(expr.right)
            case ir.Logic():
                return self.value(expr.left) or self.value(expr.right)
            case ir.Select():
                return self.value(expr.then if self.value(expr.condition) else expr.otherwise)
            case ir.Math():
                arguments = [self.value(argument) for argument in expr.arguments]
                return arithmetic.math_function(expr.function, arguments, self.element(expr.arguments[0].type))
            case ir.Limit():
                return arithmetic.limit(expr.highest, self.element(expr.type))
            case ir.IsType():
                return self.element(expr.subject) in expr.elements
            case ir.Chosen():
                return self._arguments[expr.argument] == expr.option
            case ir.Present():
                return self._arguments[expr.argument] is not None
        raise AssertionError(f"{expr} can't stand in an op's body")

    def _operation(self, expr: ir.Binary | ir.Cast | ir.Unary) -> Scalar:
        match expr:
            case ir.Binary():
                left, right = self.value(expr.left), self.value(expr.right)
                return arithmetic.binary(expr.operator, left, right, self.element(expr.left.type))
            case ir.Cast():
                return arithmetic.cast(self.value(expr.operand), self.element(expr.type))
            case ir.Unary():
                return arithmetic.unary(expr.operator, self.value(expr.operand), self.element(expr.type))


def _check_of(expr: ir.Load | ir.Binary | ir.Cast | ir.Unary, kind: str, axis: int | None = None) -> ir.Check:
    for check in own_checks(expr):
        if check.kind == kind and axis in (None, check.axis):
            return check
    raise AssertionError(f"the IR lacks the {kind} check that would have failed in {expr}")
