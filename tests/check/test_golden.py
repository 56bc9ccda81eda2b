"""Text in, text out: accepted/ shows the IR of each spelling, and refused/ each build error."""

from pathlib import Path

import pytest

from kgen.check import check_source
from kgen.folders import LIBRARY_SPECS
from kgen.ir.printer import format_op
from kgen.syntax import read_source
from tests.support.spec_cases import report
from tests.support.well_formed import assert_well_formed

HERE = Path(__file__).parent


def accepted(source, folder=None):
    checked = check_source(source, folder)
    assert not checked.diagnostics, "\n".join(map(str, checked.diagnostics))
    assert checked.ops
    for op in checked.ops:
        assert_well_formed(op)
    return "".join(map(format_op, checked.ops))


def refused(source):
    checked = check_source(source)
    assert checked.diagnostics
    return "\n".join([*map(str, checked.diagnostics), *(f"still checked: {op.name}" for op in checked.ops)])


@pytest.mark.parametrize("path", sorted(HERE.glob("accepted/*.kg")), ids=lambda path: path.stem)
def test_accepted(path, golden):
    golden(path.with_suffix(".txt"), report(path, accepted))


@pytest.mark.parametrize("path", sorted(HERE.glob("refused/*.kg")), ids=lambda path: path.stem)
def test_refused(path, golden):
    golden(path.with_suffix(".txt"), report(path, refused))


@pytest.mark.parametrize("path", sorted(LIBRARY_SPECS.glob("*.kg")), ids=lambda path: path.stem)
def test_library_gives_well_formed_ops(path):
    assert accepted(read_source(path, path.name), path.parent)
