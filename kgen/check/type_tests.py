"""`T is float`: a condition that is constant in an instance, and a constant outright if all instances agree."""

from __future__ import annotations

from kgen import ir
from kgen.check import expressions, names
from kgen.check.context import Context
from kgen.check.mistakes import Mistake
from kgen.check.values import Fixed, describe
from kgen.ir.types import CLASSES, ELEMENTS, possible
from kgen.syntax import tree


def is_type(ctx: Context, node: tree.IsType) -> ir.Expr:
    type_ = expressions.evaluate(ctx, node.operand)
    if not isinstance(type_, ir.Type):
        hint = "to compare values, write `==`; to test the type of one, write `x.dtype is float`"
        raise Mistake(node.operand.span, f"`is` tests a type, but this is {describe(type_)}", hint)
    named = {element for option in node.options for element in _elements(ctx, option)}
    passing = tuple(e for e in ELEMENTS.values() if e in possible(type_) and (e in named) != node.negated)
    return ir.IsType(type_, passing) if 0 < len(passing) < len(possible(type_)) else ir.Const(bool(passing), ir.BOOL)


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
