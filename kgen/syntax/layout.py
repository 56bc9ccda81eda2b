"""The step between lexer and parser: indentation becomes tokens, and names become what Python makes of them."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Iterator

from lark import Token
from lark.lark import PostLex

from kgen.syntax import limits

RESERVED = frozenset(
    {*keyword.kwlist, "true", "false", "inf", "nan", "none", "op", "const", "parallel", "blocks", "threads", "require"}
)
_REPLACED = {
    "assert": 'write `require condition, "message"`',
    "raise": 'write `require condition, "message"`, which raises unless the condition holds',
}
_CLOSERS = {"(": ")", "[": "]"}


class BadToken(Exception):
    def __init__(self, token: Token, message: str, hint: str) -> None:
        super().__init__(message)
        self.token, self.message, self.hint = token, message, hint


class Layout(PostLex):
    """Keeps no state between calls, so that one parser serves every thread."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        indents = [""]
        brackets: list[Token] = []
        previous: Token | None = None
        newline: Token | None = None
        for token in stream:
            if token.type == "_NEWLINE":
                newline = None if brackets else token
                continue
            if previous is None:
                if token.column != 1:
                    raise BadToken(token, "unexpected indentation", "start this line in the first column")
            elif newline is not None:
                yield _after(previous, "_NEWLINE")
                yield from _change_indent(indents, newline[1:], token)
            _track_brackets(brackets, token)
            yield _name(token) if token.type == "NAME" else token
            previous, newline = token, None
        if brackets:
            raise BadToken(brackets[-1], f"this `{brackets[-1]}` is never closed", f"add `{_CLOSERS[brackets[-1]]}`")
        if previous is not None:
            yield _after(previous, "_NEWLINE")
            yield from (_after(previous, "_DEDENT") for _ in indents[1:])


def _after(token: Token, kind: str) -> Token:
    line, column, position = token.end_line, token.end_column, token.end_pos
    return Token(kind, "", position, line, column, line, column, position)


def _change_indent(indents: list[str], indent: str, first: Token) -> Iterator[Token]:
    if indent in indents:
        while indents[-1] != indent:
            indents.pop()
            yield Token.new_borrow_pos("_DEDENT", "", first)
    elif indent.startswith(indents[-1]):
        indents.append(indent)
        if len(indents) > limits.NESTING:
            raise BadToken(first, f"blocks nest more than {limits.NESTING} deep", "split the work into several ops")
        yield Token.new_borrow_pos("_INDENT", "", first)
    elif indents[-1].startswith(indent):
        raise BadToken(first, "this line's indentation matches no enclosing block", "line it up with its block")
    else:
        raise BadToken(
            first,
            "tabs and spaces are mixed, so this line's block depends on the width of a tab",
            "indent with spaces only, or with tabs only",
        )


def _track_brackets(brackets: list[Token], token: Token) -> None:
    if token.value in _CLOSERS:
        brackets.append(token)
        if len(brackets) > limits.NESTING:
            raise BadToken(token, f"brackets nest more than {limits.NESTING} deep", "give the inner parts names")
    elif token.value in _CLOSERS.values():
        if not brackets:
            raise BadToken(token, f"this `{token}` closes nothing", "remove it, or add the opening bracket")
        opener = brackets.pop()
        if _CLOSERS[opener] != token.value:
            message = f"this `{token}` doesn't match the `{opener}` on line {opener.line}"
            raise BadToken(token, message, f"close that one with `{_CLOSERS[opener]}`")


def _name(token: Token) -> Token:
    if not token.isidentifier():
        stray = next((character for character in token if not f"a{character}".isidentifier()), token[0])
        described = f"U+{ord(stray):04X} {unicodedata.name(stray, '')}".strip()
        raise BadToken(token, f"unexpected character {described}", "outside names, strings and comments, write ASCII")
    name = unicodedata.normalize("NFKC", token.value)
    if name in ("True", "False", "None"):
        raise BadToken(token, f"`{name}` is Python's spelling", f"write `{name.lower()}`")
    if name in RESERVED or name == "__debug__":
        rename = f"if it is meant as a name, write `{name}_`"
        hint = f"{_REPLACED[name]}; {rename}" if name in _REPLACED else rename
        raise BadToken(token, f"`{name}` is a reserved word", hint)
    return token.update(value=name)
