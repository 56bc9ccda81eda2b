"""Compiles the specs of one build, with their ops shared out among processes if there is enough to do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kgen import ir
from kgen.check import Checked, check_source
from kgen.diagnostics import Diagnostic, SpecError
from kgen.driver.pipeline import count_verdicts, files_and_warnings, proved_ops
from kgen.driver.specs import BuiltOp, Entry, Spec, digest_of
from kgen.ir.walk import walk
from kgen.syntax import read_source

_NODES_PER_WORKER = 200
"""Fewer compile in less time than a worker takes to start and warm up."""

Outcome = BuiltOp | tuple[Diagnostic, ...]


class _Read(NamedTuple):
    checked: Checked
    files: tuple[Path, ...]
    digest: str


@contextmanager
def compiling(specs: Sequence[Spec], jobs: int) -> Iterator[Callable[[Spec], Entry]]:
    """Gives a function that waits for a spec's ops. It raises `SpecError` with all of that spec's mistakes."""
    read = {spec: _read(spec) for spec in specs}
    ops = [(spec, replace(one.checked, ops=(op,))) for spec, one in read.items() for op in one.checked.ops]

    def entry_of(spec: Spec) -> Entry:
        if spec not in read:  # it has been saved since it was read, and is asked for again
            with compiling([spec], jobs) as afresh:
                return afresh(spec)
        checked, files, digest = read.pop(spec)
        outcomes = [outcome_at(position) for position, (owner, _) in enumerate(ops) if owner == spec]
        mistakes = [one for outcome in outcomes if not isinstance(outcome, BuiltOp) for one in outcome]
        if mistakes or checked.diagnostics:
            raise SpecError((*checked.diagnostics, *mistakes))
        return Entry(list(map(str, files)), digest, [one for one in outcomes if isinstance(one, BuiltOp)])

    with _outcomes([op for _, op in ops], jobs) as outcome_at:
        yield entry_of


def _read(spec: Spec) -> _Read:
    try:
        checked = check_source(read_source(spec.path, spec.name), spec.path.parent)
    except SpecError as error:
        checked = Checked((), error.diagnostics, ())
    files = (spec.path, *checked.imports)  # the spec too: it may have been saved since its key was made
    return _Read(checked, files, digest_of(files))


def _outcomes(ops: Sequence[Checked], jobs: int) -> AbstractContextManager[Callable[[int], Outcome]]:
    workers = min(jobs, len(ops))
    if workers > 1:
        workers = min(workers, sum(1 for one in ops for _ in walk(one.ops[0].body)) // _NODES_PER_WORKER)
    if workers < 2 or sys.platform != "linux":  # elsewhere, system libraries don't survive a fork
        return nullcontext(lambda position: _outcome(ops[position]))
    from kgen.driver.forks import in_forks

    return in_forks(_outcome, ops, workers)


def _outcome(checked: Checked) -> Outcome:
    """Of one op. If its file has mistakes it is only proved, for its own."""
    try:
        (op,) = proved_ops(checked)
        files, warnings = files_and_warnings(op)
    except SpecError as error:
        return error.diagnostics
    counts = count_verdicts(op, {"subscript"}), count_verdicts(op, ir.OBLIGATIONS - {"subscript"})
    return BuiltOp(
        op.name, [op.span.line, op.span.column, op.span.end_column], files, *counts, list(map(str, warnings))
    )
