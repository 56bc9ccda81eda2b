"""The likeliest fix for a token that doesn't parse, from its line and the tokens that would have."""

from __future__ import annotations

import difflib
import re

from lark import Token

from kgen.diagnostics import Span
from kgen.syntax.layout import RESERVED

_HABITS = {
    r"\bparallel for\b": "`parallel` takes the place of `for`: `parallel i in 0..N:`",
    r"\bin range\(": "a range is written `start..stop`: `range(N)` is `0..N`, and `range(a, b, s)` is `a..b step s`",
    r"\bin reversed\(": "to go down, count up and subtract: `k = N - 1 - i`",
    r"\b(for|parallel) \w+, \w+\b.* in\b": "each variable has its own range: `for i in 0..N, j in 0..M`",
    r"^(el)?if .* in [(\[][^.]*,": "`in` takes a range, as in `k in 0..N`; join other tests with `or`",
    r"\w\(\[.* for\b": "leave out the square brackets: `sum(x[i] for i in 0..N)`",
    r"^[\w, ]+= *\[": "there are no lists: make an array with `zeros(T, N)`, or a tuple with `(a, b)`",
    r"^import\b": "math functions need no import; for another spec's names, write `from file import name`",
    r"^def .*-> *\(\w+:": "a def gives its values with `return`; only an `op` has named results",
    r": *\w+\[[^\]]*\] +(sorted|unique|mut)\b": "this word stands before the type: `ids: sorted I[N]`",
    r": *\w+\[ *:": "give each axis a size, as in `x: f32[N, D]`",
    r"\w(\+\+|--)$": "write `+= 1` or `-= 1`",
    r"\s// +\w+ (?!(if|else|for|and|or|not|in|is|step)\b)\w": "a comment starts with `#`",
}
"""What people bring from other languages, by a pattern for the line."""
_LONGEST_LINE = 200
"""As far as the patterns look, since some take quadratic time."""
_OPENING_WORDS = ("op", "def", "const", "parallel", "blocks", "threads", "for", "while", "elif", "require", "return")
_PUNCTUATION = {"COLON": "`:`", "RPAR": "`)`", "RSQB": "`]`", "COMMA": "`,`", "EQUAL": "`=`", "LPAR": "`(`"}
_PUNCTUATION |= {"IN": "`in`", "ELSE": "`else`", "IMPORT": "`import`", "NONE": "`none`", "OP": "`op`"}


def likeliest_fix(token: Token, span: Span, accepted: set[str]) -> str:
    before, rest = span.line_text[: span.column - 1].strip(), span.line_text[span.column - 1 :]
    first_word = re.split(r"\W", before)[0]
    if token.type == "_INDENT":
        return "line this up with the line before; a block opens only after a `:`"
    if accepted == {"_INDENT"}:
        return "the line before ends in `:`, so an indented block must follow; `pass` is an empty one"
    code = span.line_text.partition("#")[0].strip()
    if habit := next((fix for pattern, fix in _HABITS.items() if re.search(pattern, code[:_LONGEST_LINE])), None):
        return habit
    if "$END" in accepted and re.match(r"\w+ *=", rest):
        return f"outside an op, write `const {token} = ...`"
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
