"""Floats that don't stall, signed totals that don't wrap, and one value for one expression, on every target."""

from functools import cache
from pathlib import Path

import pytest

import kgen


@cache
def _built(name):
    return kgen.compile(Path(__file__).with_name(f"{name}.kg").read_text(encoding="utf-8"))


@pytest.fixture
def ops(request):
    """Those of the spec that the test's file is named after."""
    return _built(request.path.stem.removeprefix("test_"))
