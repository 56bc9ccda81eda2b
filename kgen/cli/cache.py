"""`kgen cache`."""

import click

from kgen.cli.console import counted, megabytes, reporting_errors
from kgen.runtime.toolchain.cache import cache_folder


def summary() -> str:
    from kgen.runtime.toolchain import cache_upkeep

    folder = cache_folder()
    files, size = cache_upkeep.usage(folder)
    limit = cache_upkeep.size_limit()
    return f"{click.format_filename(folder)}: {counted(files, 'file')}, {megabytes(size)} of {megabytes(limit)}"


@click.group()
def cache() -> None:
    """Manages the compiled code that kgen keeps on disk."""


@cache.command()
def info() -> None:
    """Prints the cache's folder, what it holds, and its limit."""
    with reporting_errors():
        click.echo(summary())


@cache.command()
def clear() -> None:
    """Deletes what kgen wrote to its cache, and nothing else in that folder."""
    from kgen.runtime.toolchain import cache_upkeep

    with reporting_errors():
        removed, size = cache_upkeep.clear(cache_folder())
    click.echo(f"Removed {counted(removed, 'file')}, {megabytes(size)}, from {click.format_filename(cache_folder())}.")
