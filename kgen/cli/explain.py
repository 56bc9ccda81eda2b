"""`kgen explain`."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import click

from kgen.cli.console import chosen_names, progress, reporting_errors

_COLOURS = {"proved": "green", "host": "blue", "guarded": "yellow"}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("names", nargs=-1, metavar="[OP]...")
@click.option("--arch", "architectures", multiple=True, metavar="sm_XX", help="Add registers and shared bytes.")
@click.option("--sizes", metavar="N=8,T=f16", help="Add the launches and waits of a call of these sizes on an H100.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--html", "as_html", is_flag=True, help="Print a page with each spec beside its CUDA.")
@click.option("--passes", is_flag=True, help="Print the compiler's IR after each of its passes.")
def explain(
    file: Path,
    names: Sequence[str],
    architectures: Sequence[str],
    sizes: str | None,
    as_json: bool,
    as_html: bool,
    passes: bool,
) -> None:
    """Shows which checks of the ops in FILE are proved, tested on the host or guarded, and how each op is scheduled."""
    from kgen import explain as views
    from kgen.check import check_source
    from kgen.driver.pipeline import proved_ops
    from kgen.explain.sizes import BadSizes, parse_sizes
    from kgen.syntax import read_source

    if as_json + as_html + passes > 1:
        raise click.UsageError("choose one of --json, --html and --passes")
    if passes and architectures:
        raise click.UsageError("--arch has no effect on --passes")
    if sizes is not None and (passes or as_html):
        raise click.UsageError("--sizes has no effect on --html or --passes")
    name = click.format_filename(file)
    with reporting_errors():
        checked = check_source(read_source(file, name), file.parent)
        if not checked.diagnostics:
            by_name = {op.name: op for op in checked.ops}
            checked = dataclasses.replace(checked, ops=tuple(by_name[one] for one in chosen_names(names, by_name)))
        if passes:
            for op in proved_ops(checked):
                for listing in views.after_each_pass(op):
                    click.echo(listing)
            return
        try:
            with progress("Explaining", len(checked.ops)) as track:
                ops = proved_ops(checked)
                given = None if sizes is None else parse_sizes(sizes, ops)
                explanations = [views.explain(op, architectures, given) for op in track(ops)]
        except BadSizes as error:
            raise click.BadParameter(str(error), param_hint="--sizes") from None
        if as_json:
            click.echo(json.dumps([dataclasses.asdict(one) for one in explanations], indent=2))
        elif as_html:
            click.echo(views.as_html(explanations, name).encode(), nl=False)
        else:
            click.echo("\n\n\n".join(views.as_text(one, _paint) for one in explanations))


def _paint(text: str, verdict: str) -> str:
    return click.style(text, fg=_COLOURS[verdict])
