"""The command."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks.cases import BENCHMARKS
from benchmarks.cases.model import Case
from benchmarks.cli import names_among
from benchmarks.gpu import FAILED, Row, speed
from benchmarks.gpu.suites import Job, find_sanitizer, judge, pytest_command, sanitizer_command
from benchmarks.gpu.turns import Turns
from benchmarks.runtimes import PEERS
from benchmarks.runtimes.base import Settings
from kgen.runtime.core.devices import require_cupy
from kgen.runtime.cpu.op import thread_count

_TOOLS = ("memcheck", "racecheck")
_SHARES = {"tests": 0.35, **dict.fromkeys(_TOOLS, 0.11), "benchmark": 0.43}
"""Each stage's share of the time. What a stage leaves goes to those after it."""
_SECONDS_TO_END = 8
_MOST_BENCHES = 14
"""Each process holds a case on the GPU, which takes up to a few GB."""
_SANITIZED = ("tests/passes/gpu/test_rules.py", "tests/guarantees/failures", "tests/examples", "tests/ops")


@click.command()
@click.option("--simulate", is_flag=True, help="Rehearse with no GPU: a fake driver, no sanitizer and tiny cases.")
@click.option("--only", callback=names_among(_SHARES), help=f"Of {', '.join(_SHARES)}.")
@click.option("--seconds", type=click.IntRange(min=1), default=540, show_default=True, help="For all the stages.")
@click.option("--tests", callback=names_among(), help="Paths of tests, in place of all.")
@click.option("--ops", callback=names_among([*BENCHMARKS, *speed.GROUPS]), help="Ops or groups to time.")
@click.option("--variants", callback=names_among(), help="As for `python -m benchmarks`.")
@click.option("--peers", callback=names_among(), help="Libraries to time.")
@click.option("--out", type=click.Path(file_okay=False, resolve_path=True, path_type=Path), help="The logs' folder.")
def main(
    simulate: bool,
    only: list[str],
    seconds: int,
    tests: list[str],
    ops: list[str],
    variants: list[str],
    peers: list[str],
    out: Path,
) -> None:
    """Runs the GPU tests, compute-sanitizer and the benchmark, and prints one table. Lists are separated by commas.

    It fails if a test, a sanitizer or a comparison of results does, but not for a missed goal of speed.
    """
    start, stages, device = time.monotonic(), only or list(_SHARES), "simulator" if simulate else "cuda"
    known = [peer for peer in PEERS[device] if peer != "numba"]
    peers = peers or known
    if strangers := set(peers) - set(known):
        raise click.UsageError(f"{min(strangers)} isn't a peer on {device}: those are {', '.join(known)}")
    cases = speed.cases_for(ops, variants, simulate, _has_compiler()) if "benchmark" in stages else []
    if "benchmark" in stages and not cases:
        raise click.UsageError("no case matches: `python -m benchmarks --list` names them all")
    _require(["cupy", "filelock", "ml_dtypes", *["pytest"] * (stages != ["benchmark"])], simulate)
    out.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are ended then too

    def deadline(last: str) -> float:
        so_far = list(_SHARES)[: list(_SHARES).index(last) + 1]
        share = sum(_SHARES[stage] for stage in stages if stage in so_far) / sum(map(_SHARES.__getitem__, stages))
        return start + (seconds - _SECONDS_TO_END) * share

    rows, processes = [], thread_count() if find_spec("xdist") else 1
    if "tests" in stages:
        click.echo("Running the tests", err=True)
        with Job(pytest_command(tests or ["tests"], processes, simulate), out / "tests.log") as job:
            rows.append(_judged("tests", job, deadline("tests"), is_sanitized=False))
    if tools := [tool for tool in _TOOLS if tool in stages]:
        click.echo(f"Running {' and '.join(tools)}", err=True)
        command = pytest_command(tests or _SANITIZED, max(processes // len(tools), 1), simulate)
        rows += _sanitized(tools, command, simulate, out, deadline(_TOOLS[-1]))
    if cases:
        click.echo("Running the benchmark", err=True)
        rows += _timed(cases, peers, device, out, deadline("benchmark"))

    table = [Row("check", "result", "goal", "verdict"), *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if simulate:
        lines.append("A rehearsal: nothing ran on a GPU, and the times mean nothing.")
    text = "\n".join([*lines, f"It took {time.monotonic() - start:.0f} s. The logs are in {out}."])
    (out / "table.txt").write_text(text + "\n", encoding="utf-8")
    click.echo(text)
    sys.exit(any(row.verdict == FAILED for row in rows))


def _require(packages: Sequence[str], simulate: bool) -> None:
    if missing := [package for package in packages if not find_spec(package)]:
        raise click.ClickException(f"{sys.executable} lacks {', '.join(missing)}: set PYTHON, or fill wheels/")
    if not simulate and not require_cupy().is_available():
        raise click.ClickException("CuPy finds no GPU. --simulate rehearses without one")


def _has_compiler() -> bool:
    return all(map(find_spec, ("lark", "z3", "jinja2")))


def _judged(subject: str, job: Job, deadline: float, is_sanitized: bool) -> Row:
    status = job.finish(deadline)
    return judge(subject, job.log.read_text(errors="replace"), status, is_sanitized)


def _sanitized(tools: Sequence[str], command: list[str], simulate: bool, out: Path, deadline: float) -> list[Row]:
    sanitizer = None if simulate else find_sanitizer()
    if not (sanitizer or simulate):
        return [Row(tool, "compute-sanitizer isn't on PATH or in CUDA_HOME", "clean", FAILED) for tool in tools]
    with ExitStack() as stack:
        jobs = {}
        for tool in tools:
            whole = [*(sanitizer_command(sanitizer, tool) if sanitizer else ()), *command]
            whole += ["--no-gpu-pool"] * (tool == "memcheck")
            jobs[tool + "'s tests" * simulate] = stack.enter_context(Job(whole, out / f"{tool}.log"))
        return [_judged(subject, job, deadline, is_sanitized=not simulate) for subject, job in jobs.items()]


def _timed(cases: Sequence[Case], peers: Sequence[str], device: str, out: Path, deadline: float) -> list[Row]:
    settings = Settings(device, threads=1, checks=_has_compiler(), kernels=True)
    with (out / "benchmark.log").open("w", encoding="utf-8") as log:
        turns = Turns(peers, settings, deadline, log)
        run = turns.measured(cases, min(thread_count(), _MOST_BENCHES))
    if not run:
        return [Row("benchmark", turns.trouble, verdict=FAILED)]
    speed.save(run, out)
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items() if version)
    machine = [Row("machine", run.hardware), Row("a plain copy", f"{run.bandwidth / 1e9:.0f} GB/s")]
    return [*machine, Row("versions", versions), *speed.rows(run, len(cases), settings.checks)]


if __name__ == "__main__":
    main(prog_name="scripts/gpu")
