"""Asserting what a `kgen.KernelError` says."""

import contextlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ATTRIBUTES = ("array", "axis", "position", "value", "bounds")


@contextlib.contextmanager
def raises(kind, op, quoting, **attributes):
    """Expects an error about a line of specs/ that holds `quoting`. Of `ATTRIBUTES`, those not given must be None."""
    with pytest.raises(kind) as caught:
        yield caught
    error = caught.value
    expected = dict.fromkeys(ATTRIBUTES) | attributes | {"op": op}
    assert {name: getattr(error, name) for name in expected} == expected
    assert quoting in (ROOT / error.file).read_text(encoding="utf-8").splitlines()[error.line - 1]
