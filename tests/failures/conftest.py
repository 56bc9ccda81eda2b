"""Small re-creations of bugs that were reported against indexing kernels in other libraries, on every target."""

from pathlib import Path

import pytest

import kgen.testing


@pytest.fixture(scope="session")
def compiler():
    """A machine that only runs ops, as a GPU's often does, may lack these."""
    for module in ("lark", "z3", "jinja2"):
        pytest.importorskip(module)


@pytest.fixture(scope="session")
def kernels(compiler):
    return kgen.testing.find_ops(Path(__file__).with_name("kernels.kg"))
