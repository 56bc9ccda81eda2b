"""The README's chart: each op's speed against the fastest library, at each size."""

from __future__ import annotations

import statistics
from operator import attrgetter
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.cases.draw import WORK
from benchmarks.reporting.results import Run
from benchmarks.reporting.summary import IN_THE_MEAN, among, by_op, mean_over_ops

_RATIO = attrgetter("ratio")
_FASTER, _SLOWER, _INK, _FAINT = "#5b9bd5", "#e8985e", "#24292f", "#d8dee4"
_STYLE: Any = {"font.size": 9, "text.color": _INK, "svg.hashsalt": "kgen"}


def draw(run: Run, path: Path) -> None:
    sizes = [size for size in WORK if any(case.size == size and case.ratio for case in run.measurements)]
    everything = by_op(run.measurements, _RATIO)
    last = by_op([case for case in run.measurements if case.size == sizes[-1]], _RATIO)
    in_the_mean = {case.op for case in run.measurements if case.group in IN_THE_MEAN}
    ops = sorted(
        everything, key=lambda op: (op not in in_the_mean, -statistics.geometric_mean(last.get(op, everything[op])))
    )
    ratios = [ratio for values in everything.values() for ratio in values]
    limits = (min(*ratios, 0.5) / 1.2, max(*ratios, 4) * 1.2)

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10, 1.5 + 0.25 * len(ops)), layout="constrained", facecolor="white")
        panels = figure.subplots(1, len(sizes), sharey=True, squeeze=False)[0]
        for panel, size in zip(panels, sizes, strict=True):
            _draw_size(panel, run, size, ops, limits)
        panels[0].set_yticks(range(len(ops)), [op if op in in_the_mean else f"{op} *" for op in ops])
        panels[0].set_ylim(len(ops) - 0.4, -0.6)
        libraries = {timing.runtime for case in run.measurements for timing in case.timings if timing.is_library}
        peers = ", ".join(f"{name} {version}" for name, version in run.versions.items() if name in libraries)
        figure.suptitle("kgen's speed, checks on, as a multiple of the fastest library's", fontsize=12, weight="bold")
        apart = "" if in_the_mean >= set(ops) else "  * Not in the mean."
        figure.supxlabel(
            f"A dot is a variant; a bar and its number, their geometric mean.{apart}\n"
            f"{run.hardware}, {run.threads} CPU threads; {peers}",
            fontsize=8,
        )
        figure.savefig(path, dpi=130, metadata={"Date": None})


def _draw_size(panel: Any, run: Run, size: str, ops: list[str], limits: tuple[float, float]) -> None:
    for op, ratios in by_op([case for case in run.measurements if case.size == size], _RATIO).items():
        row, mean = ops.index(op), statistics.geometric_mean(ratios)
        panel.barh(row, mean - 1, 0.7, left=1, color=_FASTER if mean >= 1 else _SLOWER)
        panel.plot(ratios, [row] * len(ratios), "o", color=_INK, markersize=2.2)
        label = f"{mean:.1f}" if mean >= 1 else f"{mean:.2f}"
        panel.text(1.12, row, label, transform=panel.get_yaxis_transform(), ha="right", va="center", fontsize=8)
    overall = mean_over_ops(among(run.measurements, IN_THE_MEAN, size), _RATIO)
    panel.set_title(f"{size} ({WORK[size]:,} elements)" + (f": {overall:.1f}x" if overall else ""), fontsize=10)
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
