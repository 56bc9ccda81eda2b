"""The language reference shows only specs that check, and states the limits that hold."""

import re
from pathlib import Path

import pytest

from kgen.syntax import limits
from tests.support.interpreted import checked_ops

MANUAL = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
SPECS = re.findall(r"^```kg\n(.*?)^```", MANUAL, flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: re.findall(r"^op (\w+)", spec, flags=re.MULTILINE)[-1])
def test_example(spec):
    assert list(checked_ops(spec)) == re.findall(r"^op (\w+)", spec, flags=re.MULTILINE)


@pytest.mark.parametrize(
    "name",
    ["CHARACTERS", "NESTING", "INLINED_SIZE", "IMPORT_DEPTH", "PARAMETERS", "AXES", "MIXED_INSTANCES", "IR_DEPTH"],
)
def test_limit_is_stated(name):
    assert f"| {getattr(limits, name):,} |" in MANUAL.partition("## Limits")[2]
