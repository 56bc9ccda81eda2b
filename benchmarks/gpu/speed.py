"""The benchmark, for as long as time allows, and how it stands against the goals."""

from __future__ import annotations

import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import NoReturn

from benchmarks.cases import select
from benchmarks.cases.model import Case
from benchmarks.gpu import FAILED, Row
from benchmarks.harness.measure import begin, measure
from benchmarks.harness.workers import WorkerDiedError, running
from benchmarks.reporting.report import Report, duration
from benchmarks.reporting.results import KGEN, Measurement, Run
from benchmarks.reporting.summary import IN_THE_MEAN, by_op, mean_over_ops, ranked
from benchmarks.runtimes.base import Settings

GROUPS = (*IN_THE_MEAN, "matmul")
_SCALE = 4
"""Multiplies the large cases, which would otherwise fit in an H100's 50 MB of cache."""
_ROUNDS = 5
_STREAMING = ("block_offset", "block_rotate", "block_up", "block_down", "mask_select", "kv_cache_write")
_RATIO, _CHECK_RATIO = attrgetter("ratio"), attrgetter("check_ratio")


class _OutOfTime(BaseException):
    pass


def _raise_out_of_time(*_: object) -> NoReturn:
    raise _OutOfTime


def cases_for(ops: Sequence[str], variants: Sequence[str], simulate: bool) -> list[Case]:
    """Each op's first variant comes before any op's second, since time may run out."""
    cases = select(ops or GROUPS, variants, ["tiny" if simulate else "large"])
    cases.sort(key=lambda case: case.benchmark.variants.index(case.variant))
    return cases if simulate else [replace(case, scale=_SCALE) for case in cases]


def measured(cases: Sequence[Case], peers: Sequence[str], settings: Settings, deadline: float) -> Run | None:
    """A process that dies fails its case, and is started again."""
    run, left = None, list(cases)
    signal.signal(signal.SIGALRM, _raise_out_of_time)
    with suppress(_OutOfTime):
        try:
            signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
            while left:
                with running([KGEN, *peers], settings.threads) as workers:
                    begun, installed = begin(workers, settings, _ROUNDS)
                    run = run or begun
                    try:
                        while left:
                            run.measurements.append(measure(case := left.pop(0), installed, _ROUNDS, settings.device))
                    except WorkerDiedError as error:
                        names = case.benchmark.op, case.benchmark.group, case.variant, case.size
                        run.measurements.append(Measurement(*names, failures=[str(error)]))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return run


def save(run: Run, folder: Path) -> None:
    run.save(folder / "benchmark.json")
    report = Report(run, markdown=False, details=True)
    lines = [*report.header(), *(line for case in run.measurements for line in report.case(case)), *report.summary()]
    (folder / "benchmark.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _is_confirmed(case: Measurement) -> bool:
    """Only spellings that gave kgen's result are timed. If there is one, those that failed are their library's
    trouble, such as a type that it lacks or f16 atomics that round more."""
    is_ours = any(failure.startswith(KGEN) or f" in {KGEN}:" in failure for failure in case.failures)
    return not case.failures or bool(case.kgen and case.library and not is_ours)


def rows(run: Run, wanted: int, has_compiler: bool) -> Iterator[Row]:
    cases = [replace(case, failures=[]) for case in run.measurements if _is_confirmed(case)]
    failed = sorted({case.op for case in run.measurements if not _is_confirmed(case)})
    dropped = sum(len(case.failures) for case in run.measurements if _is_confirmed(case))
    result = f"{len(cases)} of {wanted} cases" + f", without {dropped} of the libraries' spellings" * bool(dropped)
    verdict = FAILED if failed or not cases else "met" if len(cases) == wanted else "unfinished"
    yield Row("results agree", result + f"; not {', '.join(failed)}" * bool(failed), "all", verdict)

    def of_copy(case: Measurement) -> float | None:
        return case.bytes_per_second and case.bytes_per_second / run.bandwidth

    for op in dict.fromkeys(case.op for case in cases):
        own = [case for case in cases if case.op == op]
        ratios, first = by_op(own, _RATIO).get(op), own[0]
        parts = (
            [f"{statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x of {len(ratios)}"] if ratios else []
        )
        if first.kgen:
            parts.append(f"{duration(first.kgen.seconds)}, {of_copy(first):.0%} of copy")
        if first.library:
            parts.append(f"vs {first.library.runtime} {first.library.spelling}")
        yield Row(f"  {op}", "; ".join(parts))

    def goal(subject: str, value: float | None, form: str, bound: float, at_most: bool = False, note: str = "") -> Row:
        wording = f"{'at most' if at_most else 'at least'} {form.format(bound)}"
        if value is None:
            return Row(subject, f"not measured{note}", wording)
        verdict = "met" if (value <= bound if at_most else value >= bound) else "missed"
        return Row(subject, form.format(value) + note, wording, verdict if run.device == "cuda" else "")

    main = [case for case in cases if case.group in IN_THE_MEAN]
    yield goal("vs the fastest library, mean", mean_over_ops(main, _RATIO), "{:.2f}x", 2)
    for least, case in ranked(main, _RATIO)[:1]:
        yield goal("vs the fastest library, least", least, "{:.2f}x", 1, note=f", {case.op} {case.variant}")
    streaming = [case for case in main if case.op in _STREAMING and "strided" not in case.variant]
    yield goal("streaming ops, of a copy", mean_over_ops(streaming, of_copy), "{:.0%}", 0.85)
    checks, note = mean_over_ops(main, _CHECK_RATIO), "" if has_compiler else ": needs lark and z3"
    yield goal("the cost of checks", checks and checks - 1, "{:+.1%}", 0.02, at_most=True, note=note)
    matmul = [case for case in cases if (case.op, case.variant) == ("matmul", "f32")]
    yield goal("f32 matmul, of cuBLAS", mean_over_ops(matmul, _RATIO), "{:.0%}", 0.7)
