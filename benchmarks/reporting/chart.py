"""The README's chart: the users' kernels against their peers, and below them the library's ops at each size."""

from __future__ import annotations

import statistics
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.cases.draw import WORK
from benchmarks.reporting.results import KGEN, Measurement, Run
from benchmarks.reporting.summary import IN_THE_MEAN, KERNEL_PEERS, among, by_op, mean_over_cases, mean_over_ops, ranked

_RATIO, _PEER_RATIO = attrgetter("ratio"), attrgetter("peer_ratio")
_FASTER, _SLOWER, _INK, _FAINT = "#5b9bd5", "#e8985e", "#24292f", "#d8dee4"
_STYLE: Any = {"font.size": 9, "text.color": _INK, "svg.hashsalt": "kgen"}
_ROW_INCHES, _TITLE_INCHES = 0.19, 1.0


def draw(run: Run, path: Path) -> None:
    groups = {
        group: cases
        for group in KERNEL_PEERS
        if (cases := [case for case in run.measurements if case.group == group and case.peer_ratio])
    }
    library = [case for case in run.measurements if case.group not in KERNEL_PEERS and case.ratio]
    parts = [
        (rows * _ROW_INCHES + _TITLE_INCHES, draw_part)
        for rows, draw_part in (
            (max(map(len, groups.values()), default=0), partial(_draw_kernels, groups=groups)),
            (len({case.op for case in library}), partial(_draw_library, cases=library)),
        )
        if rows
    ]
    heights = [height for height, _ in parts]
    timed = {timing.runtime for case in chain(library, *groups.values()) for timing in case.timings} - {KGEN}
    peers = ", ".join(f"{name} {version}" for name, version in run.versions.items() if name in timed)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(11, sum(heights) + 0.3), layout="constrained", facecolor="white")
        areas = figure.subfigures(len(parts), squeeze=False, height_ratios=heights)[:, 0]
        for area, (_, draw_part) in zip(areas, parts, strict=True):
            draw_part(area)
        figure.supxlabel(f"{run.hardware}, {run.threads} CPU threads; {peers}{_caveats(run)}", fontsize=8)
        figure.savefig(path, dpi=130, metadata={"Date": None})


def _caveats(run: Run) -> str:
    counts = {
        "Failed, and not shown": sum(bool(case.failures) for case in run.measurements),
        "Timed while the machine was busy": sum(case.is_disturbed for case in run.measurements),
    }
    return "".join(f". {what}: {count} of {len(run.measurements)}" for what, count in counts.items() if count)


def _draw_kernels(area: Any, groups: dict[str, list[Measurement]]) -> None:
    area.suptitle("Users' kernels: kgen's speed, checks on, as a multiple of the peer's", fontsize=12, weight="bold")
    limits = _limits([ratio for ratio, _ in ranked(chain(*groups.values()), _PEER_RATIO)])
    for panel, (group, cases) in zip(area.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True):
        order = ranked(cases, _PEER_RATIO)[::-1]
        _draw_bars(panel, {row: [ratio] for row, (ratio, _) in enumerate(order)}, limits)
        panel.set_yticks(range(len(order)), [case.name for _, case in order])
        panel.set_ylim(len(order) - 0.4, -0.6)
        panel.set_title(f"{group}: {mean_over_cases(cases, _PEER_RATIO):.1f}x", fontsize=10)
        panel.set_xlabel(KERNEL_PEERS[group], fontsize=8)


def _draw_library(area: Any, cases: list[Measurement]) -> None:
    area.suptitle("The library: the same, as a multiple of the fastest library's", fontsize=12, weight="bold")
    by_size = {size: ratios for size in WORK if (ratios := by_op([c for c in cases if c.size == size], _RATIO))}
    largest = by_op(cases, _RATIO) | [*by_size.values()][-1]
    in_the_mean = {case.op for case in cases if case.group in IN_THE_MEAN}
    ops = sorted(largest, key=lambda op: (op not in in_the_mean, -statistics.geometric_mean(largest[op])))
    limits = _limits([ratio for ratio, _ in ranked(cases, _RATIO)])
    panels = area.subplots(1, len(by_size), sharey=True, squeeze=False)[0]
    for panel, (size, ratios) in zip(panels, by_size.items(), strict=True):
        _draw_bars(panel, {ops.index(op): values for op, values in ratios.items()}, limits)
        overall = mean_over_ops(among(cases, IN_THE_MEAN, size), _RATIO)
        panel.set_title(f"{size} ({WORK[size]:,} elements)" + (f": {overall:.1f}x" if overall else ""), fontsize=10)
    panels[0].set_yticks(range(len(ops)), [op if op in in_the_mean else f"{op} *" for op in ops])
    panels[0].set_ylim(len(ops) - 0.4, -0.6)
    apart = "" if in_the_mean >= set(ops) else "  * Not in the mean."
    area.supxlabel(f"A dot is a variant; a bar and its number, their geometric mean.{apart}", fontsize=8)


def _limits(ratios: list[float]) -> tuple[float, float]:
    return min(*ratios, 0.5) / 1.2, max(*ratios, 4) * 1.2


def _draw_bars(panel: Any, rows: dict[int, list[float]], limits: tuple[float, float]) -> None:
    for row, ratios in rows.items():
        mean = statistics.geometric_mean(ratios)
        panel.barh(row, mean - 1, 0.7, left=1, color=_FASTER if mean >= 1 else _SLOWER)
        if len(ratios) > 1:
            panel.plot(ratios, [row] * len(ratios), "o", color=_INK, markersize=2.2)
        label = f"{mean:.1f}" if mean >= 1 else f"{mean:.2f}"
        panel.text(1.02, row, label, transform=panel.get_yaxis_transform(), va="center", fontsize=8)
    panel.set_xscale("log")
    ticks = [tick for tick in (0.01, 0.1, 1, 3, 10, 30, 100) if limits[0] <= tick <= limits[1]]
    panel.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    panel.set_xlim(limits)
    panel.xaxis.set_minor_locator(NullLocator())
    panel.axvline(1, color=_INK, linewidth=0.8)
    panel.grid(axis="x", color=_FAINT, linewidth=0.6)
    panel.set_axisbelow(True)
    panel.tick_params(length=0, labelsize=8.5)
    panel.spines[:].set_visible(False)
