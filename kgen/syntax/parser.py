"""Reads and parses a spec, and says what is wrong with text that doesn't parse."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from kgen.diagnostics import Diagnostic, Source, Span, SpecError
from kgen.syntax import limits, tree
from kgen.syntax.builder import Builder
from kgen.syntax.hints import likeliest_fix
from kgen.syntax.layout import BadToken, Layout

_CHARACTER_HINTS = {
    **dict.fromkeys("\"'", "close the string with a matching quote"),
    **dict.fromkeys("{}", "a block is a `:` and then indented lines, as in Python"),
    "!": "write `not` to negate, and `!=` to compare",
    "?": "write `a if c else b` for a condition, and `(x[i] ?? 0)` for a padded load",
    ";": "put each statement on a line of its own",
}
_INVISIBLE = {"_NEWLINE": "end of line", "_INDENT": "indentation", "_DEDENT": "end of block", "$END": "end of file"}


def read_source(path: Path, name: str) -> Source:
    try:
        return Source(name, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        span = Span(Source(name, ""), error.object.count(b"\n", 0, error.start) + 1, 1, 1)
        raise SpecError([Diagnostic(span, "this file isn't UTF-8", "save it with the encoding UTF-8")]) from None


def parse(source: Source) -> tree.File:
    """Raises `SpecError` at the first mistake. Spans refer to the text without its BOM, and with `\\n` line ends."""
    if len(source.text) > limits.CHARACTERS:
        span = Span(Source(source.name, ""), 1, 1, 1)
        message = f"this spec has more than {limits.CHARACTERS:,} characters"
        raise SpecError([Diagnostic(span, message, "split it into several files")])
    source = Source(source.name, re.sub(r"\r\n?", "\n", source.text.removeprefix("\ufeff")))
    _refuse_non_text(source)
    builder = Builder(source)
    try:
        return builder.build(_parser().parse(source.text))
    except BadToken as error:
        diagnostic = Diagnostic(builder.span(error.token), error.message, error.hint)
    except UnexpectedCharacters as error:
        span = Span(source, error.line, error.column, error.column + 1)
        message = "this string never ends" if error.char in "\"'" else f"unexpected character {error.char!r}"
        diagnostic = Diagnostic(span, message, _CHARACTER_HINTS.get(error.char, "remove it"))
    except UnexpectedToken as error:
        span = builder.span(error.token)
        found = _INVISIBLE.get(error.token.type) or f"`{span.text}`"
        diagnostic = Diagnostic(span, f"unexpected {found}", likeliest_fix(error.token, span, set(error.accepts or ())))
    raise SpecError([diagnostic])


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="file", parser="lalr", lexer="basic", postlex=Layout(), propagate_positions=True)


def terminal_pattern(name: str) -> str:
    """The grammar's regular expression for a kind of token."""
    return _parser().get_terminal(name).pattern.to_regexp()


def _refuse_non_text(source: Source) -> None:
    if found := re.search("[\0\ud800-\udfff]", source.text):
        span = Span(Source(source.name, ""), source.text.count("\n", 0, found.start()) + 1, 1, 1)
        message = f"this isn't UTF-8 text: it holds U+{ord(found[0]):04X}"
        raise SpecError([Diagnostic(span, message, "save it with the encoding UTF-8")])
