"""`kgen cache`."""

import click

from kgen.cli.console import counted, megabytes, reporting_errors
from kgen.runtime import cache as store


@click.group()
def cache() -> None:
    """Manages the compiled code that kgen keeps on disk."""


@cache.command()
def clear() -> None:
    """Deletes what kgen wrote to its cache, and nothing else in that folder."""
    with reporting_errors():
        removed, size = store.clear()
    click.echo(
        f"Removed {counted(removed, 'file')}, {megabytes(size)}, from {click.format_filename(store.cache_folder())}."
    )
