"""A run as text, plain or Markdown. Columns have fixed widths, so that each case is shown as soon as it is measured."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import attrgetter

from benchmarks.cases.draw import WORK
from benchmarks.reporting.results import NUMBA, Measurement, Run, Timing
from benchmarks.reporting.summary import (
    IN_THE_MEAN,
    KERNEL_PEERS,
    Figure,
    among,
    mean_over_cases,
    mean_over_ops,
    ranked,
)

_WORST_SHOWN = 5
_CASE_COLUMNS = {
    "op": "<27",
    "variant": "<32",
    "size": "<6",
    "kgen": ">8",
    "library": ">8",
    "ratio": ">6",
    "noise": ">5",
    "numba": ">8",
    "vs numba": ">8",
    "of copy": ">7",
    "peak MB": ">7",
    "checks": ">6",
    "fastest spelling": "<16",
}
_RATIO, _NUMBA_RATIO, _CHECK_RATIO = attrgetter("ratio"), attrgetter("numba_ratio"), attrgetter("check_ratio")
_PEER_RATIO = attrgetter("peer_ratio")
_KERNEL_COLUMNS = {"users' kernels": "<14", "vs": "<40", "cases": ">8", "mean": ">6", "checks": ">6", "least": "<24"}
_MEANS: dict[str, tuple[Sequence[str], Figure]] = {
    "all ops but the matmuls, vs the fastest library": (IN_THE_MEAN, _RATIO),
    "the four first ops, vs the fastest library": (["first"], _RATIO),
    "kgen.indexing, vs the fastest library": (["indexing"], _RATIO),
    "the matmuls, vs the fastest library": (["matmul"], _RATIO),
    "the matmuls, vs NumPy": (["matmul"], lambda case: case.speedup_over(case.timing("numpy"))),
    "all ops but the matmuls, vs unchecked Numba": (IN_THE_MEAN, _NUMBA_RATIO),
    "specs outside the library, vs unchecked Numba": (["outside"], _NUMBA_RATIO),
}


def duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.2f} s"


def _time(timing: Timing | None) -> str:
    return duration(timing.seconds) if timing else "-"


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def _surcharge(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio - 1:+.1%}"


def _name(case: Measurement) -> str:
    return f"{case.name} {case.size}"


class Report:
    def __init__(self, run: Run, markdown: bool, details: bool) -> None:
        self.run, self.markdown, self.details = run, markdown, details

    def whole(self) -> Iterator[str]:
        """But for the summary."""
        yield from self.header()
        for case in self.run.measurements:
            yield from self.case(case)

    def header(self) -> Iterator[str]:
        run = self.run
        installed = ", ".join(f"{name} {version}" for name, version in run.versions.items() if version)
        yield f"{run.hardware}, {run.threads} CPU threads. A plain copy moves {run.bandwidth / 1e9:.1f} GB/s."
        yield f"{installed}. Medians of {run.rounds} shuffled rounds; a ratio above 1 means that kgen is faster."
        yield from (f"Skipped {name}: it isn't installed." for name, version in run.versions.items() if not version)
        if run.device == "simulator":
            yield "kgen runs its CUDA source on the CPU. This rehearses a run on a GPU, and its times mean nothing."
        yield ""
        yield from self._heading(_CASE_COLUMNS)

    def case(self, case: Measurement) -> Iterator[str]:
        library, numba, rate = case.library, case.timing(NUMBA), case.bytes_per_second
        spreads = [timing.spread for timing in (case.kgen, library or numba) if timing and len(timing.samples) > 1]
        cells = [
            case.op,
            case.variant,
            case.size,
            _time(case.kgen),
            _time(library),
            "FAILED" if case.failures else _times(case.ratio),
            "busy" if case.is_disturbed else f"{max(spreads):.0%}" if spreads else "-",
            _time(numba),
            _times(case.numba_ratio),
            f"{rate / self.run.bandwidth:.0%}" if rate else "-",
            "-" if case.peak_bytes is None else f"{case.peak_bytes / 1e6:.0f}",
            _surcharge(case.check_ratio),
            f"{library.runtime} {library.spelling}" if library else "-",
        ]
        yield self._row(_CASE_COLUMNS, cells)
        for timing in sorted(case.timings, key=attrgetter("seconds")) if self.details else ():
            spelling = f"{timing.runtime} {timing.spelling}{'' if timing.samples else ' (dropped)'}"
            spelling += f" ({timing.method})" * (bool(timing.method) and timing.samples == timing.device_samples)
            shown = {"library" if timing.is_library else timing.runtime: _time(timing), "fastest spelling": spelling}
            yield self._row(_CASE_COLUMNS, [shown.get(column, "") for column in _CASE_COLUMNS])

    def summary(self) -> Iterator[str]:
        cases = self.run.measurements
        sizes = [size for size in WORK if any(case.size == size for case in cases)]
        columns = {"geometric mean over ops": "<48"} | dict.fromkeys(sizes, ">7")
        rows = {
            label: [_times(mean_over_ops(among(cases, groups, size), figure)) for size in sizes]
            for label, (groups, figure) in _MEANS.items()
        }
        rows["the cost of the checks, without the matmuls"] = [
            _surcharge(mean_over_ops(among(cases, IN_THE_MEAN, size), _CHECK_RATIO)) for size in sizes
        ]
        yield from self._table(columns, [[label, *cells] for label, cells in rows.items() if set(cells) != {"-"}])
        yield from self._table(_KERNEL_COLUMNS, list(self._kernel_means()))
        if busy := sum(case.is_disturbed for case in cases):
            yield from (
                "",
                f"In {busy} of {len(cases)} cases threads queued for a core: don't trust those marked busy.",
            )
        for size in sizes:
            yield from self._worst(size)
        yield from self._list(
            "Most scratch memory, over the size of the arguments and results",
            [f"{_times(value)} {_name(case)}" for value, case in ranked(cases, attrgetter("scratch_ratio"))[:-4:-1]],
        )
        yield from self._list("Left out", [f"{_name(c)}: {text}" for c in cases for text in c.left_out])
        yield from self._list("Failed, and in no mean", [f"{_name(c)}: {text}" for c in cases for text in c.failures])

    def _kernel_means(self) -> Iterator[list[str]]:
        for group, peer in KERNEL_PEERS.items():
            cases = [case for case in self.run.measurements if case.group == group]
            if order := ranked(cases, _PEER_RATIO):
                mean, checks = mean_over_cases(cases, _PEER_RATIO), mean_over_cases(cases, _CHECK_RATIO)
                count, least = f"{len(order)} of {len(cases)}", f"{_times(order[0][0])} {order[0][1].name}"
                yield [group, peer, count, _times(mean), _surcharge(checks), least]

    def _worst(self, size: str) -> Iterator[str]:
        cases = self.run.measurements
        # A tiny call of kgen.indexing is nearly all Python, and would fill the list.
        groups = [group for group in IN_THE_MEAN if (group, size) != ("indexing", "tiny")]
        for subject, order in (
            ("vs the fastest library", ranked(among(cases, groups, size), _RATIO)),
            ("outside the library, vs Numba", ranked(among(cases, ["outside"], size), _NUMBA_RATIO)),
        ):
            losses = sum(value < 1 for value, _ in order)
            shown = order[: max(losses, min(_WORST_SHOWN, len(order) // 2), 1)]
            title = f"Worst {size} cases {subject} ({losses} of {len(order)} below 1x)"
            yield from self._list(title, [f"{_times(value)} {case.op} {case.variant}" for value, case in shown])

    def _list(self, title: str, items: Sequence[str]) -> Iterator[str]:
        if items:
            yield from ("", f"{title}:", *(f"- {item}" for item in items))

    def _table(self, columns: dict[str, str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
        if rows:
            yield from ("", *self._heading(columns), *(self._row(columns, cells) for cells in rows))

    def _heading(self, columns: dict[str, str]) -> Iterator[str]:
        yield self._row(columns, list(columns))
        if self.markdown:
            yield self._row(columns, ["---:" if layout.startswith(">") else "---" for layout in columns.values()])

    def _row(self, columns: dict[str, str], cells: Sequence[str]) -> str:
        if self.markdown:
            return f"| {' | '.join(cells)} |"
        return " ".join(map(format, cells, columns.values())).rstrip()
