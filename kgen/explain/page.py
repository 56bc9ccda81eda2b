"""Explanations as HTML that needs no other file and no script. The template escapes all text."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from kgen.emit.templates import render
from kgen.explain.marks import VERDICTS, Mark
from kgen.explain.report import Explanation
from kgen.lexer import SpecLexer

_STYLES = {Comment: "comment", String: "string", Number: "number", Keyword.Type: "type", Keyword: "keyword"}
_STYLES |= {Name.Function: "function", Name.Builtin: "function", Name.Decorator: "keyword"}


class Run(NamedTuple):
    text: str
    style: str
    mark: Mark | None


class Row(NamedTuple):
    number: int
    runs: list[Run]
    remarks: Sequence[Mark] = ()
    heading: str = ""
    is_guard: bool = False


def as_html(explanations: Iterable[Explanation], title: str | None = None) -> str:
    """With a title it is a whole page, and otherwise a part of one, for a notebook."""
    ops = [(one, list(_spec_rows(one)), list(_cuda_rows(one.cuda))) for one in explanations]
    return render("explain.html.j2", ops=ops, title=title)


def _spec_rows(explanation: Explanation) -> Iterator[Row]:
    lines = explanation.lines
    for position, styled in enumerate(_styled_lines(SpecLexer(), "\n".join(line.text for line in lines))):
        line, marks = lines[position], explanation.marks_on(lines[position])
        remarks = [mark for mark in marks if not mark.is_plain]
        yield Row(line.number, _runs(styled, marks), remarks, explanation.heading(position))


def _cuda_rows(cuda: str) -> Iterator[Row]:
    cuda = cuda.rstrip()
    lines = zip(cuda.split("\n"), _styled_lines(get_lexer_by_name("cuda"), cuda), strict=True)
    for number, (text, styled) in enumerate(lines, 1):
        yield Row(number, _runs(styled, ()), is_guard=text.lstrip().startswith("if (KG_UNLIKELY("))


def _styled_lines(lexer: Lexer, text: str) -> list[list[tuple[str, str]]]:
    """Each character of each line, with its style."""
    lines: list[list[tuple[str, str]]] = [[]]
    for _, kind, token in lexer.get_tokens_unprocessed(text + "\n"):
        style = next((style for family, style in _STYLES.items() if is_token_subtype(kind, family)), "")
        for character in token:
            if character == "\n":
                lines.append([])
            else:
                lines[-1].append((character, style))
    return lines[:-1]


def _runs(styled: Sequence[tuple[str, str]], marks: Sequence[Mark]) -> list[Run]:
    """A character takes the innermost mark that covers it, and of several in one place, the costliest."""
    costs = list(VERDICTS.values())
    marks = sorted(marks, key=lambda mark: (mark.end_column - mark.column, -costs.index(mark.verdict)))
    characters = (
        Run(character, style, next((mark for mark in marks if mark.column <= column < mark.end_column), None))
        for column, (character, style) in enumerate(styled, 1)
    )
    groups = itertools.groupby(characters, lambda run: (run.style, run.mark))
    return [Run("".join(run.text for run in group), *look) for look, group in groups]
