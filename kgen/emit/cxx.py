"""Prints code as C++, for CUDA and for the CPU alike."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kgen import ir
from kgen.emit.printer import Printer, indented
from kgen.ir import types
from kgen.lower import code


class CxxPrinter(Printer):
    def type(self, type_: ir.Type) -> str:
        match type_:
            case ir.Element():
                return type_.name
            case ir.TypeParameter():
                return self.type_names[type_.name]
            case ir.Derived():
                return f"kg::{type_.rule}<{self.listed(type_.operands)}>"

    def field(self, field: code.Field) -> str:
        if field.element is None:
            return f"{field.plain} {field.name};"
        return f"kg::Buffer<{'const ' * field.is_const}{self.type(field.element)}, {field.rank}> {field.name};"

    def literal(self, literal: code.Literal) -> str:
        match literal.value:
            case None:
                return "kg::None()"
            case bool(value):
                return (f"/*{literal.label}=*/" if literal.label else "") + str(value).lower()
            case float(value):
                return f"{np.float32(value)!s}f" if literal.type == types.F32 else repr(value)
            case int(value):
                digits = (
                    f"{value}ull"
                    if value >= 1 << 63
                    else "-9223372036854775807ll - 1"
                    if value == -1 << 63
                    else str(value)
                )
                return f"{literal.type.name}({digits})" if literal.type else digits
        raise AssertionError(f"C++ is given no text: {literal}")

    def expr(self, expr: code.Expr) -> str:
        match expr:
            case code.Name():
                return expr.text
            case code.Literal():
                return self.literal(expr)
            case code.Call():
                template = f"<{self.listed(expr.types)}>" if expr.types else ""
                return f"{expr.function}{template}({self.listed(expr.arguments)})"
            case code.Infix():
                return self.infix(expr)
            case code.Prefix():
                return expr.operator + self.operand(expr.operand)
            case code.Conditional():
                return f"{self.operand(expr.condition)} ? {self.operand(expr.then)} : {self.operand(expr.otherwise)}"
            case code.Convert():
                return f"{self.type(expr.type)}({self.expr(expr.operand)})"
            case code.Braces():
                return f"{expr.type}{{{self.listed(expr.items)}}}"
            case code.Lambda():
                return f"[&](i64 {expr.parameter}) {{ {self.expr(expr.body)}; }}"

    def braced(self, header: str, block: code.Block) -> Iterator[str]:
        lines = self.block(block)
        if (
            header
            and len(lines) == 1
            and isinstance(block[0], code.Jump | code.Set | code.Do)
            and len(header + lines[0]) < 90
        ):
            yield f"{header} {lines[0]}"
        else:
            yield from (f"{header} {{".lstrip(), *indented(lines), "}")

    def statement(self, statement: code.Statement) -> Iterator[str]:
        match statement:
            case code.Let():
                declared = self.type(statement.type) if statement.type else "auto"
                qualifier = "" if statement.changes else "const "
                yield f"{qualifier}{declared} {statement.name} = {self.expr(statement.value)};"
            case code.Set():
                yield f"{self.expr(statement.target)} {statement.operator} {self.expr(statement.value)};"
            case code.Do():
                yield f"{self.expr(statement.call)};"
            case code.If():
                yield from self.branch(statement)
            case code.Guard():
                yield f"if (KG_UNLIKELY({self.expr(statement.fails)})) {{  // {statement.comment}"
                yield from (*indented(self.block(statement.then)), "}")
            case code.For():
                yield from self.loop(statement)
            case code.While():
                yield from self.braced(f"while ({self.expr(statement.condition)})", statement.body)
            case code.Scope():
                yield from self.braced("", statement.body)
            case code.Jump():
                yield f"{statement.text};"
            case code.Label():
                yield f"{statement.name}:;"
            case code.Closure():
                attribute = " KG_LAMBDA" * statement.is_forced_inline
                yield f"auto {statement.name} = [&]({', '.join(statement.parameters)}){attribute} {{"
                yield from (*indented(self.block(statement.body)), "};")

    def branch(self, branch: code.If) -> Iterator[str]:
        header = f"if ({self.expr(branch.condition)})"
        if not branch.otherwise:
            yield from self.braced(header, branch.then)
            return
        yield from (f"{header} {{", *indented(self.block(branch.then)))
        rest = self.block(branch.otherwise)
        if len(branch.otherwise) == 1 and isinstance(branch.otherwise[0], code.If):
            yield from (f"}} else {rest[0]}", *rest[1:])
        else:
            yield from ("} else {", *indented(rest), "}")

    def loop(self, loop: code.For) -> Iterator[str]:
        name = loop.variable
        onward = f"{name} += {self.expr(loop.step)}" if loop.step else f"++{name}"
        if loop.advance:
            onward = f"{name} = {self.expr(loop.advance)}"
        if loop.directive:
            yield loop.directive
        yield from self.braced(
            f"for (i64 {name} = {self.expr(loop.start)}; {name} < {self.operand(loop.stop)}; {onward})", loop.body
        )
