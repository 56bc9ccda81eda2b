"""Prints a host program as Python, in which an element type is its name."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from kgen import ir
from kgen.emit.printer import Printer, indented
from kgen.emit.templates import literal
from kgen.ir import types
from kgen.lower import code


class PythonPrinter(Printer):
    operators: Mapping[str, str] = {"&&": "and", "||": "or"}

    def __init__(self, type_names: Mapping[str, str], runtime: str) -> None:
        super().__init__(type_names)
        self.runtime = runtime

    def type(self, type_: ir.Type) -> str:
        match type_:
            case ir.Element():
                return literal(type_.name)
            case ir.TypeParameter():
                return self.type_names[type_.name]
        parameters = types.parameters_of(type_)
        table = {
            " ".join(element.name for element in instance.values()): types.resolve(type_, instance).name
            for instance in types.instances(type_)
        }
        key = ' + " " + '.join(map(self.type, parameters))
        if len(parameters) > 1:
            return f"{json.dumps(table)}[{key}]"
        return f"{json.dumps({name: result for name, result in table.items() if name != result})}.get({key}, {key})"

    def expr(self, expr: code.Expr) -> str:
        match expr:
            case code.Name():
                return expr.text
            case code.Literal():
                return literal(expr.value)
            case code.Call():
                function = expr.function.replace("kg::", f"{self.runtime}.")
                return f"{function}({self.listed((*expr.types, *expr.arguments))})"
            case code.Infix():
                return self.infix(expr)
            case code.Prefix():
                return f"{'not ' if expr.operator == '!' else expr.operator}{self.operand(expr.operand)}"
            case code.Conditional():
                return (
                    f"{self.operand(expr.then)} if {self.operand(expr.condition)} else {self.operand(expr.otherwise)}"
                )
            case code.Convert():
                return f"{self.runtime}.cast({self.listed((expr.type, expr.operand))})"
            case code.Braces():
                return f"({self.listed(expr.items)}{',' * (len(expr.items) == 1)})"
        raise AssertionError(f"a host program has no use for {expr}")

    def suite(self, header: str, block: code.Block) -> Iterator[str]:
        yield from (f"{header}:", *indented(self.block(block) or ["pass"]))

    def statement(self, statement: code.Statement) -> Iterator[str]:
        match statement:
            case code.Let():
                yield f"{statement.name} = {self.expr(statement.value)}"
            case code.Set():
                yield f"{self.expr(statement.target)} {statement.operator} {self.expr(statement.value)}"
            case code.Do():
                yield self.expr(statement.call)
            case code.If(condition=code.Literal(value=True)):
                yield from self.block(statement.then)
            case code.If():
                yield from self.suite(f"if {self.expr(statement.condition)}", statement.then)
                if statement.otherwise:
                    yield from self.suite("else", statement.otherwise)
            case code.Guard():
                yield f"if {self.expr(statement.fails)}:  # {statement.comment}"
                yield from indented(self.block(statement.then))
            case code.For():
                bounds = self.listed(filter(None, (statement.start, statement.stop, statement.step)))
                yield from self.suite(f"for {statement.variable} in {self.runtime}.steps({bounds})", statement.body)
            case code.While():
                yield from self.suite(f"while {self.expr(statement.condition)}", statement.body)
            case code.Jump():
                yield statement.text
            case _:
                raise AssertionError(f"a host program has no use for {statement}")
