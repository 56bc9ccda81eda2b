"""A generated package as golden files."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from kgen.driver import package
from kgen.driver.specs import find_specs


def assert_up_to_date(specs: str | PathLike[str], generated: str | PathLike[str], *, update: bool = False) -> None:
    """Asserts that `generated` is what `kgen build` makes of `specs`, with a diff if not. `update` makes it so."""
    __tracebackhide__ = True
    folder = Path(generated)
    ops = package.build_ops(find_specs([Path(specs)], folder))
    changes = package.changes_to(folder, package.package_files(ops))
    if update:
        package.apply(folder, changes)
    elif changes:
        diff = "".join(line for change in changes for line in change.diff())
        raise AssertionError(f"{folder} is stale: run `kgen build {specs} -o {folder}`\n{diff}")
