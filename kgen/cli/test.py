"""`kgen test`."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kgen.cli.console import chosen_names, progress, reporting_errors
from kgen.driver.interrupts import in_processes
from kgen.runtime.cpu.op import thread_count
from kgen.runtime.toolchain.cache import cache_folder
from kgen.runtime.toolchain.cache_upkeep import HYPOTHESIS_FOLDER
from kgen.testing.model.options import Options
from kgen.testing.outcomes.targets import TARGETS, target_names

if TYPE_CHECKING:
    from kgen.testing.checking import Report
    from kgen.testing.model.subjects import Subject

_count = partial(click.option, type=click.IntRange(min=1), metavar="N", show_default=True)


def _cores() -> int:
    try:
        return thread_count()
    except ValueError as error:
        raise click.ClickException(str(error)) from None


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--op", "names", multiple=True, metavar="NAME", help="Test only this op. May be repeated.")
@click.option(
    "--target", "targets", multiple=True, type=click.Choice(TARGETS), help="Use only this target. May be repeated."
)
@_count("--instances", default=Options.instances, help="Mixes of dtypes, choices and layouts to compile for each op.")
@_count("--examples", default=Options.examples, help="Calls to make on each instance.")
@_count("--steps", default=Options.steps, help="Statements that the interpreter may run in one call.")
@_count("--seed", default=Options.seed, type=click.IntRange(min=0), help="Another seed gives other inputs.")
@_count("-j", "--jobs", default=_cores, show_default="the cores", help="Ops to test at once.")
def test(paths: Sequence[Path], names: Sequence[str], targets: Sequence[str], jobs: int, **budget: int) -> None:
    """Tests the ops in PATHS, which are .kg files or folders of them, on inputs derived from their signatures.

    An op's reference is the function of its name in name.py beside name.kg. Without one, the interpreter stands in.
    """
    from kgen.testing.model.subjects import find_ops

    # Hypothesis would leave a folder of its own in the user's.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache_folder() / HYPOTHESIS_FOLDER))
    statuses: Counter[str] = Counter()
    with reporting_errors():
        subjects = find_ops(*paths)
        chosen = [subjects[name] for name in chosen_names(names, subjects)]
        targets = target_names(targets)
        with progress("Testing", len(chosen)) as track, _reports(chosen, Options(targets, **budget), jobs) as reports:
            for report in track(reports):
                statuses[report.status] += 1
                print(report if report.status == "passed" else f"\n{report}\n", flush=True)
    click.echo(f"{', '.join(f'{count} {status}' for status, count in statuses.items())}, on {', '.join(targets)}.")
    if statuses["passed"] < len(chosen):
        sys.exit(1)


def _reports(subjects: Sequence[Subject], options: Options, jobs: int) -> AbstractContextManager[Iterator[Report]]:
    from kgen.testing.checking import examine

    run = partial(examine, options=options)
    return nullcontext(map(run, subjects)) if min(jobs, len(subjects)) == 1 else in_processes(run, subjects, jobs)
