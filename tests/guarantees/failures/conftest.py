"""Small re-creations of bugs that were reported against indexing kernels in other libraries, on every target."""

import faulthandler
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


@pytest.fixture(scope="session")
def endless(compiler):
    return kgen.compile(Path(__file__).with_name("endless.kg").read_text())


@pytest.fixture
def three_threads():
    """For calls that a fault would make hang: the process then ends, and says where it was."""
    faulthandler.dump_traceback_later(600, exit=True, file=2)
    kgen.set_num_threads(3)
    yield
    kgen.set_num_threads(None)
    faulthandler.cancel_dump_traceback_later()
