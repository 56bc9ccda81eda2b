"""What the commands share: progress on a terminal, and errors without a traceback."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import click

from kgen.build.specs import BuildError
from kgen.diagnostics import SpecError
from kgen.runtime.errors import ToolchainError

_T = TypeVar("_T")


def with_progress(items: Sequence[_T], description: str) -> Iterable[_T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        click.echo(f"{error}\n\n{counted(len(error.diagnostics), 'error')}", err=True)
        sys.exit(1)
    except UnicodeEncodeError as error:
        problem = f"{error.object!a} can't be written in this locale's encoding, {error.encoding}"
        raise click.ClickException(f"{problem}: set PYTHONUTF8=1") from None
    except (BuildError, ToolchainError, OSError) as error:
        raise click.ClickException(str(error)) from None
