"""`kgen explain`."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import click

from kgen.cli.console import reporting_errors, with_progress

_COLOURS = {"proved": "green", "host": "blue", "guarded": "yellow"}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("names", nargs=-1, metavar="[OP]...")
@click.option("--arch", "architectures", multiple=True, metavar="sm_XX", help="Add registers and shared bytes.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(file: Path, names: Sequence[str], architectures: Sequence[str], as_json: bool) -> None:
    """Shows which checks of the ops in FILE are proved, tested on the host or guarded, and how each op is scheduled."""
    from kgen import explain as views
    from kgen.build.pipeline import proved_ops
    from kgen.check import check_source
    from kgen.syntax import read_source

    with reporting_errors():
        ops = {op.name: op for op in proved_ops(check_source(read_source(file, str(file)), file.parent))}
        if not ops:
            raise click.ClickException(f"{file} holds no op")
        if unknown := [name for name in names if name not in ops]:
            raise click.UsageError(f"there is no op {unknown[0]}; there are {', '.join(ops)}")
        chosen = with_progress(list(dict.fromkeys(names or ops)), "Explaining")
        explanations = [views.explain(ops[name], architectures) for name in chosen]
        if as_json:
            click.echo(json.dumps([dataclasses.asdict(one) for one in explanations], indent=2))
        else:
            click.echo("\n\n\n".join(views.as_text(one, _paint) for one in explanations))


def _paint(text: str, verdict: str) -> str:
    return click.style(text, fg=_COLOURS[verdict])
