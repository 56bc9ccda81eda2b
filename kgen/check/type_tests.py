"""`T is float`: a condition that is constant in an instance.

Where the instances differ, it becomes a comparison of constants that tells the types apart: each float type, and bool,
rounds a third in its own way, and each integer type has its own highest value.
"""

from __future__ import annotations

from functools import reduce

from kgen import ir
from kgen.check import arithmetic, expressions, names
from kgen.check.context import Context
from kgen.check.mistakes import Mistake
from kgen.check.values import Fixed, describe
from kgen.ir.types import CLASSES, ELEMENTS, F64, possible
from kgen.syntax import tree


def is_type(ctx: Context, node: tree.IsType) -> ir.Expr:
    type_ = expressions.evaluate(ctx, node.operand)
    if not isinstance(type_, ir.Type):
        hint = "to compare values, write `==`; to test the type of one, write `x.dtype is float`"
        raise Mistake(node.operand.span, f"`is` tests a type, but this is {describe(type_)}", hint)
    named = {element for option in node.options for element in _elements(ctx, option)}
    passing = possible(type_) - named if node.negated else possible(type_) & named
    failing = possible(type_) - passing
    return _is_one_of(type_, passing) if len(passing) <= len(failing) else arithmetic.negate(_is_one_of(type_, failing))


def _elements(ctx: Context, option: tree.Expression) -> tuple[ir.Element, ...]:
    if isinstance(option, tree.Name) and option.text in CLASSES:
        binding = names.visible(ctx, option.text)
        if not isinstance(binding, Fixed) or not isinstance(binding.value, ir.Type):
            return CLASSES[option.text]
    type_ = expressions.element_type(ctx, option)
    if len(possible(type_)) > 1:
        hint = "name element types, such as `f16 | bf16`, or one of `float`, `int`, `index` and `number`"
        raise Mistake(option.span, f"`{option.span.text}` may be several types, so `is` can't test for it", hint)
    return tuple(possible(type_))


def _is_one_of(type_: ir.Type, elements: frozenset[ir.Element]) -> ir.Expr:
    tests: list[ir.Expr] = [
        ir.Compare("==", _mark(type_, element), _mark(element, element))
        for element in ELEMENTS.values()
        if element in elements
    ]
    return reduce(lambda left, right: ir.Logic("or", left, right), tests) if tests else arithmetic.FALSE


def _mark(type_: ir.Type, sought: ir.Element) -> ir.Expr:
    """A number that no other type shares with `sought`."""
    return ir.Cast(ir.Limit(True, type_) if sought.is_integer else ir.Cast(ir.Const(1 / 3, F64), type_), F64)
