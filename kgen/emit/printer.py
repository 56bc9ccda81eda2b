"""What printing C++ and printing Python have in common: brackets, and indentation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from kgen import ir
from kgen.lower import code

_TIGHTNESS = {"*": 4, "/": 4, "+": 3, "-": 3, **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 2), "&&": 1, "||": 1}


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


class Printer:
    operators: Mapping[str, str] = {}

    def __init__(self, type_names: Mapping[str, str]) -> None:
        self.type_names = type_names

    def type(self, type_: ir.Type) -> str:
        raise NotImplementedError

    def expr(self, expr: code.Expr) -> str:
        raise NotImplementedError

    def statement(self, statement: code.Statement) -> Iterator[str]:
        raise NotImplementedError

    def block(self, block: code.Block) -> list[str]:
        return [line for statement in block for line in self.statement(statement)]

    def listed(self, items: Iterable[ir.Type | code.Expr]) -> str:
        return ", ".join(self.type(item) if isinstance(item, ir.Type) else self.expr(item) for item in items)

    def operand(self, expr: code.Expr) -> str:
        text = self.expr(expr)
        is_loose = isinstance(expr, code.Infix | code.Conditional) or text.startswith(("-", "not "))
        return f"({text})" if is_loose else text

    def infix(self, infix: code.Infix) -> str:
        tightness = _TIGHTNESS.get(infix.operator, 9)

        def side(expr: code.Expr, is_left: bool) -> str:
            if isinstance(expr, code.Infix):
                inner = _TIGHTNESS.get(expr.operator, 0)
                chains = is_left and (inner > 2 or (inner == 1 and expr.operator == infix.operator))
                if inner > tightness or (inner == tightness and chains):
                    return self.expr(expr)
            return self.expr(expr) if isinstance(expr, code.Prefix) and tightness == 1 else self.operand(expr)

        return (
            f"{side(infix.left, True)} {self.operators.get(infix.operator, infix.operator)} {side(infix.right, False)}"
        )
