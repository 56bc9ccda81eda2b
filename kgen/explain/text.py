"""An explanation for a terminal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from kgen.explain.launches import Course
from kgen.explain.marks import Mark
from kgen.explain.report import Explanation, Line
from kgen.explain.schedules import Step

Paint = Callable[[str, str], str]
"""Colours a text for a verdict."""


def as_text(explanation: Explanation, paint: Paint = lambda text, verdict: text) -> str:
    rows = [f"{explanation.op}: {explanation.summary}", *_source(explanation, paint)]
    for warning in explanation.warnings:
        rows += ["", paint(warning.shown, "guarded")]
    for target, steps in explanation.schedules.items():
        rows += ["", f"on {'the CPU' if target == 'cpu' else 'a GPU'}:", *_steps(steps, "  ")]
    for architecture, group in itertools.groupby(explanation.resources, lambda one: one.architecture):
        kernels = list(group)
        width = max(len(one.kernel) for one in kernels)
        rows += ["", f"{architecture:{width + 2}}  registers  static shared bytes  spilled bytes"]
        rows += [f"  {k.kernel:{width}}  {k.registers:9}  {k.shared_bytes:19}  {k.spilled_bytes:13}" for k in kernels]
    if explanation.call:
        rows += ["", *_course(explanation.call, paint)]
    return "\n".join(row.rstrip() for row in rows)


def _course(call: Course, paint: Paint) -> Iterator[str]:
    types = "".join(f", {name} = {element}" for name, element in call.types.items())
    yield f"a call on an H100{types}: launches: {sum(one.times for one in call.launches)}, waits: {call.waits}"
    table = [("kernel", "times", "blocks", "threads", "shared bytes", "registers", "spilled bytes", "occupancy")]
    for one in call.launches:
        figures = one.times, one.blocks, one.threads, one.shared_bytes, one.registers, one.spilled_bytes
        share = f"{one.occupancy:.0%}" if one.occupancy >= 0.01 else "<1%"
        table.append((one.kernel, *("?" if n is None else str(n) for n in figures), share))  # type: ignore[arg-type]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for kernel, *cells in table if call.launches else ():
        yield "  ".join(("", kernel.ljust(first), *map(str.rjust, cells, widths)))
    if call.unknown:
        yield f"  and perhaps more: {call.unknown}"
    yield from (paint(f"warning: {warning}", "guarded") for warning in call.warnings)


def _source(explanation: Explanation, paint: Paint) -> Iterator[str]:
    width = max(len(str(line.number)) for line in explanation.lines)
    for position, line in enumerate(explanation.lines):
        if heading := explanation.heading(position):
            yield from ("", heading)
        yield f"  {line.number:{width}} | {line.text.expandtabs(4)}"
        marks = explanation.marks_on(line)
        if plain := [mark for mark in marks if mark.is_plain]:
            yield f"  {'':{width}} | " + paint(f"{_underline(line, plain, '-')} proved", "proved")
        for mark in (mark for mark in marks if not mark.is_plain):
            underline = _underline(line, [mark], "-" if mark.verdict == "proved" else "^")
            yield f"  {'':{width}} | " + paint(f"{underline} {mark.remark}", mark.verdict)


def _underline(line: Line, marks: Sequence[Mark], stroke: str) -> str:
    def place(column: int) -> int:
        return len(line.text[: column - 1].expandtabs(4))

    covered = {at for mark in marks for at in range(place(mark.column), place(mark.end_column))}
    return "".join(stroke if at in covered else " " for at in range(max(covered, default=0) + 1))


def _steps(steps: Sequence[Step], indent: str) -> Iterator[str]:
    for step in steps:
        yield indent + step.text
        yield from (f"{indent}  - {note}" for note in step.notes)
        yield from _steps(step.steps, indent + "  ")
