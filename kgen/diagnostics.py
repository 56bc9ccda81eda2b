"""Places in a spec, and mistakes and warnings shown with a caret."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Source:
    """A spec's text, with `\\n` line ends, and the name that messages and generated code give it."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """A stretch of one line. Lines and columns count from 1, and `end_column` is excluded."""

    source: Source
    line: int
    column: int
    end_column: int

    @property
    def line_text(self) -> str:
        lines = self.source.text.split("\n")
        return lines[self.line - 1] if self.line <= len(lines) else ""

    @property
    def text(self) -> str:
        return self.line_text[self.column - 1 : self.end_column - 1]


@dataclass(frozen=True)
class Diagnostic:
    span: Span
    message: str
    hint: str
    notes: tuple[str, ...] = ()
    warning: str | None = None
    """The kind of a warning, which fails no build."""

    def __str__(self) -> str:
        span, severity = self.span, "warning" if self.warning else "error"
        start = len(span.line_text[: span.column - 1].expandtabs(4))
        end = len(span.line_text[: span.end_column - 1].expandtabs(4))
        margin = " " * len(str(span.line))
        return "\n".join(
            [
                f"{span.source.name}:{span.line}:{span.column}: {severity}: {self.message}",
                f"  {span.line} | {span.line_text.expandtabs(4)}".rstrip(),
                f"  {margin} | {' ' * start}{'^' * max(end - start, 1)}",
                *(f"  note: {note}" for note in self.notes),
                f"  hint: {self.hint}",
            ]
        )


class SpecError(Exception):
    """Every mistake found in one run, in the order of the source."""

    __module__ = "kgen"

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(
            sorted(dict.fromkeys(diagnostics), key=lambda d: (d.span.source.name, d.span.line, d.span.column))
        )
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))
