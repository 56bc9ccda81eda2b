"""The library's own ops, on derived inputs. The one instance of each is the one that tests/ops compiles too."""

import pytest

import kgen.testing
from generated import __all__ as NAMES
from tests.support.errors import ROOT


@pytest.fixture(scope="module")
def library():
    for module in ("lark", "z3", "jinja2", "hypothesis"):
        pytest.importorskip(module)
    return kgen.testing.find_ops(ROOT / "specs")


@pytest.mark.parametrize("name", NAMES)
def test_on_the_cpu_and_in_the_simulator(library, name):
    assert library[name].reference
    kgen.testing.check_op(library[name], targets=["cpu", "simulator"], instances=1, examples=12)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_on_a_gpu(cupy, request, name):
    kgen.testing.check_op(request.getfixturevalue("library")[name], targets=["gpu"], instances=3)
