"""Which cases are timed on a GPU, and how the figures stand against the goals."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from benchmarks.cases import select
from benchmarks.cases.exchange import bytes_in
from benchmarks.cases.model import KERNELS, Case
from benchmarks.gpu import FAILED, Row
from benchmarks.reporting.report import Report, duration
from benchmarks.reporting.results import GRAPH, KGEN, Measurement, Run
from benchmarks.reporting.summary import IN_THE_MEAN, by_op, mean_over_cases, mean_over_ops

LIBRARY = (*IN_THE_MEAN, "matmul")
GROUPS = (*LIBRARY, *KERNELS)
_SCALE = 4
"""Multiplies the library's large cases, which would otherwise fit in an H100's 50 MB of cache."""
_STREAMING = ("block_offset", "block_rotate", "block_up", "block_down", "mask_select", "kv_cache_write")
_LEAST_RATIO = 0.95
_RATIO, _CHECK_RATIO = attrgetter("ratio"), attrgetter("check_ratio")


def cases_for(ops: Sequence[str], variants: Sequence[str], simulate: bool, has_compiler: bool) -> list[Case]:
    """Each op's first variant comes before any op's second, since time may run out."""
    cases = [
        case if simulate or case.benchmark.is_kernel else replace(case, scale=_SCALE)
        for case in select(ops or GROUPS, variants, ["tiny" if simulate else "large"])
        if not case.benchmark.is_kernel or (has_compiler and _has_arrays(case))
    ]
    return sorted(
        cases, key=lambda case: (case.benchmark.variants.index(case.variant), case.benchmark.group != "learning")
    )


def _has_arrays(case: Case) -> bool:
    """A call without any runs on the CPU."""
    return bool(bytes_in(replace(case, size="tiny").workload().arguments))


def _is_confirmed(case: Measurement) -> bool:
    """Only spellings that gave kgen's result are timed. If there is one, those that failed are their library's
    trouble, such as a type that it lacks or f16 atomics that round more."""
    is_ours = any(failure.startswith(KGEN) for failure in case.failures)
    return not case.failures or bool(case.kgen and case.library and not is_ours)


def _confirmed(run: Run) -> list[Measurement]:
    """With the libraries' troubles as what was left out."""
    return [
        replace(case, failures=[], left_out=case.left_out + case.failures) if _is_confirmed(case) else case
        for case in run.measurements
    ]


def save(run: Run, folder: Path) -> None:
    run.save(folder / "benchmark.json")
    cases, lines = _confirmed(run), []
    for title, measurements in (("Device time", [case.on_device() for case in cases]), ("A call's latency", cases)):
        report = Report(replace(run, measurements=measurements), markdown=False, details=True)
        lines += [f"# {title}", "", *report.whole(), *report.summary(), ""]
    (folder / "benchmark.txt").write_text("\n".join(lines), encoding="utf-8")


def rows(run: Run, wanted: int, has_compiler: bool) -> Iterator[Row]:
    cases = [case for case in _confirmed(run) if not case.failures]
    names: dict[str, list[Measurement]] = {}
    for case in sorted(cases, key=lambda case: GROUPS.index(case.group)):
        names.setdefault(case.name if case.group in KERNELS else case.op, []).append(case)
    yield Row("each op", "device time (* a sum of kernels), ratio; latency, ratio")
    yield from (Row(f"  {name}", _figures(own)) for name, own in names.items())

    failed = sorted({case.op for case in run.measurements if not _is_confirmed(case)})
    dropped = sum(len(case.failures) for case in run.measurements if _is_confirmed(case))
    result = f"{len(cases)} of {wanted} cases" + f", without {dropped} of the libraries' spellings" * bool(dropped)
    verdict = FAILED if failed or not cases else "met" if len(cases) == wanted else "unfinished"
    yield Row("results agree", result, "all", verdict)
    yield from (Row(f"  {op}", "failed: see benchmark.txt") for op in failed)
    if busy := sum(case.is_disturbed for case in cases):
        yield Row("disturbed", f"{busy} cases, which benchmark.txt marks busy")
    for row in _goals(run, cases, "" if has_compiler else ": needs lark and z3"):
        yield row if run.device == "cuda" else row._replace(verdict="")


def _figures(variants: Sequence[Measurement]) -> str:
    """The times are the first variant's, and the ratios are means over all."""

    def shown(cases: Sequence[Measurement], mark: str = "") -> str:
        ratio = mean_over_cases(cases, _RATIO)
        return f"{duration(cases[0].kgen.seconds)}{mark}" + (f", {ratio:.2f}x" if ratio else "")

    on_device = [case.on_device() for case in variants]
    ours = on_device[0].kgen
    device = shown(on_device, "*" * (ours.method != GRAPH)) if ours else "latency alone"
    peer = next((case.library for case in (*on_device, *variants) if case.library), None)
    versus = f"; {peer.runtime} {peer.spelling}"[:28] + "*" * (peer.method not in (GRAPH, "")) if peer else ""
    return f"{device}; {shown(variants)}{versus}"


def _goal(subject: str, value: float | None, form: str, bound: float, at_most: bool = False, note: str = "") -> Row:
    wording = f"{'at most' if at_most else 'at least'} {form.format(bound)}"
    if value is None:
        return Row(subject, f"not measured{note}", wording)
    is_met = value <= bound if at_most else value >= bound
    return Row(subject, form.format(value) + note, wording, "met" if is_met else "missed")


def _goals(run: Run, by_latency: Sequence[Measurement], if_uncompiled: str) -> Iterator[Row]:
    """All are of device time."""
    cases = [case.on_device() for case in by_latency]
    library = [case for case in cases if case.group in LIBRARY]
    learning = [case for case in cases if case.group == "learning"]

    def of_copy(case: Measurement) -> float | None:
        return case.bytes_per_second and case.bytes_per_second / run.bandwidth

    streaming = [case for case in library if case.op in _STREAMING and "strided" not in case.variant]
    yield _goal("streaming ops, of a copy", mean_over_ops(streaming, of_copy), "{:.0%}", 0.85)

    means = {op: statistics.geometric_mean(ratios) for op, ratios in by_op(library, _RATIO).items()}
    least, below = min(means, key=means.__getitem__, default=""), sum(mean < _LEAST_RATIO for mean in means.values())
    note = f", {least}; {below} of {len(means)} below" if means else ""
    yield _goal("the least library op", means.get(least), "{:.2f}x", _LEAST_RATIO, note=note)

    count = sum(case.ratio is not None for case in learning)
    note = f", over {count} cases" if count else if_uncompiled
    yield _goal("fused kernels, vs PyTorch", mean_over_cases(learning, _RATIO), "{:.2f}x", 2, note=note)

    kernels = [case for case in cases if case.group in KERNELS]
    for subject, cost in (
        ("checks in the library", mean_over_ops(library, _CHECK_RATIO)),
        ("checks in users' kernels", mean_over_cases(kernels, _CHECK_RATIO)),
    ):
        yield _goal(subject, cost and cost - 1, "{:+.1%}", 0.02, at_most=True, note=if_uncompiled)

    for subject, groups, mean in (
        ("library but matmuls, mean", IN_THE_MEAN, mean_over_ops),
        ("fused kernels, mean", ("learning",), mean_over_cases),
    ):
        ratios = [mean([case for case in each if case.group in groups], _RATIO) for each in (cases, by_latency)]
        parts = [
            f"{ratio:.2f}x {by}" for ratio, by in zip(ratios, ("on the device", "in latency"), strict=True) if ratio
        ]
        if parts:
            yield Row(subject, ", ".join(parts))
