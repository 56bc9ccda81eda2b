"""Prints a host program as Python, in which an element type is its name."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kgen import ir
from kgen.emit.printer import Printer, indented
from kgen.emit.templates import literal
from kgen.ir import types
from kgen.ir.printer import format_type
from kgen.lower import code

_MOST_LOOPS, _MOST_LEVELS = 16, 64
"""How deep loops and blocks may nest in one function. CPython refuses more than 20 and 100."""


@dataclass
class _Function:
    """The one being printed: the host program, or a *part* of it that lay too deep and is now a local function."""

    is_part: bool = False
    loops: int = 0
    levels: int = 0
    assigned: dict[str, None] = field(default_factory=dict)
    jumps: dict[str, None] = field(default_factory=dict)
    """The jumps out of a part. It returns a jump's text, and its caller makes the jump."""


class PythonPrinter(Printer):
    operators: Mapping[str, str] = {"&&": "and", "||": "or"}

    def __init__(self, type_names: Mapping[str, str], runtime: str) -> None:
        super().__init__(type_names)
        self.runtime = runtime
        self._function = _Function()
        self._parts: list[list[str]] = []
        self._derived: dict[ir.Derived, str] = {}

    def take_parts(self) -> list[str]:
        """The definitions that must come before the statements printed since the last call."""
        parts, self._parts = self._parts, []
        return [line for part in parts for line in part]

    def take_derived_types(self) -> list[code.Let]:
        """The definitions of the names that types such as `wide(T)` were printed as since the last call."""
        derived, self._derived = self._derived, {}
        return [code.Let(name, code.Name(self._lookup(type_))) for type_, name in derived.items()]

    def type(self, type_: ir.Type) -> str:
        match type_:
            case ir.Element():
                return literal(type_.name)
            case ir.TypeParameter():
                return self.type_names[type_.name]
        if type_ not in self._derived:
            name = "_" + re.sub(r"\W+", "_", format_type(type_), flags=re.ASCII).strip("_")
            self._derived[type_] = f"{name}_{len(self._derived)}" if name in self._derived.values() else name
        return self._derived[type_]

    def _lookup(self, type_: ir.Derived) -> str:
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
            case code.Literal(label=str(label)):
                return f"{'' if expr.value else 'not '}{self.runtime}.{label.upper()}"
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

    def suite(self, header: str, block: code.Block, is_loop: bool = False) -> Iterator[str]:
        function = self._function
        function.loops, function.levels = function.loops + is_loop, function.levels + 1
        is_full = function.loops >= _MOST_LOOPS or function.levels >= _MOST_LEVELS
        lines = self._part(block) if is_full and block else self.block(block)
        function.loops, function.levels = function.loops - is_loop, function.levels - 1
        yield from (f"{header}:", *indented(lines or ["pass"]))

    def _part(self, block: code.Block) -> list[str]:
        """Moves a block into a local function, and gives the lines that call it."""
        caller, self._function = self._function, _Function(is_part=True)
        lines = self.block(block)
        part, self._function = self._function, caller
        name = f"_part{len(self._parts) + 1}"
        self._parts.append(
            [
                *(f"{variable} = None" for variable in part.assigned),
                f"def {name}() -> object:",
                *indented((*(f"nonlocal {variable}" for variable in part.assigned), *lines, "return None")),
            ]
        )
        return [f"_jump = {name}()", *(f'if _jump == "{jump}": {self._jump(jump)}' for jump in part.jumps)]

    def _jump(self, text: str) -> str:
        function = self._function
        if function.is_part and (text == "return" or not function.loops):
            function.jumps[text] = None
            return f'return "{text}"'
        return text

    def statement(self, statement: code.Statement) -> Iterator[str]:
        match statement:
            case code.Let():
                self._function.assigned[statement.name] = None
                yield f"{statement.name} = {self.expr(statement.value)}"
            case code.Set():
                if isinstance(statement.target, code.Name) and statement.target.text.isidentifier():
                    self._function.assigned[statement.target.text] = None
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
                self._function.assigned[statement.variable] = None
                bounds = self.listed(filter(None, (statement.start, statement.stop, statement.step)))
                yield from self.suite(
                    f"for {statement.variable} in {self.runtime}.steps({bounds})", statement.body, is_loop=True
                )
            case code.While():
                yield from self.suite(f"while {self.expr(statement.condition)}", statement.body, is_loop=True)
            case code.Jump():
                yield self._jump(statement.text)
            case _:
                raise AssertionError(f"a host program has no use for {statement}")
