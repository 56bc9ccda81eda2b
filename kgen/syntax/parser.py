"""Reads and parses a spec, and says what is wrong with text that doesn't parse."""

from __future__ import annotations

import difflib
import re
from functools import cache
from pathlib import Path

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from kgen.diagnostics import Diagnostic, Source, Span, SpecError
from kgen.syntax import limits, tree
from kgen.syntax.builder import Builder
from kgen.syntax.layout import RESERVED, BadToken, Layout

_OPENING_WORDS = ("op", "def", "const", "parallel", "blocks", "threads", "for", "while", "elif", "require", "return")
_CHARACTER_HINTS = {
    **dict.fromkeys("\"'", "close the string with a matching quote"),
    **dict.fromkeys("{}", "a block is a `:` and then indented lines, as in Python"),
    "!": "write `not` to negate, and `!=` to compare",
    "?": "write `a if c else b` for a condition, and `(x[i] ?? 0)` for a padded load",
    ";": "put each statement on a line of its own",
}
_INVISIBLE = {"_NEWLINE": "end of line", "_INDENT": "indentation", "_DEDENT": "end of block", "$END": "end of file"}
_PUNCTUATION = {"COLON": "`:`", "RPAR": "`)`", "RSQB": "`]`", "COMMA": "`,`", "EQUAL": "`=`", "LPAR": "`(`"}
_PUNCTUATION |= {"IN": "`in`", "ELSE": "`else`", "IMPORT": "`import`", "NONE": "`none`", "OP": "`op`"}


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
        diagnostic = Diagnostic(span, f"unexpected {found}", _hint(error.token, span, set(error.accepts or ())))
    raise SpecError([diagnostic])


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="file", parser="lalr", lexer="basic", postlex=Layout(), propagate_positions=True)


def _refuse_non_text(source: Source) -> None:
    if found := re.search("[\0\ud800-\udfff]", source.text):
        span = Span(Source(source.name, ""), source.text.count("\n", 0, found.start()) + 1, 1, 1)
        message = f"this isn't UTF-8 text: it holds U+{ord(found[0]):04X}"
        raise SpecError([Diagnostic(span, message, "save it with the encoding UTF-8")])


def _hint(token: Token, span: Span, accepted: set[str]) -> str:
    """The likeliest fix, from the token that didn't fit, its line, and the tokens that would have."""
    before, rest = span.line_text[: span.column - 1].strip(), span.line_text[span.column - 1 :]
    first_word = re.split(r"\W", before)[0]
    if token.type == "_INDENT":
        return "line this up with the line before; a block opens only after a `:`"
    if accepted == {"_INDENT"}:
        return "the line before ends in `:`, so an indented block must follow; `pass` is an empty one"
    if "$END" in accepted:
        return "a file holds `op`, `def`, `const NAME = ...` and `from file import name`"
    if token.value == "??" or ("??" in before and token.value[:1] in tuple("+-*/%&|^<>=!")):
        return "inside a larger expression, a padded load needs brackets: `(x[i] ?? 0) + 1`"
    if token.type in ("ELIF", "ELSE") and not before:
        return f"`{token}` must line up with its `if`"
    if "NAME" in accepted and token.value in RESERVED and re.match(r"\w+\s*[:=,)\]]|\w+\s+in\b", rest):
        return f"`{token}` is a reserved word; if it is meant as a name, write `{token}_`"
    if token.value in ("=", "+=", "-=") and before in RESERVED:
        return f"`{before}` is a reserved word; if it is meant as a name, write `{before}_`"
    if first_word not in RESERVED and (close := difflib.get_close_matches(first_word, _OPENING_WORDS, 1, 0.75)):
        return f"did you mean `{close[0]}`?"
    if token.type == "IF" and before == "else":
        return "write `elif`"
    if token.value in ("&", "|") and before.endswith(token.value):
        return f"write `{'and' if token.value == '&' else 'or'}`"
    if token.value == "=" and first_word in ("if", "elif", "while", "require"):
        return "to compare, write `==`"
    if token.value in ("//", "/") and not before:
        return "a comment starts with `#`"
    if token.value == ":" and "RSQB" in accepted:
        return "there are no slices: loop over the elements"
    if before.endswith("->"):
        return "results have names and brackets: `-> (out: T[N])`"
    if (
        "COLON" not in accepted
        and "IF" not in accepted
        and re.search(r"\b(for|parallel|blocks|threads) \w+ in\b", before)
    ):
        return "a range is written `start..stop`, as in `for i in 0..N`"
    if not before and accepted & {"RPAR", "RSQB"}:
        return "the line before may lack a comma or a closing bracket"
    if "NUMBER" in accepted:
        return "a value should stand here"
    expected = [text for terminal, text in _PUNCTUATION.items() if terminal in accepted]
    if "PLUS" in accepted:  # After a whole value, a call is as possible as any operator, and no likelier.
        expected = [text for text in expected if text not in ("`(`", "`in`")]
    if "_NEWLINE" in accepted:
        expected.append("the end of the line")
    return f"expected {' or '.join(expected) or 'a name'}"
