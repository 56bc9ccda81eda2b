"""From lark's parse tree to `tree`: one method for each rule of grammar.lark."""

from __future__ import annotations

import inspect
import math
import re
from dataclasses import replace
from typing import Any, NoReturn

from lark import Token, Tree
from lark.tree import Meta

from kgen.diagnostics import Diagnostic, Source, Span, SpecError
from kgen.syntax import limits, tree
from kgen.syntax.tree import Block, Expression

_WORDS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan, "none": None}
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_Parameters = tuple[tree.Parameter, ...]


def _refuse(span: Span, message: str, hint: str) -> NoReturn:
    raise SpecError([Diagnostic(span, message, hint)])


def _expect(word: tree.Name, *allowed: str) -> None:
    if word.text not in allowed:
        _refuse(word.span, f"unexpected `{word.text}`", f"only {' or '.join(f'`{w}`' for w in allowed)} can stand here")


def _target(target: Expression) -> tree.Name | tree.Subscript:
    if not isinstance(target, tree.Name | tree.Subscript):
        _refuse(target.span, "this can't be assigned to", "assign to a name or an element; to compare, write `==`")
    return target


def _split_doc(body: Block) -> tuple[str | None, Block]:
    match body[0]:
        case tree.Evaluate(value=tree.Constant(value=str(text))):
            return inspect.cleandoc(text), body[1:]
    return None, body


class Builder:
    """Each rule's method gets the rule's span and its children, already built."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lines = source.text.split("\n")

    def span(self, place: Meta | Token) -> Span:
        """Cut off at the end of its first line."""
        line, column = place.line or 1, place.column or 1
        end = place.end_column if place.end_line == line else len(self._lines[line - 1].rstrip()) + 1
        return Span(self._source, line, column, end or column)

    def build(self, root: Tree[Token]) -> tree.File:
        built: dict[int, Any] = {}
        # Children come before their parents, so this needs no recursion.
        for node in root.iter_subtrees():
            children = [
                built.pop(id(child)) if isinstance(child, Tree) else self._leaf(child) for child in node.children
            ]
            built[id(node)] = getattr(self, node.data)(None if node.meta.empty else self.span(node.meta), *children)
        return tree.File(built[id(root)])

    def _leaf(self, token: Token | None) -> tree.Name | str | None:
        if token is None:
            return None
        return tree.Name(self.span(token), token.value) if token.type == "NAME" else str(token)

    def _listed(self, _: Span | None, *items: object) -> tuple[object, ...]:
        return items

    def _only(self, _: Span, item: object) -> object:
        return item

    decorators = decorator_arguments = generics = parameters = dotted = aliases = suite = bindings = _listed
    loop_kind = name = option = _only

    def file(self, _: Span | None, *items: tree.Node | str) -> tuple[tree.Node, ...]:
        return tuple(item for item in items if isinstance(item, tree.Node))

    def decorator_name(self, span: Span, word: tree.Name | str) -> tree.Name:
        return tree.Name(span, word) if isinstance(word, str) else word

    def decorator(self, _: Span, name: tree.Name, arguments: tuple[Expression, ...] | None) -> tree.Decorator:
        return tree.Decorator(name.span, name, arguments or ())

    def op(
        self,
        _: Span,
        decorators: tuple[tree.Decorator, ...],
        name: tree.Name,
        generics: _Parameters,
        parameters: _Parameters,
        results: _Parameters | None,
        body: Block,
    ) -> tree.Op:
        return tree.Op(name.span, name, generics, parameters, *_split_doc(body), results or (), decorators)

    def helper(
        self,
        _: Span,
        name: tree.Name,
        generics: _Parameters,
        parameters: _Parameters,
        returns: Expression | None,
        body: Block,
    ) -> tree.Helper:
        return tree.Helper(name.span, name, generics, parameters, *_split_doc(body), returns)

    const = tree.Const
    import_from = tree.Import
    parameter = tree.Parameter
    range = open_range = tree.Range
    plain_type = tree.Annotation

    def alias(self, _: Span, name: tree.Name, alias: tree.Name | None) -> tuple[tree.Name, tree.Name]:
        return name, alias or name

    def annotation(
        self, span: Span, base: tree.Annotation, within: tree.Range | None, padding: Expression | None
    ) -> tree.Annotation:
        return replace(base, span=span, within=within, padding=padding)

    def qualified(self, _: Span, word: tree.Name, base: tree.Annotation) -> tree.Annotation:
        _expect(word, "mut", "sorted", "unique")
        if any(word.text == other.text for other in base.qualifiers):
            _refuse(word.span, f"`{word.text}` is repeated", "remove one")
        return replace(base, qualifiers=(word, *base.qualifiers))

    def alternatives(self, span: Span, *options: Expression) -> tree.Several:
        return tree.Several(span, options)

    def partitioning_type(self, span: Span, type_: Expression, word: tree.Name, over: tree.Range) -> tree.Annotation:
        _expect(word, "partitions", "in")
        return tree.Annotation(span, type_, partitions=over)

    loop = tree.Loop
    while_loop = tree.While
    branch = tree.Branch
    declare = tree.Declare
    require = tree.Require
    return_values = tree.Return
    jump = tree.Jump
    evaluate = tree.Evaluate

    def binding(
        self, span: Span, name: tree.Name, over: Any, word: tree.Name | None, step: Expression | None
    ) -> tree.Binding:
        if word:
            _expect(word, "step")
        return tree.Binding(span, name, over.low, over.high, step)

    def branches(self, span: Span, *parts: Any) -> tree.If:
        return tree.If(span, parts[:-1], parts[-1] or ())

    def assign(self, span: Span, left: Expression, value: Expression) -> tree.Assign:
        targets = left.items if isinstance(left, tree.Several) else (left,)
        return tree.Assign(span, tuple(map(_target, targets)), value)

    def update(self, span: Span, target: Expression, operator: str, value: Expression) -> tree.Update:
        return tree.Update(span, _target(target), operator.removesuffix("="), value)

    def named_update(self, span: Span, target: Expression, word: tree.Name, value: Expression) -> tree.Update:
        if word.text not in ("min", "max", "last"):
            hint = (
                "a variable needs no keyword, as in `a = 0` or `a: f32 = 0`; accumulate with `min=`, `max=` or `last=`"
            )
            _refuse(word.span, f"unexpected `{word.text}`", hint)
        return tree.Update(span, _target(target), word.text, value)

    conditional = tree.Conditional
    unary = tree.Unary
    attribute = tree.Attribute
    group = tree.Group
    keyword = tree.Keyword

    def several(self, span: Span, *items: Expression) -> tree.Several:
        return tree.Several(span, items)

    def padded(self, span: Span, load: Expression, default: Expression) -> tree.Padded:
        if not isinstance(load, tree.Subscript):
            _refuse(load.span, "`??` follows an element of an array", "write `(x[i] ?? 0)`")
        return tree.Padded(span, load, default)

    def _logic(self, span: Span, *parts: Any) -> tree.Logic:
        return tree.Logic(span, parts[::2], parts[1::2])

    def _arithmetic(self, span: Span, *parts: Any) -> tree.Arithmetic:
        return tree.Arithmetic(span, parts[::2], parts[1::2])

    disjunction = conjunction = _logic
    bit_or = bit_xor = bit_and = shift = addition = product = power = _arithmetic

    def comparison(self, span: Span, *parts: Any) -> tree.Comparison:
        return tree.Comparison(span, parts[::2], parts[1::2])

    def identity(self, span: Span, operand: Expression, _: str, negated: str | None, other: Expression) -> Expression:
        if isinstance(other, tree.Constant) and other.value is None:
            return tree.IsNone(span, operand, bool(negated))
        options = other.operands if isinstance(other, tree.Arithmetic) and other.operators[0] == "|" else (other,)
        return tree.IsType(span, operand, options, bool(negated))

    def within(self, span: Span, operand: Expression, negated: str | None, _: str, over: Any) -> Expression:
        inside = tree.Comparison(span, (over.low, operand, over.high), ("<=", "<"))
        return tree.Unary(span, "not", inside) if negated else inside

    def number(self, span: Span, text: str) -> tree.Constant:
        is_float = not text.lower().startswith("0x") and any(mark in text for mark in ".eE")
        try:
            value = float(text) if is_float else int(text, 0)
        except ValueError:
            _refuse(
                span, "this isn't a number", "write numbers like `12`, `0xFF` or `1.5e-3`, and a type like `f32(1)`"
            )
        if abs(value) == math.inf or (not is_float and value >= 1 << limits.CONSTANT_BITS):
            _refuse(span, "this number is too large", "integers have at most 64 bits, and infinity is `inf`")
        return tree.Constant(span, value)

    def text(self, span: Span, quoted: str) -> tree.Constant:
        if quoted[:3] in ('"""', "'''"):  # Prose, such as a formula, keeps its backslashes.
            return tree.Constant(span, quoted[3:-3])
        return tree.Constant(span, re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), quoted[1:-1]))

    def word(self, span: Span, word: str) -> tree.Constant:
        return tree.Constant(span, _WORDS[word])

    def bracketed(self, span: Span, inner: Expression) -> Expression:
        return replace(inner, span=span)

    def subscript(self, span: Span, base: Expression, *indices: Expression) -> tree.Subscript:
        return tree.Subscript(span, base, indices)

    def call(self, span: Span, function: Expression, *arguments: Expression | tree.Keyword) -> tree.Call:
        positional = tuple(argument for argument in arguments if isinstance(argument, Expression))
        keywords = tuple(argument for argument in arguments if isinstance(argument, tree.Keyword))
        if arguments[: len(positional)] != positional:
            _refuse(keywords[0].span, "a named argument stands before an unnamed one", "put named arguments last")
        return tree.Call(span, function, positional, keywords)

    def generator(self, span: Span, term: Expression, *clauses: Any) -> tree.Generator:
        flat = (clause for part in clauses for clause in (part if isinstance(part, tuple) else (part,)))
        return tree.Generator(span, term, tuple(flat))
