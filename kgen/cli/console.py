"""What the commands share: progress on a terminal, and errors without a traceback."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import click

from kgen.diagnostics import SpecError
from kgen.driver.interrupts import insisting
from kgen.driver.specs import BuildError
from kgen.runtime.core.errors import ToolchainError

_T = TypeVar("_T")


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[Iterable[_T]], Iterable[_T]]]:
    """Gives a function that moves a bar along as its items are taken. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield iter
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True, soft_wrap=True)
    # Lines go above the bar only if they were bound for the terminal too.
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield partial(bar.track, total=total, task_id=bar.add_task(description, total=total))


def chosen_names(wanted: Sequence[str], known: Collection[str]) -> list[str]:
    """The ops that were asked for, or else all."""
    if not known:
        raise click.ClickException("these specs hold no op")
    if unknown := [name for name in wanted if name not in known]:
        raise click.UsageError(f"there is no op {unknown[0]}; there are {', '.join(known)}")
    return list(dict.fromkeys(wanted or known))


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        with insisting():
            yield
    except SpecError as error:
        click.echo(f"{error}\n\n{counted(len(error.diagnostics), 'error')}", err=True)
        sys.exit(1)
    except BrokenPipeError:
        raise  # the reader has seen enough, and click ends quietly
    except UnicodeEncodeError as error:
        line = error.object.split("\n")[error.object.count("\n", 0, error.start)].strip()
        problem = f"{line!a} can't be written in this locale's encoding, {error.encoding}"
        raise click.ClickException(f"{problem}: set PYTHONUTF8=1") from None
    except (BuildError, ToolchainError, OSError) as error:
        raise click.ClickException(str(error)) from None
