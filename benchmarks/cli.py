"""The command."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import click

from benchmarks.cases import BENCHMARKS, select
from benchmarks.cases.draw import WORK
from benchmarks.cases.model import KERNELS, Case, Group
from benchmarks.harness.measure import measure, new_run, start
from benchmarks.harness.workers import RequestError, WorkerDiedError, running
from benchmarks.reporting.report import Report
from benchmarks.reporting.results import KGEN, Run
from benchmarks.runtimes import PEERS
from benchmarks.runtimes.base import Settings
from kgen.runtime.cpu.op import thread_count

_FILE = click.Path(dir_okay=False, path_type=Path)
_PEERS = [*PEERS["cpu"], "cupy", "cupyx"]


def names_among(known: Collection[str] | None = None) -> Callable[[Any, Any, str | None], list[str]]:
    def parse(_context: Any, _parameter: Any, text: str | None) -> list[str]:
        names = list(dict.fromkeys(text.split(","))) if text else []
        for name in names:
            if known is not None and name not in known:
                raise click.BadParameter(f"{name!r} isn't one of {', '.join(known)}")
        return names

    return parse


def _output(_context: Any, _parameter: Any, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


@click.command()
@click.option(
    "--ops",
    callback=names_among(dict.fromkeys([*BENCHMARKS, *get_args(Group)])),
    help=f"Ops, or the groups {', '.join(get_args(Group))}.",
)
@click.option("--sizes", callback=names_among(WORK), help="Of tiny, medium and large.")
@click.option("--variants", callback=names_among(), help="Positions (1 is each op's first), or words: f16,i32-skewed.")
@click.option("--peers", callback=names_among(_PEERS), help=f"Of {', '.join(_PEERS)}.")
@click.option("--scale", type=click.IntRange(min=1), default=1, help="Multiply the work of each case.")
@click.option("--rounds", type=click.IntRange(min=1), default=7, show_default=True)
@click.option("--device", type=click.Choice(list(PEERS)), default="cpu", show_default=True)
@click.option("--checks", is_flag=True, help="Also time each op without its checks.")
@click.option("--details", is_flag=True, help="Show the time of every spelling.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--json", "json_file", type=_FILE, callback=_output, help="Save every sample.")
@click.option("--chart", type=_FILE, callback=_output, help="Draw the ratios, as .svg or .png.")
@click.option("--load", type=_FILE, multiple=True, help="Report on saved runs, one or several, instead of measuring.")
@click.option("--list", "only_list", is_flag=True, help="Name the cases, and time nothing.")
def main(
    ops: list[str],
    sizes: list[str],
    variants: list[str],
    peers: list[str],
    scale: int,
    rounds: int,
    device: str,
    checks: bool,
    details: bool,
    markdown: bool,
    json_file: Path | None,
    chart: Path | None,
    load: Sequence[Path],
    only_list: bool,
) -> None:
    """Times kgen, checks on, beside the fastest spelling of each op in other libraries, and compares their results.

    Lists are separated by commas, and default to all. Every runtime gets KGEN_NUM_THREADS threads.
    The users' kernels are the groups science, learning, further and unseen. Each has one size, which counts as large.

    \b
    ratio    the fastest library's time over kgen's
    noise    how far the typical round lies from the median, or "busy" if threads had to queue for a core
    of copy  the least bytes that the op must move in a second, against a plain copy from memory
    peak MB  the memory that one large call takes, its results included
    checks   what kgen's checks add to its time
    """
    if device == "simulator" and "large" in sizes:
        raise click.UsageError("the simulator is too slow for large cases")
    if strangers := [peer for peer in peers if peer not in PEERS[device]]:
        raise click.UsageError(f"{strangers[0]} isn't a peer on {device}: those are {', '.join(PEERS[device])}")
    if chart and chart.suffix not in (".svg", ".png"):
        raise click.UsageError("--chart takes a .svg or .png file")
    if chart and not find_spec("matplotlib"):
        raise click.UsageError("--chart needs matplotlib, which the extra `benchmark` brings")
    cases = select(ops, variants, sizes or (["tiny"] if device == "simulator" else list(WORK)))
    cases = [replace(case, scale=scale) for case in cases]
    if not cases:
        raise click.UsageError("no case matches: --list names them all")
    if only_list:
        _echo(map(str, cases))
        return

    if load:
        report = Report(_saved(load, cases), markdown, details)
        _echo(report.whole())
    else:
        settings = Settings(device, thread_count(), checks)
        report = _measured(cases, peers or PEERS[device], settings, rounds, lambda run: Report(run, markdown, details))
    if json_file:
        report.run.save(json_file)
    _echo(report.summary())
    if chart:
        if not any(case.ratio or (case.group in KERNELS and case.peer_ratio) for case in report.run.measurements):
            raise click.ClickException("there is nothing to chart: no case has a peer beside it")
        from benchmarks.reporting.chart import draw

        draw(report.run, chart)
    sys.exit(1 if any(case.failures for case in report.run.measurements) else 0)


def _saved(paths: Sequence[Path], cases: Sequence[Case]) -> Run:
    """Of a case that is in several runs, the last counts."""
    runs = []
    for path in paths:
        try:
            runs.append(Run.load(path))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise click.ClickException(f"can't read a saved run from {path}: {error}") from None
    if len({(run.device, run.hardware, run.threads) for run in runs}) > 1:
        raise click.ClickException("the saved runs are from different devices, or counts of threads")
    wanted = {(case.benchmark.op, case.variant, case.size) for case in cases}
    found = {(case.op, case.variant, case.size): case for run in runs for case in run.measurements}
    versions = {name: version for run in runs for name, version in run.versions.items()}
    return replace(runs[0], versions=versions, measurements=[case for key, case in found.items() if key in wanted])


def _measured(
    cases: Sequence[Case], peers: Sequence[str], settings: Settings, rounds: int, report_on: Callable[[Run], Report]
) -> Report:
    """The users' kernels have processes of their own, whose settings so can't touch the library's figures."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are ended then too
    with ExitStack() as stack:
        versions, installed = {}, {}
        try:
            for kernels in dict.fromkeys(case.benchmark.is_kernel for case in cases):
                needed = {"torch" if case.benchmark.group == "learning" else "numba" for case in cases}
                names = [peer for peer in peers if peer in needed or not kernels]
                workers = stack.enter_context(running([KGEN, *names], settings.threads))
                found, installed[kernels] = start(workers, settings._replace(kernels=kernels))
                versions |= found
            report = report_on(new_run(workers[0], settings, rounds, versions))
        except (RequestError, WorkerDiedError) as error:
            raise click.ClickException(str(error)) from None
        _echo(report.header())
        for case in cases:
            try:
                measurement = measure(case, installed[case.benchmark.is_kernel], rounds, settings.device)
            except WorkerDiedError as error:
                raise click.ClickException(f"{case}: {error}") from None
            report.run.measurements.append(measurement)
            _echo(report.case(measurement))
    return report


def _echo(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)
