"""Finds f64 arithmetic that nothing asked for: no argument, no result, and no line that says `f64`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from kgen import ir
from kgen.analysis import dependence, effects, sums
from kgen.analysis.dependence import Subject
from kgen.diagnostics import Diagnostic
from kgen.ir import types
from kgen.ir.types import F32, F64
from kgen.ir.walk import find, header_of, walk
from kgen.lint.loops import long_nests

_CURE = (
    "a float beside an integer, `/` of integers and a math function of one give f64: convert first, as in `f32(i) / N`"
)


def needless_f64(op: ir.Op) -> Iterator[Diagnostic]:
    """One warning at most, at the variable or the line where the f64 comes from."""
    instance = {
        one.name: min(one.choices, key=lambda type_: (type_ != F32, type_ == F64)) for one in op.type_parameters
    }
    elements = (
        one.array.element if isinstance(one, ir.ArrayParameter) else one.element
        for one in (*op.parameters, *op.results)
        if isinstance(one, ir.ArrayParameter | ir.ScalarParameter)
    )
    if any(types.resolve(element, instance) == F64 for element in elements):
        return
    search = _Search(op.as_written().body, instance)
    if statement := next(search.hot_statements(), None):
        source = search.source_of(statement)
        if isinstance(source, ir.Declare) and _is_named(source):
            name = ir.spelled(source.variable.name)
            message = f"`{name}` is an f64, so this op computes in f64, though it has no f64 argument"
            hint = (
                f"write `{name}: f32 = ...`, or `wide(T)` for `f32`"
                if isinstance(source.value, ir.Const) or not search.is_inside(source)
                else _CURE
            )
            yield Diagnostic(source.span, message, hint, warning="f64")
        else:
            yield Diagnostic(
                source.span, "this computes in f64, though the op has no f64 argument", _CURE, warning="f64"
            )


def _is_named(declare: ir.Declare) -> bool:
    """By the spec, and not by the checker."""
    return bool(re.search(rf"\b{re.escape(ir.spelled(declare.variable.name))}\s*[,:=]", declare.span.line_text))


def _says_f64(statement: ir.Statement) -> bool:
    return bool(re.search(r"\bf64\b", statement.span.line_text.partition("#")[0]))


class _Search:
    def __init__(self, body: ir.Block, instance: dict[str, ir.Element]) -> None:
        self.body, self.instance = body, instance
        self.declarations = {one.variable: one for one in find(body, ir.Declare)}
        self.asked: set[Subject] = set()
        """What is an f64 because a line says so, or has its value from that."""
        for one in dependence.statements_in(body):
            if isinstance(one, ir.Declare | ir.Allocate) and self.is_asked(one):
                self.asked.add(one.variable if isinstance(one, ir.Declare) else one.array)

    def is_f64(self, subject: ir.Expr | ir.Array) -> bool:
        return types.resolve(subject.element if isinstance(subject, ir.Array) else subject.type, self.instance) == F64

    def is_asked(self, statement: ir.Statement) -> bool:
        sources = dependence.sources_of(header_of(statement))
        return _says_f64(statement) or any(one in self.asked and self.is_f64(one) for one in sources)

    def is_inside(self, declare: ir.Declare) -> bool:
        """Whether it is worked out afresh in a loop, so that its own arithmetic counts."""
        return any(
            declare.variable in effects.declared_in(loop) for loop in self.body if isinstance(loop, sums.Repeating)
        )

    def hot_statements(self) -> Iterator[ir.Statement]:
        """Those of an innermost long loop that do f64 arithmetic on what moves with it."""
        for *_, loop in long_nests(self.body):
            moving = dependence.changed_in((loop,)) | dependence.made_in((loop,))
            statements = dependence.statements_in(loop.body)
            yield from (one for one in statements if self.computes(one, moving) and not self.is_asked(one))

    def computes(self, statement: ir.Statement, moving: set[Subject]) -> bool:
        if isinstance(statement, ir.Accumulate) and self.is_f64(statement.target):
            return True
        operations = (node for node in walk(header_of(statement)) if isinstance(node, ir.Binary | ir.Math))
        return any(self.is_f64(one) and not moving.isdisjoint(dependence.sources_of(one)) for one in operations)

    def source_of(self, statement: ir.Statement) -> ir.Statement:
        """Follows f64 variables back to the first."""
        while True:
            read = statement.value if isinstance(statement, ir.Declare) else header_of(statement)
            earlier = (self.declarations.get(one) for one in find(read, ir.Var) if self.is_f64(one))
            if not (
                named := [one for one in earlier if one and (_is_named(one) or not isinstance(one.value, ir.Const))]
            ):
                return statement
            statement = named[0]
