"""`kgen test`, the golden-file helper, and what importing kgen.testing costs."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import kgen.testing
from kgen.cli import main
from tests.support.errors import ROOT

THREE_OPS = """
op right(x: i64[N]) -> (n: i64):
    n = N

op wrong(x: i64[N]) -> (n: i64):
    n = min(N, 2)

op rare(x: i64[N]):
    require all(x[i] == 12345 for i in 0..N)
"""
QUICKLY = ("--target", "cpu", "--instances", "1")


def kgen_test(*arguments):
    result = CliRunner().invoke(main, ["test", *arguments], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture
def three_ops(write_op):
    write_op(THREE_OPS, "right = wrong = len")


def test_ops_are_tested_side_by_side_and_reported_in_order(three_ops):
    run = subprocess.run(
        [sys.executable, "-m", "kgen", "test", "specs", "-j2", *QUICKLY], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (1, "")
    assert run.stdout.index("right passed") < run.stdout.index("wrong failed") < run.stdout.index("rare untested")
    assert "np.zeros((3,), np.int64),  # x" in run.stdout
    assert run.stdout.endswith("1 passed, 1 failed, 1 untested, on cpu.\n")
    assert sorted(path.name for path in Path().rglob("*")) == ["one.kg", "one.py", "specs"]


@pytest.mark.parametrize(("name", "status"), [("right", 0), ("wrong", 1), ("rare", 1)])
def test_only_a_pass_exits_with_zero(three_ops, name, status):
    assert kgen_test("specs", "--op", name, *QUICKLY)[0] == status


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (THREE_OPS, ["--op", "nope"], "there is no op nope; there are right, wrong, rare"),
        (THREE_OPS, ["elsewhere"], "elsewhere doesn't exist"),
        (THREE_OPS, ["--examples", "0"], "--examples"),
        ("const A = 1\n", [], "these specs hold no op"),
        ("op a(x: f32[N]) -> (y: f32):\n    y = z\n", [], "one.kg:2:9: error"),
        ("op a(x: f32[N]) -> (y: f32):\n    y = x[N]\n", [], "one.kg:2:"),
    ],
)
def test_mistakes_get_a_message(three_ops, text, arguments, message):
    Path("specs/one.kg").write_text(text)
    status, output = kgen_test("specs", *arguments)
    assert status and message in output


def test_two_ops_of_one_name(three_ops):
    Path("specs/two.kg").write_text(THREE_OPS)
    assert "two ops are named right" in kgen_test("specs")[1]


def test_a_reference_file_imports_its_neighbours(write_op):
    Path("specs/neighbouring_helpers.py").write_text("length = len")
    assert write_op(THREE_OPS, "from neighbouring_helpers import length as rare").reference is len


def test_a_generated_package_as_golden_files(write_op):
    write_op("op number() -> (n: i64):\n    n = 1234")
    with pytest.raises(AssertionError, match="generated is stale"):
        kgen.testing.assert_up_to_date("specs", "generated")
    assert not Path("generated").exists()
    kgen.testing.assert_up_to_date("specs", "generated", update=True)
    kgen.testing.assert_up_to_date("specs", "generated")
    write_op("op number() -> (n: i64):\n    n = 5678")
    with pytest.raises(AssertionError, match=r"(?m)^-.*1234.*\n\+.*5678"):
        kgen.testing.assert_up_to_date("specs", "generated")


def test_bad_arguments_needs_only_the_runtime():
    program = """
import sys
sys.modules |= dict.fromkeys(["lark", "z3", "jinja2", "hypothesis"])
import generated, kgen.testing, numpy as np
assert "idx: outside its range" in kgen.testing.bad_arguments(generated.bincount, np.array([0, 1]), 2)
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
