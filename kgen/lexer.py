"""A Pygments lexer for specs. Its words and tokens are the compiler's own, and it takes text with mistakes too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from pygments.lexer import Lexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace, _TokenType

_KINDS = {"comment": Comment.Single, "STRING": String, "NUMBER": Number, "decorator": Name.Decorator}
_KINDS |= {"space": Whitespace, "bracket": Punctuation, "operator": Operator}
_OPERAND = re.compile(r"[ \t]+(\w+)(?!\w|[ \t]*=)")


@cache
def _tokens() -> re.Pattern[str]:
    # Pygments loads every plug-in whenever it looks for a lexer, so the compiler waits until there is a spec.
    from kgen.syntax.parser import terminal_pattern

    patterns = {"comment": "#.*", "decorator": r"@\w+", "space": r"\s+", "bracket": r"[()\[\],:]|\.\."}
    patterns |= {name: terminal_pattern(name) for name in ("STRING", "NUMBER", "NAME")} | {"operator": "."}
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items()))


class SpecLexer(Lexer):
    name = "kgen"
    aliases = ("kg", "kgen")
    filenames = ("*.kg",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, _TokenType, str]]:
        before, before_kind = "", Whitespace
        for token in _tokens().finditer(text):
            kind = _KINDS.get(token.lastgroup or "") or _kind_of_word(token, before, before_kind)
            yield token.start(), kind, token[0]
            if kind is not Whitespace or "\n" in token[0]:
                before, before_kind = token[0], kind


def _kind_of_word(token: re.Match[str], before: str, before_kind: _TokenType) -> _TokenType:
    """Words such as `step`, `sorted` and `index` may be names too, so their neighbours decide."""
    from kgen.check.names import BUILTINS
    from kgen.check.signatures import SIZE_ROLES
    from kgen.ir.types import CLASSES, ELEMENTS
    from kgen.syntax.layout import RESERVED

    word, operand = token[0], _OPERAND.match(token.string, token.end())
    if word in RESERVED:
        return Keyword
    if before in ("op", "def"):
        return Name.Function
    is_infix = before in (")", "]") or before_kind in (Name, Number)
    is_prefix = (before == ":" or before_kind is Keyword.Pseudo) and operand and operand[1] not in RESERVED
    if is_infix or is_prefix:
        return Keyword.Pseudo
    if word in ELEMENTS or (before in (":", "|", "is") and (word in CLASSES or word in SIZE_ROLES)):
        return Keyword.Type
    return Name.Builtin if word in BUILTINS and token.string.startswith("(", token.end()) else Name
