"""Warnings are rare, true, and shown by every build."""

import json
from pathlib import Path

import pytest

from kgen.check import check_source
from kgen.driver.package import build_ops
from kgen.driver.pipeline import files_and_warnings, proved_ops
from kgen.driver.specs import find_specs
from tests.support.spec_cases import report

ROOT = Path(__file__).parents[2]
SHARED = """\
def ramp(x, i):
    return x[i] * (i + 0.5)

op first(x: f32[N]) -> (out: f32[N]):
    parallel i in 0..N:
        out[i] = ramp(x, i)
"""


def warnings_in(source):
    (op,) = proved_ops(check_source(source))
    return "\n".join(map(str, files_and_warnings(op)[1])) or "none"


def test_what_is_warned_of(golden):
    path = Path(__file__).with_name("warnings.kg")
    golden(path.with_suffix(".txt"), report(path, warnings_in))


@pytest.mark.parametrize("folder", ["specs", "examples"])
def test_our_own_specs_have_none(folder):
    assert not [one for op in build_ops(find_specs([ROOT / folder], ROOT / "generated")) for one in op.warnings]


def test_a_build_warns_each_time_and_succeeds(project):
    project.write("specs/a.kg", SHARED)
    for outcome in ("wrote 4 files", "up to date"):
        output = project.build()
        assert output.count("warning: this computes in f64") == 1
        assert f"1 op, 1 warning, {outcome}" in output
    assert "warning" in project.build("specs", "--check")


def test_explain_has_them_in_each_form(project):
    project.write("a.kg", SHARED)
    (explanation,) = json.loads(project.kgen("explain", "a.kg", "--json"))
    (warning,) = explanation["warnings"]
    assert (warning["kind"], warning["file"], warning["line"]) == ("f64", "a.kg", 6)
    assert warning["shown"] in project.kgen("explain", "a.kg")
    assert warning["message"] in project.kgen("explain", "a.kg", "--html")
