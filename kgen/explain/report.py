"""All that is said about an op, as plain data. `kgen explain --json` prints just this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kgen import ir
from kgen.diagnostics import Diagnostic
from kgen.driver.pipeline import files_and_warnings
from kgen.explain.launches import Course, course_of
from kgen.explain.marks import VERDICTS, Mark, marks_of
from kgen.explain.resources import Resources, resources_of
from kgen.explain.schedules import Step, schedule_of
from kgen.ir.walk import checks_in
from kgen.passes.pipeline import CPU, GPU
from kgen.runtime.core.devices import Source
from kgen.syntax import parse, tree


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str


@dataclass(frozen=True)
class Caution:
    """A warning."""

    kind: str
    file: str
    line: int
    column: int
    end_column: int
    message: str
    hint: str
    shown: str
    """As a terminal shows it."""


@dataclass(frozen=True)
class Explanation:
    op: str
    lines: list[Line]
    """The op's own source lines, then the marked lines of the helpers and ops that it inlines."""
    marks: list[Mark]
    warnings: list[Caution]
    schedules: dict[str, tuple[Step, ...]]
    resources: list[Resources]
    cuda: str
    call: Course | None = None

    def marks_on(self, line: Line) -> list[Mark]:
        """The marks worth showing. Proved arithmetic is left out, and so is a plain axis beside a remarkable one."""
        here = [mark for mark in self.marks if (mark.file, mark.line) == (line.file, line.number)]
        here = [mark for mark in here if mark.kind == "subscript" or mark.verdict != "proved"]
        remarked = {(mark.column, mark.end_column) for mark in here if not mark.is_plain}
        return list(dict.fromkeys(m for m in here if not (m.is_plain and (m.column, m.end_column) in remarked)))

    def heading(self, position: int) -> str:
        """`file:line` if the line at this position starts an excerpt, and otherwise empty."""
        before, line = self.lines[position - 1], self.lines[position]
        if position and (before.file, before.number + 1) == (line.file, line.number):
            return ""
        return f"{line.file}:{line.number}" + " (inlined)" * bool(position)

    @property
    def summary(self) -> str:
        counts = Counter((mark.kind == "subscript", mark.verdict) for mark in self.marks)
        accesses, arithmetic = (
            ", ".join(f"{counts[is_access, verdict]} {verdict}" for verdict in VERDICTS.values())
            for is_access in (True, False)
        )
        return f"accesses: {accesses}; arithmetic: {arithmetic}"


def explain(op: ir.Op, architectures: Sequence[str] = (), sizes: Mapping[str, str] | None = None) -> Explanation:
    """`op` must have been proved."""
    files, warnings = files_and_warnings(op)
    cuda = files[f"{op.name}.cu"]
    spans = (check.span for check in checks_in(op.body) if check.kind in ir.OBLIGATIONS)
    marked = {Line(span.source.name, span.line, span.line_text) for span in spans}
    own = _lines_of(op)
    return Explanation(
        op.name,
        own + sorted(marked.difference(own), key=lambda line: (line.file, line.number)),
        marks_of(op),
        list(map(_as_data, warnings)),
        {target.name: schedule_of(op, target) for target in (CPU, GPU)},
        [
            one
            for architecture in architectures
            for one in resources_of(Source(f"{op.name}.cu", cuda, ()), architecture)
        ],
        cuda,
        None if sizes is None else course_of(op, sizes),
    )


def _as_data(warning: Diagnostic) -> Caution:
    span = warning.span
    place = span.source.name, span.line, span.column, span.end_column
    return Caution(str(warning.warning), *place, warning.message, warning.hint, str(warning))


def _lines_of(op: ir.Op) -> list[Line]:
    source = op.span.source
    lines = [Line(source.name, number, text) for number, text in enumerate(source.text.split("\n"), 1)]
    starts = [*map(_first_line, parse(source).items), len(lines) + 1]
    first, following = max(at for at in starts if at <= op.span.line), min(at for at in starts if at > op.span.line)
    own = lines[first - 1 : following - 1]
    while not own[-1].text.strip() or own[-1].text.startswith("#"):
        own.pop()
    return own


def _first_line(item: tree.Op | tree.Helper | tree.Const | tree.Import) -> int:
    return (item.decorators[0] if isinstance(item, tree.Op) and item.decorators else item).span.line
