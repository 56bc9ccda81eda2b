"""Text in, text out: each file of cases/ is named after a pass, and its golden file shows what that pass changes."""

import difflib
from pathlib import Path

import pytest

from kgen.driver.in_memory import prove_text
from kgen.explain.passes import changes
from kgen.passes.pipeline import COMMON, CPU, GPU

HERE = Path(__file__).parent
NORMALISING = {path.stem for path in (HERE / "normalize" / "cases").glob("*.kg")}
PASSES = sorted({one.name for one in (*COMMON, *CPU.passes, *GPU.passes)} - NORMALISING)


def differences(change):
    return list(difflib.unified_diff(change.before.splitlines(), change.after.splitlines(), lineterm="", n=4))[2:]


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_makes_its_changes(name, golden):
    path = HERE / "cases" / f"{name}.kg"
    made = [(op, one) for op in prove_text(path.read_text(encoding="utf-8")) for one in changes(op) if one.name == name]
    assert any(one.before != one.after for _, one in made)
    parts = ("\n".join([f"#### {op.name}, {one.targets}", *differences(one)]) + "\n" for op, one in made)
    golden(path.with_suffix(".txt"), "\n".join(parts))
