"""The `kgen` command."""

import click

import kgen
from kgen.cli.build import build
from kgen.cli.cache import cache
from kgen.cli.doctor import doctor
from kgen.cli.explain import explain
from kgen.cli.test import test


@click.group()
@click.version_option(kgen.__version__, message="kgen %(version)s")
def main() -> None:
    """Checked GPU and CPU kernels from short specs."""


main.add_command(build)
main.add_command(cache)
main.add_command(doctor)
main.add_command(explain)
main.add_command(test)
