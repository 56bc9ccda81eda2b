"""How the checker gives up on a statement, and goes on with the next."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from itertools import islice

from kgen.diagnostics import Diagnostic, Span

_COMPARED = 400
"""Candidates for one hint, so that many mistakes among many names don't take quadratic time."""


class Mistake(Exception):
    def __init__(self, span: Span, message: str, hint: str) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic(span, message, hint)


class TooLarge(Mistake):
    """A limit is passed, so the rest of the op isn't looked at."""


class Reported(Exception):
    """This can't be checked because of a mistake that is already reported."""


def suggest(word: str, candidates: Iterable[str], otherwise: str) -> str:
    """A hint that names the candidate nearest to `word`, if one is near."""
    by_folded = {candidate.casefold(): candidate for candidate in islice(candidates, _COMPARED) if candidate != word}
    cutoff = 0.65 if len(word) == 3 else 0.75  # Either way, about one slip.
    close = difflib.get_close_matches(word.casefold(), by_folded, 1, cutoff)
    return f"did you mean `{by_folded[close[0]]}`?" if close else otherwise


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
