"""`kgen build`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from kgen.cli.console import counted, progress, reporting_errors
from kgen.driver import package
from kgen.driver.specs import BuiltOp, find_specs
from kgen.runtime.cpu.threads import usable_cores


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    default="generated",
    show_default=True,
    type=click.Path(path_type=Path),
    help="The package to write.",
)
@click.option("--check", is_flag=True, help="Write nothing; fail with a diff if the package is stale.")
@click.option(
    "--arch", "architectures", multiple=True, metavar="sm_XX", help="Also compile every CUDA kernel for this GPU."
)
@click.option(
    "-j",
    "--jobs",
    default=usable_cores,
    show_default="the cores",
    type=click.IntRange(min=1),
    metavar="N",
    help="Ops to compile at once.",
)
def build(paths: Sequence[Path], output: Path, check: bool, architectures: Sequence[str], jobs: int) -> None:
    """Builds the specs in PATHS, which are .kg files or folders of them, into one Python package."""
    with reporting_errors():
        specs = find_specs(paths, output)
        with progress("Building", len(specs)) as track:
            ops = package.build_ops(specs, jobs, track)
        changes = package.changes_to(output, package.package_files(ops))
        for architecture in architectures:
            with progress(f"Compiling for {architecture}", len(ops)) as track:
                list(track(package.compile_for(ops, architecture)))
        if check and changes:
            click.echo("".join(line for change in changes for line in change.diff()))
            raise click.ClickException(
                f"{output} is stale in {counted(len(changes), 'file')}: build it without --check"
            )
        package.apply(output, changes)

    # Several ops may have the same one, from a def.
    warnings = dict.fromkeys(warning for op in ops for warning in op.warnings)
    for warning in warnings:
        click.echo(f"{warning}\n", err=True)
    click.echo(_verdict_table(ops))
    if architectures:
        click.echo(f"Every kernel compiles for {', '.join(architectures)}.")
    removed = sum(change.new is None for change in changes)
    outcome = f"wrote {counted(len(changes) - removed, 'file')}, removed {removed}" if changes else "up to date"
    warned = f", {counted(len(warnings), 'warning')}" if warnings else ""
    click.echo(f"{click.format_filename(output)}: {counted(len(ops), 'op')}{warned}, {outcome}.")


def _verdict_table(ops: Sequence[BuiltOp]) -> str:
    width, verdicts = max((len(op.name) for op in ops), default=2), ("proved", "host", "guarded")

    def row(name: str, *groups: Sequence[object]) -> str:
        return "    ".join((name.ljust(width), *("".join(f"{cell:>8}" for cell in group) for group in groups)))

    heading = f"{'':{width}}    {'accesses':>24}    {'arithmetic':>24}"
    return "\n".join(
        (heading, row("op", verdicts, verdicts), *(row(op.name, op.subscripts, op.arithmetic) for op in ops))
    )
